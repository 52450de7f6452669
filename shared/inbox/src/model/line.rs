//! A message, as much of it as a transcript shows.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Record, is_default};
use crate::event::{Event, MESSAGE_FAILED};
use crate::handler::By;
use crate::ids::EventId;
use crate::text::cut;
use crate::time::Time;

const MAX_TEXT_CHARS: usize = 2000;
const MAX_MEDIA_BYTES: usize = 4096;
const MAX_ID_CHARS: usize = 256;
const MAX_ERROR_CHARS: usize = 200;

/// As much of a text as history shows.
pub(crate) fn excerpt(text: &str) -> String {
    cut(text, MAX_TEXT_CHARS)
}

/// What a customer wrote, or a person wrote to them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Line {
    /// Who wrote it.
    pub by: By,
    /// Its start, if it is long.
    pub text: String,
    /// When it was written.
    pub at: Time,
    /// whasp's id for the message.
    #[serde(default, skip_serializing_if = "is_default")]
    pub id: Option<String>,
    /// Its `media`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub media: Option<Value>,
    /// Whether it failed to reach the customer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed: bool,
}

impl Line {
    pub(crate) fn of_event(event: Option<&Event>, by: By, arrival: Time) -> Self {
        let message = event.and_then(Event::message);
        let media = message.and_then(|message| message.media.as_deref()).map(Self::media);
        Self {
            by,
            text: excerpt(event.map_or("", Event::text)),
            at: event.and_then(|event| event.created_at).unwrap_or(arrival),
            id: message.and_then(|message| message.id.as_deref()).map(Self::id),
            media,
            failed: false,
        }
    }

    /// As much of this JSON as history shows.
    pub fn media(json: &str) -> Value {
        match json.len() {
            ..=MAX_MEDIA_BYTES => serde_json::from_str(json).unwrap_or_else(|_| json.into()),
            _ => json!({"omitted": "over 4 KiB"}),
        }
    }

    /// A message id as it is stored.
    pub fn id(id: &str) -> String {
        cut(id, MAX_ID_CHARS)
    }

    /// The message in an event.
    pub fn of(record: &Record, by: By) -> Self {
        match &record.chunks {
            None => Self::of_event(Event::parse(&record.body).ok().as_ref(), by, record.received_at),
            Some(chunks) => Self {
                by,
                text: chunks.excerpt.clone(),
                at: chunks.created_at.unwrap_or(record.received_at),
                id: chunks.message_id.clone(),
                media: chunks.media.clone(),
                failed: false,
            },
        }
    }

    /// The customer's messages among these, in the order in which they were written.
    pub fn of_messages<'a>(records: impl IntoIterator<Item = &'a Record>) -> Vec<Self> {
        let messages = records.into_iter().filter(|record| record.is_message() && record.chat.is_some());
        let mut lines: Vec<_> =
            messages.map(|record| (Self::of(record, By::Customer), record.received_at)).collect();
        lines.sort_by_key(|(line, arrival)| (line.at, *arrival));
        lines.into_iter().map(|(line, _)| line).collect()
    }
}

/// A `message.sent` or `message.failed`.
#[derive(Clone, Debug)]
pub(crate) struct Report {
    pub event: EventId,
    pub arrival: Time,
    /// The message, as if a person had sent it.
    pub line: Line,
    /// Why it failed, if it did.
    pub error: Option<String>,
}

impl Report {
    pub fn of(record: &Record) -> Self {
        let error = (record.kind == MESSAGE_FAILED).then(|| {
            let given = Event::parse(&record.body).ok().and_then(|event| event.message()?.error.clone());
            cut(given.as_deref().unwrap_or("no cause was given"), MAX_ERROR_CHARS)
        });
        let line = Line { failed: error.is_some(), ..Line::of(record, By::Person) };
        Self { event: record.id.clone(), arrival: record.received_at, line, error }
    }

    /// When the message was written, which cannot be after we heard of it.
    pub fn written_at(&self) -> Time {
        self.line.at.min(self.arrival)
    }
}
