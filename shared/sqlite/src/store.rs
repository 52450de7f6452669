//! The [`Store`] port in SQL.

use async_trait::async_trait;
use bytes::Bytes;
use rusqlite::{Connection, OptionalExtension, Row, params};
use sha2::{Digest, Sha256};
use whasp_inbox_core::ids::{EventId, Lane};
use whasp_inbox_core::ports::{Change, Count, Fault, Filter, Listed, PartKey, Recent, Store};
use whasp_inbox_core::record::{Detail, Record, Stamp, Status};
use whasp_inbox_core::time::Time;

use crate::Database;

fn event_id(row: &Row<'_>) -> rusqlite::Result<EventId> {
    Ok(EventId::new(row.get_ref(0)?.as_bytes()?))
}

fn id_hash(id: &EventId) -> i32 {
    let [a, b, c, d, ..] = <[u8; 32]>::from(Sha256::digest(id.as_str()));
    i32::from_be_bytes([a, b, c, d])
}

/// The outer error is SQLite's; the inner one is a row that makes no sense.
fn select(db: &Connection, id: &EventId) -> rusqlite::Result<Option<Result<Record, Fault>>> {
    let sql = "SELECT stamp, status, type, chat, received_at, expires_at, detail, body
               FROM records WHERE id = ?1 AND id_hash = ?2";
    let read = |row: &Row<'_>| {
        let (Ok(status), Ok(detail)) =
            (row.get_ref(1)?.as_str()?.parse(), Detail::decode(row.get_ref(6)?.as_str()?))
        else {
            return Ok(Err(Fault::Damaged("a record")));
        };
        Ok(Ok(Record {
            id: id.clone(),
            stamp: Stamp(row.get(0)?),
            status,
            kind: row.get(2)?,
            chat: row.get::<_, Option<_>>(3)?.map(Lane::from_stored),
            received_at: Time(row.get(4)?),
            expires_at: row.get::<_, Option<_>>(5)?.map(Time),
            detail,
            body: row.get::<_, Vec<u8>>(7)?.into(),
        }))
    };
    db.prepare_cached(sql)?.query_row((id.as_str(), id_hash(id)), read).optional()
}

/// Applies the changes if every stamp is as expected, and says whether it did.
fn apply(db: &Connection, changes: &[Change]) -> rusqlite::Result<bool> {
    // SQLite rewrites the index entries of every column that an UPDATE names, changed or not.
    const DETAIL: &str = "UPDATE records SET stamp = ?2, detail = ?3 WHERE rowid = ?1";
    const STATUS: &str =
        "UPDATE records SET stamp = ?2, detail = ?3, status = ?4, expires_at = ?5 WHERE rowid = ?1";
    const ALL: &str = "UPDATE records SET stamp = ?2, detail = ?3, status = ?4, expires_at = ?5, chat = ?6, body = ?7 WHERE rowid = ?1";

    let mut check = db.prepare_cached(
        "SELECT rowid, status = ?3 AND expires_at IS ?4, chat IS ?5 AND body = ?6
         FROM records WHERE id = ?1 AND id_hash = ?7 AND stamp = ?2",
    )?;
    let mut rows = Vec::with_capacity(changes.len());
    for Change { expected, record } in changes {
        let (status, expires_at) = (record.status.as_str(), record.expires_at.map(|at| at.0));
        let (chat, body) = (record.chat.as_ref().map(Lane::as_str), &record.body[..]);
        let stored =
            params![record.id.as_str(), expected.0, status, expires_at, chat, body, id_hash(&record.id)];
        let Some(same) = check.query_row(stored, |row| <(i64, bool, bool)>::try_from(row)).optional()? else {
            return Ok(false);
        };
        rows.push((same, record, (status, expires_at, chat, body)));
    }
    for ((rowid, same_status, same_content), record, (status, expires_at, chat, body)) in rows {
        let sql = if !same_content {
            ALL
        } else if same_status {
            DETAIL
        } else {
            STATUS
        };
        let mut update = db.prepare_cached(sql)?;
        let values = params![rowid, record.stamp.0, record.detail.encode(), status, expires_at, chat, body];
        let used = update.parameter_count();
        update.execute(&values[..used])?;
    }
    Ok(true)
}

/// One index range, in order. Arrival times that are equal are ordered by id.
fn range(
    db: &Connection,
    filter: &Filter,
    status: Option<Status>,
    limit: usize,
) -> rusqlite::Result<Vec<Listed>> {
    let (mut since, mut until) =
        (filter.since.map_or(0, |at| at.0), filter.until.map_or(i64::MAX, |at| at.0));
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
    let (chat, status) = (filter.chat.as_ref().map(Lane::as_str), status.map(Status::as_str));
    let values =
        params![chat, status, since, until, after.map(|at| at.received_at.0), after.map(|at| at.id.as_str())];
    db.prepare_cached(&sql)?
        .query_map(values, |row| {
            Ok(Listed { id: event_id(row)?, kind: row.get(1)?, received_at: Time(row.get(2)?) })
        })?
        .take(limit)
        .collect()
}

