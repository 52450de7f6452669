//! One attempt at a turn: count it, ask the handler, store its reply, send it.

use std::time::Duration;

use super::{Action, Changes, Context, Job, Note, State, Step, Verdict, filing};
use crate::failure::{Failure, Next};
use crate::handler::Answer;
use crate::ids::EventId;
use crate::model::{
    Attempt, Chat, Delivery, Fate, Line, MAX_ATTEMPTS, Outcome, Phase, ReplyPart, Standing, StoredTurn,
};
use crate::ports::Unsent;
use crate::settings::SAVING;
use crate::text::cut;
use crate::time::Time;
use crate::transcript::Transcript;

const MAX_WAIT: Duration = Duration::from_secs(15 * 60);
/// How long one part waits for whasp's throttle before that is a failed attempt.
const MAX_THROTTLE: Duration = Duration::from_secs(10);
const KEPT_ATTEMPTS: usize = 18;
const MAX_ERROR_CHARS: usize = 600;

/// One write fixes the turn's events, counts the attempt and takes the lease. That comes before
/// the handler, so that a crash counts too.
pub(super) fn begin(
    state: &State,
    job: &Job,
    turn: &StoredTurn,
    transcript: Option<&Transcript>,
    cx: &Context,
) -> Step {
    let is_counted = state.turn_leased_to(job).is_some();
    if !is_counted && job.is_too_late(cx.now) {
        return Verdict::Retry(Duration::ZERO).into();
    }
    let (mut chat, turn) =
        if is_counted { (state.chat.clone(), turn.clone()) } else { count(state, job, turn, cx) };
    if let Some(transcript) = transcript {
        transcript.remember_recent(&mut chat);
    }
    if !turn.reply.is_empty() {
        return send_from(state, chat, job, turn, Duration::ZERO, cx);
    }
    let ask = Action::Ask { attempt: turn.used, until: deadline(&turn, cx) - SAVING };
    let is_first = turn.attempts.len() == 1
        && state.event().is_some_and(|event| event.fate == Fate::Waiting && !event.noted);
    run(state, chat, job, turn, cx).noting(is_first.then_some(Note::Seen)).then(ask)
}

fn count(state: &State, job: &Job, turn: &StoredTurn, cx: &Context) -> (Chat, StoredTurn) {
    let (mut chat, mut turn) = (state.chat.clone(), turn.clone());
    chat.ungather(|id| turn.has(id));
    if state.is_message_turn(&turn) {
        chat.latest = chat.latest.max(turn.at);
    }
    if turn.attempts.len() >= KEPT_ATTEMPTS {
        turn.attempts.remove(0);
    }
    turn.attempts.push(Attempt { at: cx.now, error: None });
    turn.used += 1;
    // A ticket that has work of its own left will not follow this turn to the dead-letter queue.
    if is_own_ticket(state, &turn) {
        turn.holder = Some(job.holder.clone());
    }
    (chat, turn)
}

fn is_own_ticket(state: &State, turn: &StoredTurn) -> bool {
    turn.has(&state.id) || state.is_settled()
}

/// Stores the turn under this worker's lease.
fn run(state: &State, mut chat: Chat, job: &Job, turn: StoredTurn, cx: &Context) -> Changes {
    let must_end = deadline(&turn, cx);
    let lease_until = job.invocation.map_or(must_end, |invocation| invocation.end.max(must_end));
    chat.phase = Phase::Running { turn, lease_until, worker: job.worker };
    filing::hold(state, chat)
}

/// When the running attempt must have ended, its last write included.
fn deadline(turn: &StoredTurn, cx: &Context) -> Time {
    turn.attempts.last().map_or(cx.now, |attempt| attempt.at) + cx.timing.attempt()
}

