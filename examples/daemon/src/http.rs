//! Requests into the library's options, and its errors into statuses.

use axum::body::Bytes;
use axum::extract::{FromRequest, Query, RawPathParams, Request};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Json, RequestExt};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use tallybook::ErrorKind;

pub type Reply<T> = Result<Json<T>, Failure>;

/// Sent as `{"error": "…"}`.
pub struct Failure(pub StatusCode, pub String);

impl Failure {
    fn mistake(cause: impl ToString) -> Self {
        Self(StatusCode::BAD_REQUEST, cause.to_string())
    }
}

impl From<tallybook::Error> for Failure {
    fn from(error: tallybook::Error) -> Self {
        let status = match error.kind() {
            ErrorKind::InvalidArgument | ErrorKind::InvalidData => StatusCode::BAD_REQUEST,
            ErrorKind::Refused => StatusCode::FORBIDDEN,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Conflict => StatusCode::CONFLICT,
            ErrorKind::Timeout => StatusCode::TOO_MANY_REQUESTS,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, error.to_string())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, Json(json!({"error": self.1}))).into_response()
    }
}

/// One of the library's option types, filled from the JSON body, then the query string, then the path.
pub struct Options<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Options<T> {
    type Rejection = Failure;

    async fn from_request(mut request: Request, state: &S) -> Result<Self, Failure> {
        let path: RawPathParams = request.extract_parts().await.map_err(Failure::mistake)?;
        let Query(query) = Query::<Vec<(String, String)>>::try_from_uri(request.uri())
            .map_err(Failure::mistake)?;
        let body = Bytes::from_request(request, state)
            .await
            .map_err(|refusal| Failure(refusal.status(), refusal.body_text()))?;
        let mut fields = if body.is_empty() {
            Map::new()
        } else {
            serde_json::from_slice(&body).map_err(Failure::mistake)?
        };
        fields.extend(
            query
                .iter()
                .filter(|(name, _)| name != "token")
                .map(|(name, text)| (name.clone(), typed(name, text))),
        );
        fields.extend(path.iter().map(|(name, text)| (name.to_owned(), text.into())));
        serde_json::from_value(fields.into()).map(Self).map_err(Failure::mistake)
    }
}

/// A query string has only text, so its lists, numbers and flags are known by name.
fn typed(name: &str, text: &str) -> Value {
    let items = text.split(',').filter(|item| !item.is_empty());
    let number = |text: &str| text.parse::<u64>().map_or_else(|_| text.into(), Value::from);
    match name {
        "also" | "by" | "collections" => items.collect(),
        "seqs" => items.map(number).collect(),
        "after" | "before" | "context" | "limit" | "offset" | "prompt" | "tail" => number(text),
        "archived" | "dry_run" | "except" | "history" | "itemised" | "refresh" | "subagents"
        | "tool_bodies" => match text {
            "1" | "true" => true.into(),
            "0" | "false" => false.into(),
            _ => text.into(),
        },
        _ => text.into(),
    }
}
