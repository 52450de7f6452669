//! A turn's events, as its handler gets them.

use std::time::Duration;

use super::{for_attempt, state_of};
use crate::chunks::read_body;
use crate::event::Event;
use crate::failure::Failure;
use crate::handler::Turn;
use crate::ids::EventId;
use crate::inbox::Inbox;
use crate::model::{Filed, Pace, Record};
use crate::ports::Fault;
use crate::time::Time;

/// A turn with no history or state yet.
pub(crate) struct Parsed {
    pub turn: Turn,
    /// Of its last message.
    pub written_at: Time,
    /// Of its first event.
    pub message_id: Option<String>,
    /// See [`Pace::mark`].
    pub text_mark: Option<String>,
}

/// An event, with when it was written and when it arrived.
async fn event(inbox: &Inbox, record: &Record) -> Result<Result<((Time, Time), Event), Failure>, Fault> {
    Ok(match read_body(inbox, record).await?.map(|body| Event::parse(&body)) {
        Some(Ok(event)) => Ok(((event.created_at.unwrap_or(record.received_at), record.received_at), event)),
        Some(Err(why)) if record.kind.is_empty() => Err(Failure::give_up(why).class("unreadable")),
        Some(Err(why)) => Err(Failure::give_up(format!("in {}, {why}", record.id)).class("damaged")),
        None => Err(Failure::give_up(format!("a chunk of {} is missing", record.id)).class("damaged")),
    })
}

/// Parses a turn's own events, of which there is at least one, and those folded into it. Otherwise
/// returns the first of its own that cannot be read.
pub(crate) async fn parse(
    inbox: &Inbox,
    id: &EventId,
    own: Vec<&Record>,
    carried: &[Record],
) -> Result<Result<Parsed, (EventId, Failure)>, Fault> {
    let (mut events, mut earlier) = (Vec::new(), Vec::new());
    for record in own {
        match event(inbox, record).await? {
            Ok(event) => events.push(event),
            Err(failure) => return Ok(Err((record.id.clone(), failure))),
        }
    }
    // One that has been erased since it was folded is left out.
    for record in carried {
        earlier.extend(event(inbox, record).await?);
    }
    let message_id = events[0].1.message().and_then(|message| message.id.clone());
    events.sort_by_key(|(times, _)| *times);
    earlier.sort_by_key(|(times, _)| *times);
    let (written_at, _) = events[events.len() - 1].0;
    let text_mark = Pace::mark(events.iter().map(|(_, event)| event.text()));
    let turn = Turn::new(id.clone(), earlier.into_iter().chain(events).map(|(_, event)| event).collect());
    Ok(Ok(Parsed { turn, written_at, message_id, text_mark }))
}

/// The turn that this message leads, with the history that it had, and what became of it. There is
/// none if it has not ended, or cannot be read.
pub async fn past_turn(
    inbox: &Inbox,
    record: &Record,
    retention: Duration,
) -> Result<Option<(Turn, Filed)>, Fault> {
    let state = state_of(inbox, record).await?;
    let Some(filed) = state.filed.clone().filter(|it| it.turn.id == record.id && state.is_settled()) else {
        return Ok(None);
    };
    let (own, carried): (Vec<_>, _) =
        (state.records(&filed.turn).collect(), inbox.records(&filed.turn.carried).await?);
    if own.is_empty() {
        return Ok(None);
    }
    let Ok(Parsed { mut turn, written_at, .. }) = parse(inbox, &record.id, own, &carried).await? else {
        return Ok(None);
    };
    let transcript = for_attempt(inbox, None, &state, &filed.turn, written_at, retention).await?;
    [turn.history, _] = transcript.around(&filed.turn, written_at);
    Ok(Some((turn, filed)))
}
