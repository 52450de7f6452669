//! What a decision is made from.

use std::collections::BTreeMap;

use crate::ids::{EventId, GroupId};
use crate::model::{AgentState, Chat, Fate, Filed, Holder, Phase, Record, Status, StoredTurn, Trouble};
use crate::ports::Version;
use crate::settings::Timing;
use crate::ticket::Issuer;
use crate::time::Time;

/// The stored state that bears on one event.
#[derive(Clone, Debug)]
pub(crate) struct State {
    pub group: GroupId,
    pub chat: Chat,
    pub id: EventId,
    /// The event's turn, if that has been filed.
    pub filed: Option<Filed>,
    /// The event, and those of that turn and of the chat's turn and burst, as far as they exist.
    pub events: BTreeMap<EventId, Record>,
    /// These two are read only when a rule asks for them.
    pub trouble: Option<Trouble>,
    pub ahead: Option<Ahead>,
}

/// What has arrived in a chat, and has its ticket behind the turn's.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ahead {
    /// Whether a customer's message has.
    pub has_message: bool,
    /// When the latest message from a person was written.
    pub person_wrote_at: Option<Time>,
    /// The state that a draft would replace.
    pub agent_state: Option<AgentState>,
}

/// A ticket in a worker's hands.
#[derive(Clone, Debug)]
pub(crate) struct Job {
    pub by: Issuer,
    pub holder: Holder,
    pub receipt: String,
    /// Tells this worker's lease from any other.
    pub worker: Version,
    /// Whether the handler wants events of this one's type.
    pub wanted: bool,
    /// Whether it wants each `message.sent`.
    pub wants_echoes: bool,
    /// Nothing in `serve`, which has no time limit and knows that it is the only worker.
    pub invocation: Option<Invocation>,
}

/// The time that an invocation has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Invocation {
    /// No attempt begins after this, since it might not get its full time.
    pub last_start: Time,
    /// When the process is stopped.
    pub end: Time,
}

/// The time, the settings and a random number.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Context {
    pub now: Time,
    pub timing: Timing,
    /// From 0 to 1.
    pub random: f64,
}

impl Context {
    pub fn new(now: Time, timing: Timing) -> Self {
        Self { now, timing, random: fastrand::f64() }
    }

    /// When what is finished now may be dropped.
    pub fn expiry(&self) -> Time {
        self.now + self.timing.retention
    }
}

impl Job {
    pub fn is_too_late(&self, now: Time) -> bool {
        self.invocation.is_some_and(|invocation| now > invocation.last_start)
    }
}

impl State {
    pub fn new(group: GroupId, chat: Chat, id: EventId) -> Self {
        Self { group, chat, id, filed: None, events: BTreeMap::new(), trouble: None, ahead: None }
    }

    /// For a change that is about no event.
    pub fn of_chat(group: &GroupId, chat: Chat) -> Self {
        Self::new(group.clone(), chat, EventId::default())
    }

    pub fn add(&mut self, records: Vec<Record>) {
        self.events.extend(records.into_iter().map(|record| (record.id.clone(), record)));
    }

    pub fn event(&self) -> Option<&Record> {
        self.events.get(&self.id)
    }

    /// Whether the event needs no more work: it is done, dead or gone.
    pub fn is_settled(&self) -> bool {
        self.event().is_none_or(|event| event.status() != Status::Pending)
    }

    /// Those of a turn's events that are still its own. Filing the turn repairs a damaged one.
    pub fn records<'a>(&'a self, turn: &'a StoredTurn) -> impl Iterator<Item = &'a Record> {
        let is_own = |record: &&Record| {
            matches!(record.fate, Fate::Waiting | Fate::Damaged { .. }) || record.turn() == Some(&turn.id)
        };
        turn.events().filter_map(|id| self.events.get(id)).filter(is_own)
    }

    /// Whether customers wrote this turn's events.
    pub fn is_message_turn(&self, turn: &StoredTurn) -> bool {
        self.records(turn).any(Record::is_message)
    }

    /// Whether its reply goes to a customer: it is a message turn, or a `say`.
    pub fn speaks(&self, turn: &StoredTurn) -> bool {
        self.is_message_turn(turn) || self.is_say(turn)
    }

    /// Whether it is a `say`, which no handler is asked about.
    pub fn is_say(&self, turn: &StoredTurn) -> bool {
        self.records(turn).any(Record::is_say)
    }

    /// When the last of its events arrived.
    pub fn last_arrival(&self, turn: &StoredTurn) -> Time {
        self.records(turn).map(|record| record.received_at).max().unwrap_or(turn.at)
    }

    pub fn turn_leased_to(&self, job: &Job) -> Option<&StoredTurn> {
        match &self.chat.phase {
            Phase::Running { turn, worker, .. } if *worker == job.worker => Some(turn),
            _ => None,
        }
    }
}
