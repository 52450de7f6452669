//! The table of documents.

use rusqlite::{Connection, OptionalExtension, Row};
use whasp_inbox_core::Time;
use whasp_inbox_core::backend::{Document, Version};

use crate::store::{hash, text};

pub(crate) fn select(db: &Connection, key: &str) -> rusqlite::Result<Option<Document>> {
    let sql = "SELECT stamp, expires_at, flag, detail FROM documents WHERE key = ?1 AND key_hash = ?2";
    let read = |row: &Row<'_>| {
        Ok(Document {
            key: key.into(),
            version: Version(row.get(0)?),
            expires_at: row.get::<_, Option<_>>(1)?.map(Time),
            flag: text(row, 2)?,
            detail: text(row, 3)?.unwrap_or_default(),
        })
    };
    db.prepare_cached(sql)?.query_row((key, hash(key)), read).optional()
}

/// Its rowid and version.
pub(crate) fn find(db: &Connection, key: &str) -> rusqlite::Result<Option<(i64, Version)>> {
    let mut find =
        db.prepare_cached("SELECT rowid, stamp FROM documents WHERE key = ?1 AND key_hash = ?2")?;
    find.query_row((key, hash(key)), |row| Ok((row.get(0)?, Version(row.get(1)?)))).optional()
}

/// Puts a document, or nothing, in the place of a row, or of nothing.
pub(crate) fn replace(
    db: &Connection,
    rowid: Option<i64>,
    document: Option<&Document>,
) -> rusqlite::Result<()> {
    let Some(Document { key, version, expires_at, flag, detail }) = document else {
        return db.prepare_cached("DELETE FROM documents WHERE rowid = ?1")?.execute([rowid]).map(drop);
    };
    let (update, insert) = (
        "UPDATE documents SET stamp = ?2, expires_at = ?3, flag = ?4, detail = ?5 WHERE rowid = ?1",
        "INSERT INTO documents VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
    );
    let (stamp, expires_at) = (version.0, expires_at.map(|at| at.0));
    match rowid {
        Some(rowid) => db.prepare_cached(update)?.execute((rowid, stamp, expires_at, flag, detail)),
        None => db.prepare_cached(insert)?.execute((key, hash(key), stamp, expires_at, flag, detail)),
    }
    .map(drop)
}

pub(crate) fn flagged(db: &Connection, flag: &str, limit: usize) -> rusqlite::Result<Vec<String>> {
    let mut keys = db.prepare_cached("SELECT key FROM documents WHERE flag = ?1")?;
    keys.query_map([flag], |row| Ok(text(row, 0)?.unwrap_or_default()))?.take(limit).collect()
}
