//! A turn: its events, attempts, answer and outcome.

use serde::{Deserialize, Serialize};

use super::{Line, is_default};
use crate::handler::By;
use crate::ids::EventId;
use crate::time::Time;

/// How many attempts a turn gets before it is dead.
pub const MAX_ATTEMPTS: u32 = 6;

/// A turn. Its chat holds it from its first attempt to its last, and then it is [`Filed`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredTurn {
    /// The id of its first event.
    pub id: EventId,
    /// Its other events, in the queue's order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub others: Vec<EventId>,
    /// When it was formed. That orders a chat's turns, whatever the clocks of its events say.
    pub at: Time,
    /// The attempts begun since the turn was formed or last replayed.
    pub used: u32,
    /// The latest attempts, from before a replay too.
    pub attempts: Vec<Attempt>,
    /// The handler's answer. Once stored, it is not asked for again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reply: Vec<ReplyPart>,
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

/// One message of a reply.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplyPart {
    /// What it says.
    pub text: String,
    /// How far it has got.
    #[serde(default, skip_serializing_if = "is_default")]
    pub delivery: Delivery,
    /// whasp's id for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub id: Option<String>,
    /// Whether a `message.sent` has been matched to it by its text. Each part has only one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) echoed: bool,
    /// The turn's generation when this part was last made ready to send. It is in its key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) generation: u32,
}

/// How far a part of a reply has got.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    /// It is certain that the customer does not have it.
    #[default]
    Unsent,
    /// A send is under way.
    Sending {
        /// Whether an earlier one was left unconfirmed.
        again: bool,
    },
    /// A send has ended with no word on whether it worked.
    Unconfirmed,
    /// whasp took it at this time.
    Sent(Time),
    /// whasp took it, and later reported this error.
    Failed(String),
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
    /// An operator closed it.
    Dismissed,
    /// The agent's answer was no reply, and starts like this.
    Unrecognized(String),
    /// No agent was set.
    NoAgent,
    /// Its reply failed to arrive, with this error.
    Undelivered(String),
}

impl Outcome {
    /// The name that users see.
    pub fn as_str(&self) -> &'static str {
        match self {
            Self::Replied => "replied",
            Self::Silent => "silent",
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
        use Outcome::{NoAgent, Undelivered, Unrecognized};
        matches!(self, Self::Dead | Self::Done(Unrecognized(_) | NoAgent | Undelivered(_), _))
    }

    /// Its outcome, if it is done.
    pub fn outcome(&self) -> Option<&Outcome> {
        match self {
            Self::Done(outcome, _) => Some(outcome),
            _ => None,
        }
    }
}

impl ReplyPart {
    /// When it was sent, if the customer has it.
    pub fn sent_at(&self) -> Option<Time> {
        match self.delivery {
            Delivery::Sent(at) => Some(at),
            _ => None,
        }
    }

    /// Whether the customer has it, or may have.
    pub(crate) fn may_have_arrived(&self) -> bool {
        !matches!(self.delivery, Delivery::Unsent | Delivery::Failed(_))
    }
}

impl StoredTurn {
    pub(crate) fn new(id: EventId, others: Vec<EventId>, at: Time) -> Self {
        Self {
            id,
            others,
            at,
            used: 0,
            attempts: Vec::new(),
            reply: Vec::new(),
            replayed_at: None,
            was_dead: false,
            holder: None,
            lines: None,
            answers_until: None,
            answered_before: Time::default(),
            generation: 0,
            failed_ids: Vec::new(),
            begun_in_format_1: false,
        }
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
        let by_bot = self.reply.iter().any(|part| part.sent_at().is_some());
        self.answers_until.filter(|_| by_person).or(by_bot.then_some(self.at))
    }

    /// If all that it sent has failed: the time that it had wrongly made the chat answered until.
    pub(crate) fn taken_back(&self) -> Option<Time> {
        let has_failed = self.generation > 0
            || self.undelivered().is_some()
            || self.lines().iter().any(|line| line.failed);
        (has_failed && self.answered_until().is_none()).then(|| self.answers_until.unwrap_or(self.at))
    }

    /// Why a part of its reply failed to arrive, if one did.
    pub(crate) fn undelivered(&self) -> Option<Outcome> {
        self.reply.iter().find_map(|part| match &part.delivery {
            Delivery::Failed(error) => Some(Outcome::Undelivered(error.clone())),
            _ => None,
        })
    }
}
