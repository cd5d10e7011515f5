// A tiny harness: it guards a command, edits under the write queue, records usage and reads its total.
// Usage: harness FOLDER. It keeps its book and its one file there.
#include <stdio.h>
#include <string.h>

#include <tallybook.h>

#define TRY(call) \
    if ((call) != TALLYBOOK_RESULT_OK) goto done

// A refusal is an answer for the model, not a failure of the harness.
static void guard(const char *command, tallybook_error *error) {
    tallybook_device phone = {.kind = "android", .id = "R58M123"};
    tallybook_command_context context = {.device = &phone};
    if (tallybook_check_command(command, &context, error) == TALLYBOOK_RESULT_OK) {
        printf("allowed: %s\n", command);
    } else {
        printf("refused: %s\n  %s\n", command, tallybook_error_message(error));
    }
}

int main(int argc, char **argv) {
    if (argc != 2 || tallybook_abi_version() != TALLYBOOK_ABI_VERSION) {
        fprintf(stderr, "usage: harness FOLDER, with ABI %d of the library\n", TALLYBOOK_ABI_VERSION);
        return 2;
    }
    const char *folder = argv[1], *draft = "status: draft\n";
    char book_path[4096], notes[4096];
    snprintf(book_path, sizeof book_path, "%s/book.db", folder);
    snprintf(notes, sizeof notes, "%s/notes.md", folder);

    int status = 1;
    char *conversation = NULL;
    tallybook_book *book = NULL;
    tallybook_queue *queue = tallybook_queue_new();
    tallybook_error *error = tallybook_error_new();
    TRY(tallybook_book_open(book_path, folder, &book, error));
    TRY(tallybook_book_start_conversation(book, "tiny-harness", folder, &conversation, error));

    guard("make test", error);
    guard("adb install app.apk", error);

    TRY(tallybook_queue_write_file(queue, notes, draft, strlen(draft), TALLYBOOK_WAIT_FOREVER, error));
    TRY(tallybook_queue_edit_file(queue, notes, "draft", "final", false, 5000, NULL, error));
    printf("edited: %s\n", notes);

    // A real harness takes the id and the counts from the provider's response. A retry adds nothing.
    char response_id[128];
    snprintf(response_id, sizeof response_id, "msg_%s_1", conversation);
    tallybook_request request = {.time_ms = TALLYBOOK_NOW, .input = 1000, .output = 100, .cache_read = 20000};
    for (int attempt = 0; attempt < 2; attempt++) {
        TRY(tallybook_book_record(book, conversation, response_id, "claude-sonnet-4-5", &request, error));
    }
    tallybook_amount total;
    TRY(tallybook_book_total(book, conversation, "USD", &total, error));
    printf("total: $%s\n", total.text);
    status = 0;

done:
    if (status) fprintf(stderr, "harness: %s\n", tallybook_error_message(error));
    tallybook_string_free(conversation);
    tallybook_book_free(book);
    tallybook_queue_free(queue);
    tallybook_error_free(error);
    return status;
}
