//! Removing from the file and its WAL every byte that has been deleted.
//!
//! `secure_delete` zeroes deleted rows and freed pages. But a page that has been rebalanced can keep
//! old copies of its rows in its unused middle, so those are zeroed here.

use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::{Connection, TransactionBehavior};
use whasp_inbox_core::backend::Fault;

use crate::database::{beside, connect, fault};
use crate::space::file_bytes;
use crate::{Database, Note};

/// Writers wait while so many pages are cleaned.
const PAGES_AT_ONCE: usize = 128;
/// A reader keeps the WAL from starting over, so none goes on for more pages than this.
const READ_AT_ONCE: u32 = 4096;
/// Writers wait while the WAL's file is cut, for about a millisecond a megabyte.
const CUT_AT_ONCE: u64 = 16 << 20;
/// For a writer that has been waiting.
const PAUSE: Duration = Duration::from_millis(20);
const PATIENCE: Duration = Duration::from_secs(30);

impl Database {
    /// Cleans the file and empties its WAL, a little at a time so that deliveries get in between.
    ///
    /// The whole file is rewritten instead, while they wait, if 0.1.0 has left text in its free pages or
    /// SQLite was built with no `sqlite_dbpage`.
    pub fn scrub(&self) -> Result<(), Fault> {
        let mut db = connect(&self.path).map_err(fault)?;
        db.busy_timeout(PATIENCE).map_err(fault)?;
        if self.note(Note::ZeroesFreePages)?.is_some() && has_plain_pages(&db).map_err(fault)? {
            clean_pages(&mut db).map_err(fault)?;
        } else {
            db.execute_batch("VACUUM").and_then(|()| Note::ZeroesFreePages.set(&db, "")).map_err(fault)?;
        }
        shorten_wal(&db, &beside(&self.path, "-wal")).map_err(fault)?;
        empty_wal(&db)
    }
}

/// Where a b-tree's page has old bytes between its cell pointers and its cells, if it has any. Any
/// other page starts with a page's number, whose first byte is 0 or 1 in a file of under 2²⁵ pages,
/// unless it is one of the maps that `auto_vacuum` keeps.
fn leftovers(page: &[u8]) -> Option<Range<usize>> {
    let header = match page.first()? {
        2 | 5 => 12,
        10 | 13 => 8,
        _ => return None,
    };
    let number = |at: usize| usize::from(u16::from_be_bytes([page[at], page[at + 1]]));
    let unused = header + 2 * number(3)..number(5);
    page.get(unused.clone())?.iter().any(|byte| *byte != 0).then_some(unused)
}

/// Whether the pages can be read, and [`leftovers`] can tell their kinds apart.
fn has_plain_pages(db: &Connection) -> rusqlite::Result<bool> {
    let pragma = |name| db.pragma_query_value(None, name, |row| row.get::<_, u32>(0));
    Ok(db.prepare("SELECT 1 FROM sqlite_dbpage").is_ok()
        && pragma("page_count")? < 1 << 24
        && pragma("auto_vacuum")? == 0)
}

fn clean_pages(db: &mut Connection) -> rusqlite::Result<()> {
    let pages: u32 = db.pragma_query_value(None, "page_count", |row| row.get(0))?;
    // The first page has only the schema.
    for first in (2..=pages).step_by(READ_AT_ONCE as usize) {
        let (snapshot, mut dirty) = (db.transaction()?, Vec::new());
        for number in first..=pages.min(first + READ_AT_ONCE - 1) {
            dirty.extend(leftovers(&read(&snapshot, number)?).map(|_| number));
        }
        drop(snapshot);
        for numbers in dirty.chunks(PAGES_AT_ONCE) {
            let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            for number in numbers {
                let mut page = read(&transaction, *number)?;
                let Some(unused) = leftovers(&page) else { continue };
                page[unused].fill(0);
                let sql = "UPDATE sqlite_dbpage SET data = ?2 WHERE pgno = ?1";
                transaction.prepare_cached(sql)?.execute((number, page))?;
            }
            transaction.commit()?;
            // Otherwise `serve` would have to, with deliveries waiting.
            checkpoint(db, "PASSIVE")?;
        }
    }
    Ok(())
}

fn read(db: &Connection, number: u32) -> rusqlite::Result<Vec<u8>> {
    db.prepare_cached("SELECT data FROM sqlite_dbpage WHERE pgno = ?1")?.query_row([number], |row| row.get(0))
}

/// Says whether it got to do so.
fn checkpoint(db: &Connection, mode: &str) -> rusqlite::Result<bool> {
    db.query_row(&format!("PRAGMA wal_checkpoint({mode})"), [], |row| row.get(0).map(|busy: bool| !busy))
}

/// Leaves little for [`empty_wal`] to cut. The commit that starts the WAL over cuts it to its limit.
fn shorten_wal(db: &Connection, wal: &Path) -> rusqlite::Result<()> {
    for pieces in (1..=file_bytes(wal) / CUT_AT_ONCE).rev() {
        db.pragma_update(None, "journal_size_limit", (pieces * CUT_AT_ONCE) as i64)?;
        checkpoint(db, "PASSIVE")?;
        Note::WriteCheck.set(db, &pieces.to_string())?;
        std::thread::sleep(PAUSE);
    }
    Ok(())
}

/// Writers wait while this waits for readers, so it tries often and briefly.
fn empty_wal(db: &Connection) -> Result<(), Fault> {
    db.busy_timeout(Duration::from_millis(20)).map_err(fault)?;
    let started = Instant::now();
    while started.elapsed() < PATIENCE {
        if checkpoint(db, "PASSIVE").and_then(|_| checkpoint(db, "TRUNCATE")).map_err(fault)? {
            return Ok(());
        }
        std::thread::sleep(PAUSE);
    }
    Err(Fault::unavailable(
        "another program is reading the file, so its WAL cannot be emptied; close it and run this again",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_wal_is_short_before_it_is_emptied() {
        let folder = tempfile::tempdir().unwrap();
        let file = Database::create(&folder.path().join("inbox.db")).unwrap();
        let (db, wal) = (connect(&file.path).unwrap(), beside(&file.path, "-wal"));
        db.execute("INSERT INTO parts VALUES ('evt', '', 0, 0, zeroblob(50000000))", []).unwrap();
        assert!(file_bytes(&wal) > 2 * CUT_AT_ONCE);
        shorten_wal(&db, &wal).unwrap();
        assert_eq!(file_bytes(&wal), CUT_AT_ONCE);
        assert_eq!(db.query_row("SELECT length(bytes) FROM parts", [], |row| row.get(0)), Ok(50_000_000));
    }
}
