/* Prints the nanoseconds that each guard takes through the C ABI. bindings.py builds and runs it. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "tallybook.h"

#define ROUNDS 200000

static struct tallybook_queue *queue;

static tallybook_result turn(void) {
    struct tallybook_turn *held = NULL;
    tallybook_result result =
        tallybook_queue_acquire(queue, "/home/ana/work/staging/shop/src/main.rs", -1, &held, NULL);
    tallybook_turn_release(held);
    return result;
}

static tallybook_result path(void) {
    bool inside;
    return tallybook_inside_workspace("/home/ana/work/staging/../live/shop/", "/home/ana/work",
                                      &inside, NULL);
}

static tallybook_result command(void) {
    return tallybook_check_command("cd app && grep -rn 'TODO' src 2>/dev/null | head -20", NULL,
                                   NULL);
}

static void measure(tallybook_result (*guard)(void)) {
    clock_t start = clock();
    for (int round = 0; round < ROUNDS; round++) {
        if (guard() != TALLYBOOK_RESULT_OK) {
            exit(1);
        }
    }
    printf("%.0f\n", (double)(clock() - start) / CLOCKS_PER_SEC * 1e9 / ROUNDS);
}

int main(void) {
    queue = tallybook_queue_new();
    measure(turn);
    measure(path);
    measure(command);
    tallybook_queue_free(queue);
    return 0;
}
