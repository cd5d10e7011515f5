//! Prices and split recovery, on plain arguments.

use std::ffi::{CString, c_char};

use tallybook::pricing::{self, ModelPrices, PriceTable, Request, Tokens};
use tallybook::{Amount, Error, ErrorKind};

use crate::book::{observed, tallybook_book};
use crate::convert::{c_string, instant, optional_text, output, required, text, to_json};
use crate::error::{Result, tallybook_error, tallybook_result};
use crate::panic::boundary;

/// Prices for every known model. It never changes, so threads may share it.
pub struct tallybook_prices(PriceTable);

/// Every price of one model. Threads may share it, and it may outlive its table.
pub struct tallybook_model_prices(ModelPrices);

/// An exact amount as NUL-terminated decimal text, such as "0.0045". There is nothing to free.
#[repr(C)]
pub struct tallybook_amount {
    /// The digits, with a minus sign if it is negative.
    pub text: [c_char; 48],
}

impl From<Amount> for tallybook_amount {
    fn from(amount: Amount) -> Self {
        let mut text = [0; 48];
        text.iter_mut().zip(amount.to_string().bytes()).for_each(|(to, byte)| *to = byte as c_char);
        Self { text }
    }
}

/// Everything but the model that decides a request's price. Zero whatever does not apply.
#[repr(C)]
pub struct tallybook_request {
    /// When it was made, in milliseconds since 1970, or `TALLYBOOK_NOW`.
    pub time_ms: i64,
    /// Prompt tokens that no cache took part in.
    pub input: u64,
    /// Output tokens, reasoning included.
    pub output: u64,
    /// Prompt tokens read from a cache.
    pub cache_read: u64,
    /// Prompt tokens written to a cache, with any retention.
    pub cache_write: u64,
    /// The part of `cache_write` that is kept for an hour.
    pub cache_write_1h: u64,
    /// Web searches that the provider ran.
    pub web_searches: u64,
    /// A tier such as "fast" or "batch", or NULL.
    pub speed: *const c_char,
    /// A region such as "us", or NULL.
    pub region: *const c_char,
    /// The tokens are a running total over several requests, so long-prompt rates never apply.
    pub aggregate: bool,
}

pub(crate) unsafe fn request(request: Option<&tallybook_request>) -> Result<Request<'_>> {
    let request = required(request, "request")?;
    let tallybook_request {
        input,
        output,
        cache_read,
        cache_write,
        cache_write_1h,
        web_searches,
        ..
    } = *request;
    // SAFETY: the caller's texts are NULL or valid for the call.
    let (speed, region) = unsafe {
        (optional_text(request.speed, "speed")?, optional_text(request.region, "region")?)
    };
    Ok(Request {
        time_ms: instant(request.time_ms, "time_ms")?.as_millisecond(),
        tokens: Tokens { input, output, cache_read, cache_write, cache_write_1h, web_searches },
        speed: speed.unwrap_or_default(),
        region: region.unwrap_or_default(),
        aggregate: request.aggregate,
    })
}

fn known(amount: Option<Amount>) -> Result<tallybook_amount> {
    Ok(amount
        .ok_or_else(|| Error::new(ErrorKind::NotFound, "no price is known for this request"))?
        .into())
}

/// Makes a price table. Free it with `tallybook_prices_free`.
///
/// `builtin` includes the list prices. `overrides` is the text of a `pricing.json`, and `litellm`
/// that of LiteLLM's price file; either may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallybook_prices_new(
    builtin: bool,
    overrides: *const c_char,
    litellm: *const c_char,
    prices: *mut *mut tallybook_prices,
    error: *mut tallybook_error,
) -> tallybook_result {
    boundary!(error, || {
        let prices = output(prices, "prices")?;
        let mut table = if builtin { PriceTable::builtin() } else { PriceTable::empty() };
        if let Some(json) = optional_text(litellm, "litellm")? {
            table = table.with_litellm(json)?;
        }
        if let Some(json) = optional_text(overrides, "overrides")? {
            table = table.with_overrides(json)?;
        }
        prices.write(Box::into_raw(Box::new(tallybook_prices(table))));
        Ok(())
    })
}

