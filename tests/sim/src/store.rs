//! DynamoDB, as its documentation describes it: consistent items, lagging indexes, late TTL.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;
use whasp_inbox_core::backend::{
    ChunkKey, Count, Document, Fault, Filter, GroupId, Listed, Record, Row, Status, Store, Version, Write,
};
use whasp_inbox_core::{EventId, Time};

const MAX_ITEM_BYTES: usize = 400 * 1024;

/// Told of each write.
pub(crate) trait Watcher: Send + Sync {
    fn event(&self, old: Option<Record>, new: Record);
    fn document(&self, key: &str, new: Option<&Document>);
}

/// A table in memory.
#[derive(Default)]
pub struct MemoryStore {
    /// The longest that an index is behind.
    max_lag: Duration,
    watcher: Option<Box<dyn Watcher>>,
    state: Mutex<State>,
    committed: Notify,
}

#[derive(Default)]
struct State {
    records: BTreeMap<EventId, Row>,
    index: BTreeMap<(Time, EventId), Vec<Indexed>>,
    documents: BTreeMap<String, Document>,
    /// What the index says of each document's flag, from some instant on.
    flags: BTreeMap<String, Vec<(Instant, Option<String>)>>,
    chunks: BTreeMap<ChunkKey, (Time, Bytes)>,
}

/// What the indexes say of a record from some instant on.
struct Indexed {
    from: Instant,
    status: Status,
    chat: Option<GroupId>,
    kind: String,
}

impl MemoryStore {
    pub(crate) fn new(max_lag: Duration, watcher: Box<dyn Watcher>) -> Self {
        Self { max_lag, watcher: Some(watcher), ..Self::default() }
    }

    fn write(&self, state: &mut State, record: &Row) {
        assert!(record.body.len() + record.detail.len() < MAX_ITEM_BYTES, "the item is too large");
        let versions = state.index.entry((record.received_at, record.id.clone())).or_default();
        if versions.last().is_none_or(|last| (last.status, &last.chat) != (record.status, &record.chat)) {
            let from = self.visible_from();
            versions.push(Indexed {
                from,
                status: record.status,
                chat: record.chat.clone(),
                kind: record.kind.clone(),
            });
        }
        let old = state.records.insert(record.id.clone(), record.clone());
        if let Some(watcher) = &self.watcher {
            watcher.event(old.map(Record::from), record.clone().into());
        }
    }

    fn visible_from(&self) -> Instant {
        Instant::now() + self.max_lag.mul_f64(fastrand::f64().powi(3))
    }

    fn write_document(&self, state: &mut State, key: String, document: Option<Document>) {
        self.watcher.iter().for_each(|watcher| watcher.document(&key, document.as_ref()));
        let (flag, versions) =
            (document.as_ref().and_then(|it| it.flag.clone()), state.flags.entry(key.clone()).or_default());
        if versions.last().and_then(|(_, last)| last.as_ref()) != flag.as_ref() {
            versions.push((self.visible_from(), flag));
        }
        assert!(document.as_ref().is_none_or(|it| it.detail.len() < MAX_ITEM_BYTES), "the item is too large");
        match document {
            Some(document) => state.documents.insert(key, document),
            None => state.documents.remove(&key),
        };
    }