/// No retry makes an event readable. In a burst that has not yet begun, it dies alone.
pub(super) fn unreadable(
    state: &State,
    job: &Job,
    turn: &StoredTurn,
    event: &EventId,
    failure: &Failure,
    cx: &Context,
) -> Step {
    let alone = StoredTurn::new(event.clone(), Vec::new(), turn.at);
    let (chat, turn) = count(state, job, if turn.attempts.is_empty() { &alone } else { turn }, cx);
    fail(state, chat, turn, failure, cx.timing.retry_base, &job.receipt, cx).0.then(Action::Restart)
}

pub(super) fn answered(
    state: &State,
    job: &Job,
    turn: &StoredTurn,
    answer: &Result<Answer, Failure>,
    cx: &Context,
) -> Step {
    let is_message = state.is_message_turn(turn);
    let finish = |outcome| finish(state, state.chat.clone(), turn.clone(), outcome, cx);
    let parts = match answer {
        Ok(Answer::Reply(reply)) => reply.parts(),
        Ok(Answer::Unrecognized(start)) if is_message => return finish(Outcome::Unrecognized(start.clone())),
        Ok(Answer::NoAgent) if is_message => return finish(Outcome::NoAgent),
        Ok(_) => return finish(Outcome::Silent),
        Err(failure) => Err(failure.clone()),
    };
    let failure = match parts {
        Ok(parts) if parts.is_empty() => return finish(Outcome::Silent),
        _ if !is_message && answer.is_ok() => {
            let Step { changes, action } = finish(Outcome::Silent);
            return changes.noting(Note::ReplyDropped(turn.id.clone())).then(action);
        }
        Ok(_) if !state.group.is_conversation() => {
            Failure::give_up("the message names no chat to reply to").class("no chat")
        }
        Ok(parts) => {
            let part = |text| ReplyPart { text, generation: turn.generation, ..ReplyPart::default() };
            let turn = StoredTurn { reply: parts.into_iter().map(part).collect(), ..turn.clone() };
            return send_next(state, job, turn, Duration::ZERO, cx);
        }
        Err(failure) => failure,
    };
    failed(state, job, turn.clone(), &failure, cx)
}

pub(super) fn send_next(
    state: &State,
    job: &Job,
    turn: StoredTurn,
    throttled: Duration,
    cx: &Context,
) -> Step {
    send_from(state, state.chat.clone(), job, turn, throttled, cx)
}

/// A write comes before each send. It stores the reply or the last send, and proves that we still
/// hold the turn.
fn send_from(
    state: &State,
    chat: Chat,
    job: &Job,
    mut turn: StoredTurn,
    throttled: Duration,
    cx: &Context,
) -> Step {
    let is_due = |part: &ReplyPart| !matches!(part.delivery, Delivery::Sent(_) | Delivery::Failed(_));
    let Some(index) = turn.reply.iter().position(is_due) else {
        let outcome = turn.undelivered().unwrap_or(Outcome::Replied);
        return finish(state, chat, turn, outcome, cx);
    };
    let delivery = &mut turn.reply[index].delivery;
    *delivery = Delivery::Sending {
        again: matches!(delivery, Delivery::Unconfirmed | Delivery::Sending { again: true }),
    };
    let until = deadline(&turn, cx) - SAVING;
    run(state, chat, job, turn, cx).then(Action::Send { index, throttled, until })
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
    let (time_left, mut turn) = ((deadline(turn, cx) - SAVING).since(cx.now), turn.clone());
    let part = &mut turn.reply[index];
    let failure = match result {
        Ok(id) => {
            (part.delivery, part.id) = (Delivery::Sent(cx.now), id.as_deref().map(Line::id));
            let note = Note::PartSent(turn.id.clone(), index);
            let mut step = send_next(state, job, turn, Duration::ZERO, cx);
            step.changes.notes.insert(0, note);
            return step;
        }
        Err(Unsent::Unconfirmed(failure)) => return failed(state, job, turn, failure, cx),
        Err(Unsent::Refused(failure)) => failure,
        Err(Unsent::Throttled(failure)) => {
            let asked = match failure.next {
                Next::Retry(asked) if !asked.is_zero() => asked,
                _ => Duration::from_secs(1),
            };
            if throttled + asked <= MAX_THROTTLE && asked + SAVING <= time_left {
                return Action::Sleep { wait: jittered(asked, cx), throttled: throttled + asked }.into();
            }
            failure
        }
    };
    if part.delivery == (Delivery::Sending { again: false }) {
        part.delivery = Delivery::Unsent;
    }
    failed(state, job, turn, failure, cx)
}

