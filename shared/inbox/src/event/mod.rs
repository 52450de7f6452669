//! Events, read from the bytes that whasp signed.

mod json;
mod payload;

use std::borrow::Cow;

use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use self::json::Json;
pub use self::json::repair_surrogates;
pub use self::payload::{
    MESSAGE_FAILED, MESSAGE_RECEIVED, MESSAGE_SENT, Message, Number, Payload, Reaction, SAY, TYPES,
};
use crate::time::Time;

/// One event. It serializes as the JSON that whasp sent.
#[derive(Clone, Debug)]
pub struct Event {
    /// Its `type`.
    pub kind: String,
    /// `data.message.chat`, else `data.chat`.
    pub chat: Option<String>,
    /// The message's `created_at`, else the envelope's.
    pub created_at: Option<Time>,
    /// Its `data`, typed.
    pub payload: Payload,
    json: Box<RawValue>,
}

/// Why a body is no event.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    /// It is empty or not JSON.
    #[error("the body is not JSON: {0}")]
    NotJson(serde_json::Error),
    /// It is JSON, but not an object with a `type`.
    #[error("the body has no \"type\"")]
    NoType,
}

impl Event {
    /// Reads a body. Only a `type` is required: fields that are missing or oddly typed read as
    /// `None`, and broken characters as U+FFFD.
    pub fn parse(body: &[u8]) -> Result<Self, Unreadable> {
        let mut text = String::from_utf8_lossy(body).into_owned();
        text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
        if let Cow::Owned(repaired) = repair_surrogates(&text) {
            text = repaired;
        }
        let json = RawValue::from_string(text).map_err(Unreadable::NotJson)?;
        let [kind, created_at, data] = Json(Some(&json)).fields(["type", "created_at", "data"]);
        let kind = kind.name().ok_or(Unreadable::NoType)?;
        let (payload, chat) = Payload::read(&kind, data);
        let written_at = payload.message().and_then(|message| message.created_at);
        let created_at = written_at.or_else(|| created_at.text()?.parse().ok());
        Ok(Self { kind, chat, created_at, payload, json })
    }

    /// The whole event as JSON, with the fields that [`Payload`] leaves out.
    pub fn json(&self) -> &str {
        self.json.get()
    }

    /// The message, in the three `message.*` types.
    pub fn message(&self) -> Option<&Message> {
        self.payload.message()
    }

    /// The message's text, or nothing.
    pub fn text(&self) -> &str {
        self.message().and_then(|message| message.text.as_deref()).unwrap_or_default()
    }

    /// The type, as far as it is safe to log: an unknown one is text that we have not seen.
    pub fn known_kind(&self) -> &str {
        if self.payload == Payload::Unknown { "unknown" } else { &self.kind }
    }
}

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(serializer)
    }
}
