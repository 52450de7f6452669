//! P14: the bot starts no reply in a pause, sends no draft that it knows to be overtaken, and stops in a loop.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;
use whasp_inbox_core::EventId;
use whasp_inbox_core::backend::{Delivery, Outcome, Status, StoredTurn};

use super::writes::error;
use super::{EventSeen, Oracle, promise};
use crate::whasp::{RECEIVED, RESPONDER};
use crate::world::{MAX_LAG, MAX_SKEW, SECOND, TIGHT_LIMIT};

/// For clocks that differ, and for a write that takes long or lands late.
const SLACK: Duration = Duration::from_secs(20);

impl EventSeen {
    /// Whether it came straight in after the one time, and the index had it by the other.
    fn is_visible(&self, after: Instant, by: Instant) -> bool {
        let times =
            self.offered_at.zip(self.acknowledged_at).filter(|_| !self.damaged && self.erased.is_none());
        times.is_some_and(|(offered, acknowledged)| offered > after && acknowledged + MAX_LAG < by)
    }
}

impl Oracle {
    pub fn steering(&mut self, chat: &str) {
        let seen = self.chat(chat);
        (seen.steering, seen.was_paused, seen.quiet) = (seen.steering + 1, true, Vec::new());
    }

    /// A `pause` or `resume` has ended, and has certainly paused the chat if a length is given.
    pub fn steered(&mut self, chat: &str, began: Instant, length: Option<Duration>) {
        let seen = self.chat(chat);
        seen.steering -= 1;
        let was_alone = seen.steering == 0 && seen.steered_at.is_none_or(|at| at < began);
        (seen.steered_at, seen.answered, seen.answered_running) = (Some(Instant::now() + SLACK), 0, 0);
        seen.quiet = length
            .filter(|_| was_alone)
            .map(|length| Instant::now()..began + length - SLACK)
            .into_iter()
            .collect();
        if length.is_some() {
            self.count("pauses");
        }
    }

    /// Whether no command of an operator's can have had an effect since this time.
    fn is_unsteered(&mut self, chat: &str, since: Instant) -> bool {
        let is_erasing = self.erasing.contains(chat);
        let seen = self.chat(chat);
        !is_erasing && seen.steering == 0 && seen.steered_at.is_none_or(|at| at < since)
    }

    pub(super) fn formed(&mut self, turn: &StoredTurn) {
        // What is dismissed or dies as damaged is no turn that the handler gets.
        let is_damaged = self.events[&turn.id].damaged || error(turn).starts_with("damaged");
        if !self.is_message(&turn.id) || (turn.carried.is_empty() && is_damaged) {
            return;
        }
        let folded = std::mem::take(&mut self.chat(&self.chat_of(&turn.id)).folded);
        let turns = || folded.iter().map(|id| &self.turns[id]);
        // A replay of a folded turn can be folded again, with the same messages.
        let carried: BTreeSet<_> = turns().flat_map(|turn| turn.carried.iter().chain(&turn.events)).collect();
        let carried = carried.into_iter().cloned().collect();
        let folds = turns().map(|turn| turn.folds + 1).sum();
        let seen = self.turns.get_mut(&turn.id).expect("it has been seen");
        (seen.carried, seen.folds) = (carried, folds);
    }

    /// An operator has dealt with a turn, so it leads no other.
    pub(super) fn unfold(&mut self, turn: &EventId) {
        let folded = &mut self.chat(&self.chat_of(turn)).folded;
        if folded.last() == Some(turn) {
            folded.clear();
        }
    }

