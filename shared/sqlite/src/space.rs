//! Keeping the WAL small, and the disk from filling.
//!
//! On a disk that is quite full the WAL cannot be folded into the file, so nothing more can be
//! written, not even the deletions that would make room. Deliveries are refused before that.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rusqlite::Connection;

const PAGE_BYTES: u64 = 4096;
/// Deliveries wait for a checkpoint, so with room to spare there is one per 64 MB of WAL. That also
/// copies a page that is written often only once.
const USUAL_WAL_BYTES: u64 = 64 << 20;
/// A small write changes about this much of the indexes. In a large file those are thousands of scattered
/// pages, which every checkpoint copies again, so there they may take the WAL beyond the usual.
const INDEX_BYTES_PER_WRITE: u64 = 3 * PAGE_BYTES;
const MAX_WAL_BYTES: u64 = 256 << 20;
const MIN_WAL_BYTES: u64 = 256 << 10;
/// Kept free for finishing turns, removing what has expired, and starting again.
const RESERVE_BYTES: u64 = 2 << 20;
/// The file has everything after this long without a write...
const IDLE: Duration = Duration::from_millis(200);
/// ...and is never further behind than this.
const MAX_BEHIND: Duration = Duration::from_secs(5);

pub(crate) struct Space {
    path: PathBuf,
    file_bytes: u64,
    wal_limit: u64,
    /// Since the last checkpoint.
    writes: u64,
    /// When the oldest commit that may be only in the WAL was made.
    behind_since: Option<Instant>,
}

pub(crate) fn file_bytes(path: &Path) -> u64 {
    path.metadata().map_or(0, |file| file.len())
}

/// The most that the WAL may take.
fn wal_limit(free: u64, file_bytes: u64) -> u64 {
    let wanted = (file_bytes / 4).max(USUAL_WAL_BYTES);
    wanted.min(free / 16).next_power_of_two().clamp(MIN_WAL_BYTES, MAX_WAL_BYTES)
}

impl Space {
    pub fn new(path: PathBuf) -> Self {
        Self { file_bytes: file_bytes(&path), path, wal_limit: 0, writes: 0, behind_since: None }
    }

    /// The bytes that deliveries may take in the next commit. Fits the WAL to the disk on the way.
    pub fn room(&mut self, db: &Connection) -> rusqlite::Result<u64> {
        let free = fs4::available_space(&self.path).unwrap_or(u64::MAX);
        let wal_limit = wal_limit(free, self.file_bytes);
        if std::mem::replace(&mut self.wal_limit, wal_limit) != wal_limit {
            // SQLite's own would come before a commit's callers, and the cache, have heard of it.
            db.pragma_update(None, "wal_autocheckpoint", 0)?;
            db.pragma_update(None, "journal_size_limit", (wal_limit + wal_limit / 4) as i64)?;
        }
        if wal_limit >= USUAL_WAL_BYTES {
            return Ok(free);
        }
        // The pages of expired events are used again, if the WAL has room to take them there.
        let unused: u32 = db.pragma_query_value(None, "freelist_count", |row| row.get(0))?;
        let spare = free.saturating_sub(RESERVE_BYTES);
        Ok(spare.max((u64::from(unused) * PAGE_BYTES).min(free.saturating_sub(RESERVE_BYTES / 2))))
    }

    /// How long to wait for more work before a checkpoint, if one is owed.
    pub fn idle_after(&self) -> Option<Duration> {
        self.behind_since.map(|_| IDLE)
    }

    fn has_room(&self, wal_bytes: u64) -> bool {
        wal_bytes < self.wal_limit.min(USUAL_WAL_BYTES + self.writes * INDEX_BYTES_PER_WRITE)
    }

    pub fn committed(&mut self, db: &Connection, writes: usize) {
        self.writes += writes as u64;
        let count = db.prepare_cached("PRAGMA wal_checkpoint(NOOP)");
        let frames = count.and_then(|mut it| it.query_row([], |row| row.get::<_, u32>(1)));
        let has_room = frames.is_ok_and(|frames| self.has_room(u64::from(frames) * PAGE_BYTES));
        if self.behind_since.get_or_insert_with(Instant::now).elapsed() > MAX_BEHIND || !has_room {
            self.checkpoint(db);
        }
    }

    /// Copies the WAL into the file, as far as readers and the disk allow. The rest stays owed.
    pub fn checkpoint(&mut self, db: &Connection) {
        let frames =
            db.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |row| <(bool, i64, i64)>::try_from(row));
        let complete = frames.is_ok_and(|(busy, written, copied)| !busy && written == copied);
        self.behind_since = (!complete).then(Instant::now);
        (self.file_bytes, self.writes) = (file_bytes(&self.path), 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_small_writes_to_a_large_file_on_a_roomy_disk_get_a_longer_wal() {
        let due_at_mb = |free_mb: u64, file_mb: u64, bytes_per_write: u64| {
            let wal_limit = wal_limit(free_mb << 20, file_mb << 20);
            let after = |writes| Space { wal_limit, writes, ..Space::new(PathBuf::new()) };
            let writes = (1..).find(|writes| !after(*writes).has_room(writes * bytes_per_write));
            (writes.unwrap() * bytes_per_write) >> 20
        };
        assert_eq!(due_at_mb(50_000, 2000, 14_000), 256);
        assert_eq!(due_at_mb(50_000, 500, 14_000), 128);
        assert_eq!(due_at_mb(50_000, 100, 14_000), 64);
        assert_eq!(due_at_mb(50_000, 2000, 1 << 20), 65);
        assert_eq!(due_at_mb(100, 2000, 14_000), 8);
    }
}
