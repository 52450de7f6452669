//! What must hold once things have come to rest.

use tokio::time::Instant;
use whasp_inbox_core::EventId;
use whasp_inbox_core::backend::{GroupId, Outcome, Status};

use super::promise;
use crate::whasp::{RECEIVED, SAY};
use crate::world::{MAX_LAG, World};

/// Right after `erase` has succeeded. It can miss what the index did not show when it began.
pub fn check_erased(world: &World, chat: &str, id: Option<&EventId>, began: Instant) {
    let (records, with_chunks) = (world.store.all(), world.store.chunk_owners());
    let oracle = &mut *world.oracle.lock();
    oracle.count(if id.is_some() { "turns erased" } else { "chats erased" });
    for record in records {
        let event = &oracle.events[&record.id];
        let is_meant = match id {
            Some(id) => record.id == *id || (event.turn.is_some() && event.turn == oracle.events[id].turn),
            None => {
                event.delivery.chat.as_deref() == Some(chat)
                    && event.acknowledged_at.is_some_and(|at| at + MAX_LAG < began)
            }
        };
        let is_blank = record.is_erased() && record.body.is_empty() && record.chat.is_none();
        // Nothing leads to the chunks of a delivery that crashed before its record. The monitor removes them.
        let has_chunks = with_chunks.contains(&record.id) && event.stored != event.erased;
        promise!(oracle, !is_meant || (is_blank && !has_chunks), "erase: {} is still there", record.id);
    }
}

/// Once nothing is pending, and before the last `retry`.
pub fn check_dead_are_visible(world: &World) {
    let (letters, oracle) = (world.dead_letters.tickets(), &mut *world.oracle.lock());
    for (id, turn) in oracle.turns.iter().filter(|(_, turn)| !turn.events.is_empty()) {
        let first = &oracle.events[id];
        let is_together = turn.events.iter().all(|event| oracle.events[event].status == first.status);
        promise!(oracle, is_together, "the events of {id} have parted");
        // The last attempt may have been made by the ticket of an erased or damaged event, or by a
        // follower's after the turn's own had gone to the dead-letter queue and been cleared.
        let is_other_ticket = first.delivery.chat.as_ref().is_some_and(|chat| oracle.erasing.contains(chat))
            || oracle.events.values().any(|event| event.damaged)
            || turn.events.iter().any(|event| world.dead_letters.ever_held(event));
        let has_letter = letters.iter().any(|ticket| turn.events.contains(&ticket.id));
        let needs_letter = first.status == Some(Status::Dead) && world.serve.is_none() && !is_other_ticket;
        promise!(
            oracle,
            has_letter || !needs_letter,
            "P7: {id} is dead, with no ticket in the dead-letter queue"
        );
    }
}

/// After the last `retry` has had its effect.
pub fn check_finished(world: &World) {
    let (records, documents) = (world.store.all(), world.store.all_documents());
    let oracle = &mut *world.oracle.lock();
    for (id, event) in &oracle.events {
        let (delivery, turn) = (&event.delivery, event.turn.as_ref().map(|turn| &oracle.turns[turn]));
        let Some(record) = records.iter().find(|record| record.id == *id) else {
            promise!(oracle, false, "P2: {id} has no record");
            continue;
        };
        // A damaged report that was dismissed gets another outcome if a later one is about its message.
        let is_dismissed = turn.is_some_and(|turn| turn.outcome == Some(Outcome::Dismissed))
            || (event.damaged && oracle.dismissed.contains(id));
        let is_paused = turn.is_some_and(|turn| turn.outcome == Some(Outcome::Paused));
        if record.is_erased() {
            promise!(
                oracle,
                delivery.chat.as_ref().is_some_and(|chat| oracle.erasing.contains(chat)),
                "P2: {id} was erased unasked"
            );
            let text = format!("\"{id}|");
            let is_left = documents.iter().any(|it| it.detail.contains(&text))
                || records.iter().any(|it| {
                    str::from_utf8(&it.body).is_ok_and(|body| body.contains(&text))
                        && !oracle.events[&it.id].damaged
                        && oracle.events[&it.id].stored > event.erased
                });
            let has_stalled =
                delivery.chat.as_ref().is_some_and(|chat| oracle.stalled.contains(&GroupId::of_chat(chat)));
            promise!(oracle, !is_left || has_stalled, "erase: the reply to {id} is still there");
        } else if delivery.kind.is_empty() {
            let is_kept = (record.status() == Status::Dead || is_dismissed)
                && record.body_bytes() == delivery.body().len();
            promise!(oracle, is_kept, "P3: {id} is not kept as it came");
        } else {
            let was_handled = turn.is_some_and(|turn| turn.ever_called)
                || is_dismissed
                || is_paused
                || delivery.kind == SAY
                || (delivery.kind != RECEIVED && !world.wants_all);
            promise!(
                oracle,
                record.status() == Status::Done && was_handled,
                "P2: {id} is {}, in {:?}",
                record.status(),
                event.turn
            );
            let was_sent =
                |(text, _): &(String, bool)| oracle.sent.iter().any(|sent| sent.message.text == *text);
            promise!(
                oracle,
                is_dismissed
                    || is_paused
                    || turn.is_none_or(|turn| turn.reply.iter().all(was_sent)
                        && (delivery.kind != SAY || !turn.reply.is_empty())),
                "P9: the reply to {id} was not sent"
            );
        }
    }
}

/// After TTL and the monitor have removed all that they will.
pub fn check_expired(world: &World) {
    let (records, with_chunks, documents) =
        (world.store.all(), world.store.chunk_owners(), world.store.all_documents());
    let oracle = &mut *world.oracle.lock();
    for (id, event) in &oracle.events {
        let is_kept = records.iter().any(|record| record.id == *id);
        promise!(
            oracle,
            is_kept == (event.status == Some(Status::Dead)),
            "P8: {id} is {:?}, and kept: {is_kept}",
            event.status
        );
    }
    for document in documents {
        let is_dead_turn = records.iter().any(|record| document.key == format!("turn#{}", record.id));
        promise!(oracle, is_dead_turn, "P8: {} is kept for ever: {}", document.key, document.detail);
    }
    let large: Vec<_> =
        records.into_iter().filter(|record| record.chunks.is_some()).map(|record| record.id).collect();
    promise!(
        oracle,
        with_chunks == large,
        "P8: there are chunks for {with_chunks:?}, and records for {large:?}"
    );
}
