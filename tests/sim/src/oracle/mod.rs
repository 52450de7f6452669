//! The promises, checked against what was seen to happen. It shares no logic with the product.

mod handling;
mod history;
mod outages;
mod quiet;
mod resting;
mod sending;
mod state;
mod unanswered;
mod writes;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tokio::time::Instant;
use whasp_inbox_core::backend::{GroupId, Outcome, Status};
use whasp_inbox_core::settings::Timing;
use whasp_inbox_core::{EventId, Time};

pub use self::handling::Running;
pub use self::outages::check_caught_up;
pub use self::resting::{check_dead_are_visible, check_erased, check_expired, check_finished};
pub use self::unanswered::check_conversations;
use crate::bot::Meant;
use crate::whasp::{Delivery, RECEIVED};

/// Whether to print what the oracle sees.
pub static TRACE: AtomicBool = AtomicBool::new(false);

/// A place in the order of the store's writes.
type Tick = u64;

struct EventSeen {
    delivery: Delivery,
    made_at: Instant,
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
    /// Whether its chat was not stored before that, so that an `erase` just then had nothing to change.
    is_unfenced: bool,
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
    /// When its latest attempt began, by the worker's clock and by ours.
    attempt_at: Option<(Time, Instant)>,
    /// Whether the latest write had a send under way, and whether any has been tried for this answer.
    is_sending: bool,
    may_have_sent: bool,
    /// Whether a send of this attempt has worked.
    has_begun: bool,
    hands_off: bool,
    /// Whether the last answer to it was a draft.
    was_drafted: bool,
    /// The events that have been folded into it, and in how many folds.
    carried: Vec<EventId>,
    folds: u32,
    is_probed: bool,
    was_stranded: bool,
    /// When it last entered a backlog.
    stranded: Option<Tick>,
    /// How often it has come back by itself.
    returns: u32,
    /// Whether anything but an outage or a crash has failed it since it was formed or replayed.
    is_suspect: bool,
    /// Whether it died in a way that promises its return.
    must_return: bool,
}

#[derive(Default)]
struct ChatSeen {
    /// The stranded turns, and those behind them.
    backlog: Vec<EventId>,
    was_stranded: bool,
    /// The turns that have been folded, and are in no later one yet.
    folded: Vec<EventId>,
    /// The answers whose state has been stored, each with its turn and wording.
    states: Vec<(EventId, String)>,
    /// Times in which the bot must start no reply, unless an operator has changed that.
    quiet: Vec<Range<Instant>>,
    /// How many `pause` or `resume` commands are running, and when the last may have had its effect.
    steering: u32,
    steered_at: Option<Instant>,
    was_paused: bool,
    /// The turns that have been answered since the last `resume`, and since the last pause.
    answered: u32,
    answered_running: u32,
}

/// A message that whasp took for a customer.
struct Sent {
    /// As its `message.sent` tells of it.
    message: Delivery,
    /// The turn whose reply it is. Nothing if it was sent straight through whasp.
    turn: Option<EventId>,
    is_by_bot: bool,
    fails: bool,
}

#[derive(Default)]
pub struct Oracle {
    timing: Option<Timing>,
    reply_limit: &'static str,
    chats: BTreeMap<String, ChatSeen>,
    /// By their wording.
    answers: BTreeMap<String, Meant>,
    /// The chats in which an attempt has failed.
    failing: BTreeSet<String>,
    probed_at: Vec<Instant>,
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
    stored_chats: BTreeSet<String>,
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
    pub fn new(timing: Timing, reply_limit: &'static str) -> Self {
        Self { timing: Some(timing), reply_limit, ..Self::default() }
    }

    fn timing(&self) -> Timing {
        self.timing.expect("it was given")
    }

    /// The chat of an event, or of a turn. It is empty if there is none.
    fn chat_of(&self, id: &EventId) -> String {
        self.events[id].delivery.chat.clone().unwrap_or_default()
    }

    fn chat(&mut self, chat: &str) -> &mut ChatSeen {
        self.chats.entry(chat.into()).or_default()
    }

    fn is_message(&self, id: &EventId) -> bool {
        self.events[id].delivery.kind == RECEIVED
    }

    pub fn meant(&mut self, turn: &EventId, wording: String, meant: Meant) {
        self.turns.entry(turn.clone()).or_default().was_drafted = meant.is_draft;
        self.trace(format_args!("answered {wording} {meant:?}"));
        self.answers.insert(wording, meant);
    }

    pub fn sent_to(&self, chat: &str) -> usize {
        self.sent.iter().filter(|sent| sent.message.chat.as_deref() == Some(chat)).count()
    }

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

    pub fn writes(&self) -> u64 {
        self.tick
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
            made_at: Instant::now(),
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
