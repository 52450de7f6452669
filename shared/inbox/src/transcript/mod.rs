//! What was said in a chat, worked out from its turns and from whasp's reports. All of it is pure.

mod entries;
mod matching;

use std::sync::Arc;

pub use self::entries::Said;
pub(crate) use self::matching::Matched;
use crate::handler::By;
use crate::ids::EventId;
use crate::model::{Chat, Filed, Line, Record, Standing, StoredTurn};
use crate::time::Time;

/// How many entries `history` and `newer` have.
pub(crate) const MAX_ENTRIES: usize = 20;
/// How many turns a chat names at most.
pub(crate) const MAX_RECENT: usize = 40;

/// Some or all of a chat.
#[derive(Clone, Debug, Default)]
pub(crate) struct Transcript {
    /// The turns in which something was said, each with its lines.
    pub turns: Vec<Arc<Filed>>,
    /// In the order of their arrival.
    pub waiting: Vec<Arc<WaitingLine>>,
    /// Whether there may be earlier turns.
    pub has_more: bool,
    /// Before this time, entries of those may lie between a burst's messages that are here.
    pub whole_since: Time,
    /// Reports that no turn shows yet, each with the turn that it has changed here.
    pub pending_reports: Vec<(EventId, EventId)>,
}

/// A customer's message that is in no turn yet.
#[derive(Debug)]
pub(crate) struct WaitingLine {
    pub id: EventId,
    pub arrived_at: Time,
    pub line: Line,
}

impl WaitingLine {
    pub fn of(record: &Record) -> Self {
        Self { id: record.id.clone(), arrived_at: record.received_at, line: Line::of(record, By::Customer) }
    }
}

impl Transcript {
    fn filed(&self) -> impl Iterator<Item = &Filed> {
        self.turns.iter().map(Arc::as_ref)
    }

    /// The message turns that leave the customer waiting.
    pub fn unanswered<'a>(&'a self, chat: &'a Chat) -> impl Iterator<Item = &'a Filed> {
        let is_handed_off = self.waits_for_person();
        let waits = move |filed: &&Filed| {
            (is_unanswered(filed) && !chat.has_answered(filed.turn.at)) || is_handed_off(filed)
        };
        self.filed().filter(waits)
    }

    /// Tells whether a turn was handed off, and no person has written since.
    fn waits_for_person(&self) -> impl Fn(&Filed) -> bool {
        let answered_until = self.filed().filter_map(|filed| filed.turn.person_answered_until()).max();
        move |Filed { turn, standing }| turn.is_handed_off(standing) && answered_until <= Some(turn.at)
    }

    fn earliest_handoff(&self) -> Option<Time> {
        let waits = self.waits_for_person();
        self.filed().filter(|filed| waits(filed)).map(|filed| filed.turn.at).min()
    }

    /// Lets the chat name what its next history is made of.
    pub fn remember_recent(&self, chat: &mut Chat) {
        let mut turns: Vec<_> = self.filed().collect();
        // A person's message may have waited in the queue long after it arrived.
        turns.sort_by_key(|Filed { turn, .. }| {
            std::cmp::Reverse(turn.replayed_at.or(turn.answers_until).max(Some(turn.at)))
        });
        let filed = self.placed().into_iter().rev().filter(|placed| placed.filed.is_some());
        let (needed, times): (Vec<_>, Vec<_>) =
            filed.take(MAX_ENTRIES).map(|placed| (placed.turn, placed.place.0)).unzip();
        // With no gaps, so that a report finds its turn even if that is in no history.
        let count =
            turns.iter().rposition(|filed| needed.contains(&&filed.turn.id)).map_or(0, |last| last + 1);
        let count = if needed.len() < MAX_ENTRIES { turns.len() } else { count };
        chat.recent = turns.iter().take(count.min(MAX_RECENT)).map(|filed| filed.turn.id.clone()).collect();
        chat.has_more = self.has_more || chat.recent.len() < self.turns.len();
        chat.recent_since = times.last().copied().filter(|_| chat.has_more).unwrap_or_default();
        let reports = self.pending_reports.iter().filter(|(_, turn)| chat.recent.contains(turn));
        chat.recent.extend(reports.map(|(report, _)| report.clone()).collect::<Vec<_>>());
    }

    /// What never arrived has answered nothing. Answers that have since expired or been erased stand.
    pub fn take_back_failed(&self, chat: &mut Chat) {
        let turns = || self.filed().map(|filed| &filed.turn);
        let is_wrong =
            |turn: &&StoredTurn, until| turn.taken_back() == Some(until) && turn.answered_before < until;
        while let Some(turn) = turns().find(|turn| is_wrong(turn, chat.answered_until)) {
            chat.answered_until = turn.answered_before;
        }
        chat.answered_until =
            turns().filter_map(StoredTurn::answered_until).fold(chat.answered_until, Ord::max);
        chat.handoff = chat.handoff.into_iter().chain(self.earliest_handoff()).min();
    }

    /// Makes the chat's summary afresh. What it knew to be answered stays so.
    pub fn summarize(&self, chat: &mut Chat) {
        self.remember_recent(chat);
        let turns = || self.filed().map(|filed| &filed.turn);
        chat.latest =
            turns().filter(|turn| !turn.is_by_person()).map(|turn| turn.at).fold(chat.latest, Ord::max);
        chat.answered_until =
            turns().filter_map(|turn| turn.answered_until()).fold(chat.answered_until, Ord::max);
        chat.unanswered = self.filed().filter(|filed| is_unanswered(filed)).map(|filed| filed.turn.at).max();
        let is_dead = |filed: &&Filed| filed.standing == Standing::Dead && is_unanswered(filed);
        chat.dead = self.filed().filter(is_dead).count() as u32;
        chat.handoff = self.earliest_handoff();
        chat.summarized = true;
    }
}

fn is_unanswered(filed: &Filed) -> bool {
    filed.standing.is_unanswered() && filed.turn.lines().iter().any(|line| line.by == By::Customer)
}
