//! The file: opening it, and the upkeep that is no part of any port.

use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags};
use whasp_inbox_core::backend::{FORMAT, Fault};
use whasp_inbox_core::{EventId, Time};

use crate::cache::{Cache, Change};
use crate::schema;
use crate::space::Space;
use crate::writer::Writer;

/// Each delivery changes a random page of the index of ids, which for a million events is 12 MB, and a
/// page of its chat's.
const WRITERS_CACHE_KIB: i32 = 24 * 1024;
const EXPIRED_AT_ONCE: usize = 500;

/// Why a file cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// It does not exist.
    #[error("there is no such file; `whasp-inbox serve` makes one, and --db or --stack names another")]
    Missing,
    /// It is some other program's database.
    #[error("it is not a whasp-inbox file; name another with --db")]
    Foreign,
    /// Another process serves it.
    #[error("another `whasp-inbox serve` is using it; stop that one, or name another file with --db")]
    Served,
    /// An earlier release serves it, so it can be read and not changed.
    #[error("an earlier release of `serve` is running on it; restart that with this release first")]
    OldServe,
    /// It comes from a later release.
    #[error(transparent)]
    Format(#[from] Fault),
    /// The file system refused.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// SQLite refused.
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
}

/// An open inbox file. It is the [`Store`](whasp_inbox_core::backend::Store).
pub struct Database {
    pub(crate) path: PathBuf,
    /// Reads run on the caller's thread: each is a short walk of an index, and in WAL mode none
    /// waits for a commit.
    reader: Mutex<Connection>,
    pub(crate) cache: Arc<Cache>,
    pub(crate) writer: Writer,
    /// Whether an earlier release was serving the file, which was therefore not migrated.
    is_old_serves: bool,
}

