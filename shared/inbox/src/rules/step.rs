//! What goes into a decision, and what comes out.

use std::sync::Arc;
use std::time::Duration;

use crate::failure::Failure;
use crate::handler::Answer;
use crate::ids::EventId;
use crate::model::{
    AgentState, Chat, Erasure, Filed, Outcome, PauseCause, Record, Report, StoredTurn, Trouble,
};
use crate::ports::Unsent;
use crate::time::Time;
use crate::transcript::Transcript;

/// What is to become of a ticket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It has done its job, or is a spare.
    Delete,
    /// It is early. This is no failure, so on SQS it should not cost one of the six receives.
    Wait(Duration),
    /// Hand it back, to be tried again after this long.
    Retry(Duration),
    /// Its turn is dead: it belongs in the dead-letter queue.
    Bury,
}

/// What has just happened: a ticket has come, or an [`Action`] has its result.
#[derive(Clone, Debug)]
pub(crate) enum Input {
    Ticket,
    Looked {
        next: Option<Record>,
    },
    Report {
        report: Report,
        transcript: Transcript,
        erasure: Erasure,
    },
    /// There is a transcript and a state if the handler is to be asked about messages.
    Prepared {
        turn: StoredTurn,
        transcript: Option<Transcript>,
        agent_state: Option<AgentState>,
    },
    Unreadable {
        turn: StoredTurn,
        event: EventId,
        failure: Failure,
    },
    Answered(Result<Answer, Failure>),
    Sent {
        index: usize,
        throttled: Duration,
        result: Result<Option<String>, Unsent>,
    },
    Slept {
        throttled: Duration,
    },
}

/// What the worker does once the changes are durable.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Action {
    End(Verdict),
    /// Read the state again, and start over with the ticket.
    Restart,
    /// Add this to the state, and decide again on the same input.
    Read(Need),
    /// Look in the index for another message that has arrived since this time.
    Look {
        since: Time,
    },
    /// Read the event as a report, and the turns that it may be about.
    ReadReport,
    /// Read all that an attempt needs, so that a slow store costs no attempt.
    Prepare(Box<StoredTurn>),
    /// Call the handler, for no longer than its timeout and not past this time.
    Ask {
        attempt: u32,
        until: Time,
    },
    /// Send a part of the reply, which has been throttled for this long so far.
    Send {
        index: usize,
        throttled: Duration,
        until: Time,
    },
    Sleep {
        wait: Duration,
        throttled: Duration,
    },
}

/// What is read only for the decisions that depend on it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Need {
    Trouble,
    /// These parts of [`Ahead`](super::Ahead), for messages that have arrived since about this time.
    Ahead {
        since: Time,
        message: bool,
        person: bool,
        agent_state: bool,
    },
}

/// What is written, all or nothing. The chat and the events have the versions that were read.
#[derive(Clone, Debug, Default)]
pub(crate) struct Changes {
    pub chat: Option<Chat>,
    pub events: Vec<Record>,
    pub turn: Option<TurnChange>,
    pub erasure: Option<Erasure>,
    pub agent_state: Option<AgentState>,
    pub trouble: Option<Trouble>,
    /// What is logged once that has worked.
    pub notes: Vec<Note>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum TurnChange {
    Put(Arc<Filed>),
    Delete(EventId),
}

impl TurnChange {
    pub fn id(&self) -> &EventId {
        match self {
            Self::Put(filed) => &filed.turn.id,
            Self::Delete(id) => id,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Note {
    /// A worker has the event in hand for the first time.
    Seen,
    NoRecord,
    /// It is finished, with no turn.
    Skipped,
    Damaged(EventId),
    Replayed(EventId),
    ReplyDropped(EventId),
    PartSent(EventId, usize),
    Undelivered(EventId),
    Paused(PauseCause),
    Stranded(EventId),
    Returned(EventId),
    ProbeFailed {
        turn: EventId,
        cause: &'static str,
    },
    Failed {
        turn: EventId,
        attempt: u32,
        cause: &'static str,
        wait: Duration,
    },
    Dead {
        events: Vec<EventId>,
        attempt: u32,
        cause: &'static str,
    },
    Done {
        events: Vec<EventId>,
        attempt: u32,
        outcome: Option<&'static str>,
    },
}

/// A decision.
#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub changes: Changes,
    pub action: Action,
}

impl From<Action> for Step {
    fn from(action: Action) -> Self {
        Changes::default().then(action)
    }
}

impl From<Verdict> for Action {
    fn from(verdict: Verdict) -> Self {
        Self::End(verdict)
    }
}

impl From<Verdict> for Step {
    fn from(verdict: Verdict) -> Self {
        Action::End(verdict).into()
    }
}

impl Changes {
    pub fn of_chat(chat: Chat) -> Self {
        Self { chat: Some(chat), ..Self::default() }
    }

    /// The outcome of the turn that they file, if it is done.
    pub fn outcome(&self) -> Option<&Outcome> {
        if let Some(TurnChange::Put(filed)) = &self.turn { filed.standing.outcome() } else { None }
    }

    pub fn noting(mut self, note: impl Into<Option<Note>>) -> Self {
        self.notes.extend(note.into());
        self
    }

    pub fn then(self, action: impl Into<Action>) -> Step {
        Step { changes: self, action: action.into() }
    }
}
