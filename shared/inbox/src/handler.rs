//! What a bot is given, and what it can answer.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use crate::event::{Event, MESSAGE_RECEIVED};
use crate::ids::{EventId, is_feed};
use crate::reply::Reply;
use crate::time::Time;

/// A bot. Any `async fn(Turn) -> Result<Reply, Failure>` is one, and so is such a closure.
///
/// It is called for every type of event. A turn can be attempted six times, so guard side
/// effects with [`Turn::id`].
pub trait Handler: Send + Sync + 'static {
    /// Handles one attempt at a turn.
    fn handle(&self, turn: Turn) -> impl Future<Output = Result<Reply, Failure>> + Send;
}

impl<F, Answer> Handler for F
where
    F: Fn(Turn) -> Answer + Send + Sync + 'static,
    Answer: Future<Output = Result<Reply, Failure>> + Send,
{
    fn handle(&self, turn: Turn) -> impl Future<Output = Result<Reply, Failure>> + Send {
        self(turn)
    }
}

/// One event, or one chat's burst of messages. It serializes as the HTTP agent's request.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Turn {
    /// The same on every attempt and replay: the id of the event that leads the turn.
    pub id: EventId,
    /// The events' type.
    #[serde(rename = "type")]
    pub kind: String,
    /// The chat, if the events have one.
    pub chat: Option<String>,
    /// From 1 to 6. A replay starts at 1 again.
    pub attempt: u32,
    /// The messages' texts, joined by newlines. Empty for media alone.
    pub text: String,
    /// At least one event, sorted by `created_at`.
    pub events: Vec<Event>,
    /// The last 20 entries of the chat's earlier turns. Only message turns have history.
    pub history: Vec<HistoryEntry>,
}

impl Turn {
    /// The first attempt at a turn of these events, in the order given.
    ///
    /// # Panics
    /// If there is no event.
    pub fn new(id: EventId, events: Vec<Event>) -> Self {
        let texts: Vec<_> = events.iter().map(Event::text).filter(|text| !text.is_empty()).collect();
        Self {
            id,
            kind: events[0].kind.clone(),
            chat: events[0].chat.clone(),
            attempt: 1,
            text: texts.join("\n"),
            events,
            history: Vec::new(),
        }
    }

    /// A turn of one or more text messages, for testing a handler.
    pub fn example<'a>(texts: impl IntoIterator<Item = &'a str>) -> Self {
        let event = |text| {
            let message = serde_json::json!({"chat": "+15555550111", "text": text});
            let body = serde_json::json!({"type": MESSAGE_RECEIVED, "data": {"message": message}});
            Event::parse(body.to_string().as_bytes()).expect("the example has a type")
        };
        Self::new(EventId::new("evt_example"), texts.into_iter().map(event).collect())
    }

    /// Whether a customer wrote. A reply to any other turn is dropped, so that a bot cannot
    /// answer itself, or post to a feed such as `status@broadcast`.
    pub fn is_message(&self) -> bool {
        self.kind == MESSAGE_RECEIVED && !self.chat.as_deref().is_some_and(is_feed)
    }
}

/// Something said earlier in the chat.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct HistoryEntry {
    /// Who said it.
    pub role: Speaker,
    /// What they said, cut at 2,000 characters. Empty for media alone.
    pub text: String,
    /// When the message was written, or the reply sent.
    #[serde(serialize_with = "Time::as_text")]
    pub created_at: Time,
}

/// One side of a chat.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Speaker {
    /// The customer.
    User,
    /// The bot.
    Assistant,
}

/// A failed attempt. `?` makes one from any error, to be retried.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// The kind of failure. Only this is logged, since a detail may quote a customer.
    pub class: &'static str,
    /// What went wrong, kept on the record for `show`.
    pub detail: String,
    /// What happens to the turn.
    pub next: Next,
}

/// What follows a failed attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Another attempt if any is left, after the usual wait or this one, whichever is longer.
    Retry(Duration),
    /// The turn is dead at once.
    GiveUp,
}

impl Failure {
    /// Try again after the usual wait.
    pub fn retry(detail: impl fmt::Display) -> Self {
        Self::retry_after(Duration::ZERO, detail)
    }

    /// Try again after at least `wait`, which counts for 15 minutes at most.
    pub fn retry_after(wait: Duration, detail: impl fmt::Display) -> Self {
        Self { class: "handler error", detail: detail.to_string(), next: Next::Retry(wait) }
    }

    /// Fail for good: the turn is dead until an operator retries it.
    pub fn give_up(detail: impl fmt::Display) -> Self {
        Self { next: Next::GiveUp, ..Self::retry(detail) }
    }

    /// Names the kind of failure for the log.
    #[must_use]
    pub fn class(self, class: &'static str) -> Self {
        Self { class, ..self }
    }
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        let causes = std::iter::successors(error.source(), |cause| cause.source());
        Self::retry(causes.fold(error.to_string(), |all, cause| format!("{all}: {cause}")))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.class, self.detail)
    }
}
