//! What the rules need from the outside. Implementations hold no rules of their own.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use crate::FORMAT;
use crate::handler::Failure;
use crate::ids::{EventId, Lane};
use crate::record::{Record, Stamp, Status};
use crate::ticket::{Received, Ticket};
use crate::time::Time;

/// A call that did not succeed. Its `Display` is safe to log; its source may not be.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault {
    /// The call failed, or its answer was lost: a write may or may not have happened.
    #[error("{what}")]
    Unavailable {
        /// The call and the class of error.
        what: String,
        /// The error in full.
        source: Option<Arc<dyn Error + Send + Sync>>,
    },
    /// A conditional write found that someone else wrote first, and changed nothing.
    #[error("the record was changed by someone else; try again")]
    Conflict,
    /// Stored data comes from a later release.
    #[error("{0} has format version {1}, and this release reads only {FORMAT}; upgrade whasp-inbox")]
    NewerFormat(&'static str, u32),
    /// Stored data is not what any release writes.
    #[error("{0} is damaged, or was not written by whasp-inbox")]
    Damaged(&'static str),
}

impl Fault {
    /// An [`Unavailable`](Self::Unavailable) with no further detail.
    pub fn unavailable(what: impl Into<String>) -> Self {
        Self::Unavailable { what: what.into(), source: None }
    }

    /// Refuses data of a format version that this release does not know.
    pub fn check_format(what: &'static str, format: u32) -> Result<(), Self> {
        if format > FORMAT { Err(Self::NewerFormat(what, format)) } else { Ok(()) }
    }
}

/// Which records a listing is about, and in which order of arrival.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Only this chat's.
    pub chat: Option<Lane>,
    /// Only those with this status.
    pub status: Option<Status>,
    /// Only events of this type.
    pub kind: Option<String>,
    /// Only those that arrived at or after this time.
    pub since: Option<Time>,
    /// Only those that arrived before this time.
    pub until: Option<Time>,
    /// Only those that the listing gives after this one.
    pub after: Option<Listed>,
    /// Newest first, rather than oldest first.
    pub newest_first: bool,
}

impl Filter {
    /// Every record with this status, oldest first.
    pub fn status(status: Status) -> Self {
        Self { status: Some(status), ..Self::default() }
    }

    /// For a store whose listing comes from several ranges: the first `limit` of them all, each once.
    pub fn merge<K: Ord>(
        &self,
        mut entries: Vec<Listed>,
        limit: usize,
        key: impl Fn(&Listed) -> K,
    ) -> Vec<Listed> {
        entries.sort_by_cached_key(key);
        entries.dedup();
        if self.newest_first {
            entries.reverse();
        }
        entries.truncate(limit);
        entries
    }
}

/// What an index knows of a record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed {
    /// The event's id.
    pub id: EventId,
    /// Its type.
    pub kind: String,
    /// When it arrived.
    pub received_at: Time,
}

impl From<&Record> for Listed {
    fn from(record: &Record) -> Self {
        Self { id: record.id.clone(), kind: record.kind.clone(), received_at: record.received_at }
    }
}

/// A number of records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count {
    /// How many were counted.
    pub records: u64,
    /// Whether counting stopped early. Only a count of done records may.
    pub more: bool,
}

/// One record of a conditional write.
#[derive(Clone, Debug)]
pub struct Change {
    /// The stamp that the stored record must have.
    pub expected: Stamp,
    /// What replaces it.
    pub record: Record,
}

/// The events that a chat's next history is made of. Unlike an index, this never lags.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recent {
    /// The chat.
    pub chat: Lane,
    /// The latest turn's leader, then other recent events.
    pub events: Vec<EventId>,
    /// When the store may drop this.
    pub expires_at: Time,
}

/// Names one piece of a large body.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PartKey {
    /// The event.
    pub id: EventId,
    /// The whole body's hash, so that two bodies under one id never mix.
    pub digest: String,
    /// Which piece, from 0.
    pub index: u32,
}

/// The table. Every call but the listings and `count` sees all earlier writes.
#[async_trait]
pub trait Store: Send + Sync {
    /// Durably adds a record if its id is new. Otherwise returns the record that is there.
    async fn insert(&self, record: &Record) -> Result<Option<Record>, Fault>;

    /// Those of the records that exist, in any order. Takes up to 100 distinct ids.
    async fn get(&self, ids: &[EventId]) -> Result<Vec<Record>, Fault>;

    /// Durably writes everything, or nothing: a stamp that differs is a [`Fault::Conflict`].
    async fn update(&self, changes: &[Change], recent: Option<&Recent>) -> Result<(), Fault>;

    /// The first `limit` entries; fewer only at the end.
    ///
    /// The index may lag. It may also ignore `kind`, and `status` where a chat is given.
    async fn list(&self, filter: &Filter, limit: usize) -> Result<Vec<Listed>, Fault>;

    /// How many records have this status.
    async fn count(&self, status: Status) -> Result<Count, Fault>;

    /// The [`Recent::events`] last written for a chat.
    async fn recent(&self, chat: &Lane) -> Result<Vec<EventId>, Fault>;

    /// Removes a chat's [`Recent`].
    async fn forget_recent(&self, chat: &Lane) -> Result<(), Fault>;

    /// Durably writes a piece of a body.
    async fn put_part(&self, key: &PartKey, bytes: Bytes, written_at: Time) -> Result<(), Fault>;

    /// Reads a piece of a body.
    async fn get_part(&self, key: &PartKey) -> Result<Option<Bytes>, Fault>;

    /// Every piece written before this time.
    async fn list_parts(&self, before: Time) -> Result<Vec<PartKey>, Fault>;

    /// Removes a piece, unless it has been written at or after this time.
    async fn delete_part(&self, key: &PartKey, before: Time) -> Result<(), Fault>;
}

/// The sending end of the queue.
#[async_trait]
pub trait Queue: Send + Sync {
    /// Puts a ticket at the back of a lane.
    async fn send(&self, lane: &Lane, ticket: &Ticket) -> Result<(), Fault>;
}

/// The receiving end of a queue. A lane gives out nothing while one of its messages is out.
#[async_trait]
pub trait Receiver: Send + Sync {
    /// Up to `max` messages (10 at most), after a short wait if there are none.
    async fn receive(&self, max: usize) -> Result<Vec<Received>, Fault>;

    /// Removes a message for good.
    async fn delete(&self, message: &Received) -> Result<(), Fault>;

    /// Hands a message back, to be given out again after `wait`. It keeps its place.
    async fn postpone(&self, message: &Received, wait: Duration) -> Result<(), Fault>;
}

/// A send that did not succeed.
#[derive(Debug)]
pub enum Unsent {
    /// It is certain that this request sent nothing.
    Refused(Failure),
    /// Likewise, and only because it came too soon. The failure says how long to wait.
    Throttled(Failure),
    /// The customer may have the message even so.
    Unconfirmed(Failure),
}

/// Sends messages to customers.
#[async_trait]
pub trait Sender: Send + Sync {
    /// Sends `text` unless a message has already been sent under `key`.
    async fn send(&self, chat: &str, text: &str, key: &str) -> Result<(), Unsent>;
}
