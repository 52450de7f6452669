//! A chat: the turn that it is busy with, and a summary of those before.
//!
//! Every change to a chat's turns or messages is written together with the chat, so its version
//! fences them all. DynamoDB bills the whole item on each write, so history stays out of it.

use serde::{Deserialize, Serialize};

use super::{Backlog, Pace, Pause, Standing, StoredTurn, is_default};
use crate::ids::EventId;
use crate::ports::Version;
use crate::time::Time;

/// The state of one group of tickets. An event with no chat has one to itself while it is handled.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chat {
    /// See [`Version`].
    #[serde(skip)]
    pub version: Version,
    /// What it is busy with.
    pub phase: Phase,
    /// The messages that wait for the rest of their burst.
    #[serde(default, skip_serializing_if = "is_default")]
    pub burst: Option<Burst>,
    /// The messages of dropped drafts, which lead the next turn.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) fold: Option<Fold>,
    /// What waits for an outage to end.
    #[serde(default, skip_serializing_if = "is_default")]
    pub backlog: Option<Backlog>,
    /// Its latest pause, which may be over.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) pause: Option<Pause>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) pace: Pace,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) echoes: Option<Echoes>,
    /// The latest turns in which something was said, newest first. Unlike an index, this never lags.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) recent: Vec<EventId>,
    /// Whether there may be earlier ones.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) has_more: bool,
    /// If so: from when on the latest have all that was said.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) recent_since: Time,
    /// When its latest message turn was formed.
    pub(crate) latest: Time,
    /// The turns formed before this time are answered, by something that was said later.
    pub(crate) answered_until: Time,
    /// When the latest turn that ended unanswered was formed. It may have been dealt with since.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) unanswered: Option<Time>,
    /// When the earliest turn that was handed off was formed. A person may have answered since.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) handoff: Option<Time>,
    /// How many of its message turns are dead. They never expire, so neither does their chat.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) dead: u32,
    /// Whether the summary has been made from the chat's events. A chat that is new, has been
    /// damaged or comes from an earlier format has none yet.
    pub(crate) summarized: bool,
}

/// What a chat is busy with. It has one turn at a time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Nothing.
    #[default]
    Idle,
    /// An attempt.
    Running {
        /// The turn.
        turn: StoredTurn,
        /// After this time, the attempt has crashed.
        lease_until: Time,
        /// Who holds the lease.
        worker: Version,
    },
    /// The wait after a failed attempt.
    BackingOff {
        /// The turn.
        turn: StoredTurn,
        /// When its next attempt is due.
        until: Time,
        /// Of the ticket that waits, so that `erase` can end the wait.
        receipt: String,
    },
}

/// Messages whose tickets have come, in that order. The ticket of a later one will go on with them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Burst {
    pub events: Vec<EventId>,
    pub opened_at: Time,
}

/// The turns that have been folded since the last that was not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fold {
    /// The last of them.
    pub turn: EventId,
    /// The events of them all.
    pub events: Vec<EventId>,
    /// How many they are.
    pub times: u32,
    /// When the last of those events arrived.
    pub arrived_at: Time,
}

/// The `message.sent` events of the latest reply, if no handler wants them. They say nothing new, so
/// ingress stores them as done, with no ticket.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Echoes {
    /// The marks of whasp's ids for the parts that have been sent.
    pub ids: Vec<String>,
    /// The worker's retention, in seconds.
    pub kept_for: u64,
}

impl Chat {
    /// The turn that it is busy with.
    pub fn turn(&self) -> Option<&StoredTurn> {
        match &self.phase {
            Phase::Idle => None,
            Phase::Running { turn, .. } | Phase::BackingOff { turn, .. } => Some(turn),
        }
    }

    pub(crate) fn idle(self) -> Self {
        Self { phase: Phase::Idle, ..self }
    }

    pub(crate) fn gathered(&self) -> &[EventId] {
        self.burst.as_ref().map_or(&[], |burst| &burst.events)
    }

    /// Takes these events out of the burst.
    pub(crate) fn ungather(&mut self, leaves: impl Fn(&EventId) -> bool) {
        self.burst.take_if(|burst| {
            burst.events.retain(|id| !leaves(id));
            burst.events.is_empty()
        });
        self.drop_empty_backlog();
    }

    /// Whether a ticket has to finish its burst. A backlog's is left to [`next_up`](Self::next_up).
    pub(crate) fn is_gathering(&self) -> bool {
        self.burst.is_some() && self.backlog.is_none()
    }

    /// Whether something has been said to the customer since a turn that was formed at this time.
    pub(crate) fn has_answered(&self, at: Time) -> bool {
        at < self.answered_until
    }

    /// Takes in what a turn has said to the customer, if anything.
    pub(crate) fn credit(&mut self, turn: &mut StoredTurn) {
        if let Some(until) = turn.answered_until().filter(|until| *until > self.answered_until) {
            turn.answered_before = std::mem::replace(&mut self.answered_until, until);
        }
        if turn.person_answered_until().is_some_and(|until| until > self.latest) {
            self.handoff = None;
        }
    }

    /// Takes in whether a turn that is filed leaves the customer waiting.
    pub(crate) fn note_waiting(&mut self, turn: &StoredTurn, standing: &Standing) {
        if standing.is_unanswered() && !turn.is_by_person() {
            self.unanswered = self.unanswered.max(Some(turn.at));
        }
        if turn.is_handed_off(standing) {
            self.handoff = Some(self.handoff.map_or(turn.at, |earliest| earliest.min(turn.at)));
        }
    }

    /// Whether the customer may be waiting. If this is false, no turn of theirs is unanswered.
    pub(crate) fn may_be_waiting(&self) -> bool {
        self.unanswered.is_some_and(|at| !self.has_answered(at))
            || self.handoff.is_some()
            || self.fold.is_some()
    }

    /// Whether it may be a person that they wait for.
    pub(crate) fn may_need_person(&self) -> bool {
        self.handoff.is_some() || self.pause.is_some()
    }

    /// Whether it has work or a dead turn, and so must not expire.
    pub(crate) fn is_open(&self) -> bool {
        self.phase != Phase::Idle || self.burst.is_some() || self.backlog.is_some() || self.dead > 0
    }

    /// Whether it has no work, and nothing has been said in it.
    pub(crate) fn is_empty(&self) -> bool {
        !self.is_open() && self.recent.is_empty() && !self.has_more
    }

    /// Whether there is nothing in it worth keeping.
    pub(crate) fn is_blank(&self) -> bool {
        self.is_empty() && self.pause.is_none()
    }
}
