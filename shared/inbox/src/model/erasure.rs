//! What has been erased from a chat, so that whasp's late reports do not bring it back.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Line, StoredTurn, excerpt};
use crate::handler::By;
use crate::ids::mark;
use crate::time::Time;

const MAX_MARKS: usize = 400;
/// How far from an attempt whasp's time for its message may be.
const NEAR: Duration = Duration::from_secs(20 * 60);

/// It holds only hashes, and is kept under a hash of the chat.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Erasure {
    /// When the whole chat was erased.
    pub everything_until: Option<Time>,
    /// Of each message that was sent: the mark of its id, or that of its text with a time.
    marks: Vec<(String, Option<Time>)>,
}

impl Erasure {
    /// whasp gives up on an event after eight hours.
    pub const KEPT_FOR: Duration = Duration::from_secs(24 * 60 * 60);

    /// Adds what a turn has sent to the customer.
    pub fn add(&mut self, turn: &StoredTurn) {
        let by_person = turn.lines().iter().filter(|line| line.by == By::Person);
        let ids = (turn.reply.iter().map(|part| &part.id).chain(by_person.map(|line| &line.id))).flatten();
        self.marks.extend(ids.chain(&turn.failed_ids).map(|id| (mark(id), None)));
        // Where only one turn goes, another's message may have the same text, so an id is preferred.
        let by_text = turn.reply.iter().filter(|part| part.id.is_none() || self.everything_until.is_some());
        let texts = by_text
            .map(|part| (mark(excerpt(&part.text).trim()), part.sent_at().or(Some(turn.touched_at()))));
        self.marks.extend(texts.collect::<Vec<_>>());
        self.marks.drain(..self.marks.len().saturating_sub(MAX_MARKS));
    }

    /// Whether a reported message is one of those erased.
    pub fn covers(&self, line: &Line) -> bool {
        let (id, text) = (line.id.as_deref().map(mark), mark(line.text.trim()));
        let matches = |(mark, sent_at): &(String, Option<Time>)| match sent_at {
            None => Some(mark) == id.as_ref(),
            Some(at) => *mark == text && line.at.distance(*at) < NEAR,
        };
        self.everything_until.is_some_and(|until| line.at <= until) || self.marks.iter().any(matches)
    }
}
