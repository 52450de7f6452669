//! The record: everything that is known about one event.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::event::{Event, MESSAGE_RECEIVED};
use crate::ids::{EventId, Lane, is_feed};
use crate::ports::Fault;
use crate::text::cut;
use crate::time::Time;

/// How many attempts a turn gets before it is dead.
pub const MAX_ATTEMPTS: u32 = 6;

/// A body can make its type or chat any length, and a record's size must stay bounded.
const MAX_LABEL_CHARS: usize = 256;

/// Where an event stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Waiting, running, or between attempts.
    Pending,
    /// Finished. Only these expire.
    Done,
    /// Given up on, until an operator retries it.
    Dead,
}

impl Status {
    /// Every status.
    pub const ALL: [Self; 3] = [Self::Pending, Self::Done, Self::Dead];

    /// The name that stores and users see.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Done => "done",
            Self::Dead => "dead",
        }
    }
}

impl FromStr for Status {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let known = Self::ALL.into_iter().find(|status| status.as_str() == name);
        known.ok_or("a status is pending, done or dead")
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// A random number that every write replaces, and that the next write must name.
///
/// That fences a worker which has been overtaken. And unlike a counter, it lets a writer whose
/// answer was lost tell its own write from someone else's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp(pub i64);

impl Stamp {
    /// A new stamp, small enough for any JSON reader to keep exact.
    pub fn fresh() -> Self {
        Self(fastrand::i64(0..1 << 53))
    }
}

/// One event and its fate. Stores index the fields, and keep `detail` as JSON.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// The signed `webhook-id`.
    pub id: EventId,
    /// See [`Stamp`].
    pub stamp: Stamp,
    /// Where it stands.
    pub status: Status,
    /// The event's type. Empty if the body is unreadable.
    pub kind: String,
    /// The lane of its chat, if it has a chat.
    pub chat: Option<Lane>,
    /// When it arrived.
    pub received_at: Time,
    /// When the store may drop it. Set only while it is done.
    pub expires_at: Option<Time>,
    /// The bytes that whasp signed, unless they are in parts.
    pub body: Bytes,
    /// The rest.
    pub detail: Detail,
}

/// The part of a record that no store looks into.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Detail {
    /// The chat, where its lane is only a hash.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chat_name: Option<String>,
    /// Where the body is, if it is too large for the record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parts: Option<Parts>,
    /// The monitor's tickets since the last attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub swept: Option<Swept>,
    /// Its place in a turn.
    pub role: Role,
}

impl Detail {
    /// The stored form.
    pub fn encode(&self) -> String {
        serde_json::to_string(self).expect("a detail is plain data")
    }

    /// Reads the stored form.
    pub fn decode(json: &str) -> Result<Self, Fault> {
        serde_json::from_str(json).map_err(|_| Fault::Damaged("a record"))
    }
}

/// A body that is stored in parts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parts {
    /// Its hash.
    pub digest: String,
    /// Its length.
    pub bytes: usize,
    /// Its length once each broken byte has become the three of U+FFFD.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub json_bytes: Option<usize>,
    /// As much of its text as history shows, so that history never reads the parts.
    pub excerpt: String,
    /// The event's `created_at`, likewise.
    pub created_at: Option<Time>,
}

/// How often, and when last, the monitor sent a ticket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Swept {
    /// How often.
    pub times: u32,
    /// When last.
    pub at: Time,
}

/// A record's place in a turn. It leaves `Waiting` once, and for good.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// In no turn yet.
    #[default]
    Waiting,
    /// It leads a turn, and keeps that turn's progress.
    Leader(Box<Progress>),
    /// It belongs to the turn that this other event leads.
    Member(EventId),
    /// A tombstone, kept so that a redelivery brings nothing back.
    Erased,
}

/// How a turn is getting on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// The other events of the burst.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<EventId>,
    /// The leader of the chat's message turn before this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous: Option<EventId>,
    /// The attempts begun since the turn was formed or last replayed.
    pub used: u32,
    /// The latest attempts, from before a replay too.
    pub attempts: Vec<Attempt>,
    /// Set while an attempt runs: after this time, it has crashed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lease_until: Option<Time>,
    /// When the next attempt is due.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_at: Option<Time>,
    /// When it was last replayed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replayed_at: Option<Time>,
    /// The ticket of the latest attempt, which is the one that goes to the dead-letter queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<Holder>,
    /// The handler's answer. Once stored, it is never asked for again.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reply: Vec<ReplyPart>,
}