/// A copy of the prices in force for a book. Free it with `tallybook_prices_free`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallybook_book_prices(
    book: Option<&tallybook_book>,
    prices: *mut *mut tallybook_prices,
    error: *mut tallybook_error,
) -> tallybook_result {
    boundary!(error, || {
        let prices = output(prices, "prices")?;
        let table = observed(book, None, |book, _| book.prices())?;
        prices.write(Box::into_raw(Box::new(tallybook_prices(PriceTable::clone(&table)))));
        Ok(())
    })
}

/// Frees a price table. No other call on it may be in progress.
#[unsafe(no_mangle)]
pub extern "C" fn tallybook_prices_free(prices: Option<Box<tallybook_prices>>) {
    drop(prices);
}

/// Sixteen hex digits that change when any price does. Free them with `tallybook_string_free`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallybook_prices_fingerprint(
    prices: Option<&tallybook_prices>,
    fingerprint: *mut *mut c_char,
    error: *mut tallybook_error,
) -> tallybook_result {
    boundary!(error, || {
        let fingerprint = output(fingerprint, "fingerprint")?;
        fingerprint.write(c_string(required(prices, "prices")?.0.fingerprint())?.into_raw());
        Ok(())
    })
}

/// The rules and rates for a model on the request's day, tier and region, as the JSON of the
/// `price` operation. Free it with `tallybook_string_free`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallybook_prices_explain(
    prices: Option<&tallybook_prices>,
    model: *const c_char,
    request: Option<&tallybook_request>,
    result: *mut *mut c_char,
    error: *mut tallybook_error,
) -> tallybook_result {
    boundary!(error, || {
        let (result, Request { time_ms, speed, region, .. }) =
            (output(result, "result")?, self::request(request)?);
        let day = jiff::tz::TimeZone::UTC.to_datetime(instant(time_ms, "time_ms")?).date();
        let explanation =
            required(prices, "prices")?.0.explain(text(model, "model")?, day, speed, region);
        result.write(to_json(&explanation).map(CString::into_raw)?);
        Ok(())
    })
}

/// Looks a model up once, in any spelling. Free the result with `tallybook_model_prices_free`.
///
/// An unknown model is no error here: its prices price nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallybook_prices_model(
    prices: Option<&tallybook_prices>,
    id: *const c_char,
    model: *mut *mut tallybook_model_prices,
    error: *mut tallybook_error,
) -> tallybook_result {
    boundary!(error, || {
        let model = output(model, "model")?;
        let found = required(prices, "prices")?.0.model(text(id, "id")?);
        model.write(Box::into_raw(Box::new(tallybook_model_prices(found))));
        Ok(())
    })
}

/// Frees a model's prices. No other call on them may be in progress.
#[unsafe(no_mangle)]
pub extern "C" fn tallybook_model_prices_free(model: Option<Box<tallybook_model_prices>>) {
    drop(model);
}

/// What a request costs in USD, exactly. NOT_FOUND if no price is known, which is not zero.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallybook_model_prices_cost(
    model: Option<&tallybook_model_prices>,
    request: Option<&tallybook_request>,
    cost: *mut tallybook_amount,
    error: *mut tallybook_error,
) -> tallybook_result {
    boundary!(error, || {
        output(cost, "cost")?
            .write(known(required(model, "model")?.0.price(&self::request(request)?))?);
        Ok(())
    })
}

/// What a request would have cost with no cache, less what it did cost. NOT_FOUND if unknown.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallybook_model_prices_cache_savings(
    model: Option<&tallybook_model_prices>,
    request: Option<&tallybook_request>,
    savings: *mut tallybook_amount,
    error: *mut tallybook_error,
) -> tallybook_result {
    boundary!(error, || {
        let savings = output(savings, "savings")?;
        savings.write(known(required(model, "model")?.0.cache_savings(&self::request(request)?))?);
        Ok(())
    })
}

/// How many of a request's cache writes were kept for an hour, given the decimal amount that these
/// prices once `recorded` for it. REFUSED if no single split fits; the refusal code says why.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallybook_model_prices_recover_split(
    model: Option<&tallybook_model_prices>,
    request: Option<&tallybook_request>,
    recorded: *const c_char,
    cache_write_1h: *mut u64,
    error: *mut tallybook_error,
) -> tallybook_result {
    boundary!(error, || {
        let (split, model) = (output(cache_write_1h, "cache_write_1h")?, required(model, "model")?);
        let recorded = text(recorded, "recorded")?.parse()?;
        split.write(pricing::recover_split(&model.0, &self::request(request)?, recorded)?);
        Ok(())
    })
}
