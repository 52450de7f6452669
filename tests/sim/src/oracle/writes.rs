//! What must hold of every write to the store.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;
use whasp_inbox_core::backend::{
    Chat, Document, Filed, Outcome, Phase, Record, Standing, Status, StoredTurn,
};

use super::{Oracle, TurnSeen, promise};
use crate::store::Watcher;

impl Watcher for Arc<Mutex<Oracle>> {
    fn event(&self, old: Option<Record>, new: Record) {
        self.lock().event_written(old.as_ref(), &new);
    }

    fn document(&self, key: &str, new: Option<&Document>) {
        let oracle = &mut *self.lock();
        oracle.trace(format_args!("{key} {}", new.map_or("removed", |new| &new.detail)));
        let Some(new) = new else {
            oracle.stored_chats.remove(key);
            return oracle.backlog_written(key, None);
        };
        oracle.tick += 1;
        match key.split('#').next() {
            Some("chat") => oracle.chat_written(&serde_json::from_str(&new.detail).expect("a chat"), new),
            Some("turn") => oracle.turn_filed(&serde_json::from_str(&new.detail).expect("a turn"), new),
            _ => {}
        }
    }
}

impl Oracle {
    fn event_written(&mut self, old: Option<&Record>, new: &Record) {
        let id = &new.id;
        self.trace(format_args!("{id} is {:?}", new.fate));
        self.tick += 1;
        let Some(seen) = self.events.get_mut(id) else {
            return promise!(self, false, "P1: {id} was stored, and whasp never sent it");
        };
        seen.stored.get_or_insert(self.tick);
        seen.status = Some(new.status());
        seen.ended =
            seen.ended.or((new.status() != Status::Pending && !new.is_damaged()).then_some(self.tick));
        seen.erased = seen.erased.or(new.is_erased().then_some(self.tick));
        let Some(old) = old else { return };
        if new.is_erased() {
            self.unfold(id);
        }
        promise!(self, !old.is_erased() || new.is_erased(), "erase: {id} came back");
        promise!(
            self,
            old.status() != Status::Done || new.status() != Status::Dead,
            "P4: {id} was done, and died"
        );
        promise!(
            self,
            old.turn().is_none() || new.is_erased() || old.turn() == new.turn(),
            "P9: {id} is in two turns"
        );
        if old.is_damaged()
            || old.status() == Status::Pending
            || new.status() != Status::Pending
            || new.turn() != Some(id)
        {
            return;
        }
        let is_stranded = self.is_stranded(id);
        self.unfold(id);
        let turn = self.turns.entry(id.clone()).or_default();
        (turn.is_suspect, turn.must_return) = (false, false);
        turn.returns += u32::from(is_stranded);
        (turn.replays, turn.calls, turn.attempt, turn.ended, turn.used) = (turn.replays + 1, 0, 0, None, 0);
        let orders = || turn.events.iter().chain([id]).filter_map(|event| self.orders.get(event));
        promise!(
            self,
            turn.replays - turn.returns <= orders().map(|(orders, _)| orders).sum(),
            "P4, P7: {id} came back unasked"
        );
        let may = old.status() == Status::Dead
            || turn.outcome == Some(Outcome::Dismissed)
            || self.sent.iter().any(|sent| sent.fails && sent.turn.as_ref() == Some(id));
        promise!(
            self,
            may || orders().any(|(_, rerun)| *rerun),
            "P4: {id} was done, and came back with no rerun"
        );
        self.count(if is_stranded { "turns that came back" } else { "replays" });
    }

