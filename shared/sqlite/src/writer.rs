//! The one thread that writes. Whatever queues up during one commit shares the next.

use std::any::Any;
use std::collections::VecDeque;
use std::io;
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::oneshot;
use whasp_inbox_core::backend::Fault;

use crate::database::fault;
use crate::space::Space;

/// The least time that each commit gives to work which no delivery is waiting for.
const MIN_SHARE: Duration = Duration::from_micros(300);

type Output = Box<dyn Any + Send>;
type Work = Box<dyn FnOnce(&Connection) -> rusqlite::Result<Output> + Send>;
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
        in_place: impl Fn() -> bool + Send + 'static,
    ) -> io::Result<Self> {
        let (jobs, waiting) = mpsc::channel();
        let thread = std::thread::Builder::new()
            .name("sqlite".into())
            .spawn(move || run(db, space, &waiting, in_place))?;
        Ok(Self { jobs: Some(jobs), thread: Some(thread) })
    }

    /// Runs `work` in a transaction, and returns once that is on the disk.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Fault> {
        self.submit(None, work).await
    }

    /// [`write`](Self::write) for a delivery of this size. It gets into the next commit, or is
    /// refused if the disk is nearly full.
    pub async fn write_first<T: Send + 'static>(
        &self,
        bytes: usize,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Fault> {
        self.submit(Some(bytes), work).await
    }

    async fn submit<T: Send + 'static>(
        &self,
        delivery: Option<usize>,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Fault> {
        let (caller, answer) = oneshot::channel();
        if let Some(jobs) = &self.jobs {
            let _ = jobs.send(Job { work: Box::new(|db| Ok(Box::new(work(db)?))), caller, delivery });
        }
        let output = answer.await.map_err(|_| Fault::unavailable("the SQLite writer has stopped"))??;
        Ok(*output.downcast().expect("a job gets its own output"))
    }
}

fn run(mut db: Connection, mut space: Space, waiting: &mpsc::Receiver<Job>, in_place: impl Fn() -> bool) {
    let (mut jobs, mut share) = (VecDeque::new(), MIN_SHARE);
    loop {
        while jobs.is_empty() {
            match waiting.recv_timeout(space.idle_after().unwrap_or(Duration::MAX)) {
                Ok(job) => jobs.push_back(job),
                Err(mpsc::RecvTimeoutError::Timeout) => space.checkpoint(&db),
                Err(mpsc::RecvTimeoutError::Disconnected) => return,
            }
        }
        jobs.extend(waiting.try_iter());
        jobs.make_contiguous().sort_by_key(|job| job.delivery.is_none());

        let mut callers = Vec::new();
        let moved =
            || Fault::unavailable("the SQLite file has been moved or deleted; put it back, or restart");
        let committed = (space.room(&db))
            .and_then(|room| commit(&mut db, &mut jobs, &mut callers, &mut share, room))
            .map_err(fault);
        match committed.and_then(|outputs| in_place().then_some(outputs).ok_or_else(moved)) {
            Ok(outputs) => {
                callers.into_iter().zip(outputs).for_each(|(caller, output)| _ = caller.send(Ok(output)));
                space.committed(&db);
            }
            // The error is the file's (full, locked, broken) and not one job's, so all of them fail.
            Err(fault) => {
                let others = jobs.drain(..).map(|job| job.caller);
                callers.into_iter().chain(others).for_each(|caller| _ = caller.send(Err(fault.clone())));
                // If the WAL could not grow, this lets it start over.
                space.checkpoint(&db);
            }
        }
    }
}

/// Commits every delivery that has `room`, and other jobs for as long as their `share` lasts.
///
/// Their share is a quarter of the time that a commit takes. So a busy worker adds little to a
/// delivery's wait, and a slow disk does not starve the worker.
fn commit(
    db: &mut Connection,
    jobs: &mut VecDeque<Job>,
    callers: &mut Vec<Caller>,
    share: &mut Duration,
    mut room: u64,
) -> rusqlite::Result<Vec<Output>> {
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let (mut outputs, mut share_ends) = (Vec::new(), None);
    while let Some(Job { work, caller, delivery }) = jobs.pop_front() {
        // A delivery is written to the WAL and then to the file, with a page for each index.
        let Some(left) = room.checked_sub(delivery.map_or(0, |bytes| 2 * bytes as u64 + (32 << 10))) else {
            let _ = caller.send(Err(Fault::unavailable("the disk is nearly full; free some space")));
            continue;
        };
        room = left;
        let ends = delivery.is_none().then(|| *share_ends.get_or_insert_with(|| Instant::now() + *share));
        callers.push(caller);
        outputs.push(work(&transaction)?);
        if ends.is_some_and(|ends| Instant::now() > ends) {
            break;
        }
    }
    let started = Instant::now();
    transaction.commit()?;
    // It rises slowly, since one slow commit says little about the next.
    *share = (started.elapsed() / 4).clamp(MIN_SHARE, *share * 9 / 8);
    Ok(outputs)
}

impl Drop for Writer {
    /// Waits for the connection to close, which folds the WAL into the file.
    fn drop(&mut self) {
        self.jobs = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