    pub(super) fn finished(&mut self, turn: &StoredTurn, outcome: &Outcome, dropped: Option<String>) {
        let (id, chat, limit) = (&turn.id, self.chat_of(&turn.id), self.reply_limit);
        if !self.is_message(id) || *outcome == Outcome::Dismissed {
            return;
        }
        let (is_asked_for, is_unsteered) =
            (turn.replayed_at.is_some(), self.is_unsteered(&chat, Instant::now()));
        let (until, seen) = (Instant::now() + self.timing().pause_for - SLACK, self.chat(&chat));
        let (is_over, is_repeated) = (
            limit == TIGHT_LIMIT && seen.answered >= 4,
            limit != "off" && chat == RESPONDER && seen.answered_running >= 5,
        );
        match outcome {
            Outcome::Folded => {
                seen.folded.push(id.clone());
                promise!(self, self.turns[id].folds < 3, "P14: {id} is the fourth fold running");
                let was_draft = self.turns[id].was_drafted || self.has_stalled(&chat);
                promise!(self, was_draft, "P14: the answer to {id} was no draft, and was dropped");
                self.count(if dropped.is_some() { "folds of a stored draft" } else { "folds" });
                dropped.inspect(|wording| self.drop_state(id, wording));
            }
            Outcome::Paused => {
                (seen.was_paused, seen.answered_running) = (true, 0);
                let causes = [
                    (!turn.reply.is_empty(), "replies held back"),
                    (is_over, "loops stopped by their count"),
                    (is_repeated, "loops stopped by their text"),
                ];
                causes.into_iter().filter(|(is, _)| *is).for_each(|(_, what)| self.count(what));
            }
            Outcome::Replied if !is_asked_for && is_unsteered && !seen.was_paused => {
                (seen.answered, seen.answered_running) = (seen.answered + 1, seen.answered_running + 1);
                promise!(self, !is_over && !is_repeated, "P14: {id} was answered in a loop");
            }
            _ => {}
        }
        if turn.hands_off || self.meant_by(turn).hands_off {
            let seen = self.chat(&chat);
            seen.was_paused = true;
            seen.quiet.extend((is_unsteered && !is_asked_for).then(|| Instant::now()..until));
            self.count("handoffs");
        }
    }

    /// For each write of the turn that a chat holds.
    pub(super) fn check_quiet(&mut self, turn: &StoredTurn) {
        let (id, chat, now) = (&turn.id, self.chat_of(&turn.id), Instant::now());
        let is_sending = turn.reply.iter().any(|part| matches!(part.delivery, Delivery::Sending { .. }));
        let seen = self.turns.get_mut(id).expect("it has been seen");
        let starts = !std::mem::replace(&mut seen.is_sending, is_sending) && is_sending && !seen.has_begun;
        let is_first = starts && !std::mem::replace(&mut seen.may_have_sent, true);
        let answered_at = seen.ended.map(|(at, _)| at).filter(|_| is_first);
        if !starts || !self.is_message(id) || self.erasing.contains(&chat) || self.has_stalled(&chat) {
            return;
        }
        promise!(
            self,
            !self.chat(&chat).quiet.iter().any(|time| time.contains(&now)),
            "P14: {id} was answered in a pause"
        );

        let (Some(answered_at), seen) = (answered_at, &self.turns[id]) else { return };
        let Some(own) =
            seen.events.iter().map(|event| self.events[event].acknowledged_at).collect::<Option<Vec<_>>>()
        else {
            return;
        };
        let (own, folds, timing) = (own.into_iter().max().unwrap_or(now), seen.folds, self.timing());
        let news = || {
            self.events
                .values()
                .filter(|it| it.delivery.chat.as_ref() == Some(&chat) && it.is_visible(own, answered_at))
        };
        let newer = news().find(|it| {
            it.delivery.kind == RECEIVED && it.status == Some(Status::Pending) && it.turn.is_none()
        });
        let is_overtaken = newer.is_some()
            && self.meant_by(turn).is_draft
            && self.chats[&chat].backlog.iter().all(|it| it == id);
        let is_persons = |it: &&EventSeen| {
            self.sent
                .iter()
                .any(|sent| sent.turn.is_none() && !sent.fails && sent.message.id == it.delivery.id)
        };
        let person = news()
            .filter(is_persons)
            .filter(|it| it.status == Some(Status::Pending))
            .map(|it| it.made_at)
            .max();
        promise!(
            self,
            !is_overtaken || folds >= 3,
            "P14: the draft of {id} was sent, and a message was waiting"
        );
        if let Some(at) = person.filter(|at| timing.pause_on_sent && now + SLACK < *at + timing.pause_for) {
            promise!(
                self,
                !self.is_unsteered(&chat, at - MAX_SKEW - SECOND),
                "P14: {id} was answered over a person"
            );
        }
        if is_overtaken {
            self.count("drafts sent after three folds");
        }
    }
}
