//! Sending a stored reply, part by part.

use std::time::Duration;

use super::{Action, Context, Job, Note, State, Step, attempt, failing, quiet};
use crate::failure::Next;
use crate::ids::mark;
use crate::model::{Chat, Delivery, Echoes, Line, Outcome, ReplyPart, StoredTurn};
use crate::ports::Unsent;
use crate::settings::SAVING;

/// How long one part waits for whasp's throttle before that is a failed attempt.
const MAX_THROTTLE: Duration = Duration::from_secs(10);

/// A write comes before each send. It stores the reply or the last send, and proves that we still
/// hold the turn.
pub(super) fn send(
    state: &State,
    chat: Chat,
    job: &Job,
    mut turn: StoredTurn,
    throttled: Duration,
    cx: &Context,
) -> Step {
    let Some(index) = turn.reply.iter().position(ReplyPart::is_due) else {
        let outcome = turn.undelivered().unwrap_or(Outcome::Replied);
        return attempt::finish(state, chat, turn, outcome, cx);
    };
    let delivery = &mut turn.reply[index].delivery;
    *delivery = Delivery::Sending {
        again: matches!(delivery, Delivery::Unconfirmed | Delivery::Sending { again: true }),
    };
    let until = attempt::deadline(&turn, cx) - SAVING;
    attempt::run(state, chat, job, turn, cx).then(Action::Send { index, throttled, until })
}

pub(super) fn sent(
    state: &State,
    job: &Job,
    turn: &StoredTurn,
    index: usize,
    throttled: Duration,
    result: &Result<Option<String>, Unsent>,
    cx: &Context,
) -> Step {
    let (time_left, mut turn) = ((attempt::deadline(turn, cx) - SAVING).since(cx.now), turn.clone());
    let failure = match result {
        Ok(id) => {
            let mut chat = state.chat.clone();
            // With its first part, since the customer has that even if the turn goes on to die.
            if state.is_message_turn(&turn) && !turn.has_sent() {
                chat.pace.count(cx.timing.reply_limit, turn.text_mark.take(), cx.now);
            }
            let part = &mut turn.reply[index];
            (part.delivery, part.id) = (Delivery::Sent(cx.now), id.as_deref().map(Line::id));
            (turn.is_draft, turn.state_before) = (false, None);
            let ids: Vec<_> = turn.reply.iter().filter_map(|part| part.id.as_deref()).map(mark).collect();
            chat.echoes = (!job.wants_echoes && !ids.is_empty())
                .then_some(Echoes { ids, kept_for: cx.timing.retention.as_secs() });
            let note = Note::PartSent(turn.id.clone(), index);
            let mut step = send(state, chat, job, turn, Duration::ZERO, cx);
            step.changes.notes.insert(0, note);
            return step;
        }
        Err(Unsent::Unconfirmed(failure)) => return failing::failed(state, job, turn, failure, cx),
        Err(Unsent::Refused(failure)) => failure,
        Err(Unsent::Throttled(failure)) => {
            let asked = match failure.next {
                Next::Retry(asked) if !asked.is_zero() => asked,
                _ => Duration::from_secs(1),
            };
            if throttled + asked <= MAX_THROTTLE && asked + SAVING <= time_left {
                return Action::Sleep { wait: failing::jittered(asked, cx), throttled: throttled + asked }
                    .into();
            }
            failure
        }
    };
    failing::failed(state, job, refused(turn), failure, cx)
}

/// A reply that has begun is finished. One that has not may have been overtaken or paused meanwhile.
pub(super) fn slept(state: &State, job: &Job, turn: &StoredTurn, throttled: Duration, cx: &Context) -> Step {
    let turn = refused(turn.clone());
    let held = (!turn.has_sent()).then(|| quiet::before_reply(state, &state.chat, &turn, false, cx));
    held.flatten().unwrap_or_else(|| send(state, state.chat.clone(), job, turn, throttled, cx))
}

/// The turn, once it is certain that the send which was under way has sent nothing.
fn refused(mut turn: StoredTurn) -> StoredTurn {
    for part in &mut turn.reply {
        if let Delivery::Sending { again } = part.delivery {
            part.delivery = if again { Delivery::Unconfirmed } else { Delivery::Unsent };
        }
    }
    turn
}
