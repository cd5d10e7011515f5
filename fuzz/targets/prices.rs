//! Both kinds of price file, and every name in one as a model id.

#![no_main]

use libfuzzer_sys::{fuzz_mutator, fuzz_target};
use tallybook::pricing::{MAX_TOKENS, PriceTable, Request, Tokens, recover_split};

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    tallybook_fuzz::mutate::json(data, size, max_size, seed)
});

fuzz_target!(|text: &str| {
    thread_local!(static BUILTIN: PriceTable = PriceTable::builtin());
    let builtin = || BUILTIN.with(PriceTable::clone);
    let tables = [builtin().with_overrides(text), builtin().with_litellm(text)];
    for table in tables.iter().flatten() {
        table.fingerprint();
        for id in text.split('"').skip(1).step_by(2).take(40) {
            table.explain(id, "2027-01-01".parse().unwrap(), "batch", "eu");
            let prices = table.model(id);
            for (count, speed, region) in [(1, "", ""), (MAX_TOKENS, "fast", "eu")] {
                let tokens = Tokens {
                    input: count,
                    output: count,
                    cache_read: count,
                    cache_write: count,
                    cache_write_1h: count / 2,
                    web_searches: count - 1,
                };
                let time_ms = 1_800_000_000_000;
                let request = Request { time_ms, tokens, speed, region, aggregate: false };
                prices.cache_savings(&request);
                let Some(amount) = prices.price(&request) else { continue };
                assert_eq!(amount.to_string().parse(), Ok(amount));
                if let Ok(split) = recover_split(&prices, &request, amount) {
                    assert!(split <= tokens.cache_write);
                }
            }
        }
    }
});
