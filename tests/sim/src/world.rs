//! What all the actors of one run share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::AbortHandle;
use tokio::time::Instant;
use whasp_inbox_core::backend::{Keys, Queue};
use whasp_inbox_core::settings::{Source, Timing};
use whasp_inbox_core::{Settings, Time};

use crate::oracle::{Oracle, promise};
use crate::serve::Serve;
use crate::{MemoryQueue, MemoryStore};

pub const START: Time = Time(1_800_000_000_000_000);
pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);
/// The worker's timeout and the queue's visibility, as the template sets them.
pub const WORKER_TIMEOUT: Duration = Duration::from_secs(115);
const VISIBILITY: Duration = Duration::from_secs(125);
pub const MAX_LAG: Duration = Duration::from_secs(4);
pub const MAX_SKEW: Duration = Duration::from_secs(2);

/// Low enough for a short storm to reach it.
pub const TIGHT_LIMIT: &str = "4/24h";

pub fn chance(probability: f64) -> bool {
    fastrand::f64() < probability
}

pub fn up_to(max: Duration) -> Duration {
    max.mul_f64(fastrand::f64())
}

pub fn one_of<T: Copy>(choices: &[T]) -> T {
    choices[fastrand::usize(..choices.len())]
}

/// How often each thing goes wrong. Each seed draws its own, and leaves some at zero, so that
/// one kind of fault does not always drown out the others.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rates {
    pub fail: f64,
    pub lose_answer: f64,
    pub land_late: f64,
    pub delay: f64,
    pub crash: f64,
    pub stall: f64,
    pub outage: f64,
    pub throttle: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Down {
    /// It refuses connections.
    Agent,
    /// The agent answers 500.
    Model,
    Whasp,
}

pub struct World {
    pub store: Arc<MemoryStore>,
    pub queue: Arc<MemoryQueue>,
    pub dead_letters: Arc<MemoryQueue>,
    pub oracle: Arc<Mutex<Oracle>>,
    /// If this seed runs on `serve`. The two queues are then not used.
    pub serve: Option<Arc<Serve>>,
    /// Whether whasp's answer to a send has the message's id, and whether it sends `message.sent`.
    pub gives_ids: bool,
    pub echoes: bool,
    /// Whether the handler wants events that are no messages.
    pub wants_all: bool,
    /// The deliveries that whasp has yet to see acknowledged.
    pub undelivered: AtomicUsize,
    pub keys: Keys,
    pub timing: Timing,
    pub batch_size: usize,
    pub outage_until: Mutex<Instant>,
    /// Whether nothing goes wrong but one outage, so that everything must come right by itself.
    pub is_gentle: bool,
    /// What is down besides the store.
    pub down: Mutex<Option<Down>>,
    /// While it storms, faults are injected and handlers misbehave.
    storming: AtomicBool,
    rates: Rates,
    start: Instant,
}

impl World {
    pub fn new() -> Arc<Self> {
        let is_gentle = chance(0.15);
        let limit =
            if is_gentle { "off" } else { one_of(&["off", "30/5m 200/24h", "30/5m 200/24h", TIGHT_LIMIT]) };
        let timing = Timing {
            burst_window: SECOND * one_of(&[0, 2, 2, 2]),
            retention: MINUTE * 60 * 48,
            retry_for: MINUTE * if is_gentle { 1440 } else { one_of(&[0, 15, 1440, 1440]) },
            pause_for: MINUTE * one_of(&[1, 10, 720]),
            pause_on_sent: !is_gentle && chance(0.15),
            reply_limit: limit.parse().expect("it is a limit"),
            state_retention: MINUTE * 60 * 47,
            ..Settings::read(&Source(&|_| None)).expect("the defaults are valid").timing
        };
        let (oracle, on_serve) = (Arc::new(Mutex::new(Oracle::new(timing, limit))), chance(0.3));
        let rate = |max: f64| if is_gentle { 0.0 } else { one_of(&[0.0, max / 8.0, max]) };
        // One process on one file has no lag, and nothing of it goes on once it has died.
        let on_aws = |max: f64| if on_serve { 0.0 } else { rate(max) };
        let (watcher, lag) =
            (Box::new(oracle.clone()), one_of(&[Duration::ZERO, MAX_LAG]) * u32::from(!on_serve));
        let dead_letters = Arc::new(MemoryQueue::new(Duration::ZERO, SECOND * 30, None));
        Arc::new(Self {
            store: Arc::new(MemoryStore::new(lag, watcher)),
            queue: Arc::new(MemoryQueue::new(timing.burst_window, VISIBILITY, Some(dead_letters.clone()))),
            dead_letters,
            oracle,
            serve: on_serve.then(Arc::default),
            gives_ids: chance(0.7),
            wants_all: chance(0.5),
            echoes: chance(0.7),
            undelivered: AtomicUsize::new(0),
            keys: "whsec_c2ltdWxhdGlvbiBvZiBhbiBpbmJveA==".parse().expect("it is base64"),
            timing,
            batch_size: one_of(&[1, 1, 1, 10]),
            outage_until: Mutex::new(Instant::now()),
            is_gentle,
            down: Mutex::default(),
            storming: AtomicBool::new(true),
            rates: Rates {
                fail: rate(0.15),
                lose_answer: rate(0.15),
                land_late: on_aws(0.05),
                delay: rate(0.1),
                crash: rate(if on_serve { 0.01 } else { 0.03 }),
                stall: on_aws(0.02),
                outage: rate(0.004),
                throttle: on_aws(0.8),
            },
            start: Instant::now(),
        })
    }

    /// Tokio would contain a panic in a task, and it would pass for an injected crash.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        let (task, oracle) = (tokio::spawn(task), self.oracle.clone());
        let handle = task.abort_handle();
        tokio::spawn(async move {
            promise!(oracle.lock(), !task.await.is_err_and(|error| error.is_panic()), "a panic")
        });
        handle
    }

    /// Where a process that is not `serve` sends tickets.
    pub fn tickets(&self) -> Arc<dyn Queue> {
        self.serve.clone().map_or(self.queue.clone(), |serve| serve)
    }

    /// The true time, from which each process's clock is a little off.
    pub fn now(&self) -> Time {
        START + self.start.elapsed()
    }

    pub fn storming(&self) -> bool {
        self.storming.load(Ordering::Relaxed)
    }

    /// Whether handlers and whasp misbehave.
    pub fn is_rough(&self) -> bool {
        self.storming() && !self.is_gentle
    }

    pub fn down(&self) -> Option<Down> {
        self.down.lock().filter(|_| self.storming())
    }

    pub fn calm(&self) {
        self.storming.store(false, Ordering::Relaxed);
    }

    pub fn rates(&self) -> Rates {
        if self.storming() { self.rates } else { Rates::default() }
    }
}
