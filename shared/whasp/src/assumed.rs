//! Everything about whasp's API that its guide leaves open, and that has not met the live service.

use std::collections::BTreeMap;

use http::header::AUTHORIZATION;
use http::request::Builder;
use secrecy::{ExposeSecret, SecretString};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use whasp_inbox_core::backend::ReplyPart;

/// The key is a bearer token.
pub(crate) fn authorize(request: Builder, key: &SecretString) -> Builder {
    request.header(AUTHORIZATION, ["Bearer ", key.expose_secret()].concat())
}

/// The body of `POST /v1/messages`. The account has one number, so no sender is named.
pub(crate) fn message(chat: &str, part: &ReplyPart) -> Value {
    let Some(mut fields) = part.fields() else { return json!({"to": chat, "text": part.text}) };
    fields.insert("to".into(), chat.into());
    // Events name the recipient so, and the API may read that too.
    fields.entry("chat").and_modify(|named| *named = chat.into());
    fields.into()
}

/// A field of an answer, at its top or inside a wrapper such as `data`.
pub(crate) fn field<'a>(answer: &'a Value, name: &str) -> Option<&'a Value> {
    answer.get(name).or_else(|| answer.as_object()?.values().find_map(|inner| inner.get(name)))
}

/// The id in the answer to a send, which its `message.sent` and `message.failed` have too.
pub(crate) fn message_id(answer: &Value) -> Option<String> {
    let nested = ["/message/id", "/data/message/id", "/message_id", "/id", "/data/id"];
    nested.into_iter().find_map(|path| match answer.pointer(path)? {
        Value::String(id) if !id.is_empty() => Some(id.clone()),
        Value::Number(id) => Some(id.to_string()),
        _ => None,
    })
}

/// The signing secret in the answer to a registration or rotation.
pub(crate) fn secret(answer: &Value) -> Option<&str> {
    ["secret", "signing_secret", "webhook_secret"].into_iter().find_map(|name| field(answer, name)?.as_str())
}

/// The entries in the answer to `GET /v1/webhook/deliveries`, taken to come in one page.
pub(crate) fn deliveries(answer: &str) -> Option<Vec<&RawValue>> {
    let list = |json| serde_json::from_str(json).ok();
    list(answer).or_else(|| {
        let wrapper: BTreeMap<String, &RawValue> = serde_json::from_str(answer).ok()?;
        ["deliveries", "data", "items"].into_iter().find_map(|name| list(wrapper.get(name)?.get()))
    })
}
