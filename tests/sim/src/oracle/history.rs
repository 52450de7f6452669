//! P11: a transcript holds all that was said, by whoever said it, and nothing else.

use std::collections::BTreeSet;

use whasp_inbox_core::{By, EventId, HistoryEntry, Time, Turn};

use super::{Oracle, Sent, Tick, promise};
use crate::whasp::{FAILED, RECEIVED, RESPONDER, SAY, SENT};
use crate::world::{MAX_SKEW, START, World};

impl Oracle {
    pub(super) fn check_history(&mut self, world: &World, turn: &Turn) {
        let (id, seen) = (&turn.id, &self.turns[&turn.id]);
        let (Some(chat), true) = (&turn.chat, turn.is_message()) else {
            return promise!(
                self,
                turn.history.is_empty() && turn.newer.is_empty(),
                "P11: {id} is no message, and has history"
            );
        };
        if chat == RESPONDER {
            return;
        }
        let (formed, claimed, own) = (seen.formed, seen.claimed, [&seen.carried[..], &seen.events].concat());
        let all: Vec<_> = turn.history.iter().chain(&turn.newer).collect();
        let read = if seen.is_unfenced && self.erasing.contains(chat) { 0 } else { claimed };
        self.check_true(&format!("the transcript of {id}"), chat, &all, read);
        promise!(
            self,
            !all.iter().any(|entry| own.iter().any(|it| it.as_str() == entry.text)),
            "P11: {id} is in its own history"
        );

        let was_before = |entry: &HistoryEntry| {
            let turn = self
                .events
                .get(&EventId::new(entry.text.split('|').next().unwrap_or_default()))?
                .turn
                .as_ref()?;
            Some(self.turns[turn].formed < formed)
        };
        // A damaged message that is dismissed takes the place of its arrival.
        let is_damaged =
            |entry: &HistoryEntry| self.events.get(&EventId::new(&entry.text)).is_some_and(|it| it.damaged);
        let is_placed = |entries: &[HistoryEntry], before: bool| {
            entries
                .iter()
                .filter(|entry| entry.by != By::Person && !is_damaged(entry))
                .all(|entry| was_before(entry).unwrap_or(false) == before)
                && entries
                    .iter()
                    .filter(|entry| entry.by != By::Bot)
                    .is_sorted_by_key(|entry| entry.created_at)
        };
        promise!(
            self,
            is_placed(&turn.history, true) && is_placed(&turn.newer, false),
            "P11: {id} has {:?} and then {:?}",
            texts(&turn.history),
            texts(&turn.newer)
        );

        // The storm is far shorter than the retention, and the one turn after it comes long after.
        if world.now().since(START) > world.timing.retention {
            return promise!(self, all.is_empty(), "P11: the history of {id} goes back past the retention");
        }
        // Once a list is full, the last entries of both together must be there. Where a message came
        // late, an older entry can stand in for one of the first two.
        let mut written: Vec<_> =
            [&turn.history, &turn.newer].into_iter().flat_map(|list| places(list)).collect();
        written.sort_unstable();
        let is_full = turn.history.len() == 20 || turn.newer.len() == 20;
        let since = if is_full { written[written.len() - 18] } else { Time(0) };
        let since =
            since.max(places(&turn.history).next().filter(|_| turn.history.len() == 20).unwrap_or_default());
        self.check_whole(&format!("the transcript of {id}"), chat, &all, claimed, since, &own);
        self.count(if turn.history.len() == 20 { "full histories" } else { "histories" });
        if turn.history.iter().any(|entry| entry.by == By::Person) {
            self.count("histories with a person");
        }
        if !turn.newer.is_empty() {
            self.count("turns with newer");
        }
    }

    /// Whether whasp's report that this message failed had been handled by then.
    pub(super) fn is_known_to_have_failed(&self, sent: &Sent, by: Tick) -> bool {
        self.reports(sent)
            .any(|it| it.delivery.kind == FAILED && it.erased.is_none() && it.ended.is_some_and(|at| at < by))
    }

    /// Each entry was really said, once, and was not known at `read` to have failed or been erased.
    pub(super) fn check_true(&mut self, what: &str, chat: &str, entries: &[&HistoryEntry], read: Tick) {
        // A frozen worker sends long after its attempt, when only an id can tie the report to it.
        if self.has_stalled(chat) {
            return;
        }
        let distinct: BTreeSet<_> = entries.iter().map(|entry| &entry.text).collect();
        promise!(
            self,
            distinct.len() == entries.len(),
            "P11: {what} says something twice: {:?}",
            texts(entries.iter().copied())
        );
        for HistoryEntry { text, by, .. } in entries {
            let source = self.events.get(&EventId::new(text.split('|').next().unwrap_or_default()));
            let is_kept = source.is_some_and(|it| {
                it.delivery.chat.as_deref() == Some(chat) && it.erased.is_none_or(|at| at > read)
            });
            let is_true = match by {
                By::Customer => source
                    .is_some_and(|event| event.delivery.kind == RECEIVED && event.delivery.text == *text),
                _ => self.sent.iter().any(|sent| {
                    sent.message.text == *text
                        && sent.is_by_bot == (*by == By::Bot)
                        && !self.is_known_to_have_failed(sent, read)
                }),
            };
            promise!(self, is_kept && is_true, "P11: {what} has {text} by {by:?}");
        }
    }

    /// Everything that was over at `read` is there, if it was written after `since`.
    pub(super) fn check_whole(
        &mut self,
        what: &str,
        chat: &str,
        entries: &[&HistoryEntry],
        read: Tick,
        since: Time,
        own: &[EventId],
    ) {
        let mut expected = Vec::new();
        for (id, event) in self
            .events
            .iter()
            .filter(|(id, it)| it.delivery.chat.as_deref() == Some(chat) && !own.contains(id))
        {
            if event.erased.is_some()
                || event.damaged
                || event.ended.is_none_or(|at| at > read)
                || event.delivery.created_at <= since + MAX_SKEW
            {
                continue;
            }
            let arrived = |text: &str| {
                self.sent.iter().filter(|sent| sent.message.text == text).all(|sent| !sent.fails)
            };
            match (event.delivery.kind, self.turns.get(id)) {
                (kind @ (RECEIVED | SAY), turn) => {
                    let reply = turn.into_iter().flat_map(|turn| &turn.reply);
                    expected.extend(
                        reply
                            .filter(|(text, is_sent)| *is_sent && arrived(text))
                            .map(|(text, _)| text.as_str()),
                    );
                    expected.extend((kind == RECEIVED).then_some(id.as_str()));
                }
                (SENT, _) if event.delivery.text == id.as_str() && arrived(id.as_str()) => {
                    expected.push(id.as_str())
                }
                _ => {}
            }
        }
        for text in expected {
            promise!(
                self,
                entries.iter().any(|entry| entry.text == text),
                "P11: {what} lacks {text}: {:?}",
                texts(entries.iter().copied())
            );
        }
    }
}

fn texts<'a>(entries: impl IntoIterator<Item = &'a HistoryEntry>) -> Vec<&'a str> {
    entries.into_iter().map(|entry| entry.text.as_str()).collect()
}

/// When each entry was written. A reply has the time of the next entry that is no reply.
fn places(entries: &[HistoryEntry]) -> impl Iterator<Item = Time> {
    let next_written = |index| entries[index..].iter().find(|entry: &&HistoryEntry| entry.by != By::Bot);
    (0..entries.len()).map(move |index| next_written(index).map_or(Time(i64::MAX), |entry| entry.created_at))
}
