//! One message of a reply, and how far it has got.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{excerpt, is_default};
use crate::time::Time;

/// One message of a reply.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplyPart {
    /// What it says. Of an object, that is its `text` or `caption`, if it has one.
    pub text: String,
    /// The JSON of the body to send, if the agent gave one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub object: Option<String>,
    /// How far it has got.
    #[serde(default, skip_serializing_if = "is_default")]
    pub delivery: Delivery,
    /// whasp's id for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub id: Option<String>,
    /// Whether a `message.sent` has been matched to it by its text. Each part has only one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) echoed: bool,
    /// The turn's generation when this part was last made ready to send. It is in its key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) generation: u32,
}

/// How far a part of a reply has got.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    /// It is certain that the customer does not have it.
    #[default]
    Unsent,
    /// A send is under way.
    Sending {
        /// Whether an earlier one was left unconfirmed.
        again: bool,
    },
    /// A send has ended with no word on whether it worked.
    Unconfirmed,
    /// whasp took it at this time.
    Sent(Time),
    /// whasp took it, and later reported this error.
    Failed(String),
}

impl ReplyPart {
    /// The body to send, if the agent gave one.
    pub fn fields(&self) -> Option<Map<String, Value>> {
        serde_json::from_str(self.object.as_ref()?).ok()
    }

    /// That body, or else its text.
    pub fn content(&self) -> Value {
        self.fields().map_or_else(|| self.text.as_str().into(), Value::Object)
    }

    /// Whether whasp may give this text for it. Of an object that may be any of its texts, or none.
    pub(crate) fn reads_as(&self, text: &str) -> bool {
        fn has(value: &Value, text: &str) -> bool {
            match value {
                Value::String(own) => excerpt(own).trim() == text,
                Value::Array(items) => items.iter().any(|item| has(item, text)),
                Value::Object(fields) => fields.values().any(|field| has(field, text)),
                _ => false,
            }
        }
        match self.fields() {
            Some(fields) => text.trim().is_empty() || has(&fields.into(), text.trim()),
            None => excerpt(&self.text).trim() == text.trim(),
        }
    }

    /// When it was sent, if the customer has it.
    pub fn sent_at(&self) -> Option<Time> {
        match self.delivery {
            Delivery::Sent(at) => Some(at),
            _ => None,
        }
    }

    /// Whether it has yet to be sent.
    pub(crate) fn is_due(&self) -> bool {
        !matches!(self.delivery, Delivery::Sent(_) | Delivery::Failed(_))
    }

    /// Whether the customer has it, or may have.
    pub(crate) fn may_have_arrived(&self) -> bool {
        !matches!(self.delivery, Delivery::Unsent | Delivery::Failed(_))
    }
}