    fn turn_written(&mut self, turn: &StoredTurn) -> &mut TurnSeen {
        let (id, events): (_, Vec<_>) = (&turn.id, turn.events().cloned().collect());
        for event in &events {
            let seen = self.events.get_mut(event).expect("whasp made it");
            promise!(self, seen.turn.get_or_insert_with(|| id.clone()) == id, "P9: {event} is in two turns");
        }
        let seen = self.turns.entry(id.clone()).or_default();
        promise!(
            self,
            seen.events.is_empty() || seen.events == events,
            "P9: {id} was {:?}, and now is {events:?}",
            seen.events
        );
        if seen.events.is_empty() {
            (seen.events, seen.formed) = (events, self.tick);
            self.formed(turn);
        }
        // A replay that is folded again leads the turn that it led before, if that runs next.
        if turn.used > 0 && self.turns[id].outcome.is_none() {
            turn.carried.iter().for_each(|carried| self.unfold(carried));
        }
        self.answer_written(turn);
        let seen = self.turns.get_mut(id).expect("it has been seen");
        seen.hands_off = turn.hands_off;
        seen.reply = turn.reply.iter().map(|part| (part.text.clone(), part.sent_at().is_some())).collect();
        seen
    }

    fn chat_written(&mut self, chat: &Chat, document: &Document) {
        let is_open = chat.turn().is_some() || chat.burst.is_some();
        promise!(
            self,
            !is_open || document.expires_at.is_none(),
            "P8: {} has work, and expires",
            document.key
        );
        self.backlog_written(&document.key, Some(chat));
        let is_new = self.stored_chats.insert(document.key.clone());
        let (tick, Some(turn)) = (self.tick, chat.turn()) else { return };
        let seen = self.turn_written(turn);
        let began_at = turn.attempts.last().map(|attempt| attempt.at);
        (seen.used, seen.is_probed) = (turn.used, turn.is_probe);
        if seen.attempt_at.map(|(at, _)| at) != began_at {
            (seen.claimed, seen.attempt_at, seen.has_begun) =
                (tick, began_at.map(|at| (at, Instant::now())), false);
            seen.is_unfenced = is_new;
            if turn.is_probe {
                (seen.calls, seen.attempt, seen.ended) = (0, 0, None);
                self.probed(&turn.id);
            }
        }
        if let Phase::BackingOff { .. } = chat.phase {
            self.attempt_failed(turn).failed = (!error(turn).starts_with("crashed")).then_some(turn.used);
        }
        self.check_quiet(turn);
    }

    fn turn_filed(&mut self, Filed { turn, standing }: &Filed, document: &Document) {
        let stored = self
            .turns
            .get(&turn.id)
            .and_then(|seen| seen.reply.first()?.0.rsplit('|').next().map(String::from));
        let (id, error, seen) = (&turn.id, error(turn), self.turn_written(turn));
        let before = std::mem::replace(&mut seen.outcome, standing.outcome().cloned());
        seen.was_dead |= *standing == Standing::Dead;
        (seen.is_probed, seen.is_sending) = (false, false);
        match standing {
            Standing::Dead => self.died(turn),
            Standing::Done(outcome, _) if before.is_none() => self.finished(turn, outcome, stored),
            Standing::Queued if turn.used > 0 && self.is_stranded(id) => {
                self.count("turns put behind a stranded one")
            }
            _ => {}
        }
        promise!(
            self,
            document.expires_at.is_some() == standing.outcome().is_some(),
            "P8: {id} is {standing:?}"
        );
        if *standing == Standing::Dead {
            let for_good =
                ["for good", "400", "unreadable", "damaged"].iter().any(|cause| error.contains(cause));
            promise!(self, !error.is_empty(), "P7: {id} is dead with no cause");
            promise!(self, for_good || turn.used == 6, "P6: {id} died after {} attempts", turn.used);
            self.count(if error.starts_with("crashed") { "deaths by crash" } else { "deaths by failure" });
        }
        if standing.outcome() == Some(&Outcome::Dismissed) {
            promise!(
                self,
                turn.events().any(|event| self.dismissed.contains(event)),
                "P12: {id} was dismissed unasked"
            );
            self.unfold(id);
            self.count("dismissals");
        }
    }
}

pub(super) fn error(turn: &StoredTurn) -> &str {
    turn.attempts.last().and_then(|attempt| attempt.error.as_deref()).unwrap_or_default()
}
