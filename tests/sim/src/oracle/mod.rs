//! The promises, checked against what was seen to happen. It shares no logic with the product.

mod handling;
mod history;
mod resting;
mod sending;
mod unanswered;
mod writes;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tokio::time::Instant;
use whasp_inbox_core::EventId;
use whasp_inbox_core::backend::{GroupId, Outcome, Status};

pub use self::handling::Running;
pub use self::resting::{check_dead_are_visible, check_erased, check_expired, check_finished};
pub use self::unanswered::check_conversations;
use crate::whasp::Delivery;

/// Whether to print what the oracle sees.
pub static TRACE: AtomicBool = AtomicBool::new(false);

/// A place in the order of the store's writes.
type Tick = u64;

struct EventSeen {
    delivery: Delivery,
    offered_at: Option<Instant>,
    acknowledged_at: Option<Instant>,
    /// Nothing until it is stored.
    status: Option<Status>,
    turn: Option<EventId>,
    /// When it was stored, when it was first done or dead, and when it was erased.
    stored: Option<Tick>,
    ended: Option<Tick>,
    erased: Option<Tick>,
    damaged: bool,
}

#[derive(Default)]
struct TurnSeen {
    events: Vec<EventId>,
    /// When its first attempt was counted, and its latest.
    formed: Tick,
    claimed: Tick,
    used: u32,
    /// The handler's calls since the last replay, and the last one's attempt number.
    calls: u32,
    attempt: u32,
    ever_called: bool,
    /// When the last call ended, and its attempt number.
    ended: Option<(Instant, u32)>,
    /// The last attempt that was recorded as failed, other than by a crash.
    failed: Option<u32>,
    replays: u32,
    was_dead: bool,
    /// The stored reply, with whether each part is recorded as sent.
    reply: Vec<(String, bool)>,
    outcome: Option<Outcome>,
}

/// A message that whasp took for a customer.
struct Sent {
    /// As its `message.sent` tells of it.
    message: Delivery,
    /// The turn whose reply it is. Nothing if a person wrote it.
    turn: Option<EventId>,
    fails: bool,
}

#[derive(Default)]
pub struct Oracle {
    pub broken: Vec<String>,
    /// How often each thing of interest happened, to show that a run was not idle.
    pub counts: BTreeMap<&'static str, u64>,
    traced_since: Option<Instant>,
    numbers: u64,
    tick: Tick,
    events: BTreeMap<EventId, EventSeen>,
    turns: BTreeMap<EventId, TurnSeen>,
    sent: Vec<Sent>,
    /// whasp's idempotency keys, each with its place in `sent`.
    keys: BTreeMap<String, usize>,
    /// For each event: how often a replay was ordered, and whether ever as a rerun.
    orders: BTreeMap<EventId, (u32, bool)>,
    dismissed: BTreeSet<EventId>,
    running: BTreeSet<String>,
    erasing: BTreeSet<String>,
    stalled: BTreeSet<GroupId>,
}

macro_rules! promise {
    ($oracle:expr, $holds:expr, $($message:tt)*) => {
        if !$holds {
            $oracle.broken.push(format!($($message)*));
        }
    };
}
pub(crate) use promise;

impl Oracle {
    pub fn trace(&mut self, what: std::fmt::Arguments<'_>) {
        if TRACE.load(Relaxed) {
            println!(
                "{:10.3} {what}",
                self.traced_since.get_or_insert_with(Instant::now).elapsed().as_secs_f64()
            );
        }
    }

    pub fn count(&mut self, what: &'static str) {
        self.trace(format_args!("{what}"));
        *self.counts.entry(what).or_default() += 1;
    }

    pub fn next_number(&mut self) -> u64 {
        self.numbers += 1;
        self.numbers
    }

    pub fn made(&mut self, delivery: &Delivery) {
        self.trace(format_args!("made {delivery:?}"));
        let (offered_at, acknowledged_at, status, turn, stored, ended, erased, damaged) = Default::default();
        let seen = EventSeen {
            delivery: delivery.clone(),
            offered_at,
            acknowledged_at,
            status,
            turn,
            stored,
            ended,
            erased,
            damaged,
        };
        self.events.entry(delivery.id.clone()).or_insert(seen);
    }

    fn event(&mut self, id: &EventId) -> &mut EventSeen {
        self.events.get_mut(id).expect("whasp made it")
    }

    pub fn offered(&mut self, id: &EventId) {
        self.event(id).offered_at.get_or_insert_with(Instant::now);
    }

    pub fn answered(&mut self, id: &EventId, status: Option<u16>) {
        promise!(self, matches!(status, None | Some(204 | 503)), "P3: {id} was signed, and got {status:?}");
        if status == Some(204) {
            self.event(id).acknowledged_at.get_or_insert_with(Instant::now);
            self.count("acknowledgements");
        }
    }

    pub fn replay_ordered(&mut self, event: &EventId, rerun: bool) {
        let (orders, ever_rerun) = self.orders.entry(event.clone()).or_default();
        (*orders, *ever_rerun) = (*orders + 1, *ever_rerun || rerun);
    }

    pub fn dismissing(&mut self, event: &EventId) {
        self.dismissed.insert(event.clone());
    }

    pub fn damaged(&mut self, event: &EventId) {
        self.event(event).damaged = true;
        self.count("damaged events");
    }

    pub fn erasing(&mut self, chat: &str) {
        self.erasing.insert(chat.into());
    }

    pub fn may_stall(&mut self, group: &GroupId) {
        self.stalled.insert(group.clone());
    }

    /// The events that report on a sent message.
    fn reports<'a>(&'a self, sent: &'a Sent) -> impl Iterator<Item = &'a EventSeen> {
        self.events.values().filter(|event| event.delivery.message_id == sent.message.message_id)
    }
}
