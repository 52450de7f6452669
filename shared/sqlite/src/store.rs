//! The [`Store`] port in SQL.

use async_trait::async_trait;
use bytes::Bytes;
use rusqlite::{Connection, OptionalExtension, params};
use sha2::{Digest, Sha256};
use whasp_inbox_core::backend::{
    ChunkKey, Count, Document, Fault, Filter, GroupId, Listed, Row, Status, Store, Version, Write,
};
use whasp_inbox_core::{EventId, Time};

use crate::cache::Change;
use crate::{Database, documents};

fn event_id(row: &rusqlite::Row<'_>) -> rusqlite::Result<EventId> {
    Ok(EventId::new(row.get_ref(0)?.as_bytes()?))
}

pub(crate) fn hash(key: &str) -> i32 {
    let [a, b, c, d, ..] = <[u8; 32]>::from(Sha256::digest(key));
    i32::from_be_bytes([a, b, c, d])
}

/// A column's text, whatever bytes damage has put in it.
pub(crate) fn text(row: &rusqlite::Row<'_>, column: usize) -> rusqlite::Result<Option<String>> {
    Ok(row.get_ref(column)?.as_bytes().ok().map(|bytes| String::from_utf8_lossy(bytes).into_owned()))
}

fn select(db: &Connection, id: &EventId) -> rusqlite::Result<Option<Row>> {
    let sql = "SELECT stamp, status, type, chat, received_at, expires_at, detail, body
               FROM records WHERE id = ?1 AND id_hash = ?2";
    let read = |row: &rusqlite::Row<'_>| {
        Ok(Row {
            id: id.clone(),
            version: Version(row.get(0)?),
            status: text(row, 1)?.and_then(|status| status.parse().ok()).unwrap_or(Status::Dead),
            kind: text(row, 2)?.unwrap_or_default(),
            chat: text(row, 3)?.map(GroupId::from_stored),
            received_at: Time(row.get(4)?),
            expires_at: row.get::<_, Option<_>>(5)?.map(Time),
            detail: text(row, 6)?.unwrap_or_default(),
            body: Bytes::copy_from_slice(row.get_ref(7)?.as_bytes().unwrap_or_default()),
        })
    };
    db.prepare_cached(sql)?.query_row((id.as_str(), hash(id.as_str())), read).optional()
}

// SQLite rewrites the index entries of every column that an UPDATE names, changed or not.
const DETAIL: &str = "UPDATE records SET stamp = ?2, detail = ?3 WHERE rowid = ?1";
const STATUS: &str =
    "UPDATE records SET stamp = ?2, detail = ?3, status = ?4, expires_at = ?5 WHERE rowid = ?1";
const ALL: &str = "UPDATE records SET stamp = ?2, detail = ?3, status = ?4, expires_at = ?5,
                   chat = ?6, body = ?7 WHERE rowid = ?1";

/// Where an event is, if it has this version, and the statement that makes it like `row`.
fn plan_update(
    db: &Connection,
    expected: Version,
    row: &Row,
) -> rusqlite::Result<Option<(i64, &'static str)>> {
    let mut check = db.prepare_cached(
        "SELECT rowid, status = ?3 AND expires_at IS ?4, chat IS ?5 AND body = ?6
         FROM records WHERE id = ?1 AND id_hash = ?7 AND stamp = ?2",
    )?;
    let (id, expires_at, chat) =
        (row.id.as_str(), row.expires_at.map(|at| at.0), row.chat.as_ref().map(GroupId::as_str));
    let stored = params![id, expected.0, row.status.as_str(), expires_at, chat, &row.body[..], hash(id)];
    Ok(check.query_row(stored, |row| row.try_into()).optional()?.map(|same| match same {
        (rowid, true, true) => (rowid, DETAIL),
        (rowid, false, true) => (rowid, STATUS),
        (rowid, _, false) => (rowid, ALL),
    }))
}

