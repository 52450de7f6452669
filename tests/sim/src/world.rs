//! What all the actors of one run share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use whasp_inbox_core::settings::Timing;
use whasp_inbox_core::signature::Keys;
use whasp_inbox_core::time::Time;

use crate::oracle::Oracle;
use crate::{MemoryQueue, MemoryStore};

pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);
/// The worker's timeout and the queue's visibility, as the template sets them.
pub const WORKER_TIMEOUT: Duration = Duration::from_secs(115);
const VISIBILITY: Duration = Duration::from_secs(125);
pub const MAX_LAG: Duration = Duration::from_secs(4);
pub const MAX_SKEW: Duration = Duration::from_secs(2);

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

pub struct World {
    pub store: Arc<MemoryStore>,
    pub queue: Arc<MemoryQueue>,
    pub dead_letters: Arc<MemoryQueue>,
    pub oracle: Arc<Mutex<Oracle>>,
    pub keys: Keys,
    pub timing: Timing,
    pub batch_size: usize,
    pub outage_until: Mutex<Instant>,
    /// While it storms, faults are injected and handlers misbehave.
    storming: AtomicBool,
    rates: Rates,
    start: Instant,
}

impl World {
    pub fn new() -> Arc<Self> {
        let timing = Timing {
            burst_window: SECOND * one_of(&[0, 2, 2, 2]),
            burst_max_wait: SECOND * 10,
            retry_base: SECOND * 10,
            handler_timeout: MINUTE,
            retention: MINUTE * 60 * 48,
        };
        let rate = |max: f64| one_of(&[0.0, max / 8.0, max]);
        let oracle = Arc::new(Mutex::new(Oracle::default()));
        let watching = oracle.clone();
        let watcher = Box::new(move |old: Option<&_>, new: &_| watching.lock().written(old, new));
        let dead_letters = Arc::new(MemoryQueue::new(Duration::ZERO, SECOND * 30, None));
        Arc::new(Self {
            store: Arc::new(MemoryStore::new(one_of(&[Duration::ZERO, MAX_LAG]), watcher)),
            queue: Arc::new(MemoryQueue::new(timing.burst_window, VISIBILITY, Some(dead_letters.clone()))),
            dead_letters,
            oracle,
            keys: "whsec_c2ltdWxhdGlvbiBvZiBhbiBpbmJveA==".parse().expect("it is base64"),
            timing,
            batch_size: one_of(&[1, 1, 1, 10]),
            outage_until: Mutex::new(Instant::now()),
            storming: AtomicBool::new(true),
            rates: Rates {
                fail: rate(0.15),
                lose_answer: rate(0.15),
                land_late: rate(0.05),
                delay: rate(0.1),
                crash: rate(0.04),
                stall: rate(0.02),
                outage: rate(0.004),
                throttle: rate(0.8),
            },
            start: Instant::now(),
        })
    }

    /// The true time, from which each process's clock is a little off.
    pub fn now(&self) -> Time {
        Time(1_800_000_000_000_000) + self.start.elapsed()
    }

    pub fn storming(&self) -> bool {
        self.storming.load(Ordering::Relaxed)
    }

    pub fn calm(&self) {
        self.storming.store(false, Ordering::Relaxed);
    }

    pub fn rates(&self) -> Rates {
        if self.storming() { self.rates } else { Rates::default() }
    }
}
