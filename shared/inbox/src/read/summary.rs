//! An event's fate, from its record, its turn and its chat together.

use crate::inbox::Inbox;
use crate::model::{Fate, Outcome, Phase, Record, Standing, Status, StoredTurn};
use crate::ports::Fault;
use crate::time::Time;

/// An event, and how its turn is getting on.
#[derive(Clone, Debug)]
pub struct Summary {
    /// The event.
    pub record: Record,
    /// Its turn, once it has one.
    pub turn: Option<StoredTurn>,
    /// Of a finished message, or of any event that was dismissed.
    pub outcome: Option<Outcome>,
    /// While an attempt runs: when it must have ended.
    pub lease_until: Option<Time>,
    /// Between attempts: when the next one is due.
    pub retry_at: Option<Time>,
    /// Whether it waits for an outage to end: it is stranded, or behind a turn that is.
    pub is_stranded: bool,
}

impl Summary {
    /// What has gone wrong, if anything has.
    pub fn error(&self) -> Option<&str> {
        match (&self.record.fate, &self.turn, &self.outcome) {
            (Fate::Damaged { .. }, ..) => Some("damaged: its record cannot be read"),
            (Fate::Dead(_) | Fate::Queued(_), None, _) => Some("damaged: its turn cannot be read"),
            (.., Some(Outcome::Unrecognized(why) | Outcome::Undelivered(why))) => Some(why),
            (.., Some(Outcome::Paused | Outcome::Folded)) => None,
            (_, turn, _) => {
                let running = usize::from(self.lease_until.is_some());
                turn.as_ref()?.attempts.iter().rev().nth(running)?.error.as_deref()
            }
        }
    }
}

/// The summaries of these events, in the same order.
pub async fn summarize(inbox: &Inbox, records: Vec<Record>) -> Result<Vec<Summary>, Fault> {
    let open = records.iter().filter(|record| record.status() != Status::Done);
    let chats = inbox.chats(&open.map(Record::group).collect::<Vec<_>>()).await?;
    let turns = inbox.turns(&records.iter().filter_map(Record::turn).cloned().collect::<Vec<_>>()).await?;
    let summary = |record: Record| {
        let chat = chats.get(&record.group());
        let is_stranded = chat.is_some_and(|chat| chat.holds_back(&record.id, record.turn()));
        let chat = chat.filter(|_| record.status() == Status::Pending);
        let filed = record.turn().and_then(|turn| turns.get(turn));
        let (turn, lease_until, retry_at) =
            match (chat.map(|chat| &chat.phase), filed.map(|filed| &filed.standing)) {
                (Some(Phase::Running { turn, lease_until, .. }), _) if turn.has(&record.id) => {
                    (Some(turn), Some(*lease_until), None)
                }
                (Some(Phase::BackingOff { turn, until, .. }), _) if turn.has(&record.id) => {
                    (Some(turn), None, Some(*until))
                }
                (_, Some(&Standing::Begun { until, running })) => {
                    (filed.map(|filed| &filed.turn), running.then_some(until), (!running).then_some(until))
                }
                _ => (filed.map(|filed| &filed.turn), None, None),
            };
        let outcome =
            filed.filter(|_| record.status() == Status::Done).and_then(|filed| filed.standing.outcome());
        let outcome = outcome
            .filter(|outcome| record.is_message() || record.is_say() || **outcome == Outcome::Dismissed)
            .cloned();
        Summary { turn: turn.cloned(), outcome, lease_until, retry_at, is_stranded, record }
    };
    Ok(records.into_iter().map(summary).collect())
}
