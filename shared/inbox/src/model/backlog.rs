//! What a chat has left to do when an outage is over.

use serde::{Deserialize, Serialize};

use super::{Chat, Phase, Service, StoredTurn};
use crate::ids::EventId;
use crate::time::Time;

/// While a chat has one, its messages wait in its burst, and their tickets are deleted. So each
/// write that leaves something to do is followed by a ticket for [`Chat::next_up`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Backlog {
    /// The stranded turns, and any that had begun behind them, each with when it was formed. In that order.
    pub(crate) turns: Vec<(Time, EventId)>,
    /// How far it has got.
    pub stage: Stage,
    /// What it waits for.
    pub service: Service,
    /// A success after this time releases it.
    pub(crate) failed_at: Time,
    /// When its first turn was stranded.
    pub since: Time,
    /// When it was last probed, or given a ticket.
    pub(crate) tried_at: Time,
}

/// How far a backlog has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// It waits for the outage to end.
    Waiting,
    /// Its first turn is to have one attempt.
    Probing,
    /// Its turns are to run, and then its messages.
    Released,
}

impl Backlog {
    /// The ids of its turns, in order.
    pub fn turns(&self) -> impl Iterator<Item = &EventId> {
        self.turns.iter().map(|(_, id)| id)
    }

    pub(crate) fn has(&self, turn: &EventId) -> bool {
        self.turns().any(|id| id == turn)
    }

    pub(crate) fn add(&mut self, turn: &StoredTurn) {
        self.turns.push((turn.at, turn.id.clone()));
        self.turns.sort();
        self.turns.dedup();
    }
}

impl Chat {
    /// The event whose ticket would move the backlog on, if it can move.
    pub(crate) fn next_up(&self) -> Option<&EventId> {
        let backlog = self.backlog.as_ref().filter(|_| self.phase == Phase::Idle)?;
        match backlog.turns.first() {
            Some((_, turn)) => (backlog.stage != Stage::Waiting).then_some(turn),
            None => self.gathered().first(),
        }
    }

    /// Whether this event, of this turn if it has one, waits in the backlog.
    pub(crate) fn holds_back(&self, event: &EventId, turn: Option<&EventId>) -> bool {
        let has = |backlog: &Backlog| turn.is_some_and(|turn| backlog.has(turn));
        self.backlog.as_ref().is_some_and(|backlog| has(backlog) || self.gathered().contains(event))
    }

    /// Takes a turn out of the backlog.
    pub(crate) fn unstrand(&mut self, turn: &EventId) {
        self.backlog.iter_mut().for_each(|backlog| backlog.turns.retain(|(_, id)| id != turn));
        self.drop_empty_backlog();
    }

    pub(super) fn drop_empty_backlog(&mut self) {
        self.backlog.take_if(|backlog| backlog.turns.is_empty() && self.burst.is_none());
    }
}
