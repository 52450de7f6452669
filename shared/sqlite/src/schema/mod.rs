//! The tables, and bringing an older file up to them.

use rusqlite::{Connection, TransactionBehavior};
use whasp_inbox_core::backend::{FORMAT, Fault};

use crate::{Note, OpenError};

/// "whsp", in the header field that SQLite keeps for telling applications' files apart.
const APPLICATION_ID: u32 = u32::from_be_bytes(*b"whsp");
/// Each takes a file from one format to the next, starting with a blank one.
const MIGRATIONS: [&str; FORMAT as usize] = [include_str!("1.sql"), include_str!("2.sql")];

/// The file's format, or 0 if it is blank. Refuses one that is not ours to change.
pub(crate) fn format(db: &Connection) -> Result<u32, OpenError> {
    let (application, format, tables): (i64, u32, u32) = db.query_row(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
         FROM pragma_application_id, pragma_user_version",
        [],
        |row| row.try_into(),
    )?;
    match tables {
        0 => Ok(0),
        _ if application == i64::from(APPLICATION_ID) => {
            Ok(Fault::check_format("the file", format).map(|()| format)?)
        }
        _ => Err(OpenError::Foreign),
    }
}

pub(crate) fn migrate(db: &mut Connection) -> Result<(), OpenError> {
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Another process may have won the race for the lock.
    let from = format(&transaction)?;
    for migration in &MIGRATIONS[from as usize..] {
        transaction.execute_batch(migration)?;
    }
    if from == 0 {
        Note::ZeroesFreePages.set(&transaction, "")?;
    }
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", FORMAT)?;
    Ok(transaction.commit()?)
}

/// Lets a connection read a file that has not been migrated, and leaves the file as it is.
pub(crate) fn shadow(db: &Connection) -> rusqlite::Result<()> {
    db.execute_batch("CREATE TEMP TABLE documents (key, key_hash, stamp, expires_at, flag, detail)")
}
