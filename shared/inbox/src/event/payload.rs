//! The eight event types. whasp documents its payloads only in part, so every field is optional.

use super::json::Json;
use crate::time::Time;

/// The type of event that a customer's message arrives as, and the only one that is answered.
pub const MESSAGE_RECEIVED: &str = "message.received";

/// whasp's reports on what was sent to a customer, by the bot or by anyone else.
pub const MESSAGE_SENT: &str = "message.sent";
pub const MESSAGE_FAILED: &str = "message.failed";

/// The type under which `say` stores a person's message. whasp has no such type.
pub const SAY: &str = "inbox.say";

/// Every type that whasp is known to send.
pub const TYPES: [&str; 8] = [
    MESSAGE_RECEIVED,
    MESSAGE_SENT,
    MESSAGE_FAILED,
    "reaction.received",
    "number.ready",
    "number.status_changed",
    "number.replaced",
    "webhook.test",
];

/// An event's `data`, by type. [`Event::json`](super::Event::json) has whatever is not listed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Payload {
    /// `message.received`: a customer wrote to you.
    MessageReceived(Message),
    /// `message.sent`: a message of yours went out.
    MessageSent(Message),
    /// `message.failed`: a message of yours did not.
    MessageFailed(Message),
    /// `reaction.received`: a customer reacted to a message.
    ReactionReceived(Reaction),
    /// `number.ready`: a business number can be used.
    NumberReady(Number),
    /// `number.status_changed`: a business number's health changed.
    NumberStatusChanged(Number),
    /// `number.replaced`: whasp swapped a business number for another.
    NumberReplaced {
        /// The number that is gone.
        old_number: Option<String>,
        /// The number in its place.
        new_number: Number,
    },
    /// `webhook.test`: sent on request.
    WebhookTest,
    /// A type that this release does not know.
    Unknown,
}

/// A WhatsApp message.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    /// whasp's id for the message, which is not the event's.
    pub id: Option<String>,
    /// Its text or caption.
    pub text: Option<String>,
    /// Its `media`, as JSON.
    pub media: Option<String>,
    /// Why sending failed.
    pub error: Option<String>,
    /// When it was written.
    pub created_at: Option<Time>,
}

/// A reaction to a message.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reaction {
    /// The message reacted to.
    pub message_id: Option<String>,
    /// The reaction.
    pub emoji: Option<String>,
}

/// A business number.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Number {
    /// The phone number.
    pub number: Option<String>,
    /// Its health, such as `critical`.
    pub health: Option<String>,
}

impl Payload {
    pub(super) fn message(&self) -> Option<&Message> {
        match self {
            Self::MessageReceived(message) | Self::MessageSent(message) | Self::MessageFailed(message) => {
                Some(message)
            }
            _ => None,
        }
    }

    /// The payload of an event of this `kind`, and its chat.
    pub(super) fn read(kind: &str, data: Json<'_>) -> (Self, Option<String>) {
        let [message, chat, number, old_number, new_number, message_id, emoji] =
            data.fields(["message", "chat", "number", "old_number", "new_number", "message_id", "emoji"]);
        let [id, message_chat, text, media, error, created_at] =
            message.fields(["id", "chat", "text", "media", "error", "created_at"]);
        let message = || Message {
            id: id.name(),
            text: text.text(),
            media: media.any(),
            error: error.any(),
            created_at: created_at.text().and_then(|at| at.parse().ok()),
        };
        let payload = match kind {
            MESSAGE_RECEIVED => Self::MessageReceived(message()),
            MESSAGE_SENT | SAY => Self::MessageSent(message()),
            MESSAGE_FAILED => Self::MessageFailed(message()),
            "reaction.received" => {
                Self::ReactionReceived(Reaction { message_id: message_id.name(), emoji: emoji.text() })
            }
            "number.ready" => Self::NumberReady(Number::read(number)),
            "number.status_changed" => Self::NumberStatusChanged(Number::read(number)),
            "number.replaced" => {
                Self::NumberReplaced { old_number: old_number.name(), new_number: Number::read(new_number) }
            }
            "webhook.test" => Self::WebhookTest,
            _ => Self::Unknown,
        };
        (payload, message_chat.name().or_else(|| chat.name()))
    }
}

impl Number {
    fn read(json: Json<'_>) -> Self {
        let [number, health] = json.fields(["number", "health"]);
        Self { number: number.name(), health: health.name() }
    }
}
