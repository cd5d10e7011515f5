// Prices and split recovery on plain arguments.
#include "check.h"

#define JUNE_2026 1780308000000

int main(void) {
    tallybook_error *error = tallybook_error_new();
    tallybook_prices *prices;
    tallybook_model_prices *sonnet, *unknown, *old;
    tallybook_amount amount;
    char *text;
    CHECK(tallybook_prices_new(true, "{", NULL, &prices, error) == TALLYBOOK_RESULT_INVALID_DATA);
    CHECK_OK(tallybook_prices_new(true, NULL, NULL, &prices, error));
    CHECK_OK(tallybook_prices_model(prices, "claude-sonnet-4-5-20250929", &sonnet, error));
    CHECK_OK(tallybook_prices_model(prices, "some-new-model", &unknown, error));
    CHECK_OK(tallybook_prices_fingerprint(prices, &text, error));
    CHECK(strlen(text) == 16);
    tallybook_string_free(text);

    tallybook_request request = {.time_ms = JUNE_2026, .input = 1000, .output = 100, .cache_read = 10000};
    CHECK_OK(tallybook_prices_explain(prices, "claude-sonnet-4-5", &request, &text, error));
    CHECK(strstr(text, "\"date\":\"2026-06-01\"") && strstr(text, "\"output\":\"15\""));
    tallybook_string_free(text);
    tallybook_prices_free(prices);

    CHECK_OK(tallybook_model_prices_cost(sonnet, &request, &amount, error));
    CHECK(same(amount.text, "0.0075"));
    CHECK_OK(tallybook_model_prices_cache_savings(sonnet, &request, &amount, error));
    CHECK(same(amount.text, "0.027"));
    CHECK(tallybook_model_prices_cost(unknown, &request, &amount, error) == TALLYBOOK_RESULT_NOT_FOUND);
    CHECK(tallybook_model_prices_cost(sonnet, NULL, &amount, error) == TALLYBOOK_RESULT_NULL_ARGUMENT);
    request.time_ms = INT64_MAX;
    CHECK(tallybook_model_prices_cost(sonnet, &request, &amount, error) == TALLYBOOK_RESULT_INVALID_ARGUMENT);

    const char *rules = "{\"models\": [{\"match\": \"*opus*\", \"cache_write\": 6.25, \"cache_write_1h\": 10}]}";
    CHECK_OK(tallybook_prices_new(false, rules, NULL, &prices, error));
    CHECK_OK(tallybook_prices_model(prices, "claude-opus-5", &old, error));
    tallybook_request written = {.cache_write = 1000};
    uint64_t split = 0;
    CHECK_OK(tallybook_model_prices_recover_split(old, &written, "0.007750000000000001", &split, error));
    CHECK(split == 400);
    CHECK(tallybook_model_prices_recover_split(old, &written, "5", &split, error) == TALLYBOOK_RESULT_REFUSED);
    CHECK(same(tallybook_error_refusal_code(error), "out_of_range") && split == 400);

    CHECK_OK(tallybook_printable("a\033[2J\n", true, &text, error));
    CHECK(!strchr(text, 033) && !strchr(text, '\n'));
    tallybook_string_free(text);

    tallybook_model_prices_free(sonnet);
    tallybook_model_prices_free(unknown);
    tallybook_model_prices_free(old);
    tallybook_prices_free(prices);
    tallybook_error_free(error);
    return 0;
}
