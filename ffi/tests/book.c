// Opening, importing and reporting, with callbacks and threads.
#include <pthread.h>

#include "check.h"

typedef struct {
    tallybook_book *book;
    int events, summaries;
    uint64_t total;
    bool stop;
    tallybook_result reentry;
} watcher;

static void on_progress(void *data, uint64_t done, uint64_t total) {
    watcher *w = data;
    CHECK(done <= total);
    w->total = total;
    w->reentry = tallybook_book_survey(w->book, NULL, NULL);
}

static void on_event(void *data, const char *json) {
    watcher *w = data;
    w->events++;
    w->summaries += strstr(json, "\"type\":\"summary\"") != NULL;
}

static bool is_cancelled(void *data) { return ((watcher *)data)->stop; }

static void *report(void *book) {
    char *json;
    CHECK_OK(tallybook_book_cost(book, "{\"by\":[],\"refresh\":false}", NULL, &json, NULL));
    return json;
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    char path[4096], untouched[] = "untouched", *json = untouched;
    snprintf(path, sizeof path, "%s/book.db", argv[1]);
    tallybook_error *error = tallybook_error_new();
    tallybook_book *book = NULL;
    CHECK(tallybook_book_open(argv[1], NULL, &book, error) == TALLYBOOK_RESULT_IO && !book);
    CHECK(tallybook_book_open("\xff", NULL, &book, error) == TALLYBOOK_RESULT_INVALID_UTF8);
    CHECK_OK(tallybook_book_open(path, "examples/demo/home", &book, error));

    CHECK(tallybook_book_survey(NULL, &json, error) == TALLYBOOK_RESULT_NULL_ARGUMENT);
    CHECK(tallybook_book_call(book, "nothing", NULL, NULL, &json, error) == TALLYBOOK_RESULT_INVALID_ARGUMENT);
    CHECK(tallybook_book_cost(book, "{\"typo\":1}", NULL, &json, error) == TALLYBOOK_RESULT_INVALID_ARGUMENT);
    CHECK(strstr(tallybook_error_message(error), "typo"));

    watcher w = {.book = book, .stop = true};
    tallybook_observer observer = {on_progress, on_event, is_cancelled, &w};
    const char *all = "{\"source\":\"all\"}";
    CHECK(tallybook_book_absorb(book, all, &observer, &json, error) == TALLYBOOK_RESULT_CANCELLED);
    CHECK(json == untouched && w.events == 1);

    w.stop = false;
    CHECK_OK(tallybook_book_absorb(book, all, &observer, &json, error));
    CHECK(w.summaries == 1 && w.total > 0 && w.reentry == TALLYBOOK_RESULT_CONFLICT);
    CHECK(strstr(json, "\"messages\":") && !strstr(json, "\"messages\":0"));
    tallybook_string_free(json);

    pthread_t threads[4];
    char *expected = report(book);
    for (int i = 0; i < 4; i++) CHECK(pthread_create(&threads[i], NULL, report, book) == 0);
    for (int i = 0; i < 4; i++) {
        void *got;
        CHECK(pthread_join(threads[i], &got) == 0 && same(got, expected));
        tallybook_string_free(got);
    }
    tallybook_string_free(expected);
    tallybook_book_free(book);
    tallybook_book_free(NULL);
    tallybook_error_free(error);
    return 0;
}