#[async_trait]
impl Store for Database {
    async fn insert(&self, record: &Record) -> Result<Option<Record>, Fault> {
        let (record, detail) = (record.clone(), record.detail.encode());
        let size = record.body.len() + detail.len();
        let insert = move |db: &Connection| {
            if let Some(existing) = select(db, &record.id)? {
                return Ok(Some(existing));
            }
            let sql = "INSERT INTO records VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)";
            db.prepare_cached(sql)?.execute(params![
                record.id.as_str(),
                id_hash(&record.id),
                record.stamp.0,
                record.status.as_str(),
                record.kind,
                record.chat.as_ref().map(Lane::as_str),
                record.received_at.0,
                record.expires_at.map(|at| at.0),
                detail,
                &record.body[..],
            ])?;
            Ok(None)
        };
        self.writer.write_first(size, insert).await?.transpose()
    }

    async fn get(&self, ids: &[EventId]) -> Result<Vec<Record>, Fault> {
        let rows: Vec<_> = self.read(|db| {
            // One transaction, so that the file is locked and checked for changes once.
            let _snapshot = (ids.len() > 1).then(|| db.unchecked_transaction()).transpose()?;
            ids.iter().filter_map(|id| select(db, id).transpose()).collect()
        })?;
        rows.into_iter().collect()
    }

    async fn update(&self, changes: &[Change], recent: Option<&Recent>) -> Result<(), Fault> {
        let changes = changes.to_vec();
        let recent = recent.map(|recent| {
            let events = serde_json::to_string(&recent.events).expect("ids are plain data");
            (recent.chat.as_str().to_owned(), recent.expires_at.0, events)
        });
        let update = move |db: &Connection| {
            let applied = apply(db, &changes)?;
            if let (true, Some(recent)) = (applied, recent) {
                db.prepare_cached("INSERT INTO recent VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET expires_at = ?2, events = ?3")?
                    .execute(recent)?;
            }
            Ok(applied)
        };
        self.writer.write(update).await?.then_some(()).ok_or(Fault::Conflict)
    }

    async fn list(&self, filter: &Filter, limit: usize) -> Result<Vec<Listed>, Fault> {
        if filter.chat.is_some() || filter.status.is_some() {
            return self.read(|db| range(db, filter, filter.status, limit));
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

    async fn recent(&self, chat: &Lane) -> Result<Vec<EventId>, Fault> {
        let sql = "SELECT events FROM recent WHERE chat = ?1";
        let events: Option<String> =
            self.read(|db| db.prepare_cached(sql)?.query_row([chat.as_str()], |row| row.get(0)).optional())?;
        serde_json::from_str(events.as_deref().unwrap_or("[]"))
            .map_err(|_| Fault::Damaged("a chat's list of recent events"))
    }

    async fn forget_recent(&self, chat: &Lane) -> Result<(), Fault> {
        let chat = chat.clone();
        self.writer
            .write(move |db| db.execute("DELETE FROM recent WHERE chat = ?1", [chat.as_str()]).map(drop))
            .await
    }

    async fn put_part(&self, key: &PartKey, bytes: Bytes, written_at: Time) -> Result<(), Fault> {
        let (sql, key, size) = ("REPLACE INTO parts VALUES (?1, ?2, ?3, ?4, ?5)", key.clone(), bytes.len());
        let put = move |db: &Connection| {
            db.execute(sql, (key.id.as_str(), key.digest, key.index, written_at.0, &bytes[..]))
        };
        self.writer.write_first(size, put).await.map(drop)
    }

    async fn get_part(&self, key: &PartKey) -> Result<Option<Bytes>, Fault> {
        let sql = "SELECT bytes FROM parts WHERE id = ?1 AND digest = ?2 AND number = ?3";
        let bytes = |row: &Row<'_>| row.get::<_, Vec<u8>>(0).map(Bytes::from);
        self.read(|db| db.query_row(sql, (key.id.as_str(), &key.digest, key.index), bytes).optional())
    }

    async fn list_parts(&self, before: Time) -> Result<Vec<PartKey>, Fault> {
        let key = |row: &Row<'_>| Ok(PartKey { id: event_id(row)?, digest: row.get(1)?, index: row.get(2)? });
        self.read(|db| {
            db.prepare("SELECT id, digest, number FROM parts WHERE written_at < ?1")?
                .query_map([before.0], key)?
                .collect()
        })
    }

    async fn delete_part(&self, key: &PartKey, before: Time) -> Result<(), Fault> {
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