/// One attempt at a turn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    /// When it began.
    pub at: Time,
    /// Why it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// Recognises a ticket, and the queue message that carried it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    /// The ticket's [`mark`](crate::ids::mark).
    pub ticket: String,
    /// The mark of the queue's id for the message.
    pub message: String,
}

/// One message of a reply.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplyPart {
    /// What it says.
    pub text: String,
    /// When whasp confirmed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent_at: Option<Time>,
    /// Whether a send has begun whose outcome is not known.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unconfirmed: bool,
}

impl Record {
    /// A newly arrived event. `event` is what its body reads as, if anything.
    pub fn new(id: EventId, body: Bytes, event: Option<&Event>, now: Time) -> Self {
        let name = event.and_then(|event| event.chat.as_deref());
        let chat = name.map(Lane::of_chat);
        let hashed = name.filter(|_| name != chat.as_ref().map(Lane::as_str));
        Self {
            id,
            stamp: Stamp::fresh(),
            status: Status::Pending,
            kind: event.map(|event| cut(&event.kind, MAX_LABEL_CHARS)).unwrap_or_default(),
            chat,
            received_at: now,
            expires_at: None,
            body,
            detail: Detail { chat_name: hashed.map(|name| cut(name, MAX_LABEL_CHARS)), ..Detail::default() },
        }
    }

    /// The lane that its tickets go to.
    pub fn lane(&self) -> Lane {
        self.chat.clone().unwrap_or_else(|| Lane::of_event(&self.id))
    }

    /// The chat, as users know it.
    pub fn chat_name(&self) -> Option<&str> {
        self.detail.chat_name.as_deref().or(self.chat.as_ref().map(Lane::as_str))
    }

    /// The body's length, wherever it is.
    pub fn body_bytes(&self) -> usize {
        self.detail.parts.as_ref().map_or(self.body.len(), |parts| parts.bytes)
    }

    /// The most that the body can take as text.
    pub fn json_bytes(&self) -> usize {
        self.detail.parts.as_ref().and_then(|parts| parts.json_bytes).unwrap_or(self.body_bytes() * 3)
    }

    /// The chat in which this is a customer's message, if it is one.
    pub fn conversation(&self) -> Option<&Lane> {
        self.chat.as_ref().filter(|_| self.kind == MESSAGE_RECEIVED && !self.chat_name().is_some_and(is_feed))
    }

    /// Whether no worker has claimed it yet.
    pub fn is_waiting(&self) -> bool {
        self.detail.role == Role::Waiting
    }

    /// The event that leads its turn, which may be itself.
    pub fn leader(&self) -> &EventId {
        match &self.detail.role {
            Role::Member(leader) => leader,
            _ => &self.id,
        }
    }

    /// The turn's progress, if this record leads one.
    pub fn progress(&self) -> Option<&Progress> {
        match &self.detail.role {
            Role::Leader(progress) => Some(progress),
            _ => None,
        }
    }

    /// What is left of it after `erase`: no text and no chat.
    pub(crate) fn erase(&mut self, now: Time, retention: Duration) {
        self.status = Status::Done;
        self.chat = None;
        self.expires_at = Some(now + retention);
        self.body = Bytes::new();
        self.detail = Detail { role: Role::Erased, ..Detail::default() };
    }
}

impl Progress {
    /// When the running attempt must have ended, or else when the next one is due.
    pub fn busy_until(&self) -> Option<Time> {
        self.lease_until.or(self.retry_at)
    }

    /// Whether the last attempt is used up and its worker is gone: dead, but not yet recorded.
    pub fn crashed_out(&self, now: Time) -> bool {
        self.used >= MAX_ATTEMPTS && self.lease_until.is_some_and(|until| until <= now)
    }

    /// Why the latest attempt to end failed, if it did.
    pub fn error(&self) -> Option<&str> {
        let running = usize::from(self.lease_until.is_some());
        self.attempts.iter().rev().nth(running)?.error.as_deref()
    }
}