    /// Garbles the row of a small event that is waiting, and says whether there was one.
    pub(crate) fn damage(&self, id: &EventId) -> bool {
        let mut state = self.state.lock();
        let row = state.records.get_mut(id).filter(|row| row.detail == r#"{"role":"waiting"}"#);
        row.map(|row| row.detail.truncate(5)).is_some()
    }

    /// Whether a chat waits out an outage, or has yet to be told to.
    pub(crate) fn has_backlogs(&self) -> bool {
        let documents = &self.state.lock().documents;
        documents.values().any(|it| it.flag.as_deref() == Some("stranded"))
            || documents.get("trouble").is_some_and(|it| !it.detail.contains(r#""to_strand":[]"#))
    }

    pub(crate) async fn until_backlogs(&self, has: bool) {
        while self.has_backlogs() != has {
            self.committed.notified().await;
        }
    }

    pub(crate) fn has_pending(&self) -> bool {
        self.state.lock().records.values().any(|row| row.status == Status::Pending)
    }

    pub(crate) fn all(&self) -> Vec<Record> {
        self.state.lock().records.values().cloned().map(Record::from).collect()
    }

    pub(crate) fn all_documents(&self) -> Vec<Document> {
        self.state.lock().documents.values().cloned().collect()
    }

    /// The events that have chunks stored.
    pub(crate) fn chunk_owners(&self) -> Vec<EventId> {
        self.state.lock().chunks.keys().map(|key| key.id.clone()).collect()
    }

    /// One pass of TTL, which removes about this share of what has expired.
    pub(crate) fn expire(&self, now: Time, share: f64) {
        let State { records, index, documents, .. } = &mut *self.state.lock();
        let goes =
            |expires_at: Option<Time>| expires_at.is_some_and(|at| at <= now) && fastrand::f64() < share;
        records.retain(|_, record| !goes(record.expires_at));
        documents.retain(|_, document| !goes(document.expires_at));
        index.retain(|(_, id), _| records.contains_key(id));
    }
}

fn batch_get<K: Ord, T: Clone>(items: &BTreeMap<K, T>, keys: &[K]) -> Vec<T> {
    let distinct: std::collections::BTreeSet<_> = keys.iter().collect();
    assert!(keys.len() <= 100 && distinct.len() == keys.len(), "BatchGetItem takes up to 100 distinct keys");
    let mut found: Vec<_> = keys.iter().filter_map(|key| items.get(key).cloned()).collect();
    fastrand::shuffle(&mut found);
    found
}

#[async_trait]
impl Store for MemoryStore {
    async fn insert(&self, record: &Row) -> Result<Option<Row>, Fault> {
        let mut state = self.state.lock();
        let existing = state.records.get(&record.id).cloned();
        if existing.is_none() {
            self.write(&mut state, record);
        }
        Ok(existing)
    }

    async fn events(&self, ids: &[EventId]) -> Result<Vec<Row>, Fault> {
        Ok(batch_get(&self.state.lock().records, ids))
    }

    async fn documents(&self, keys: &[String]) -> Result<Vec<Document>, Fault> {
        Ok(batch_get(&self.state.lock().documents, keys))
    }

    async fn commit(&self, writes: Vec<Write>) -> Result<(), Fault> {
        assert!(writes.len() <= 100, "a transaction takes up to 100 items");
        let mut state = self.state.lock();
        let has = |key: &String, expected: &Option<Version>| {
            expected.is_none_or(|expected| {
                expected == state.documents.get(key).map_or(Version::NONE, |it| it.version)
            })
        };
        let holds = |write: &Write| match write {
            Write::Event(expected, row) => {
                state.records.get(&row.id).is_some_and(|old| old.version == *expected)
            }
            Write::Put(expected, document) => has(&document.key, expected),
            Write::Delete(expected, key) => has(key, expected),
        };
        if !writes.iter().all(holds) {
            return Err(Fault::Conflict);
        }
        for write in writes {
            match write {
                Write::Event(_, row) => self.write(&mut state, &row),
                Write::Put(_, document) => {
                    self.write_document(&mut state, document.key.clone(), Some(document))
                }
                Write::Delete(_, key) => self.write_document(&mut state, key, None),
            }
        }
        self.committed.notify_one();
        Ok(())
    }

    async fn list(&self, filter: &Filter, limit: usize) -> Result<Vec<Listed>, Fault> {
        let (state, now) = (self.state.lock(), Instant::now());
        let after = filter.after.as_ref().map(|after| (after.received_at, after.id.clone()));
        let entries = state.index.iter().filter_map(|(key, versions)| {
            let seen = versions.iter().take_while(|version| version.from <= now).last()?;
            let in_scope = match &filter.chat {
                Some(_) => seen.chat == filter.chat,
                None => filter.status.is_none_or(|status| status == seen.status),
            };
            let in_range = filter.since.is_none_or(|since| key.0 >= since)
                && filter.until.is_none_or(|until| key.0 < until)
                && after
                    .as_ref()
                    .is_none_or(|after| if filter.newest_first { key < after } else { key > after });
            (in_scope && in_range).then(|| Listed {
                id: key.1.clone(),
                kind: seen.kind.as_str().into(),
                received_at: key.0,
            })
        });
        Ok(filter.merge(entries.collect(), limit, |entry| (entry.received_at, entry.id.clone())))
    }

    async fn count(&self, status: Status) -> Result<Count, Fault> {
        Ok(Count { records: self.list(&Filter::status(status), usize::MAX).await?.len() as u64, more: false })
    }

    async fn flagged(&self, flag: &str, limit: usize) -> Result<Vec<String>, Fault> {
        let (state, now) = (self.state.lock(), Instant::now());
        let flagged = state.flags.iter().filter(|(key, versions)| {
            let seen = versions.iter().take_while(|(from, _)| *from <= now).last();
            state.documents.contains_key(*key) && seen.is_some_and(|(_, seen)| seen.as_deref() == Some(flag))
        });
        Ok(flagged.map(|(key, _)| key.clone()).take(limit).collect())
    }

    async fn put_chunk(&self, key: &ChunkKey, bytes: Bytes, written_at: Time) -> Result<(), Fault> {
        assert!(bytes.len() < MAX_ITEM_BYTES, "the item is too large");
        self.state.lock().chunks.insert(key.clone(), (written_at, bytes));
        Ok(())
    }

    async fn get_chunk(&self, key: &ChunkKey) -> Result<Option<Bytes>, Fault> {
        Ok(self.state.lock().chunks.get(key).map(|(_, bytes)| bytes.clone()))
    }

    async fn list_chunks(&self, before: Time) -> Result<Vec<ChunkKey>, Fault> {
        Ok(self
            .state
            .lock()
            .chunks
            .iter()
            .filter(|(_, (at, _))| *at < before)
            .map(|(key, _)| key.clone())
            .collect())
    }

    async fn delete_chunk(&self, key: &ChunkKey, before: Time) -> Result<(), Fault> {
        self.state.lock().chunks.retain(|stored, (at, _)| stored != key || *at >= before);
        Ok(())
    }
}
