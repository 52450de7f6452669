//! Which messages make one turn, and when.
//!
//! A message joins a burst only when its own ticket comes, so the order is the queue's. The index,
//! which may lag, says no more than whether another ticket is coming. If one is, this ticket leaves
//! its message with the chat and is deleted. The last ticket of the burst runs the turn.

use std::time::Duration;

use super::{Action, Changes, Context, Job, State, Step, Verdict, filing, ticket};
use crate::model::{Burst, Record, StoredTurn};
use crate::time::Time;

pub(crate) const MAX_EVENTS: usize = 20;
const MAX_BYTES: usize = 1024 * 1024;
/// An arrival further in the future than this is from a wrong clock, and is not waited for.
const MAX_SKEW: Duration = Duration::from_secs(1);

/// The burst so far, with the ticket's own message.
fn members(state: &State) -> Vec<&Record> {
    let gathered = state.chat.gathered();
    let ids = gathered.iter().chain([&state.id].into_iter().filter(|id| !gathered.contains(id)));
    let records = ids.filter_map(|id| state.events.get(id));
    records.filter(|record| record.is_waiting_message()).collect()
}

pub(super) fn look(state: &State, cx: &Context) -> Step {
    let last = members(state).last().map_or(cx.now, |record| record.received_at);
    // A message that arrived just before this one may have its ticket just behind.
    Action::Look { since: last - cx.timing.burst_window }.into()
}

pub(super) fn looked(state: &State, job: &Job, next: Option<&Record>, cx: &Context) -> Step {
    let members = members(state);
    let arrival =
        |record: &&Record| if record.received_at > cx.now + MAX_SKEW { Time(0) } else { record.received_at };
    let (Some(first), Some(last)) = (members.iter().map(arrival).min(), members.iter().map(arrival).max())
    else {
        let mut chat = state.chat.clone();
        chat.ungather(|_| true);
        return filing::hold(state, chat).then(Action::Restart);
    };
    let events: Vec<_> = members.iter().map(|record| record.id.clone()).collect();
    let (opened_at, closes_at) =
        (state.chat.burst.as_ref().map_or(cx.now, |it| it.opened_at), first + cx.timing.burst_max_wait);
    let bytes: usize = members.iter().copied().chain(next).map(Record::body_bytes).sum();
    let has_room = events.len() < MAX_EVENTS && bytes <= MAX_BYTES;
    let quiet_in = (last + cx.timing.burst_window).min(closes_at).since(cx.now);

    match next {
        // A backlog joins whole, but a chat that never goes quiet must still get its turn.
        Some(next) if has_room && next.received_at <= closes_at.max(opened_at) => {
            if state.is_settled() {
                return ticket::settled(state, job, cx);
            }
            let mut chat = state.chat.clone();
            chat.burst = Some(Burst { events, opened_at });
            filing::hold(state, chat).then(Verdict::Delete)
        }
        None if has_room && !quiet_in.is_zero() && !cx.timing.burst_window.is_zero() => {
            Verdict::Wait(quiet_in).into()
        }
        _ => ticket::prepare(filing::form(state, events, cx)),
    }
}

/// The next turn of the messages that have waited out an outage.
pub(super) fn held(state: &State, cx: &Context) -> Step {
    let max = if cx.timing.burst_window.is_zero() { 1 } else { MAX_EVENTS };
    let (mut events, mut bytes) = (Vec::new(), 0);
    for id in state.chat.gathered().iter().take(max) {
        let Some(record) = state.events.get(id).filter(|record| record.is_waiting_message()) else {
            let mut chat = state.chat.clone();
            chat.ungather(|gathered| gathered == id);
            return Changes::of_chat(chat).then(Action::Restart);
        };
        bytes += record.body_bytes();
        if bytes > MAX_BYTES && !events.is_empty() {
            break;
        }
        events.push(id.clone());
    }
    // It counts as formed when they arrived, so what a person has said since then answers it.
    let turn = filing::form(state, events, cx);
    let at = state.last_arrival(&turn).min(turn.at).max(state.chat.latest.next());
    ticket::prepare(StoredTurn { at, ..turn })
}
