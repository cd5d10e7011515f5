use proptest::prelude::*;
use tallybook::Amount;
use tallybook::pricing::{PriceTable, Request, SplitRefusal, recover_split};

use crate::{TODAY, on};

const MODELS: &[&str] = &[
    "claude-3-haiku",
    "claude-haiku-5-5",
    "claude-sonnet-4-5",
    "claude-opus-5",
    "claude-fable-5-1",
];

/// Token counts with the 1-hour writes a share of all writes.
fn requests() -> impl Strategy<Value = Request<'static>> {
    let counts = prop::array::uniform4(prop_oneof![0..40u64, 0..2_000_000u64]);
    (counts, any::<u64>(), prop::sample::select(&["", "batch"][..]), any::<bool>()).prop_map(
        |([input, output, read, write], share, speed, us)| Request {
            speed,
            region: if us { "us" } else { "" },
            ..on(TODAY, &[input, output, read, write, share % (write + 1)])
        },
    )
}

/// The request's cost as a program that computes in binary floats would record it.
fn through_floats(table: &PriceTable, id: &str, request: &Request) -> Amount {
    let tokens = request.tokens;
    let prompt = tokens.input + tokens.cache_read + tokens.cache_write;
    let found = table.explain(id, TODAY.parse().unwrap(), request.speed, request.region);
    let band = found.rates.iter().rfind(|band| band.above == 0 || prompt > band.above).unwrap();
    let parts = [
        (tokens.input, band.input),
        (tokens.output, band.output),
        (tokens.cache_read, band.cache_read),
        (tokens.cache_write - tokens.cache_write_1h, band.cache_write),
        (tokens.cache_write_1h, band.cache_write_1h),
    ];
    let float = |rate: Option<Amount>| rate.unwrap().to_string().parse::<f64>().unwrap();
    let usd: f64 = parts.iter().map(|&(count, rate)| count as f64 / 1e6 * float(rate)).sum();
    usd.to_string().parse().unwrap()
}

#[test]
fn each_refusal_has_its_reason() {
    let table = PriceTable::builtin();
    let recover = |id, counts, usd: &str| {
        recover_split(&table.model(id), &on(TODAY, counts), usd.parse().unwrap())
    };
    let writes = &[0, 0, 0, 1_000][..];
    assert_eq!(recover("claude-opus-5", writes, "0.01"), Ok(1_000));
    assert_eq!(recover("claude-opus-5", writes, "0.010000000000001"), Ok(1_000));
    assert_eq!(recover("claude-opus-5", writes, "0.01000000000001"), Err(SplitRefusal::OutOfRange));
    assert_eq!(recover("claude-opus-5", writes, "-1e20"), Err(SplitRefusal::OutOfRange));
    assert_eq!(recover("claude-opus-5", writes, "0.007"), Ok(200));
    assert_eq!(recover("claude-opus-5", writes, "0.007001"), Err(SplitRefusal::NotWhole));
    assert_eq!(recover("claude-opus-5", &[1_000], "0.005"), Ok(0));
    assert_eq!(recover("claude-opus-5", &[1_000], "0.006"), Err(SplitRefusal::OutOfRange));
    assert_eq!(recover("gpt-5", writes, "0.00125"), Err(SplitRefusal::EqualRates));
    assert_eq!(recover("unknown", writes, "1"), Err(SplitRefusal::Unpriced));
    let huge = &[0, 0, 0, 1_000_000_000_000][..];
    assert_eq!(recover("claude-opus-5", huge, "7000000"), Err(SplitRefusal::TooCoarse));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_split_priced_through_floats_is_recovered(
        id in prop::sample::select(MODELS),
        request in requests(),
    ) {
        let table = PriceTable::builtin();
        let recorded = through_floats(&table, id, &request);
        let split = recover_split(&table.model(id), &request, recorded);
        prop_assert_eq!(split, Ok(request.tokens.cache_write_1h));
    }

    #[test]
    fn an_amount_from_another_table_is_refused_unless_it_truly_fits(
        id in prop::sample::select(MODELS),
        other in prop::sample::select(MODELS),
        request in requests(),
    ) {
        let table = PriceTable::builtin();
        let prices = table.model(id);
        let exact = table.model(other).price(&request).unwrap().attos();
        let cost = |split| {
            let mut request = request;
            request.tokens.cache_write_1h = split;
            prices.price(&request).unwrap().attos()
        };
        // Cost rises with the split, so a bisection finds the only one that could fit.
        let (mut low, mut high) = (0, request.tokens.cache_write);
        while low < high {
            let middle = low.midpoint(high);
            if cost(middle) < exact { low = middle + 1 } else { high = middle }
        }
        let recovered = recover_split(&prices, &request, through_floats(&table, other, &request));
        prop_assert_eq!(recovered.ok(), (cost(low) == exact).then_some(low));
    }
}
