//! One attempt at a turn: count it, ask the handler, store its answer, finish.

use std::time::Duration;

use super::{Action, Changes, Context, Job, Note, State, Step, Verdict, failing, filing, quiet, sending};
use crate::failure::Failure;
use crate::handler::Answer;
use crate::ids::EventId;
use crate::model::{AgentState, Attempt, Chat, Fate, Outcome, Phase, ReplyPart, Stage, Standing, StoredTurn};
use crate::reply::Reply;
use crate::settings::SAVING;
use crate::time::Time;
use crate::transcript::Transcript;

const KEPT_ATTEMPTS: usize = 18;

/// One write fixes the turn's events, counts the attempt and takes the lease. That comes before
/// the handler, so that a crash counts too.
pub(super) fn begin(
    state: &State,
    job: &Job,
    turn: &StoredTurn,
    transcript: Option<&Transcript>,
    agent_state: Option<&AgentState>,
    cx: &Context,
) -> Step {
    let is_counted = state.turn_leased_to(job).is_some();
    if !is_counted && job.is_too_late(cx.now) {
        return Verdict::Retry(Duration::ZERO).into();
    }
    let mut chat = take(state, turn);
    transcript.inspect(|transcript| transcript.remember_recent(&mut chat));
    let mut step = quiet::before_attempt(state, &chat, turn, cx).unwrap_or_else(|| {
        let turn = if is_counted { turn.clone() } else { count(state, job, turn, cx) };
        if !turn.reply.is_empty() {
            return sending::send(state, chat, job, turn, Duration::ZERO, cx);
        }
        let ask = Action::Ask { attempt: turn.used, until: deadline(&turn, cx) - SAVING };
        let is_first = turn.attempts.len() == 1
            && state.event().is_some_and(|event| event.fate == Fate::Waiting && !event.noted);
        run(state, chat, job, turn, cx).noting(is_first.then_some(Note::Seen)).then(ask)
    });
    if step.changes.chat.is_some() && step.changes.agent_state.is_none() {
        step.changes.agent_state = agent_state.and_then(|it| it.renewed(cx.now, cx.timing.state_retention));
    }
    step
}

/// The chat, once nothing of this turn waits in it.
fn take(state: &State, turn: &StoredTurn) -> Chat {
    let mut chat = state.chat.clone();
    chat.echoes = None;
    chat.ungather(|id| turn.has(id));
    chat.fold.take_if(|fold| turn.carried.contains(&fold.turn));
    if !turn.is_probe {
        chat.unstrand(&turn.id);
    }
    if state.is_message_turn(turn) {
        chat.latest = chat.latest.max(turn.at);
    }
    chat
}

fn count(state: &State, job: &Job, turn: &StoredTurn, cx: &Context) -> StoredTurn {
    let mut turn = turn.clone();
    if turn.attempts.len() >= KEPT_ATTEMPTS {
        turn.attempts.remove(0);
    }
    turn.attempts.push(Attempt { at: cx.now, error: None });
    turn.used += 1;
    // A ticket that has work of its own left will not follow this turn to the dead-letter queue, and
    // a probed turn has its ticket there already. A spare of another event's displaces none.
    if is_own_ticket(state, &turn) && !turn.is_probe && (turn.has(&state.id) || turn.holder.is_none()) {
        turn.holder = Some(job.holder.clone());
    }
    turn
}

pub(super) fn is_own_ticket(state: &State, turn: &StoredTurn) -> bool {
    turn.has(&state.id) || state.is_settled()
}

/// Stores the turn under this worker's lease.
pub(super) fn run(state: &State, mut chat: Chat, job: &Job, turn: StoredTurn, cx: &Context) -> Changes {
    let must_end = deadline(&turn, cx);
    let lease_until = job.invocation.map_or(must_end, |invocation| invocation.end.max(must_end));
    chat.phase = Phase::Running { turn, lease_until, worker: job.worker };
    filing::hold(state, chat)
}

/// When the running attempt must have ended, its last write included.
pub(super) fn deadline(turn: &StoredTurn, cx: &Context) -> Time {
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
    let turn = if turn.attempts.is_empty() { &alone } else { turn };
    let (chat, turn) = (take(state, turn), count(state, job, turn, cx));
    failing::fail(state, chat, turn, failure, cx.timing.retry_base, &job.receipt, cx).0.then(Action::Restart)
}

