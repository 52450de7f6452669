//! Making the rules' changes durable.

use tracing::warn;

use crate::ids::{EventId, GroupId};
use crate::inbox::{Inbox, STORE_RETRY_TIME};
use crate::model::{Chat, Record};
use crate::ports::{Fault, Row, Version, Write};
use crate::rules::{Changes, Context, State, TurnChange};
use crate::settings::Timing;
use crate::ticket::{Issuer, Ticket};
use crate::{chunks, log, read, stored};

/// Writes the changes, unless anyone else has written since `state` was read, and logs them.
/// Afterwards `state` has what was written.
pub(crate) async fn commit(
    inbox: &Inbox,
    state: &mut State,
    mut changes: Changes,
    timing: Timing,
) -> Result<(), Fault> {
    // Chunks go first: a tombstone no longer says where they are.
    for record in changes.events.iter().filter(|record| record.is_erased()) {
        chunks::delete(inbox, &state.events[&record.id]).await?;
    }
    let writes = writes(&state.group, &mut changes, &Context::new(inbox.now(), timing));
    let Changes { chat, events, trouble, notes, .. } = changes;
    match if writes.is_empty() { Ok(()) } else { inbox.store.commit(writes).await } {
        Err(Fault::Conflict) if is_stored(inbox, &state.group, chat.as_ref(), &events).await? => {}
        committed => committed?,
    }
    notes.iter().for_each(|note| log::note(note, state, inbox.now()));
    state.events.extend(events.into_iter().map(|record| (record.id.clone(), record)));
    state.trouble = trouble.or(state.trouble.take());
    if let Some(before) = chat.map(|chat| std::mem::replace(&mut state.chat, chat))
        && let Some(next) = state.chat.next_up().filter(|next| Some(*next) != before.next_up())
        && let Err(fault) = send_ticket(inbox, &state.group, next).await
    {
        warn!(event_id = next.as_str(), cause = %fault, "its ticket is left to the monitor");
    }
    Ok(())
}

pub(crate) async fn send_ticket(inbox: &Inbox, group: &GroupId, id: &EventId) -> Result<(), Fault> {
    inbox.queue.send(group, &Ticket { id: id.clone(), issued_at: inbox.now(), by: Issuer::Recovery }).await
}

/// Also gives the changes their new versions.
fn writes(group: &GroupId, changes: &mut Changes, cx: &Context) -> Vec<Write> {
    let mut writes = Vec::new();
    if let Some(chat) = &mut changes.chat {
        let expected = Some(std::mem::take(&mut chat.version));
        writes.push(if chat.is_blank() {
            Write::Delete(expected, stored::chat_key(group))
        } else {
            let document = stored::from_chat(group, chat, cx.expiry());
            chat.version = document.version;
            Write::Put(expected, document)
        });
    }
    for record in &mut changes.events {
        let expected = std::mem::replace(&mut record.version, Version::fresh());
        writes.push(Write::Event(expected, Row::from(&*record)));
    }
    writes.extend(changes.turn.as_ref().map(|change| match change {
        TurnChange::Put(filed) => Write::Put(None, stored::from_turn(filed)),
        TurnChange::Delete(id) => Write::Delete(None, stored::turn_key(id)),
    }));
    writes.extend(changes.agent_state.as_ref().map(|state| match state.is_none() {
        true => Write::Delete(None, stored::agent_state_key(group)),
        false => Write::Put(None, stored::from_agent_state(group, state)),
    }));
    writes
        .extend(changes.erasure.as_ref().map(|it| Write::Put(None, stored::from_erasure(group, it, cx.now))));
    if let Some(trouble) = &mut changes.trouble {
        let document = stored::from_trouble(trouble, cx.expiry() + cx.timing.retry_for);
        writes.push(Write::Put(Some(std::mem::replace(&mut trouble.version, document.version)), document));
    }
    writes
}

/// A write whose answer was lost is repeated by the SDK, and then conflicts with itself.
async fn is_stored(
    inbox: &Inbox,
    group: &GroupId,
    chat: Option<&Chat>,
    events: &[Record],
) -> Result<bool, Fault> {
    Ok(match (chat, events.first()) {
        (_, Some(ours)) => inbox.record(&ours.id).await?.is_some_and(|stored| stored.version == ours.version),
        (Some(ours), None) if !ours.is_blank() => inbox.chat(group).await?.version == ours.version,
        _ => false,
    })
}

/// Reads a state and writes what the rule makes of it, again if someone else writes first. Returns
/// the state as it was written, and how many events were.
pub(crate) async fn apply<F: Future<Output = Result<State, Fault>>>(
    inbox: &Inbox,
    read: impl Fn() -> F,
    timing: Timing,
    rule: impl Fn(&State, &Context) -> Option<Changes>,
) -> Result<Option<(State, usize)>, Fault> {
    let once = || async {
        let mut state = read().await?;
        let Some(changes) = rule(&state, &Context::new(inbox.now(), timing)) else { return Ok(None) };
        let events = changes.events.len();
        commit(inbox, &mut state, changes, timing).await?;
        Ok(Some((state, events)))
    };
    inbox.retry(STORE_RETRY_TIME, once).await
}

/// [`apply`], to an event's state. Returns how many events were written.
pub(crate) async fn change(
    inbox: &Inbox,
    record: &Record,
    timing: Timing,
    rule: impl Fn(&State, &Context) -> Option<Changes>,
) -> Result<Option<usize>, Fault> {
    Ok(apply(inbox, || read::state_of(inbox, record), timing, rule).await?.map(|(_, events)| events))
}

/// [`apply`], to a chat alone. Returns the chat as it was written.
pub(crate) async fn change_chat(
    inbox: &Inbox,
    group: &GroupId,
    timing: Timing,
    rule: impl Fn(&State, &Context) -> Option<Changes>,
) -> Result<Option<Chat>, Fault> {
    let read = || async { Ok(State::of_chat(group, read::chat(inbox, group).await?)) };
    Ok(apply(inbox, read, timing, rule).await?.map(|(state, _)| state.chat))
}