/// The right to serve a file, until this is dropped or the process ends.
#[derive(Debug)]
pub struct ServeLock(#[expect(dead_code, reason = "closing the file releases the lock")] File);

impl Database {
    /// Opens a file, making it first, readable by its owner alone, if there is none.
    pub fn create(path: &Path) -> Result<Arc<Self>, OpenError> {
        match private().create_new(true).open(path) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error.into()),
            created => drop(created),
        }
        Self::open(path)
    }

    /// Opens a file that exists.
    pub fn open(path: &Path) -> Result<Arc<Self>, OpenError> {
        if !path.try_exists()? {
            return Err(OpenError::Missing);
        }
        let path = path.canonicalize()?;
        let mut writer = connect(&path)?;
        let format = schema::format(&writer)?;
        make_private(&path);
        // A copy made by `.backup` or `VACUUM INTO` may have left WAL mode.
        writer.pragma_update(None, "journal_mode", "WAL")?;
        writer.pragma_update(None, "cache_size", -WRITERS_CACHE_KIB)?;
        let reader = connect(&path)?;
        let is_old_serves = (1..FORMAT).contains(&format) && is_served(&path);
        if is_old_serves {
            schema::shadow(&reader)?;
        } else if format < FORMAT {
            schema::migrate(&mut writer)?;
        }
        let in_place = stays_in_place(&writer, &path)?;
        let cache = Arc::new(Cache::new(connect(&path)?));
        let writer = Writer::start(writer, Space::new(path.clone()), cache.clone(), in_place)?;
        Ok(Arc::new(Self { reader: Mutex::new(reader), cache, writer, path, is_old_serves }))
    }

    /// Takes the right to serve the file.
    pub fn lock_for_serving(&self) -> Result<ServeLock, OpenError> {
        if self.is_old_serves {
            return Err(OpenError::Served);
        }
        let file = private().create(true).open(beside(&self.path, "-lock"))?;
        // A command that asks `is_served` holds the lock for a moment.
        for _ in 0..10 {
            match file.try_lock() {
                Ok(()) => return Ok(ServeLock(file)),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(20)),
                Err(TryLockError::Error(error)) => return Err(error.into()),
            }
        }
        Err(OpenError::Served)
    }

    /// Whether a `serve` is running on this very file, and not on one that it is a copy of.
    pub fn is_served(&self) -> bool {
        is_served(&self.path)
    }

    /// Refuses to change events that an earlier release is at work on.
    pub fn check_current(&self) -> Result<(), OpenError> {
        if self.is_old_serves { Err(OpenError::OldServe) } else { Ok(()) }
    }

    pub(crate) fn read<T>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T, Fault> {
        query(&self.reader.lock()).map_err(fault)
    }

    /// Removes what has expired, a little at a time so that deliveries get in between.
    pub async fn remove_expired(&self, now: Time) -> Result<(), Fault> {
        for table in ["records", "documents"] {
            let sql = format!(
                "DELETE FROM {table} WHERE rowid IN \
                 (SELECT rowid FROM {table} WHERE expires_at <= ?1 LIMIT {EXPIRED_AT_ONCE})"
            );
            loop {
                let sql = sql.clone();
                let remove = move |db: &Connection| {
                    let removed = db.prepare_cached(&sql)?.execute([now.0])?;
                    Ok((removed, Change::of_rows(removed)))
                };
                if self.writer.change(None, remove).await? < EXPIRED_AT_ONCE {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Makes dead the events whose status has been damaged, which no listing would show.
    pub async fn repair_statuses(&self) -> Result<(), Fault> {
        let sql = "UPDATE records SET detail = 'status ' || status || ': ' || detail, status = 'dead', expires_at = NULL
                   WHERE status < 'dead' OR (status > 'dead' AND status < 'done')
                   OR (status > 'done' AND status < 'pending') OR status > 'pending' RETURNING CAST(id AS BLOB)";
        let repair = move |db: &Connection| {
            let ids =
                db.prepare(sql)?.query_map([], |row| row.get(0))?.collect::<Result<Vec<Vec<u8>>, _>>()?;
            let change = Change::of_rows(ids.len());
            Ok((ids, change))
        };
        let ids = self.writer.change(None, repair).await?;
        ids.iter()
            .for_each(|id| tracing::error!(event_id = EventId::new(id).as_str(), cause = "damaged", "dead"));
        Ok(())
    }
}

fn is_served(path: &Path) -> bool {
    File::open(beside(path, "-lock"))
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

pub(crate) fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Tells whether the file and its WAL are still the ones that `db` has open. SQLite goes on
/// committing to files that have been moved or deleted, where no later start would find the events.
fn stays_in_place(db: &Connection, path: &Path) -> Result<impl Fn() -> bool + use<>, OpenError> {
    // The WAL is made by the first read.
    schema::format(db)?;
    let paths = [path.to_owned(), beside(path, "-wal")];
    let identities = move || paths.each_ref().map(|path| file_id::get_file_id(path).ok());
    let opened = identities();
    Ok(move || identities() == opened)
}

/// A file that was restored, or made by `touch`, can be readable by everyone.
fn make_private(path: &Path) {
    #[cfg(unix)]
    for path in ["", "-wal", "-shm"].map(|suffix| beside(path, suffix)) {
        use std::os::unix::fs::PermissionsExt;
        let is_shared = path.metadata().is_ok_and(|found| found.permissions().mode() & 0o077 != 0);
        if is_shared && let Err(error) = std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600)) {
            tracing::warn!(cause = %error, "other users can read {}; give it mode 0600", path.display());
        }
    }
}

fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true);
    options
}

/// Says whether to try again. It gives up after 3 s, so that a locked file is a 503 well inside whasp's
/// patience. SQLite's own waits grow at once, and miss the gaps between the commits of a busy command.
fn wait_for_lock(tries: i32) -> bool {
    let millis = match tries {
        ..200 => 1,
        200..228 => 100,
        _ => return false,
    };
    std::thread::sleep(Duration::from_millis(millis));
    true
}

pub(crate) fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let mut db = Connection::open_with_flags(
        path,
        OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX,
    )?;
    db.busy_handler(Some(wait_for_lock))?;
    db.set_prepared_statement_cache_capacity(32);
    // `fullfsync` is what makes a sync reach the disk on macOS.
    db.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;")?;
    Ok(db)
}

/// SQLite's messages name tables and causes but never a value, so they are safe to log.
pub(crate) fn fault(error: rusqlite::Error) -> Fault {
    Fault::unavailable(format!("SQLite: {error}"))
}