fn finish(state: &State, chat: Chat, mut turn: StoredTurn, outcome: Outcome, cx: &Context) -> Step {
    let verdict = if turn.has(&state.id) { Verdict::Delete } else { Verdict::Wait(Duration::ZERO) };
    let name = state.is_message_turn(&turn).then(|| outcome.as_str());
    let note = Note::Done { events: turn.events().cloned().collect(), attempt: turn.used, outcome: name };
    turn.holder = None;
    filing::file(state, chat.idle(), turn, Standing::Done(outcome, cx.expiry())).noting(note).then(verdict)
}

fn failed(state: &State, job: &Job, turn: StoredTurn, failure: &Failure, cx: &Context) -> Step {
    let is_own = is_own_ticket(state, &turn);
    match fail(state, state.chat.clone(), turn, failure, cx.timing.retry_base, &job.receipt, cx) {
        (changes, Some(wait)) => changes.then(Verdict::Retry(wait)),
        (changes, None) if is_own => changes.then(Verdict::Bury),
        (changes, None) => changes.then(Verdict::Wait(Duration::ZERO)),
    }
}

/// Ends an attempt whose worker is gone.
pub(super) fn crashed(
    state: &State,
    turn: &StoredTurn,
    backs_off: bool,
    receipt: &str,
    cx: &Context,
) -> Changes {
    let failure = Failure::retry("the process ended or hung during the attempt").class("crashed");
    let base = if backs_off { cx.timing.retry_base } else { Duration::ZERO };
    fail(state, state.chat.clone(), turn.clone(), &failure, base, receipt, cx).0
}

/// Ends the running attempt. Also returns the wait before the next, or nothing if the turn is dead.
fn fail(
    state: &State,
    mut chat: Chat,
    mut turn: StoredTurn,
    failure: &Failure,
    base: Duration,
    receipt: &str,
    cx: &Context,
) -> (Changes, Option<Duration>) {
    if let Some(attempt) = turn.attempts.last_mut() {
        attempt.error = Some(cut(&failure.to_string(), MAX_ERROR_CHARS));
    }
    for part in turn.reply.iter_mut().filter(|part| matches!(part.delivery, Delivery::Sending { .. })) {
        part.delivery = Delivery::Unconfirmed;
    }
    let (attempt, cause) = (turn.used, failure.class);
    match failure.next {
        Next::Retry(at_least) if attempt < MAX_ATTEMPTS => {
            let usual = base * (1 << attempt.saturating_sub(1));
            let wait = jittered(usual.max(at_least).min(MAX_WAIT), cx).min(MAX_WAIT);
            let note = Note::Failed { turn: turn.id.clone(), attempt, cause, wait };
            chat.phase = Phase::BackingOff { turn, until: cx.now + wait, receipt: receipt.into() };
            (filing::hold(state, chat).noting(note), Some(wait))
        }
        _ => {
            let note = Note::Dead { events: turn.events().cloned().collect(), attempt, cause };
            turn.was_dead = true;
            chat.dead += u32::from(state.is_message_turn(&turn));
            (filing::file(state, chat.idle(), turn, Standing::Dead).noting(note), None)
        }
    }
}

/// Up to a fifth longer, so that turns which failed together do not come back together.
fn jittered(wait: Duration, cx: &Context) -> Duration {
    wait + wait.mul_f64(cx.random / 5.0)
}
