//! P11 and P12, once things have come to rest: `chat`, outcomes, and `list --unanswered`.

use std::collections::BTreeSet;
use std::sync::Arc;

use whasp_inbox_core::backend::{GroupId, Outcome, Status, Unanswered, whole_transcript};
use whasp_inbox_core::{EventId, Time};

use super::{Oracle, Sent, Tick, TurnSeen, promise};
use crate::link::Process;
use crate::whasp::{RECEIVED, RESPONDER};
use crate::world::{MAX_SKEW, World};

pub async fn check_conversations(world: &Arc<World>) {
    let inbox = Process::new(world, &world.queue, false).inbox();
    let chats: BTreeSet<_> =
        world.oracle.lock().events.values().filter_map(|it| it.delivery.chat.clone()).collect();
    for chat in chats.into_iter().filter(|chat| chat != RESPONDER) {
        let said = whole_transcript(&inbox, &GroupId::of_chat(&chat)).await.expect("it is calm");
        let (entries, oracle): (Vec<_>, _) =
            (said.iter().map(|said| &said.entry).collect(), &mut *world.oracle.lock());
        oracle.check_true("`chat`", &chat, &entries, Tick::MAX);
        oracle.check_whole("`chat`", &chat, &entries, Tick::MAX, Time(0), &[]);
    }
    let listed = Unanswered(&inbox).turns(None).await.expect("it is calm").concat();
    let count = Unanswered(&inbox).count().await.expect("it is calm").chats.records;
    world.oracle.lock().check_unanswered(&listed, count);
}

impl Oracle {
    fn check_unanswered(&mut self, listed: &[EventId], count: u64) {
        let chats: BTreeSet<_> = listed.iter().map(|id| &self.events[id].delivery.chat).collect();
        promise!(self, chats.len() as u64 == count, "P12: {count} chats are counted, and {chats:?} listed");
        let mut counts = Vec::new();
        for (id, event) in self.events.iter().filter(|(_, it)| it.delivery.kind == RECEIVED && !it.damaged) {
            let (is_listed, chat) = (listed.contains(id), event.delivery.chat.as_deref().unwrap_or_default());
            let Some((turn_id, turn)) =
                event.turn.as_ref().filter(|_| event.erased.is_none()).map(|it| (it, &self.turns[it]))
            else {
                promise!(self, !is_listed && event.erased.is_some(), "P12: {id} has no turn");
                continue;
            };
            promise!(
                self,
                turn.outcome.is_some() == (event.status == Some(Status::Done)),
                "P12: {id} has no outcome"
            );
            if self.has_stalled(chat) {
                continue;
            }
            let has_failed = |text: &String| {
                let mut copies = self.sent.iter().filter(|sent| sent.message.text == *text);
                copies.all(|sent| self.is_known_to_have_failed(sent, Tick::MAX))
            };
            let is_true = match turn.outcome {
                Some(Outcome::Replied) => {
                    !turn.reply.is_empty() && !turn.reply.iter().any(|(text, _)| has_failed(text))
                }
                Some(Outcome::Undelivered(_)) => {
                    self.sent.iter().any(|sent| sent.turn.as_ref() == Some(turn_id) && sent.fails)
                }
                _ => true,
            };
            promise!(self, is_true, "P12: {id} is wrongly {:?}", turn.outcome);

            let is_handed_off =
                turn.hands_off && turn.outcome.as_ref().is_some_and(|it| *it != Outcome::Dismissed);
            let is_open = match turn.outcome {
                Some(Outcome::Replied | Outcome::Silent | Outcome::Dismissed) => is_handed_off,
                Some(Outcome::Folded) => self.chats[chat].folded.last() == Some(turn_id),
                _ => true,
            };
            if turn.outcome == Some(Outcome::Folded) && self.erasing.contains(chat) {
                continue;
            }
            let to_chat = || {
                self.sent.iter().filter(|sent| {
                    sent.message.chat.as_deref() == Some(chat) && !(is_handed_off && sent.is_by_bot)
                })
            };
            // Only clocks, which differ, order a `say` and a message that waits out an outage.
            let is_close = |sent: &Sent| {
                let is_near = |id| self.events[id].delivery.created_at < sent.message.created_at + MAX_SKEW;
                !sent.is_by_bot
                    && self.chats.get(chat).is_some_and(|it| it.was_stranded)
                    && turn.events.iter().all(is_near)
            };
            let may_be_answered = to_chat().any(|sent| {
                (self.is_later(sent, turn) || is_close(sent))
                    && !self.is_known_to_have_failed(sent, Tick::MAX)
            });
            let is_answered = !(self.erasing.contains(chat) || is_handed_off && turn.replays > 0)
                && to_chat().any(|sent| self.surely_answers(sent, turn));
            promise!(
                self,
                is_listed || !is_open || may_be_answered,
                "P12: {id} is unanswered, and not listed"
            );
            promise!(
                self,
                !is_listed || (is_open && !is_answered),
                "P12: {id} is listed, and not unanswered"
            );
            counts.extend(is_open.then_some(if is_listed {
                "unanswered turns"
            } else {
                "turns answered later"
            }));
        }
        counts.into_iter().for_each(|what| self.count(what));
    }

    fn is_later(&self, sent: &Sent, turn: &TurnSeen) -> bool {
        let was_written = |event| self.events[event].delivery.created_at < sent.message.created_at;
        sent.turn.as_ref().is_some_and(|other| self.turns[other].formed > turn.formed)
            || (!sent.is_by_bot && turn.events.iter().all(was_written))
    }

    /// A person's message that whasp delivered out of order may be given less credit than it is due.
    fn surely_answers(&self, sent: &Sent, turn: &TurnSeen) -> bool {
        let is_recorded = match &sent.turn {
            Some(other) => {
                let other = &self.turns[other];
                other.reply.contains(&(sent.message.text.clone(), true)) && other.formed > turn.formed
            }
            None => {
                let report = &self.events[&sent.message.id];
                // It is taken in then, and ends only later if the handler wants it.
                let noted = self.turns.get(&sent.message.id).map(|turn| turn.formed).or(report.ended);
                let in_chat = self
                    .events
                    .values()
                    .filter(|it| it.delivery.kind == RECEIVED && it.delivery.chat == sent.message.chat);
                !report.damaged
                    && in_chat
                        .into_iter()
                        .all(|it| it.delivery.created_at < sent.message.created_at && it.ended < noted)
            }
        };
        is_recorded && !sent.fails && self.is_later(sent, turn)
    }
}
