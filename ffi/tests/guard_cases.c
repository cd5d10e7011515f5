// Runs the table that the Rust and Python tests also run.
#include "check.h"

enum { MAX_LINE = 1024, MAX_FIELDS = 6 };

static tallybook_error *error;
static tallybook_command_context context = {.home = "/data/people/ana", .prefix = "ACME"};

static void replace(char *text, const char *mark, const char *with) {
    for (char *at; (at = strstr(text, mark));) {
        memcpy(at, with, strlen(with));
        memmove(at + strlen(with), at + strlen(mark), strlen(at + strlen(mark)) + 1);
    }
}

static void split(char *line, char **fields) {
    replace(line, "\n", "");
    replace(line, "∅", "");
    replace(line, "␤", "\n");
    for (int index = 0; index < MAX_FIELDS; index++) {
        fields[index] = line;
        line += strcspn(line, "\t");
        if (*line) *line++ = '\0';
    }
}

static const char *code(tallybook_result result) {
    if (result == TALLYBOOK_RESULT_OK) return "ok";
    CHECK(result == TALLYBOOK_RESULT_REFUSED);
    return tallybook_error_refusal_code(error);
}

static const char *truth(tallybook_result result, const bool *answer) {
    CHECK_OK(result);
    return *answer ? "true" : "false";
}

static const char *text(tallybook_result result, char **owned) {
    static char copy[MAX_LINE];
    if (result != TALLYBOOK_RESULT_OK) return code(result);
    snprintf(copy, sizeof copy, "%s", *owned);
    tallybook_string_free(*owned);
    return copy;
}

static const char *answer(const char *check, const char *a, const char *b, const char *c) {
    bool yes, is_console = strncmp(b, "console", 7) == 0;
    char *out;
    tallybook_console console = {c, strstr(b, "for_task"), strstr(b, "closed"), strstr(b, "turn_in_flight")};
    tallybook_task task = {c, b};
    tallybook_activity now = {&console, is_console, &task, !is_console};

    if (same(check, "segment")) return code(tallybook_check_segment(a, "name", error));
    if (same(check, "workspace_path")) return text(tallybook_workspace_path(a, b, c, &out, error), &out);
    if (same(check, "inside_workspace")) return truth(tallybook_inside_workspace(a, b, &yes, error), &yes);
    if (same(check, "same_path")) return truth(tallybook_same_path(a, b, &yes, error), &yes);
    if (same(check, "is_windows_path")) return truth(tallybook_is_windows_path(a, &yes, error), &yes);
    if (same(check, "expand_home")) return text(tallybook_expand_home(a, b, &out, error), &out);
    if (same(check, "workspace")) return code(tallybook_check_workspace(a, error));
    if (same(check, "registration")) return code(tallybook_check_registration(a, b, same(c, "local"), error));
    if (same(check, "is_loopback")) return truth(tallybook_is_loopback(a, &yes, error), &yes);
    if (same(check, "remote_server")) return code(tallybook_check_remote_server(a, error));
    if (same(check, "environment_name")) return code(tallybook_check_environment_name(a, error));
    if (same(check, "skill_variable")) return text(tallybook_skill_variable(a, b, &out, error), &out);
    if (same(check, "forget_environment")) return code(tallybook_check_forget_environment(a, "/work", &now, error));
    if (same(check, "delete_copy")) return code(tallybook_check_delete_copy(a, &now, error));
    if (same(check, "edit_file")) return code(tallybook_check_edit_file(a, &now, error));
    if (same(check, "move_workspace")) return code(tallybook_check_move_workspace(a, &now, error));
    if (same(check, "environment_for_url")) {
        const char *known[] = {b, NULL};
        ptrdiff_t index;
        CHECK_OK(tallybook_environment_for_url(a, known, &index, error));
        return index == 0 ? "true" : "false";
    }
    if (same(check, "settings")) {
        char *warnings;
        CHECK_OK(tallybook_settings_validate(a, &out, &warnings, error));
        tallybook_string_free(warnings);
        return text(TALLYBOOK_RESULT_OK, &out);
    }
    CHECK(same(check, "command"));
    tallybook_result result = tallybook_check_command(a, &context, error);
    CHECK(result == (tallybook_check_search(a, &context, NULL) | tallybook_check_device(a, &context, NULL)));
    return code(result);
}

int main(void) {
    FILE *table = fopen("core/tests/guard/cases.tsv", "r");
    CHECK(table);
    error = tallybook_error_new();
    char line[MAX_LINE], device_line[MAX_LINE], *fields[MAX_FIELDS];
    tallybook_device device;
    int count = 0, wrong = 0;
    while (fgets(line, sizeof line, table)) {
        if (line[0] == '#' || line[0] == '\n') continue;
        if (strncmp(line, "device\t", 7) == 0) {
            split(strcpy(device_line, line), fields);
            device = (tallybook_device){fields[1], fields[2], *fields[3] ? fields[3] : NULL,
                                        strtoull(fields[4], NULL, 10), same(fields[5], "true")};
            context.device = &device;
            continue;
        }
        split(line, fields);
        const char *got = answer(fields[0], fields[2], fields[3], fields[4]);
        count++;
        if (!same(got, fields[1])) {
            fprintf(stderr, "%s %s: expected %s, got %s\n", fields[0], fields[2], fields[1], got);
            wrong++;
        }
    }
    fclose(table);
    tallybook_error_free(error);
    CHECK(count >= 200 && wrong == 0);
    return 0;
}
