// `call BOOK HOME OPERATION OPTIONS...`, as call.rs, through the C ABI.
#include <stdio.h>
#include <time.h>

#include "tallybook.h"

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    tallybook_error *error = tallybook_error_new();
    tallybook_book *book = NULL;
    tallybook_result failure = tallybook_book_open(argv[1], argv[2], &book, error);
    for (int at = 3; !failure && at + 1 < argc; at += 2) {
        char *result = NULL;
        double start = seconds();
        failure = tallybook_book_call(book, argv[at], argv[at + 1], NULL, &result, error);
        if (!failure) printf("%f\t%s\n", seconds() - start, result);
        tallybook_string_free(result);
    }
    if (failure) fprintf(stderr, "call: %s\n", tallybook_error_message(error));
    tallybook_book_free(book);
    tallybook_error_free(error);
    return failure != 0;
}
