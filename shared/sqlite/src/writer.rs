//! The one thread that writes. Whatever queues up during one commit shares the next.

use std::any::Any;
use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::oneshot;
use whasp_inbox_core::backend::Fault;

use crate::cache::{Cache, Change, data_version};
use crate::database::fault;
use crate::space::Space;

/// The least time that each commit gives to work which no delivery is waiting for.
const MIN_SHARE: Duration = Duration::from_micros(300);
/// What a commit gives to such work while no delivery is waiting at all.
const QUIET_SHARE: Duration = Duration::from_millis(4);

type Output = Box<dyn Any + Send>;
type Work = Box<dyn FnOnce(&Connection) -> rusqlite::Result<(Output, Change)> + Send>;
type Caller = oneshot::Sender<Result<Output, Fault>>;

struct Job {
    work: Work,
    caller: Caller,
    /// The size of the delivery that is waiting for it, if one is.
    delivery: Option<usize>,
}

pub(crate) struct Writer {
    jobs: Option<mpsc::Sender<Job>>,
    thread: Option<JoinHandle<()>>,
}

impl Writer {
    /// A commit counts only if the file is still `in_place` after it.
    pub fn start(
        db: Connection,
        space: Space,
        cache: Arc<Cache>,
        in_place: impl Fn() -> bool + Send + 'static,
    ) -> io::Result<Self> {
        let (jobs, waiting) = mpsc::channel();
        let thread = std::thread::Builder::new()
            .name("sqlite".into())
            .spawn(move || run(db, space, &cache, &waiting, in_place))?;
        Ok(Self { jobs: Some(jobs), thread: Some(thread) })
    }

    /// Runs `work` in a transaction, and returns once that is on the disk. It changes no event or document.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Fault> {
        self.change(None, |db| Ok((work(db)?, Change::Nothing))).await
    }

    /// [`write`](Self::write), for work that says what it has changed. That of a `delivery` of so many
    /// bytes gets into the next commit, or is refused if the disk is nearly full.
    pub async fn change<T: Send + 'static>(
        &self,
        delivery: Option<usize>,
        work: impl FnOnce(&Connection) -> rusqlite::Result<(T, Change)> + Send + 'static,
    ) -> Result<T, Fault> {
        if delivery.is_none() {
            // The turns that are ready to run go first, so that their writes share a commit.
            tokio::task::yield_now().await;
        }
        let (caller, answer) = oneshot::channel();
        let work: Work = Box::new(|db| work(db).map(|(output, change)| (Box::new(output) as Output, change)));
        if let Some(jobs) = &self.jobs {
            let _ = jobs.send(Job { work, caller, delivery });
        }
        let output = answer.await.map_err(|_| Fault::unavailable("the SQLite writer has stopped"))??;
        Ok(*output.downcast().expect("a job gets its own output"))
    }
}

fn run(
    mut db: Connection,
    mut space: Space,
    cache: &Cache,
    waiting: &mpsc::Receiver<Job>,
    in_place: impl Fn() -> bool,
) {
    let (mut jobs, mut share, mut others_commits) = (VecDeque::new(), MIN_SHARE, None);
    loop {
        while jobs.is_empty() {
            match waiting.recv_timeout(space.idle_after().unwrap_or(Duration::MAX)) {
                Ok(job) => jobs.push_back(job),
                Err(mpsc::RecvTimeoutError::Timeout) => space.checkpoint(&db),
                Err(mpsc::RecvTimeoutError::Disconnected) => return,
            }
        }
        jobs.extend(waiting.try_iter());
        deliveries_first(&mut jobs);

        let mut callers = Vec::new();
        let moved =
            || Fault::unavailable("the SQLite file has been moved or deleted; put it back, or restart");
        let committed = (space.room(&db))
            .and_then(|room| commit(&mut db, &mut jobs, waiting, &mut callers, &mut share, room))
            .map_err(fault);
        match committed.and_then(|done| in_place().then_some(done).ok_or_else(moved)) {
            Ok((outputs, changes)) => {
                cache.follow(changes, || {
                    let before = std::mem::replace(&mut others_commits, data_version(&db));
                    before.is_some() && before == others_commits
                });
                let writes = callers.len();
                callers.into_iter().zip(outputs).for_each(|(caller, output)| _ = caller.send(Ok(output)));
                space.committed(&db, writes);
            }
            // The error is the file's (full, locked, broken) and not one job's, so all of them fail.
            Err(fault) => {
                // It may have been committed even so.
                others_commits = None;
                let others = jobs.drain(..).map(|job| job.caller);
                callers.into_iter().chain(others).for_each(|caller| _ = caller.send(Err(fault.clone())));
                // If the WAL could not grow, this lets it start over.
                space.checkpoint(&db);
            }
        }
    }
}

fn deliveries_first(jobs: &mut VecDeque<Job>) {
    jobs.make_contiguous().sort_by_key(|job| job.delivery.is_none());
}

/// Commits every delivery that has `room`, and other jobs for as long as their `share` lasts.
///
/// Their share is a quarter of the time that a commit takes. So a busy worker adds little to a
/// delivery's wait, and a slow disk does not starve the worker. With no delivery in sight they go on,
/// since fewer commits cost less.
fn commit(
    db: &mut Connection,
    jobs: &mut VecDeque<Job>,
    waiting: &mpsc::Receiver<Job>,
    callers: &mut Vec<Caller>,
    share: &mut Duration,
    mut room: u64,
) -> rusqlite::Result<(Vec<Output>, Vec<Change>)> {
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let (mut done, mut share_began, mut is_awaited) = ((Vec::new(), Vec::new()), None, false);
    while let Some(Job { work, caller, delivery }) = jobs.pop_front() {
        // A delivery is written to the WAL and then to the file, with a page for each index.
        let Some(left) = room.checked_sub(delivery.map_or(0, |bytes| 2 * bytes as u64 + (32 << 10))) else {
            let _ = caller.send(Err(Fault::unavailable("the disk is nearly full; free some space")));
            continue;
        };
        (room, is_awaited) = (left, is_awaited || delivery.is_some());
        let began = delivery.is_none().then(|| *share_began.get_or_insert_with(Instant::now));
        callers.push(caller);
        done.extend([work(&transaction)?]);
        if !is_awaited {
            jobs.extend(waiting.try_iter().inspect(|job| is_awaited |= job.delivery.is_some()));
            if is_awaited {
                deliveries_first(jobs);
                continue;
            }
        }
        if began.is_some_and(|at| at.elapsed() > if is_awaited { *share } else { QUIET_SHARE.max(*share) }) {
            break;
        }
    }
    let started = Instant::now();
    transaction.commit()?;
    // It rises slowly, since one slow commit says little about the next.
    *share = (started.elapsed() / 4).clamp(MIN_SHARE, *share * 9 / 8);
    Ok(done)
}

impl Drop for Writer {
    /// Waits for the connection to close, which folds the WAL into the file.
    fn drop(&mut self) {
        self.jobs = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
