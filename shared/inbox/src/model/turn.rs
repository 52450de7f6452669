//! A turn: its events, attempts, answer and outcome.

use serde::{Deserialize, Serialize};

use super::{AgentState, Delivery, Evidence, Line, ReplyPart, Service, is_default};
use crate::handler::By;
use crate::ids::EventId;
use crate::time::Time;

/// How many attempts a turn gets before it is dead.
pub const MAX_ATTEMPTS: u32 = 6;

/// A turn. Its chat holds it from its first attempt to its last, and then it is [`Filed`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredTurn {
    /// The id of its first event.
    pub id: EventId,
    /// Its other events, in the queue's order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub others: Vec<EventId>,
    /// The messages of the turns that were folded into it. They stay with those turns.
    #[serde(default, skip_serializing_if = "is_default")]
    pub carried: Vec<EventId>,
    /// How many turns those were.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) folds: u32,
    /// When it was formed. That orders a chat's turns, whatever the clocks of its events say.
    pub at: Time,
    /// The attempts begun since the turn was formed or last replayed.
    pub used: u32,
    /// The latest attempts, from before a replay too.
    pub attempts: Vec<Attempt>,
    /// The handler's answer. Once stored, it is not asked for again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reply: Vec<ReplyPart>,
    /// Whether that answer may be dropped for a newer message.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) is_draft: bool,
    /// The state that a draft has replaced, for as long as the draft may be dropped.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) state_before: Option<AgentState>,
    /// Whether the agent has asked for a person.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hands_off: bool,
    /// Stands for its texts until it is answered. See [`Pace::mark`](super::Pace::mark).
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) text_mark: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) evidence: Evidence,
    /// When it was first stranded, unless an operator has retried it since.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stranded_at: Option<Time>,
    /// How often it has been stranded since then.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) strandings: u32,
    /// Whether this attempt is a probe: the turn is filed as dead, and stays so unless it succeeds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_probe: bool,
    /// When it was last replayed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replayed_at: Option<Time>,
    /// Whether it has ever been dead.
    #[serde(default, skip_serializing_if = "is_default")]
    pub was_dead: bool,
    /// The ticket that goes to the dead-letter queue if the latest attempt is the last.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) holder: Option<Holder>,
    /// What its events said, so that history need not read them. Left out where that is much.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) lines: Option<Vec<Line>>,
    /// Of a person's message: it answers the turns formed before this time.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) answers_until: Option<Time>,
    /// What the chat took to be answered before this turn, in case its words prove not to have arrived.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) answered_before: Time,
    /// How often a part that failed to arrive has been given up for a new one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) generation: u32,
    /// whasp's ids for those parts, so that a late report on one is not taken for a person's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) failed_ids: Vec<String>,
    /// Such a turn keeps the idempotency keys of that format.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) begun_in_format_1: bool,
}

/// One attempt at a turn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    /// When it began.
    pub at: Time,
    /// Why it failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: Option<String>,
}

/// Recognises a ticket, and the queue message that carried it, by their marks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    pub ticket: String,
    pub message: String,
}

/// A turn that its chat does not hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Filed {
    /// The turn.
    pub turn: StoredTurn,
    /// Where it stands.
    pub standing: Standing,
}

/// Where a filed turn stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// Its chat is to take it up.
    Queued,
    /// Likewise, but an earlier release is at work on it or has put it off.
    Begun {
        /// When that attempt must have ended, or the next is due.
        until: Time,
        /// Whether an attempt is running.
        running: bool,
    },
    /// Given up on, until an operator retries or dismisses it.
    Dead,
    /// Finished, and kept until this time.
    Done(Outcome, Time),
}

/// How a turn was finished.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// Its reply was sent.
    Replied,
    /// The agent chose to say nothing.
    Silent,
    /// Its messages went into the next turn.
    Folded,
    /// An operator closed it.
    Dismissed,
    /// The agent's answer was no reply, and starts like this.
    Unrecognized(String),
    /// No agent was set.
    NoAgent,
    /// The chat was paused.
    Paused,
    /// Its reply failed to arrive, with this error.
    Undelivered(String),
}

