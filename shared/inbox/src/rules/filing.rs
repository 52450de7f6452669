//! Moving a turn between its chat and its own place, and keeping the chat's summary in step.

use super::{Changes, Context, Note, State, TurnChange};
use crate::ids::EventId;
use crate::model::{Chat, Fate, Filed, Line, Phase, Record, Standing, StoredTurn};
use crate::ports::Version;
use crate::transcript::MAX_RECENT;

/// A turn keeps its lines only up to this size. Larger ones are read from its events.
const MAX_LINES_BYTES: usize = 8 * 1024;

/// A turn of these events that has not begun.
pub(super) fn form(state: &State, mut events: Vec<EventId>, cx: &Context) -> StoredTurn {
    let id = events.remove(0);
    let turn =
        StoredTurn::new(id, events, cx.now.max(state.chat.latest.next()).max(state.chat.answered_until));
    match state.chat.fold.clone().filter(|_| state.is_message_turn(&turn)) {
        Some(fold) => StoredTurn { carried: fold.events, folds: fold.times, ..turn },
        None => StoredTurn { answers_until: state.is_say(&turn).then_some(turn.at), ..turn },
    }
}

/// Writes the chat. One that did not exist can have come and gone since it was read, so it fences
/// nothing, and the events that it takes in hand are written with it.
pub(super) fn hold(state: &State, chat: Chat) -> Changes {
    let is_new = |id: &EventId| chat.version == Version::NONE && *id == state.id;
    let unfenced = state.events.values().filter(|record| record.fate == Fate::Waiting && is_new(&record.id));
    let mut changes = Changes { events: unfenced.cloned().collect(), ..Changes::default() };
    // An old worker knows nothing of the chat. Its own turn is kept from it by the new format.
    if let (Phase::Idle, Some(turn), Some(filed)) = (&state.chat.phase, chat.turn(), &state.filed)
        && filed.turn.id == turn.id
        && !turn.is_probe
        && (turn.begun_in_format_1 || chat.version == Version::NONE)
    {
        changes = put(state, turn.clone(), Standing::Queued);
    }
    Changes { chat: Some(chat), ..changes }
}

/// Gives the chat a turn that an earlier release has begun, and whose lease or wait is over.
pub(super) fn adopt(state: &State, turn: &StoredTurn, running: bool, cx: &Context) -> Changes {
    let turn = turn.clone();
    let phase = match running {
        true => Phase::Running { turn, lease_until: cx.now, worker: Version::NONE },
        false => Phase::BackingOff { turn, until: cx.now, receipt: String::new() },
    };
    hold(state, Chat { phase, ..state.chat.clone() })
}

/// Writes a turn and its events.
pub(super) fn put(state: &State, mut turn: StoredTurn, standing: Standing) -> Changes {
    let fate = match standing {
        Standing::Queued | Standing::Begun { .. } => Fate::Queued(turn.id.clone()),
        Standing::Dead => Fate::Dead(turn.id.clone()),
        Standing::Done(_, expires_at) => Fate::Done { turn: Some(turn.id.clone()), expires_at },
    };
    let events: Vec<_> = state.records(&turn).map(|record| record.with(fate.clone())).collect();
    if turn.lines.is_none() {
        let size = |lines: &Vec<Line>| serde_json::to_vec(lines).map_or(usize::MAX, |json| json.len());
        turn.lines = Some(Line::of_messages(&events)).filter(|lines| size(lines) <= MAX_LINES_BYTES);
    }
    Changes { events, turn: Some(TurnChange::Put(Filed { turn, standing }.into())), ..Changes::default() }
}

/// Files a turn that has ended.
pub(super) fn file(state: &State, mut chat: Chat, mut turn: StoredTurn, standing: Standing) -> Changes {
    if state.speaks(&turn) && state.group.is_conversation() {
        remember(&mut chat, &mut turn);
        chat.note_waiting(&turn, &standing);
    }
    Changes { chat: Some(chat), ..put(state, turn, standing) }
}

/// Tells the chat of a turn in which something was said.
pub(super) fn remember(chat: &mut Chat, turn: &mut StoredTurn) {
    chat.credit(turn);
    chat.recent.retain(|id| *id != turn.id);
    chat.recent.insert(0, turn.id.clone());
    chat.has_more |= chat.recent.len() > MAX_RECENT;
    chat.recent.truncate(MAX_RECENT);
}

/// Makes dead, each by itself, the pending events that have been damaged or have lost their turn.
pub(super) fn quarantine(state: &State) -> Option<Changes> {
    let is_running = |id: &EventId| state.chat.turn().is_some_and(|turn| turn.has(id));
    let dead = |record: &Record| match &record.fate {
        _ if is_running(&record.id) => None,
        Fate::Damaged { detail, pending: true } => {
            Some(record.with(Fate::Damaged { detail: detail.clone(), pending: false }))
        }
        Fate::Queued(turn)
            if record.id == state.id && !state.filed.as_ref().is_some_and(|it| it.turn.has(&record.id)) =>
        {
            Some(record.with(Fate::Dead(turn.clone())))
        }
        _ => None,
    };
    let events: Vec<_> = state.events.values().filter_map(dead).collect();
    if events.is_empty() {
        return None;
    }
    let notes: Vec<_> = events.iter().map(|record| Note::Damaged(record.id.clone())).collect();
    let mut chat = state.chat.clone();
    chat.ungather(|id| events.iter().any(|record| record.id == *id));
    Some(Changes { events, notes, ..Changes::of_chat(chat) })
}
