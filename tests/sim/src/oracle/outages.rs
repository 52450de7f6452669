//! P13: what an outage has stranded comes back, in order, and nothing else does.

use tokio::time::Instant;
use whasp_inbox_core::backend::{Chat, GroupId, Status, StoredTurn};
use whasp_inbox_core::{EventId, Turn};

use super::writes::error;
use super::{EventSeen, Oracle, TurnSeen, promise};
use crate::whasp::RECEIVED;
use crate::world::{MINUTE, SECOND, World};

impl Oracle {
    pub(super) fn is_stranded(&self, turn: &EventId) -> bool {
        self.chats.get(&self.chat_of(turn)).is_some_and(|chat| chat.backlog.contains(turn))
    }

    pub(super) fn backlog_written(&mut self, key: &str, chat: Option<&Chat>) {
        let Some(group) = key.strip_prefix("chat#") else { return };
        let backlog = chat.and_then(|chat| chat.backlog.as_ref());
        let turns: Vec<_> = backlog.into_iter().flat_map(|backlog| backlog.turns()).cloned().collect();
        if let Some(name) = turns.first().map(|turn| self.chat_of(turn)) {
            self.chat(&name).was_stranded = true;
        }
        let (tick, news) =
            (self.tick, turns.iter().filter(|turn| !self.is_stranded(turn)).cloned().collect::<Vec<_>>());
        news.into_iter().for_each(|turn| self.turns.entry(turn).or_default().stranded = Some(tick));
        let mut stranded = self.chats.iter_mut().filter(|(_, seen)| seen.was_stranded);
        if let Some((_, seen)) = stranded.find(|(name, _)| GroupId::of_chat(name).as_str() == group) {
            seen.backlog = turns;
        }
    }

    pub(super) fn attempt_failed(&mut self, turn: &StoredTurn) -> &mut TurnSeen {
        self.failing.insert(self.chat_of(&turn.id));
        let seen = self.turns.get_mut(&turn.id).expect("it has been seen");
        let is_outage = error(turn).ends_with(" down") || error(turn).starts_with("crashed");
        seen.is_suspect |= !is_outage;
        seen.is_sending = false;
        seen
    }

    pub(super) fn died(&mut self, turn: &StoredTurn) {
        let (id, is_stranded, catches_up) =
            (&turn.id, self.is_stranded(&turn.id), !self.timing().retry_for.is_zero());
        let is_message = self.is_message(id);
        let seen = self.attempt_failed(turn);
        let is_first = !std::mem::replace(&mut seen.was_stranded, is_stranded) && is_stranded;
        seen.was_stranded |= seen.returns > 0;
        seen.must_return |= catches_up
            && is_message
            && !seen.is_suspect
            && seen.returns == 0
            && error(turn).ends_with(" down");
        if is_first {
            let has_cause = !seen.is_suspect || !turn.reply.is_empty() || self.failing.len() >= 3;
            promise!(self, catches_up && has_cause, "P13: {id} is poison, and was stranded");
            self.count("stranded turns");
        }
    }

    pub(super) fn probed(&mut self, turn: &EventId) {
        promise!(self, self.is_stranded(turn), "P13: {turn} was probed, and is not stranded");
        // A restart of `serve` may bring a probe forward, and a slow queue may put one off.
        self.probed_at.retain(|at| at.elapsed() < SECOND * 30);
        self.probed_at.push(Instant::now());
        promise!(self, self.probed_at.len() <= 3, "P13: there are too many probes");
        self.count("probes");
    }

    /// A message turn waits behind those that are stranded, unless an operator has asked for it.
    pub(super) fn check_not_held(&mut self, turn: &Turn) {
        let (seen, chat) = (&self.turns[&turn.id], self.chats.get(&self.chat_of(&turn.id)));
        let is_earlier = |id: &&EventId| self.turns[*id].formed < seen.formed && self.is_message(id);
        let earlier = chat.into_iter().flat_map(|chat| &chat.backlog).find(is_earlier);
        // An attempt that was counted before that turn was stranded goes on.
        let began_later = earlier.is_some_and(|id| self.turns[id].stranded < Some(seen.claimed));
        let is_held = turn.is_message() && seen.replays == 0 && began_later;
        promise!(self, !is_held, "P13: {} ran ahead of the stranded {earlier:?}", turn.id);
    }
}

/// Once nothing is pending, and before any operator has helped.
pub fn check_caught_up(world: &World) {
    let (letters, oracle) = (world.dead_letters.tickets(), &mut *world.oracle.lock());
    let is_dead = |id: &EventId| {
        oracle.events[id].status == Some(Status::Dead) && oracle.events[id].delivery.kind == RECEIVED
    };
    let dead: Vec<_> = oracle.turns.iter().filter(|(id, _)| is_dead(id)).collect();
    for (id, turn) in &dead {
        let chat = oracle.chat_of(id);
        // A person may have dealt with the chat, and a pause leaves it to one.
        let has_moved_on =
            oracle.sent.iter().any(|sent| !sent.is_by_bot && sent.message.chat.as_ref() == Some(&chat))
                || oracle.chats.get(&chat).is_some_and(|chat| chat.was_paused)
                || oracle.orders.keys().any(|id| oracle.chat_of(id) == chat)
                || turn.hands_off;
        let was_final = turn.is_suspect || world.timing.retry_for < MINUTE * 600;
        let is_left = turn.must_return && !was_final && !has_moved_on && !oracle.has_stalled(&chat);
        promise!(oracle, !is_left, "P13: {id} died in an outage, and has not come back");
    }
    if world.is_gentle {
        // Errors that do not say what failed are an outage once three chats have died of them.
        let chats: std::collections::BTreeSet<_> = dead.iter().map(|(id, _)| oracle.chat_of(id)).collect();
        let came_back: Vec<_> =
            oracle.turns.iter().filter(|(_, turn)| turn.was_stranded).map(|(id, _)| id).collect();
        let is_whole = dead.is_empty() || (chats.len() < 3 && came_back.is_empty());
        promise!(oracle, is_whole, "P13: turns of {chats:?} are dead after a plain outage");
        // SQS can hide a letter behind one that stays in its chat.
        let may_be_hidden = |id: &EventId| {
            let stays = |it: &EventSeen| {
                it.status == Some(Status::Dead) && it.delivery.chat == oracle.events[id].delivery.chat
            };
            letters.iter().any(|letter| stays(&oracle.events[&letter.id]))
        };
        let letter = letters
            .iter()
            .filter(|letter| !may_be_hidden(&letter.id))
            .find(|letter| came_back.iter().any(|id| oracle.turns[*id].events.contains(&letter.id)));
        promise!(oracle, letter.is_none(), "P13: {letter:?} is still in the dead-letter queue");
        if !came_back.is_empty() {
            oracle.count("gentle outages caught up");
        }
    }
}
