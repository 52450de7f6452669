//! What the rules need from the outside. Implementations hold no rules of their own.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::failure::Failure;
use crate::ids::{EventId, GroupId};
use crate::model::{Record, ReplyPart, Status};
use crate::stored::FORMAT;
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
    #[error("{0} has format version {1}, and this release reads up to {FORMAT}; upgrade whasp-inbox")]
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

    /// Whether the same call may succeed later.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self, Self::Unavailable { .. } | Self::Conflict)
    }

    /// How long to wait before trying again. A conflict needs hardly any of the `usual` pause.
    pub(crate) fn pause(&self, usual: Duration) -> Duration {
        if matches!(self, Self::Conflict) { usual / 100 } else { usual }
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
    pub chat: Option<GroupId>,
    /// Only those with this status.
    pub status: Option<Status>,
    /// Only events of these types, unless there is none.
    pub kinds: Vec<String>,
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
    pub kind: SmolStr,
    /// When it arrived.
    pub received_at: Time,
}

impl From<&Record> for Listed {
    fn from(record: &Record) -> Self {
        Self { id: record.id.clone(), kind: record.kind.as_str().into(), received_at: record.received_at }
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

/// A random number that every write replaces, and that the next write must name. That fences a
/// writer which has been overtaken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version(pub i64);

impl Version {
    /// Of what does not exist, or has no version.
    pub const NONE: Self = Self(0);

    /// A new version, small enough for any JSON reader to keep exact.
    pub fn fresh() -> Self {
        Self(fastrand::i64(1..1 << 53))
    }
}

/// An event as a store keeps it. A field that has been damaged reads as empty, and is no error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    /// The key.
    pub id: EventId,
    /// See [`Version`].
    pub version: Version,
    /// Indexed.
    pub status: Status,
    /// The event's type.
    pub kind: String,
    /// Indexed.
    pub chat: Option<GroupId>,
    /// The order of both indexes.
    pub received_at: Time,
    /// When the store may drop it.
    pub expires_at: Option<Time>,
    /// The signed bytes, unless they are in chunks.
    pub body: Bytes,
    /// The rest, as JSON.
    pub detail: String,
}

/// Anything else that a store keeps, such as a chat or a turn.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Document {
    /// The key. It never starts with `event#` or `part#`.
    pub key: String,
    /// See [`Version`].
    pub version: Version,
    /// When the store may drop it.
    pub expires_at: Option<Time>,
    /// The name under which [`Store::flagged`] finds it.
    pub flag: Option<String>,
    /// Its content, as JSON.
    pub detail: String,
}

/// One write of a commit. With a version, it needs what is stored to have that version.
#[derive(Clone, Debug)]
pub enum Write {
    /// Replaces an event.
    Event(Version, Row),
    /// Adds or replaces a document.
    Put(Option<Version>, Document),
    /// Removes the document with this key, if there is one.
    Delete(Option<Version>, String),
}

/// Names one chunk of a large body.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChunkKey {
    /// The event.
    pub id: EventId,
    /// The whole body's hash, so that two bodies under one id never mix.
    pub digest: String,
    /// Which chunk, from 0.
    pub index: u32,
}

/// The table. Every call but the listings and `count` sees all earlier writes.
#[async_trait]
pub trait Store: Send + Sync {
    /// Durably adds an event if its id is new. Otherwise returns the one that is there.
    async fn insert(&self, row: &Row) -> Result<Option<Row>, Fault>;

    /// Those of the events that exist, in any order. Takes up to 100 distinct ids.
    async fn events(&self, ids: &[EventId]) -> Result<Vec<Row>, Fault>;

    /// Those of the documents that exist, in any order. Takes up to 100 distinct keys.
    async fn documents(&self, keys: &[String]) -> Result<Vec<Document>, Fault>;

    /// Durably writes everything, or nothing: a version that differs is a [`Fault::Conflict`].
    async fn commit(&self, writes: Vec<Write>) -> Result<(), Fault>;

    /// The first `limit` entries; fewer only at the end.
    ///
    /// The index may lag. It may also ignore `kinds`, and `status` where a chat is given.
    async fn list(&self, filter: &Filter, limit: usize) -> Result<Vec<Listed>, Fault>;

    /// How many records have this status.
    async fn count(&self, status: Status) -> Result<Count, Fault>;

    /// The keys of up to `limit` documents with this flag. The index may lag.
    async fn flagged(&self, flag: &str, limit: usize) -> Result<Vec<String>, Fault>;

    /// Durably writes a chunk of a body.
    async fn put_chunk(&self, key: &ChunkKey, bytes: Bytes, written_at: Time) -> Result<(), Fault>;

    /// Reads a chunk of a body.
    async fn get_chunk(&self, key: &ChunkKey) -> Result<Option<Bytes>, Fault>;

    /// Every chunk written before this time.
    async fn list_chunks(&self, before: Time) -> Result<Vec<ChunkKey>, Fault>;

    /// Removes a chunk, unless it has been written at or after this time.
    async fn delete_chunk(&self, key: &ChunkKey, before: Time) -> Result<(), Fault>;
}

/// The sending end of the queue.
#[async_trait]
pub trait Queue: Send + Sync {
    /// Puts a ticket at the back of a group.
    async fn send(&self, group: &GroupId, ticket: &Ticket) -> Result<(), Fault>;

    /// Ends the wait of the postponed message that has this receipt, if it is still waiting.
    async fn wake(&self, receipt: &str) -> Result<(), Fault>;
}

/// The receiving end of a queue. A group gives out nothing while one of its messages is out.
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
#[derive(Clone, Debug, PartialEq, Eq)]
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
    /// Sends `part` unless a message has already been sent under `key`. Returns whasp's id for the
    /// message, if it gave one.
    async fn send(&self, chat: &str, part: &ReplyPart, key: &str) -> Result<Option<String>, Unsent>;

    /// Whether what it sends reaches no customer.
    fn is_dry_run(&self) -> bool {
        false
    }
}
