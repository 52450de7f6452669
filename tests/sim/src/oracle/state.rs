//! An agent's state is that of its last answer which was stored and not dropped.

use whasp_inbox_core::backend::StoredTurn;
use whasp_inbox_core::{EventId, Turn};

use super::{Oracle, promise};
use crate::bot::Meant;

/// What tells a reply from any other.
fn wording(turn: &StoredTurn) -> Option<&str> {
    turn.reply.first()?.text.rsplit('|').next()
}

impl Oracle {
    pub(super) fn meant_by(&self, turn: &StoredTurn) -> Meant {
        wording(turn).and_then(|wording| self.answers.get(wording)).copied().unwrap_or_default()
    }

    /// Before the oracle has taken in the turn's reply.
    pub(super) fn answer_written(&mut self, turn: &StoredTurn) {
        let (sets_state, chat) = (self.meant_by(turn).sets_state, self.chat_of(&turn.id));
        let seen = self.turns.get_mut(&turn.id).expect("it has been seen");
        seen.may_have_sent &= !turn.reply.is_empty();
        let is_sent = |part: &&(String, bool)| part.1;
        seen.has_begun |= turn.reply.iter().filter(|it| it.sent_at().is_some()).count()
            > seen.reply.iter().filter(is_sent).count();
        if let Some(wording) = wording(turn).filter(|_| sets_state && seen.reply.is_empty()) {
            self.chat(&chat).states.push((turn.id.clone(), wording.into()));
        }
    }

    /// A stored draft has been dropped. Its state goes too, unless a later turn may have seen it.
    pub(super) fn drop_state(&mut self, id: &EventId, wording: &str) {
        let (formed, chat) = (self.turns[id].formed, self.chat_of(id));
        let is_later = |other: &EventId| self.turns[other].formed > formed && self.chat_of(other) == chat;
        if !self.turns.iter().any(|(other, seen)| {
            is_later(other)
                && self.is_message(other)
                && (seen.used > 0 || seen.replays > 0 || seen.outcome.is_some())
        }) {
            self.chat(&chat).states.pop_if(|(turn, last)| turn == id && last == wording);
        }
    }

    /// The retention is about to pass with no turn.
    pub fn days_pass(&mut self) {
        self.chats.values_mut().for_each(|chat| (chat.states, chat.answered) = Default::default());
    }

    pub(super) fn check_state(&mut self, turn: &Turn) {
        let Some(chat) =
            turn.chat.as_ref().filter(|chat| !self.erasing.contains(*chat) && !self.has_stalled(chat))
        else {
            return;
        };
        let expected = self.chat(chat).states.last().map(|(_, wording)| wording.clone());
        promise!(
            self,
            turn.state.as_str() == expected.as_deref(),
            "P9: {} has the state {}, not {expected:?}",
            turn.id,
            turn.state
        );
        if expected.is_some() {
            self.count("states read");
        }
    }
}
