//! What an operator or the monitor can do to an event's turn.

use std::time::Duration;

use super::{Changes, Context, Note, State, TurnChange, failing, filing};
use crate::event::SAY;
use crate::model::{
    AgentState, Chat, Delivery, Erasure, Evidence, Fate, Filed, MAX_ATTEMPTS, Outcome, PauseCause, Phase,
    Record, Stage, Standing, StoredTurn, Swept,
};

/// Why an order does not apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LeftAlone {
    /// It is waiting or running.
    #[error("is pending")]
    Pending,
    /// It is finished, and nothing is amiss.
    #[error("is done")]
    Done,
    /// Its text is gone.
    #[error("has been erased, or has partly expired")]
    Gone,
    /// A second answer could contradict the first.
    #[error(
        "has already sent a reply, or may have, so the agent cannot be asked again; `retry ID` with no --rerun sends what is missing"
    )]
    Sent,
    /// The conversation has moved on.
    #[error(
        "is overtaken: something later has been said to that customer; `retry ID` runs it even so, and `dismiss ID` closes it"
    )]
    Overtaken,
    /// A person has its chat.
    #[error("is in a paused chat; answer with `say`, or `resume` the chat first")]
    Paused,
    /// What became of it is not known.
    #[error("is damaged; `retry ID` runs it afresh, and `dismiss ID` or `erase ID` closes it")]
    Damaged,
}

/// The event, and its turn unless that is lost, if the event is done or dead.
fn ended(state: &State) -> Result<(&Record, Option<&Filed>), LeftAlone> {
    let event = state.event().ok_or(LeftAlone::Gone)?;
    let filed = state.filed.as_ref().filter(|filed| filed.turn.has(&event.id));
    match event.fate {
        _ if state.chat.turn().is_some_and(|turn| turn.has(&event.id)) => Err(LeftAlone::Pending),
        Fate::Waiting | Fate::Queued(_) => Err(LeftAlone::Pending),
        Fate::Erased(_) => Err(LeftAlone::Gone),
        _ => Ok((event, filed)),
    }
}

/// The chat, once this turn is no longer dead, or folded into nothing.
fn without_dead(state: &State, filed: &Filed) -> Chat {
    let was_counted = filed.standing == Standing::Dead && state.is_message_turn(&filed.turn);
    let fold = state.chat.fold.clone().filter(|fold| fold.turn != filed.turn.id);
    Chat { dead: state.chat.dead.saturating_sub(was_counted.into()), fold, ..state.chat.clone() }
}

/// Whether a `retry` that does not name this dead event may replay it.
pub(crate) fn check_unnamed(state: &State) -> Result<(), LeftAlone> {
    match ended(state)? {
        (event, Some(filed)) if !event.is_damaged() => {
            let is_overtaken = state.speaks(&filed.turn) && state.chat.has_answered(filed.turn.at);
            if is_overtaken { Err(LeftAlone::Overtaken) } else { Ok(()) }
        }
        _ => Err(LeftAlone::Damaged),
    }
}

/// Gives a dead or undelivered turn six fresh attempts. With `rerun` the handler is asked afresh,
/// about any turn that the customer has had nothing of.
pub(crate) fn replay(state: &State, rerun: bool, cx: &Context) -> Result<Changes, LeftAlone> {
    let (event, filed) = ended(state)?;
    let Some(filed) = filed else {
        return match event.fate {
            Fate::Done { turn: Some(_), .. } if rerun => Err(LeftAlone::Gone),
            Fate::Done { .. } if !rerun => Err(LeftAlone::Done),
            _ if event.body_bytes() == 0 => Err(LeftAlone::Gone),
            _ => Ok(Changes {
                events: vec![Record { noted: event.kind == SAY, ..event.with(Fate::Waiting) }],
                ..Changes::of_chat(state.chat.clone())
            }),
        };
    };
    let mut turn = filed.turn.clone();
    match filed.standing {
        _ if rerun && turn.may_have_sent() => return Err(LeftAlone::Sent),
        Standing::Done(..) if !rerun && turn.undelivered().is_none() && !event.is_damaged() => {
            return Err(LeftAlone::Done);
        }
        Standing::Done(..) if state.records(&turn).count() < turn.events().count() => {
            return Err(LeftAlone::Gone);
        }
        _ if event.is_message() && state.chat.pause_at(cx.now).is_some() => return Err(LeftAlone::Paused),
        _ => {}
    }
    renew_failed_parts(&mut turn);
    if rerun {
        turn.drop_answer();
    }
    (turn.stranded_at, turn.strandings) = (None, 0);
    Ok(queue(state, filed, turn, cx).noting(Note::Replayed(filed.turn.id.clone())))
}

/// Makes a turn that has ended ready for six more attempts. If its chat waits for it, that ends the wait.
pub(super) fn queue(state: &State, filed: &Filed, mut turn: StoredTurn, cx: &Context) -> Changes {
    (turn.used, turn.holder, turn.evidence, turn.replayed_at) = (0, None, Evidence::None, Some(cx.now));
    let mut chat = without_dead(state, filed);
    if let Some(backlog) = chat.backlog.as_mut().filter(|backlog| backlog.has(&turn.id)) {
        backlog.stage = Stage::Released;
    }
    Changes { chat: Some(chat), ..filing::put(state, turn, Standing::Queued) }
}

