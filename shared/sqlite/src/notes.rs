//! The few values that `serve` and the other commands leave for each other in the file.

use rusqlite::{Connection, OptionalExtension};
use whasp_inbox_core::backend::Fault;

use crate::Database;
use crate::cache::Change;

/// The name of such a value.
#[derive(Clone, Copy, Debug)]
pub enum Note {
    /// The signing secret that a loopback `serve` made for itself.
    LocalSecret,
    /// The signing secret that whasp issued to `webhook register` or `rotate`.
    IssuedSecret,
    /// How `serve` was set up when it last started.
    Serve,
    /// What the running `serve` has seen that is in no event.
    Observed,
    /// Written only for the sake of a commit, such as to see that the file can be written.
    WriteCheck,
    /// There if every page that was freed has been zeroed, which 0.1.0 did not do.
    ZeroesFreePages,
}

impl Note {
    fn name(self) -> &'static str {
        match self {
            Self::LocalSecret => "local_secret",
            Self::IssuedSecret => "issued_secret",
            Self::Serve => "serve",
            Self::Observed => "observed",
            Self::WriteCheck => "write_check",
            Self::ZeroesFreePages => "zeroes_free_pages",
        }
    }

    pub(crate) fn set(self, db: &Connection, value: &str) -> rusqlite::Result<()> {
        db.execute("REPLACE INTO notes VALUES (?1, ?2)", (self.name(), value)).map(drop)
    }
}

impl Database {
    /// Reads a value.
    pub fn note(&self, note: Note) -> Result<Option<String>, Fault> {
        let sql = "SELECT value FROM notes WHERE name = ?1";
        self.read(|db| db.prepare_cached(sql)?.query_row([note.name()], |row| row.get(0)).optional())
    }

    /// Proves that a delivery could be stored now.
    pub async fn check_writable(&self) -> Result<(), Fault> {
        let sql = "REPLACE INTO notes VALUES (?1, hex(randomblob(4)))";
        self.writer
            .change(Some(0), |db| db.execute(sql, [Note::WriteCheck.name()]).map(|_| ((), Change::Nothing)))
            .await
    }

    /// Durably writes a value.
    pub async fn set_note(&self, note: Note, value: String) -> Result<(), Fault> {
        self.writer.write(move |db| note.set(db, &value)).await
    }
}
