//! A chat that waits out an outage, and then catches up.
//!
//! Its stranded turns are dead, and its messages are pending with no ticket. When it is released, the
//! turns run in order, and then the messages as bursts. Each of those gets a ticket of its own, with
//! six fresh receives.

use super::{
    Action, Changes, Context, Job, Note, State, Step, Verdict, burst, filing, orders, outage, quiet, ticket,
};
use crate::model::{Burst, Chat, Evidence, Fate, Filed, Service, Stage, Standing, StoredTurn};
use crate::ticket::Issuer;

/// The ids that a chat holds. A message past that is left to the monitor, like one whose ticket is lost.
const MAX_HELD_BYTES: usize = 64 * 1024;

/// What an idle chat's backlog makes of a ticket, if it has a say in it.
pub(super) fn arrived(state: &State, job: &Job, cx: &Context) -> Option<Step> {
    let (chat, event) = (&state.chat, state.event());
    let backlog = chat.backlog.as_ref()?;
    if chat.next_up() == Some(&state.id) {
        return if backlog.turns.is_empty() {
            Some(burst::held(state, cx))
        } else {
            first_turn(state, job, cx)
        };
    }
    let event = event.filter(|_| !state.is_settled())?;
    if chat.holds_back(&event.id, event.turn()) {
        return Some(Verdict::Delete.into());
    }
    // It could not be sent anyway, and must not overtake an earlier one. Its chat is probed at once.
    if event.is_say()
        && event.fate == Fate::Waiting
        && backlog.service == Service::Whasp
        && !backlog.turns.is_empty()
    {
        let (mut chat, turn) = (chat.clone(), filing::form(state, vec![event.id.clone()], cx));
        let backlog = chat.backlog.as_mut()?;
        backlog.add(&turn);
        backlog.stage = backlog.stage.max(Stage::Probing);
        return Some(filing::file(state, chat, turn, Standing::Queued).then(Verdict::Delete));
    }
    event.is_waiting_message().then(|| {
        let mut chat = chat.clone();
        let events = &mut chat.burst.get_or_insert(Burst { events: Vec::new(), opened_at: cx.now }).events;
        if events.iter().map(|id| id.as_str().len()).sum::<usize>() >= MAX_HELD_BYTES {
            return Verdict::Delete.into();
        }
        events.push(event.id.clone());
        Changes::of_chat(chat).then(Verdict::Delete)
    })
}

fn first_turn(state: &State, job: &Job, cx: &Context) -> Option<Step> {
    let filed = state.filed.as_ref().filter(|filed| filed.turn.id == state.id);
    let stage = state.chat.backlog.as_ref()?.stage;
    match (&state.event().map(|event| &event.fate), filed) {
        (Some(Fate::Queued(_)), Some(filed)) => Some(ticket::prepare(filed.turn.clone())),
        (Some(Fate::Dead(_)), Some(Filed { turn, .. })) if outage::may_return(&state.chat, turn, cx) => {
            // Any other ticket is an operator's, or is on its way to the dead-letter queue.
            let is_last = turn.holder.as_ref().is_some_and(|holder| holder.ticket == job.holder.ticket);
            if job.by != Issuer::Recovery || is_last {
                return None;
            }
            if stage == Stage::Released {
                return Some(come_back(state, cx)?.then(Action::Restart));
            }
            Some(ticket::prepare(StoredTurn {
                is_probe: true,
                used: 0,
                replayed_at: Some(cx.now),
                ..turn.clone()
            }))
        }
        _ => {
            let mut chat = state.chat.clone();
            chat.unstrand(&state.id);
            let given_up = filed.filter(|it| it.standing == Standing::Dead && !chat.has_answered(it.turn.at));
            let paused = given_up.and_then(|filed| quiet::hand_off(&mut chat, &filed.turn, cx));
            Some(Changes::of_chat(chat).noting(paused).then(Action::Restart))
        }
    }
}

/// Puts a turn that is between attempts behind an earlier one, which has been stranded since it began.
pub(super) fn park(state: &State, turn: &StoredTurn) -> Option<Changes> {
    let mut chat = state.chat.clone();
    let is_behind = |at| at < turn.at && turn.replayed_at.is_none() && state.is_message_turn(turn);
    chat.backlog
        .as_mut()
        .filter(|backlog| backlog.turns.first().is_some_and(|(at, _)| is_behind(*at)))?
        .add(turn);
    Some(filing::file(state, chat.idle(), turn.clone(), Standing::Queued))
}

/// Strands a turn that died before the outage was known.
pub(crate) fn strand(state: &State, cx: &Context) -> Option<Changes> {
    let is_dead = |filed: &&Filed| filed.standing == Standing::Dead && filed.turn.evidence != Evidence::None;
    let (mut chat, mut turn) = (state.chat.clone(), state.filed.as_ref().filter(is_dead)?.turn.clone());
    if chat.holds_back(&turn.id, Some(&turn.id)) {
        return None;
    }
    let died_at = turn.touched_at();
    let note = outage::strand(&mut chat, &mut turn, died_at, cx)?;
    Some(Changes { chat: Some(chat), ..filing::put(state, turn, Standing::Dead) }.noting(note))
}

/// Lets a chat catch up, given the state of its first turn. That turn is no longer dead afterwards.
pub(crate) fn release(state: &State, cx: &Context) -> Option<Changes> {
    state.chat.backlog.as_ref().filter(|backlog| backlog.stage != Stage::Released)?;
    let mut changes = come_back(state, cx).unwrap_or_else(|| Changes::of_chat(state.chat.clone()));
    changes.chat = changes.chat.map(|chat| with_stage(chat, Stage::Released, cx));
    Some(changes)
}

/// Orders one attempt at a chat's first turn.
pub(crate) fn probe(state: &State, cx: &Context) -> Option<Changes> {
    state.chat.backlog.as_ref().filter(|backlog| backlog.stage == Stage::Waiting)?;
    Some(Changes::of_chat(with_stage(state.chat.clone(), Stage::Probing, cx)))
}

/// Notes that a chat has been sent another ticket, since the last may have been lost.
pub(crate) fn reminded(state: &State, cx: &Context) -> Option<Changes> {
    let stage = state.chat.backlog.as_ref()?.stage;
    Some(Changes::of_chat(with_stage(state.chat.clone(), stage, cx)))
}

fn with_stage(mut chat: Chat, stage: Stage, cx: &Context) -> Chat {
    chat.backlog.iter_mut().for_each(|backlog| (backlog.stage, backlog.tried_at) = (stage, cx.now));
    chat
}

fn come_back(state: &State, cx: &Context) -> Option<Changes> {
    let filed = state.filed.as_ref().filter(|filed| filed.standing == Standing::Dead)?;
    let (chat, turn) = (&state.chat, &filed.turn);
    let is_due =
        chat.holds_back(&turn.id, Some(&turn.id)) && chat.turn().is_none_or(|held| held.id != turn.id);
    (is_due && outage::may_return(chat, turn, cx))
        .then(|| orders::queue(state, filed, turn.clone(), cx).noting(Note::Returned(turn.id.clone())))
}
