// Prints what the sessions under a home folder cost, by model, as JSON.
// Usage: report BOOK HOME
#include <stdio.h>

#include <tallybook.h>

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: report BOOK HOME\n", stderr);
        return 2;
    }
    char *report = NULL;
    tallybook_book *book = NULL;
    tallybook_error *error = tallybook_error_new();
    bool failed = tallybook_book_open(argv[1], argv[2], &book, error) ||
                  tallybook_book_cost(book, "{\"by\": [\"model\"]}", NULL, &report, error);
    if (failed) {
        fprintf(stderr, "report: %s\n", tallybook_error_message(error));
    } else {
        puts(report);
    }
    tallybook_string_free(report);
    tallybook_book_free(book);
    tallybook_error_free(error);
    return failed;
}