impl Outcome {
    /// The name that users see.
    pub fn as_str(&self) -> &'static str {
        match self {
            Self::Replied => "replied",
            Self::Silent => "silent",
            Self::Folded => "folded",
            Self::Paused => "paused",
            Self::Dismissed => "dismissed",
            Self::Unrecognized(_) => "unrecognized",
            Self::NoAgent => "no_agent",
            Self::Undelivered(_) => "undelivered",
        }
    }
}

impl Standing {
    /// Whether it left the customer with no answer, and nobody chose that.
    pub fn is_unanswered(&self) -> bool {
        use Outcome::{NoAgent, Paused, Undelivered, Unrecognized};
        matches!(self, Self::Dead | Self::Done(Unrecognized(_) | NoAgent | Paused | Undelivered(_), _))
    }

    /// Its outcome, if it is done.
    pub fn outcome(&self) -> Option<&Outcome> {
        match self {
            Self::Done(outcome, _) => Some(outcome),
            _ => None,
        }
    }
}

impl StoredTurn {
    pub(crate) fn new(id: EventId, others: Vec<EventId>, at: Time) -> Self {
        Self { id, others, at, ..Self::default() }
    }

    /// The ids of its events.
    pub fn events(&self) -> impl Iterator<Item = &EventId> {
        std::iter::once(&self.id).chain(&self.others)
    }

    /// Whether this event is one of them.
    pub fn has(&self, event: &EventId) -> bool {
        self.events().any(|id| id == event)
    }

    /// When anything last happened to it.
    pub(crate) fn touched_at(&self) -> Time {
        self.attempts.last().map_or(self.at, |attempt| attempt.at.max(self.at))
    }

    pub(crate) fn lines(&self) -> &[Line] {
        self.lines.as_deref().unwrap_or_default()
    }

    /// If something of it reached the customer: the turns formed before this time are answered.
    pub(crate) fn answered_until(&self) -> Option<Time> {
        let by_person = self.lines().iter().any(|line| line.by == By::Person && !line.failed);
        (by_person || self.has_sent()).then(|| self.answers_until.unwrap_or(self.at))
    }

    /// Likewise, if it is a person's.
    pub(crate) fn person_answered_until(&self) -> Option<Time> {
        self.answered_until().filter(|_| self.is_by_person())
    }

    /// Whether it is a person's message to the customer, and no customer's turn.
    pub fn is_by_person(&self) -> bool {
        self.answers_until.is_some()
    }

    /// Whether it is done, the agent has asked for a person, and no operator has closed that.
    pub fn is_handed_off(&self, standing: &Standing) -> bool {
        self.hands_off && standing.outcome().is_some_and(|outcome| *outcome != Outcome::Dismissed)
    }

    /// Whether the customer has a part of its reply.
    pub(crate) fn has_sent(&self) -> bool {
        self.reply.iter().any(|part| part.sent_at().is_some())
    }

    /// Whether the customer has one, or may have.
    pub fn may_have_sent(&self) -> bool {
        self.reply.iter().any(ReplyPart::may_have_arrived)
    }

    /// What its next attempt begins by calling.
    pub(crate) fn needs(&self) -> Service {
        if self.reply.is_empty() { Service::Agent } else { Service::Whasp }
    }

    /// Forgets the handler's answer.
    pub(crate) fn drop_answer(&mut self) {
        (self.reply, self.is_draft, self.hands_off, self.state_before) = Default::default();
    }

    /// If all that it sent has failed: the time that it had wrongly made the chat answered until.
    pub(crate) fn taken_back(&self) -> Option<Time> {
        let has_failed = self.generation > 0
            || self.undelivered().is_some()
            || self.lines().iter().any(|line| line.failed);
        (has_failed && self.answered_until().is_none()).then(|| self.answers_until.unwrap_or(self.at))
    }

    /// Why a part of its reply failed to arrive, if one did.
    pub fn undelivered(&self) -> Option<Outcome> {
        self.reply.iter().find_map(|part| match &part.delivery {
            Delivery::Failed(error) => Some(Outcome::Undelivered(error.clone())),
            _ => None,
        })
    }
}
