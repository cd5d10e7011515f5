//! Takes credentials out of raw settings, wherever they are.

use serde_json::Value;
use url::Url;

use super::validate::{Severity, Warning, child};

const ENDINGS: [&str; 15] = [
    "key",
    "keys",
    "token",
    "tokens",
    "secret",
    "secrets",
    "password",
    "passwd",
    "passphrase",
    "credential",
    "credentials",
    "auth",
    "authorization",
    "bearer",
    "cookie",
];

/// Objects whose keys are a person's names for things, not fields.
const NAMED_ENTRIES: [&str; 2] = ["devices.emulators", "devices.physical"];

/// Removes every credential below `value`, with a grave warning for each.
pub(super) fn remove(value: &mut Value, field: &str, warnings: &mut Vec<Warning>) {
    match value {
        Value::Object(fields) => fields.retain(|name, value| {
            let inner = child(field, name);
            let is_entry = NAMED_ENTRIES.contains(&field) && value.is_object();
            let found = !is_entry && is_credential_name(name) && holds_something(name, value);
            if found {
                warnings.push(warning(inner));
            } else {
                remove(value, &inner, warnings);
            }
            !found
        }),
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                remove(item, &format!("{field}[{index}]"), warnings);
            }
        }
        Value::String(text) => {
            if let Some(clean) = url_without_credentials(text) {
                *text = clean;
                warnings.push(warning(field.to_owned()));
            }
        }
        _ => {}
    }
}

fn warning(field: String) -> Warning {
    let message = format!(
        "`{field}` holds a credential, which does not belong in the settings file and was left \
         out. Delete it there, and replace it if the file was ever shared."
    );
    Warning { severity: Severity::Grave, field, message }
}

/// `apiKey`, `api_key` and `ACME_API_KEY` are all one name.
fn is_credential_name(name: &str) -> bool {
    let letters: String = name.chars().filter(char::is_ascii_alphabetic).collect();
    let letters = letters.to_ascii_lowercase();
    ENDINGS.iter().any(|ending| letters.ends_with(ending))
}

fn holds_something(name: &str, value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(_) => false,
        // `max_tokens` is a count, but a password can be all digits.
        Value::Number(_) => !name.to_ascii_lowercase().ends_with("tokens"),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
    }
}

/// The URL without its user, password and secret query values, if it has any of them.
fn url_without_credentials(text: &str) -> Option<String> {
    let original = Url::parse(text).ok().filter(Url::has_host)?;
    let mut url = original.clone();
    // These fail only on a URL that cannot have a user at all.
    _ = url.set_password(None);
    _ = url.set_username("");
    if let Some(query) = original.query() {
        let is_secret =
            |pair: &str| pair.split_once('=').is_some_and(|(name, _)| is_credential_name(name));
        let kept: Vec<_> = query.split('&').filter(|pair| !is_secret(pair)).collect();
        url.set_query((!kept.is_empty()).then(|| kept.join("&")).as_deref());
    }
    (url != original).then(|| url.into())
}
