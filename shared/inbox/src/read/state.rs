//! The stored state that bears on one event.

use super::{Depth, transcript};
use crate::ids::{EventId, GroupId};
use crate::inbox::Inbox;
use crate::model::{Chat, Phase, Record};
use crate::ports::Fault;
use crate::rules::{MAX_BURST_EVENTS, State};

/// A chat, with its summary made if it has none.
pub(crate) async fn chat(inbox: &Inbox, group: &GroupId) -> Result<Chat, Fault> {
    let mut chat = inbox.chat(group).await?;
    summarize(inbox, group, &mut chat).await?;
    Ok(chat)
}

async fn summarize(inbox: &Inbox, group: &GroupId, chat: &mut Chat) -> Result<(), Fault> {
    if !chat.summarized && group.is_conversation() {
        transcript(inbox, group, chat, Depth::Summary).await?.summarize(chat);
    }
    Ok(())
}

/// The state of an event whose ticket came in this group.
///
/// The chat is read first. If its version still holds at the next write, then so does all the rest.
pub(crate) async fn state(inbox: &Inbox, group: &GroupId, id: &EventId) -> Result<State, Fault> {
    let mut state = State::new(group.clone(), inbox.chat(group).await?, id.clone());
    // A backlog can hold any number of messages, and they are needed only for its next burst.
    let needs_burst = state.chat.is_gathering() || state.chat.gathered().first() == Some(id);
    let gathered = state.chat.gathered().iter().take(if needs_burst { MAX_BURST_EVENTS } else { 0 });
    let in_hand = state.chat.turn().into_iter().flat_map(|turn| turn.events()).chain(gathered);
    let ids: Vec<_> = in_hand.chain([id]).cloned().collect();
    state.add(inbox.records(&ids).await?);
    // The attempt may have to be ended, as crashed.
    if matches!(state.chat.phase, Phase::Running { .. }) {
        state.trouble = Some(inbox.trouble().await?);
    }
    let Some(event) = state.event().cloned() else { return Ok(state) };
    if !event.is_erased() && event.group() != *group {
        return Box::pin(self::state(inbox, &event.group(), id)).await;
    }
    if let Some(turn) = turn_of(inbox, &state, &event).await? {
        state.filed = inbox.turns(std::slice::from_ref(&turn)).await?.remove(&turn);
        let events = state.filed.iter().flat_map(|filed| filed.turn.events());
        let missing: Vec<_> = events.filter(|id| !state.events.contains_key(id)).cloned().collect();
        state.add(inbox.records(&missing).await?);
    }
    if event.is_message() || event.is_report() || event.is_say() {
        summarize(inbox, group, &mut state.chat).await?;
    }
    Ok(state)
}

/// The id of the filed turn that an event may be in. A damaged one no longer names it.
async fn turn_of(inbox: &Inbox, state: &State, event: &Record) -> Result<Option<EventId>, Fault> {
    if !event.is_damaged() {
        return Ok(event.turn().cloned());
    }
    let turns = transcript(inbox, &state.group, &state.chat, Depth::Summary).await?.turns;
    Ok(Some(
        turns
            .into_iter()
            .find(|filed| filed.turn.has(&event.id))
            .map_or(event.id.clone(), |filed| filed.turn.id.clone()),
    ))
}

/// The state of an event that has been read before.
pub(crate) async fn state_of(inbox: &Inbox, record: &Record) -> Result<State, Fault> {
    state(inbox, &record.group(), &record.id).await
}