/// Makes the writes if every version is as expected, and says whether it did.
fn apply(db: &Connection, writes: Vec<Write>) -> rusqlite::Result<(bool, Change)> {
    const REFUSED: (bool, Change) = (false, Change::Nothing);
    let (mut events, mut others) = (Vec::new(), Vec::new());
    for write in &writes {
        let (expected, key, document) = match write {
            Write::Event(expected, row) => {
                let Some(plan) = plan_update(db, *expected, row)? else { return Ok(REFUSED) };
                events.push((plan, row));
                continue;
            }
            Write::Put(expected, document) => (expected, &document.key, Some(document)),
            Write::Delete(expected, key) => (expected, key, None),
        };
        let found = documents::find(db, key)?;
        if expected.is_some_and(|expected| expected != found.map_or(Version::NONE, |(_, version)| version)) {
            return Ok(REFUSED);
        }
        others.push((found.map(|(rowid, _)| rowid), document));
    }
    let leaves_a_chat = events.iter().any(|((_, sql), _)| *sql == ALL);
    for ((rowid, sql), row) in events {
        let (expires_at, chat) = (row.expires_at.map(|at| at.0), row.chat.as_ref().map(GroupId::as_str));
        let values =
            params![rowid, row.version.0, row.detail, row.status.as_str(), expires_at, chat, &row.body[..]];
        let mut update = db.prepare_cached(sql)?;
        let used = update.parameter_count();
        update.execute(&values[..used])?;
    }
    others.into_iter().try_for_each(|(rowid, document)| documents::replace(db, rowid, document))?;
    Ok((true, if leaves_a_chat { Change::Unknown } else { Change::Wrote(writes) }))
}

/// Reads each key in one transaction, so that the file is locked and checked for changes once.
fn select_all<K, T>(
    db: &Connection,
    keys: &[&K],
    select: impl Fn(&Connection, &K) -> rusqlite::Result<Option<T>>,
) -> rusqlite::Result<Vec<Option<T>>> {
    let _snapshot = (keys.len() > 1).then(|| db.unchecked_transaction()).transpose()?;
    keys.iter().map(|key| select(db, key)).collect()
}

/// One index range, in order. Arrival times that are equal are ordered by id.
fn range(
    db: &Connection,
    filter: &Filter,
    status: Option<Status>,
    limit: usize,
) -> rusqlite::Result<Vec<Listed>> {
    let (mut since, mut until) =
        (filter.since.map_or(i64::MIN, |at| at.0), filter.until.map_or(i64::MAX, |at| at.0));
    let (beyond, order) = if filter.newest_first { ("<", "DESC") } else { (">", "ASC") };
    let after = filter.after.as_ref();
    match after {
        Some(after) if filter.newest_first => until = until.min(after.received_at.0 + 1),
        Some(after) => since = since.max(after.received_at.0),
        None => {}
    }
    let scope = match filter.chat {
        Some(_) => "INDEXED BY records_by_chat WHERE chat = ?1 AND (?2 IS NULL OR status = ?2)",
        None => "INDEXED BY records_by_status WHERE status = ?2",
    };
    let sql = format!(
        "SELECT id, type, received_at FROM records {scope} AND received_at >= ?3 AND received_at < ?4
         AND (received_at IS NOT ?5 OR id {beyond} ?6) ORDER BY received_at {order}, id {order}"
    );
    let (chat, status) = (filter.chat.as_ref().map(GroupId::as_str), status.map(Status::as_str));
    let values =
        params![chat, status, since, until, after.map(|at| at.received_at.0), after.map(|at| at.id.as_str())];
    db.prepare_cached(&sql)?
        .query_map(values, |row| {
            Ok(Listed {
                id: event_id(row)?,
                kind: text(row, 1)?.unwrap_or_default().into(),
                received_at: Time(row.get(2)?),
            })
        })?
        .take(limit)
        .collect()
}