pub(super) fn answered(
    state: &State,
    job: &Job,
    turn: &StoredTurn,
    answer: &Result<Answer, Failure>,
    cx: &Context,
) -> Step {
    let finish = |outcome| finish(state, state.chat.clone(), turn.clone(), outcome, cx);
    let failed = |failure: &Failure| failing::failed(state, job, turn.clone(), failure, cx);
    match answer {
        Err(failure) => failed(failure),
        Ok(answer) if !state.speaks(turn) => {
            let says_something =
                |reply: &Reply| reply.hands_off || reply.state.is_some() || reply.parts() != Ok(Vec::new());
            let is_dropped = matches!(answer, Answer::Reply(reply) if says_something(reply));
            let Step { changes, action } = finish(Outcome::Silent);
            changes.noting(is_dropped.then(|| Note::ReplyDropped(turn.id.clone()))).then(action)
        }
        Ok(Answer::Unrecognized(start)) => finish(Outcome::Unrecognized(start.clone())),
        Ok(Answer::NoAgent) => finish(Outcome::NoAgent),
        Ok(Answer::Reply(reply)) => match reply.parts() {
            Err(failure) => failed(&failure),
            Ok(parts) if state.group.is_conversation() => replied(state, job, turn, reply, parts, cx),
            Ok(parts) if parts.is_empty() && !reply.hands_off => finish(Outcome::Silent),
            Ok(_) => failed(&Failure::give_up("the message names no chat to reply to").class("no chat")),
        },
    }
}

/// One write stores the answer and its state, unless both are dropped.
fn replied(
    state: &State,
    job: &Job,
    turn: &StoredTurn,
    reply: &Reply,
    parts: Vec<ReplyPart>,
    cx: &Context,
) -> Step {
    let mut turn = StoredTurn {
        reply: parts.into_iter().map(|part| ReplyPart { generation: turn.generation, ..part }).collect(),
        is_draft: reply.is_draft,
        hands_off: reply.hands_off,
        ..turn.clone()
    };
    let chat = state.chat.clone();
    let mut step = quiet::before_reply(state, &chat, &turn, reply.state.is_some(), cx).unwrap_or_else(|| {
        if turn.reply.is_empty() {
            return finish(state, chat, turn, Outcome::Silent, cx);
        }
        // If this very write has been made before, and its answer lost, what is read is its own state.
        let before = state.ahead.as_ref().and_then(|ahead| ahead.agent_state.clone());
        turn.state_before = turn.state_before.take().or(before);
        sending::send(state, chat, job, turn, Duration::ZERO, cx)
    });
    if step.changes.chat.is_some() && step.changes.outcome() != Some(&Outcome::Folded) {
        let new = |value| AgentState::new(value, cx.now, cx.timing.state_retention);
        step.changes.agent_state = reply.state.as_ref().map(new);
    }
    step
}

pub(super) fn finish(
    state: &State,
    mut chat: Chat,
    mut turn: StoredTurn,
    outcome: Outcome,
    cx: &Context,
) -> Step {
    let verdict = if turn.has(&state.id) { Verdict::Delete } else { Verdict::Wait(Duration::ZERO) };
    let is_message = state.is_message_turn(&turn);
    let name = is_message.then(|| outcome.as_str());
    let note = Note::Done { events: turn.events().cloned().collect(), attempt: turn.used, outcome: name };
    if std::mem::take(&mut turn.is_probe) {
        chat.dead = chat.dead.saturating_sub(is_message.into());
        chat.backlog.iter_mut().for_each(|backlog| backlog.stage = Stage::Released);
        chat.unstrand(&turn.id);
    }
    // What a person said while its messages waited out an outage does not answer its call for one.
    if turn.hands_off && turn.at == chat.latest {
        turn.at = turn.at.max(chat.answered_until);
        chat.latest = turn.at;
    }
    // A reply that is sent again has had its handoff.
    let paused = (turn.generation == 0).then(|| quiet::hand_off(&mut chat, &turn, cx)).flatten();
    (turn.holder, turn.state_before, turn.is_draft, turn.evidence, turn.text_mark) = Default::default();
    let done = Standing::Done(outcome, cx.expiry());
    filing::file(state, chat.idle(), turn, done).noting(note).noting(paused).then(verdict)
}
