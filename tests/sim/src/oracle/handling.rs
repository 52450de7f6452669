//! What must hold whenever the handler is called.

use std::sync::Arc;

use tokio::time::Instant;
use whasp_inbox_core::backend::{GroupId, Status};
use whasp_inbox_core::{Event, EventId, Turn};

use super::{Oracle, promise};
use crate::bot::Temper;
use crate::whasp::RECEIVED;
use crate::world::{MAX_SKEW, SECOND, World};

/// A call of the handler that has not ended.
pub struct Running {
    world: Arc<World>,
    group: String,
    turn: EventId,
    attempt: u32,
}

impl Running {
    pub fn start(world: &Arc<World>, turn: &Turn) -> (Self, Temper) {
        let oracle = &mut *world.oracle.lock();
        let group = turn.chat.clone().unwrap_or_else(|| turn.id.to_string());
        // `erase` ends a turn at once, and cannot call its handler back.
        let is_alone = oracle.running.insert(group.clone()) || oracle.erasing.contains(&group);
        promise!(oracle, is_alone, "P5: {} ran beside another turn of its chat", turn.id);
        oracle.count(if turn.events.len() > 1 { "bursts" } else { "turns of one" });
        oracle.trace(format_args!("asked about {}", turn.id));
        oracle.check_members(turn);
        oracle.check_order(world, turn);
        oracle.check_attempt(turn);
        oracle.check_history(world, turn);
        oracle.check_state(turn);
        oracle.check_not_held(turn);
        (
            Self { world: world.clone(), group, turn: turn.id.clone(), attempt: turn.attempt },
            oracle.events[&turn.id].delivery.temper,
        )
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let mut oracle = self.world.oracle.lock();
        oracle.running.remove(&self.group);
        oracle.turns.entry(self.turn.clone()).or_default().ended = Some((Instant::now(), self.attempt));
    }
}

impl Oracle {
    fn check_members(&mut self, turn: &Turn) {
        let (id, seen) = (&turn.id, self.turns.entry(turn.id.clone()).or_default());
        let (carried, own) = turn.events.split_at(turn.events.len().saturating_sub(seen.events.len()));
        let is_whole = |given: &[Event], ids: &[EventId]| {
            let mut stored: Vec<_> = ids.iter().map(|event| self.events[event].delivery.body()).collect();
            let mut bodies: Vec<_> = given.iter().map(|event| event.json().as_bytes()).collect();
            stored.sort();
            bodies.sort();
            stored == bodies && given.is_sorted_by_key(|event| event.created_at)
        };
        let may_lack = turn.chat.as_ref().is_some_and(|chat| self.erasing.contains(chat));
        promise!(self, is_whole(own, &seen.events), "P2, P9: {id} was not given its stored events whole");
        promise!(
            self,
            may_lack || is_whole(carried, &seen.carried),
            "P14: {id} is not led by {:?}",
            seen.carried
        );
        promise!(self, turn.replay == seen.was_dead, "P11: {id} has the wrong `replay`");
    }

    fn check_attempt(&mut self, turn: &Turn) {
        let (id, seen) = (&turn.id, self.turns.entry(turn.id.clone()).or_default());
        seen.calls += 1;
        promise!(
            self,
            seen.calls <= 6 && turn.attempt > seen.attempt,
            "P6: call {} of {id} is attempt {}",
            seen.calls,
            turn.attempt
        );
        seen.attempt = turn.attempt;
        if let Some((ended_at, attempt)) = seen.ended.filter(|(_, attempt)| seen.failed == Some(*attempt)) {
            let waited = ended_at.elapsed() + MAX_SKEW;
            promise!(
                self,
                waited >= SECOND * 10 * (1 << (attempt - 1)),
                "P6: {id} waited {waited:?} after attempt {attempt}"
            );
        }
        seen.ever_called = true;
        promise!(
            self,
            seen.used >= turn.attempt,
            "P6: attempt {} of {id} was not counted first",
            turn.attempt
        );
        // `erase` may have overtaken this call just now.
        let event = &self.events[id];
        if event.erased.is_none() {
            promise!(
                self,
                event.status == Some(if seen.is_probed { Status::Dead } else { Status::Pending }),
                "P4: {id} is {:?}, and was handled",
                event.status
            );
            promise!(self, seen.reply.is_empty(), "P9: {id} has an answer, and was asked again");
        }
    }

    /// An event that was acknowledged before any of this turn's was even sent must be over or in the
    /// turn, unless it has been through the dead-letter queue or a replay, and so rejoined at the back.
    fn check_order(&mut self, world: &World, turn: &Turn) {
        let seen = &self.turns[&turn.id];
        let offered_at = seen.events.iter().filter_map(|event| self.events[event].offered_at).max();
        for (id, event) in
            self.events.iter().filter(|(_, it)| it.delivery.chat.is_some() && it.delivery.chat == turn.chat)
        {
            if seen.ever_called || event.acknowledged_at.is_none() || event.acknowledged_at >= offered_at {
                continue;
            }
            let own = event.turn.as_ref().and_then(|turn| self.turns.get(turn));
            let is_over = event.status != Some(Status::Pending) || seen.events.contains(id);
            let rejoined = event.damaged
                || self.orders.contains_key(id)
                || world.dead_letters.ever_held(id)
                || own.is_some_and(|own| own.replays > 0);
            // A burst has the place of its last message, so other types of event pass its first.
            let gathers = !world.timing.burst_window.is_zero()
                || turn.chat.as_ref().and_then(|chat| self.chats.get(chat)).is_some_and(|it| it.was_stranded);
            let is_in_burst = !turn.is_message() && event.delivery.kind == RECEIVED && gathers;
            // A replay goes ahead of a burst for the same reason.
            promise!(
                self,
                is_over || rejoined || is_in_burst || seen.replays > 0 || seen.is_probed,
                "P5: {} overtook {id}",
                turn.id
            );
        }
    }

    pub(super) fn has_stalled(&self, chat: &str) -> bool {
        self.stalled.contains(&GroupId::of_chat(chat))
    }
}