#[async_trait]
impl Store for Database {
    async fn insert(&self, row: &Row) -> Result<Option<Row>, Fault> {
        let (size, row) = (row.body.len() + row.detail.len(), row.clone());
        let insert = move |db: &Connection| {
            if let Some(existing) = select(db, &row.id)? {
                return Ok((Some(existing), Change::Nothing));
            }
            let sql = "INSERT INTO records VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)";
            db.prepare_cached(sql)?.execute(params![
                row.id.as_str(),
                hash(row.id.as_str()),
                row.version.0,
                row.status.as_str(),
                row.kind,
                row.chat.as_ref().map(GroupId::as_str),
                row.received_at.0,
                row.expires_at.map(|at| at.0),
                row.detail,
                &row.body[..],
            ])?;
            Ok((None, Change::Inserted(row)))
        };
        self.writer.change(Some(size), insert).await
    }

    async fn events(&self, ids: &[EventId]) -> Result<Vec<Row>, Fault> {
        self.cache.events(ids, |ids| self.read(|db| select_all(db, ids, select)))
    }

    async fn documents(&self, keys: &[String]) -> Result<Vec<Document>, Fault> {
        self.cache.documents(keys, |keys| {
            self.read(|db| select_all(db, keys, |db, key| documents::select(db, key)))
        })
    }

    async fn commit(&self, writes: Vec<Write>) -> Result<(), Fault> {
        self.writer.change(None, |db| apply(db, writes)).await?.ok_or(Fault::Conflict)
    }

    async fn list(&self, filter: &Filter, limit: usize) -> Result<Vec<Listed>, Fault> {
        if filter.chat.is_some() || filter.status.is_some() {
            return self
                .cache
                .list(filter, limit, || self.read(|db| range(db, filter, filter.status, limit)));
        }
        let ranges: Vec<_> = self.read(|db| {
            let _snapshot = db.unchecked_transaction()?;
            Status::ALL.into_iter().map(|status| range(db, filter, Some(status), limit)).collect()
        })?;
        Ok(filter.merge(ranges.concat(), limit, |entry| (entry.received_at, entry.id.clone())))
    }

    async fn count(&self, status: Status) -> Result<Count, Fault> {
        let sql = "SELECT records FROM counts WHERE status = ?1";
        let records: i64 = self.read(|db| db.query_row(sql, [status.as_str()], |row| row.get(0)))?;
        Ok(Count { records: records.unsigned_abs(), more: false })
    }

    async fn flagged(&self, flag: &str, limit: usize) -> Result<Vec<String>, Fault> {
        self.read(|db| documents::flagged(db, flag, limit))
    }

    async fn put_chunk(&self, key: &ChunkKey, bytes: Bytes, written_at: Time) -> Result<(), Fault> {
        let (sql, key, size) = ("REPLACE INTO parts VALUES (?1, ?2, ?3, ?4, ?5)", key.clone(), bytes.len());
        let put = move |db: &Connection| {
            db.execute(sql, (key.id.as_str(), key.digest, key.index, written_at.0, &bytes[..]))?;
            Ok(((), Change::Nothing))
        };
        self.writer.change(Some(size), put).await
    }

    async fn get_chunk(&self, key: &ChunkKey) -> Result<Option<Bytes>, Fault> {
        let sql = "SELECT bytes FROM parts WHERE id = ?1 AND digest = ?2 AND number = ?3";
        let bytes = |row: &rusqlite::Row<'_>| row.get::<_, Vec<u8>>(0).map(Bytes::from);
        self.read(|db| db.query_row(sql, (key.id.as_str(), &key.digest, key.index), bytes).optional())
    }

    async fn list_chunks(&self, before: Time) -> Result<Vec<ChunkKey>, Fault> {
        let key = |row: &rusqlite::Row<'_>| {
            Ok(ChunkKey { id: event_id(row)?, digest: row.get(1)?, index: row.get(2)? })
        };
        self.read(|db| {
            db.prepare("SELECT id, digest, number FROM parts WHERE written_at < ?1")?
                .query_map([before.0], key)?
                .collect()
        })
    }

    async fn delete_chunk(&self, key: &ChunkKey, before: Time) -> Result<(), Fault> {
        let (sql, key) = (
            "DELETE FROM parts WHERE id = ?1 AND digest = ?2 AND number = ?3 AND written_at < ?4",
            key.clone(),
        );
        self.writer
            .write(move |db| db.execute(sql, (key.id.as_str(), key.digest, key.index, before.0)))
            .await
            .map(drop)
    }
}
