use tallybook::pricing::{PriceTable, Request};

use crate::{TODAY, UNPRICED, cost, on, rates};

const FILE: &str = r#"{
  "sample_spec": {"input_cost_per_token": "what a token costs"},
  "fallback_generalizations": {"rules": []},
  "gpt-5": {"input_cost_per_token": 1, "output_cost_per_token": 1, "mode": "image_generation"},
  "gemini-3.8-flash": {"input_cost_per_token": 7.5e-7, "output_cost_per_token": 3.75e-6},
  "Noisy": {"litellm_provider": "openai", "mode": "chat", "max_tokens": 9,
    "input_cost_per_token": 9.499999999999999e-7, "output_cost_per_token": 2e-6,
    "input_cost_per_token_cache_hit": 1.234565e-7, "input_cost_per_token_priority": 3e-6,
    "input_cost_per_token_above_200k_tokens": 4e-6, "input_cost_per_token_above_200k_tokens_flex": 1e-6,
    "regional_processing_uplift_multiplier_eu": 1.1,
    "search_context_cost_per_query": {"search_context_size_medium": 0.025}},
  "noisy-latest": {"alias_of": "Noisy"},
  "us.maker.one-v1:0": {"input_cost_per_token": 1.1e-6, "output_cost_per_token": 2.2e-6},
  "ranged": {"tiered_pricing": [
    {"range": [0, 32000.0], "input_cost_per_token": 1e-6, "output_cost_per_token": 2e-6},
    {"range": [32000.0, 128000.0], "input_cost_per_token": 3e-6, "output_cost_per_token": 4e-6}]},
  "missing": {"mode": "chat", "output_cost_per_token": 1e-6},
  "free": {"input_cost_per_token": 0, "output_cost_per_token": 0.0},
  "by-request": {"input_cost_per_token": 0, "output_cost_per_token": 0, "input_cost_per_request": 0.005},
  "thinker": {"input_cost_per_token": 1e-6, "output_cost_per_token": 1e-6, "output_cost_per_reasoning_token": 4e-6}
}"#;

#[test]
fn fills_in_only_what_it_really_prices() {
    let table = PriceTable::builtin().with_litellm(FILE).unwrap();
    for (id, expected) in [
        ("gemini-3.8-flash", "1.5 7.5 0.15"),
        ("claude-3-haiku", "0.25 1.25 0.03"),
        ("openai/noisy-2026-01-01", "0.95 2 0.123456"),
        ("noisy-latest", "0.95 2 0.123456"),
        ("us.maker.one-v1:0", "1.1 2.2 unpriced"),
        ("free", "0 0 unpriced"),
        ("sample_spec", UNPRICED),
        ("missing", UNPRICED),
        ("by-request", UNPRICED),
        ("thinker", UNPRICED),
    ] {
        assert_eq!(rates(&table, id, TODAY, "", ""), expected, "{id}");
    }
    let (short, long) = (on(TODAY, &[100_000]), on(TODAY, &[1_000_000]));
    for (id, request, usd) in [
        ("noisy", long, "4"),
        ("noisy", Request { speed: "flex", ..long }, "1"),
        ("noisy", Request { speed: "fast", region: "eu", ..short }, "0.33"),
        ("noisy", Request { speed: "priority", ..long }, UNPRICED),
        ("noisy", on(TODAY, &[0, 0, 0, 100_000, 0, 1]), "0.12"),
        ("ranged", on(TODAY, &[32_000]), "0.032"),
        ("ranged", on(TODAY, &[32_001]), "0.096003"),
        ("ranged", on(TODAY, &[0, 0, 0, 1]), UNPRICED),
    ] {
        assert_eq!(cost(&table, id, request), usd, "{id} {request:?}");
    }
}

#[test]
fn overrides_adjust_or_replace_its_models() {
    let overrides = r#"{"models": [{"match": "noisy", "discount_percent": 50},
                                   {"match": "ranged", "input": 7, "output": 7}]}"#;
    let table =
        PriceTable::builtin().with_overrides(overrides).unwrap().with_litellm(FILE).unwrap();
    assert_eq!(rates(&table, "noisy", TODAY, "", ""), "0.475 1 0.061728");
    assert_eq!(cost(&table, "ranged", on(TODAY, &[1_000_000])), "7");
}

#[test]
fn mistakes_are_refused_with_their_place() {
    for (file, place) in [
        (r#"{"m": {"input_cost_per_token": "1e-6x"}}"#, "entry \"m\": `input_cost_per_token`"),
        (r#"{"m": {"output_cost_per_token": -1}}"#, "entry \"m\": `output_cost_per_token`"),
        (r#"{"m": {"input_cost_per_token": 3, "output_cost_per_token": 15}}"#, "entry \"m\""),
        (r#"{"models": []}"#, "entry \"models\""),
        ("{\n\"m\": {,}}", "line 2"),
        ("{}", "not LiteLLM's"),
    ] {
        let message = PriceTable::builtin().with_litellm(file).unwrap_err().to_string();
        assert!(message.contains(place), "{message}");
    }
}