/// A part that failed has spent its key, so it is sent again under a new one.
fn renew_failed_parts(turn: &mut StoredTurn) {
    turn.generation += u32::from(turn.undelivered().is_some());
    for part in turn.reply.iter_mut().filter(|part| matches!(part.delivery, Delivery::Failed(_))) {
        turn.failed_ids.extend(part.id.take());
        (part.delivery, part.echoed, part.generation) = (Delivery::Unsent, false, turn.generation);
    }
    turn.failed_ids.drain(..turn.failed_ids.len().saturating_sub(64));
}

/// Closes a turn that is dead or unanswered.
pub(crate) fn dismiss(state: &State, cx: &Context) -> Result<Changes, LeftAlone> {
    let dismissed = Standing::Done(Outcome::Dismissed, cx.expiry());
    let is_open = |Filed { turn, standing }: &Filed| {
        let is_folded_last = state.chat.fold.as_ref().is_some_and(|fold| fold.turn == turn.id);
        standing.is_unanswered() || turn.is_handed_off(standing) || is_folded_last
    };
    match ended(state)? {
        (event, Some(filed)) if is_open(filed) || event.is_damaged() => {
            let turn = StoredTurn { holder: None, state_before: None, ..filed.turn.clone() };
            let mut chat = without_dead(state, filed);
            chat.unstrand(&turn.id);
            Ok(Changes { chat: Some(chat), ..filing::put(state, turn, dismissed) })
        }
        (event, None) if event.expires_at().is_none() => {
            let mut alone = state.clone();
            alone.add(vec![event.with(Fate::Waiting)]);
            let turn = StoredTurn::new(event.id.clone(), Vec::new(), event.received_at);
            Ok(filing::file(&alone, state.chat.clone(), turn, dismissed))
        }
        _ => Err(LeftAlone::Done),
    }
}

/// The turn that `erase` takes with this event.
pub(crate) fn turn_to_erase(state: &State) -> Option<&StoredTurn> {
    let filed = state.filed.as_ref().map(|filed| &filed.turn);
    state.chat.turn().into_iter().chain(filed).find(|turn| turn.has(&state.id))
}

/// Makes tombstones of the event and the rest of its turn. That fences a worker which runs the
/// turn, so its reply is neither stored nor sent.
pub(crate) fn erase(state: &State, mut erasure: Erasure, cx: &Context) -> Option<Changes> {
    let event = state.event().filter(|event| !event.is_erased())?;
    let turn = turn_to_erase(state);
    let events: Vec<_> = match turn {
        Some(turn) => state.records(turn).map(|record| record.erased(cx.expiry())).collect(),
        None => vec![event.erased(cx.expiry())],
    };
    let mut chat =
        state.filed.as_ref().map_or_else(|| state.chat.clone(), |filed| without_dead(state, filed));
    if chat.turn() == turn {
        chat.phase = Phase::Idle;
    }
    // A turn that cannot be read still holds text.
    let id = turn.map(|turn| &turn.id).or(event.turn()).unwrap_or(&event.id);
    chat.recent.retain(|recent| recent != id);
    chat.ungather(|gathered| *gathered == event.id);
    chat.unstrand(id);
    chat.pace.forget_text();
    chat.echoes = None;
    let before = erasure.clone();
    turn.inspect(|turn| erasure.add(turn));
    let erasure = Some(erasure).filter(|erasure| *erasure != before);
    Some(Changes { events, turn: Some(TurnChange::Delete(id.clone())), erasure, ..Changes::of_chat(chat) })
}

/// Removes what a chat keeps besides its turns.
pub(crate) fn forget(chat: Chat) -> Changes {
    let chat = Chat { pause: None, fold: None, pace: Default::default(), ..chat };
    Changes { agent_state: Some(AgentState::none()), ..Changes::of_chat(chat) }
}

/// Makes the bot quiet for this long.
pub(crate) fn pause(state: &State, length: Duration, cx: &Context) -> Changes {
    let mut chat = state.chat.clone();
    chat.pause(PauseCause::Operator, cx.now, cx.now + length);
    Changes::of_chat(chat)
}

/// Ends a pause, if there is one.
pub(crate) fn resume(state: &State, cx: &Context) -> Option<Changes> {
    let mut chat = state.chat.pause_at(cx.now).map(|_| state.chat.clone())?;
    chat.resume(cx.now);
    Some(Changes::of_chat(chat))
}

/// Records what no worker may be left to see: a damaged event, or a crash in the last attempt.
pub(crate) fn bury(state: &State, cx: &Context) -> Option<Changes> {
    let lease = match (&state.chat.phase, &state.filed) {
        (Phase::Running { turn, lease_until, .. }, _) => Some((turn, *lease_until)),
        (Phase::Idle, Some(Filed { turn, standing: Standing::Begun { until, running: true } })) => {
            Some((turn, *until))
        }
        _ => None,
    };
    let crashed = lease.filter(|(turn, until)| turn.used >= MAX_ATTEMPTS && *until <= cx.now);
    filing::quarantine(state).or_else(|| Some(failing::crashed(state, crashed?.0, false, "", cx)))
}

/// Notes that the monitor has sent the event another ticket.
pub(crate) fn swept(state: &State, cx: &Context) -> Option<Changes> {
    let event = state.event().filter(|_| !state.is_settled())?;
    // In format 1 the event holds its turn, which must not be lost.
    let mut changes = match &state.filed {
        Some(filed) => Changes {
            chat: Some(state.chat.clone()),
            ..filing::put(state, filed.turn.clone(), filed.standing.clone())
        },
        None => Changes { events: vec![event.clone()], ..Changes::default() },
    };
    let swept = Swept { times: event.swept.map_or(0, |swept| swept.times) + 1, at: cx.now };
    changes.events.iter_mut().for_each(|record| record.swept = Some(swept));
    Some(changes)
}
