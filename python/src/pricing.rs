use jiff::Timestamp;
use jiff::civil::Date;
use pyo3::prelude::*;
use serde::Deserialize;
use tallybook::Amount;
use tallybook::pricing::{self, Explanation, Tokens};

use crate::convert::{In, Out};
use crate::error::Result;

#[pyclass(frozen, module = "tallybook._native")]
pub(crate) struct PriceTable(pub pricing::PriceTable);

#[pyclass(frozen, module = "tallybook._native")]
pub(crate) struct ModelPrices(pricing::ModelPrices);

/// `tallybook.pricing.Request`.
#[derive(Deserialize)]
struct Request {
    tokens: Tokens,
    time: Option<Timestamp>,
    speed: String,
    region: String,
    aggregate: bool,
}

impl Request {
    fn borrowed(&self) -> pricing::Request<'_> {
        let Self { tokens, time, ref speed, ref region, aggregate } = *self;
        let time_ms = time.unwrap_or_else(Timestamp::now).as_millisecond();
        pricing::Request { time_ms, tokens, speed, region, aggregate }
    }
}

#[pymethods]
impl PriceTable {
    #[new]
    fn new(builtin: bool) -> Self {
        Self(if builtin { pricing::PriceTable::builtin() } else { pricing::PriceTable::empty() })
    }

    fn with_overrides(&self, text: &str) -> Result<Self> {
        Ok(Self(self.0.clone().with_overrides(text)?))
    }

    fn with_litellm(&self, py: Python<'_>, text: &str) -> Result<Self> {
        Ok(Self(py.detach(|| self.0.clone().with_litellm(text))?))
    }

    fn fingerprint(&self) -> String {
        self.0.fingerprint()
    }

    fn model(&self, id: &str) -> ModelPrices {
        ModelPrices(self.0.model(id))
    }

    fn explain(&self, id: &str, on: In<Date>, speed: &str, region: &str) -> Out<Explanation> {
        Out(self.0.explain(id, on.0, speed, region))
    }
}

#[pymethods]
impl ModelPrices {
    fn price(&self, request: In<Request>) -> Out<Option<Amount>> {
        Out(self.0.price(&request.0.borrowed()))
    }

    fn cache_savings(&self, request: In<Request>) -> Out<Option<Amount>> {
        Out(self.0.cache_savings(&request.0.borrowed()))
    }

    fn recover_split(&self, request: In<Request>, recorded: &str) -> Result<u64> {
        Ok(pricing::recover_split(&self.0, &request.0.borrowed(), recorded.parse()?)?)
    }
}
