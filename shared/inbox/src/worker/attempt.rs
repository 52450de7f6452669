//! One attempt at a turn: ask the handler, store its reply, send it.

use std::time::Duration;

use tokio::task::{JoinError, JoinSet};
use tokio::time::timeout;
use tracing::{info, warn};

use super::Worker;
use crate::event::Event;
use crate::handler::{Failure, Handler, HistoryEntry, Next, Turn};
use crate::log;
use crate::ports::{Fault, Unsent};
use crate::reply::{Reply, idempotency_key};
use crate::settings::SAVING;
use crate::stored_turn::{StoredTurn, jittered};
use crate::time::Time;

/// How long one message waits for whasp's throttle before that is a failed attempt.
const MAX_THROTTLE: Duration = Duration::from_secs(10);

/// A turn's events, ready for the handler.
pub(super) struct Input {
    turn: Turn,
    /// The leader's message id, which the reply's keys are made of.
    message_id: Option<String>,
}

impl<H: Handler> Worker<H> {
    /// Reads the turn's bodies. The inner error is one that no retry will mend.
    pub(super) async fn read_events(&self, turn: &StoredTurn) -> Result<Result<Input, Failure>, Fault> {
        let mut events = Vec::new();
        for record in turn.records() {
            let event = match self.inbox.body(record).await? {
                Some(body) => Event::parse(&body).map_err(Failure::give_up),
                None => Err(Failure::give_up("a part of the body has been deleted")),
            };
            match event {
                Ok(event) => events.push((record.received_at, event)),
                Err(failure) => return Ok(Err(failure.class("unreadable"))),
            }
        }
        let message_id = events[0].1.message().and_then(|message| message.id.clone());
        events.sort_by_key(|(arrival, event)| (event.created_at.unwrap_or(*arrival), *arrival));
        let turn = Turn::new(turn.leader.id.clone(), events.into_iter().map(|(_, event)| event).collect());
        Ok(Ok(Input { turn, message_id }))
    }

    /// Runs an attempt that has been counted. The outer error is the store's, and ends the
    /// attempt with no outcome; that is also how a worker learns that it has been fenced.
    pub(super) async fn attempt(
        &self,
        stored: &mut StoredTurn,
        input: Result<Input, Failure>,
        history: Vec<HistoryEntry>,
        must_end: Time,
    ) -> Result<Result<(), Failure>, Fault> {
        let Input { mut turn, message_id } = match input {
            Ok(input) => input,
            Err(failure) => return Ok(Err(failure)),
        };
        (turn.attempt, turn.history) = (stored.attempts(), history);
        let (id, chat) = (turn.id.clone(), turn.chat.clone().unwrap_or_default());
        let time_left = || (must_end - SAVING).since(self.inbox.now());

        if stored.reply().is_empty() {
            match self.ask(turn, time_left()).await {
                Ok(parts) if parts.is_empty() => return Ok(Ok(())),
                Ok(parts) => stored.store_reply(parts),
                Err(failure) => return Ok(Err(failure)),
            }
        }

        let mut throttled = Duration::ZERO;
        while let Some(index) = stored.reply().iter().position(|part| part.sent_at.is_none()) {
            let unconfirmed_before = std::mem::replace(&mut stored.part(index).unconfirmed, true);
            // Before each send: it stores the reply or the last send, and proves we still hold the turn.
            self.inbox.save_by(stored, None, must_end).await?;
            let (part, key) = (stored.part(index), idempotency_key(&id, message_id.as_deref(), index));
            match timeout(time_left(), self.sender.send(&chat, &part.text, &key)).await {
                Ok(Ok(())) => (part.sent_at, part.unconfirmed) = (Some(self.inbox.now()), false),
                Ok(Err(Unsent::Refused(failure))) => {
                    part.unconfirmed = unconfirmed_before;
                    return Ok(Err(failure));
                }
                Ok(Err(Unsent::Throttled(failure))) => {
                    part.unconfirmed = unconfirmed_before;
                    let wait = match failure.next {
                        Next::Retry(asked) if !asked.is_zero() => asked,
                        _ => Duration::from_secs(1),
                    };
                    throttled += wait;
                    if throttled > MAX_THROTTLE || wait + SAVING > time_left() {
                        return Ok(Err(failure));
                    }
                    tokio::time::sleep(jittered(wait)).await;
                    continue;
                }
                Ok(Err(Unsent::Unconfirmed(failure))) => return Ok(Err(failure)),
                Err(_) => {
                    return Ok(Err(Failure::retry("the attempt ran out of time").class("send timed out")));
                }
            }
            throttled = Duration::ZERO;
            info!(event_id = id.as_str(), part = index + 1, "reply sent");
        }
        Ok(Ok(()))
    }

    /// The messages that the handler wants sent.
    async fn ask(&self, turn: Turn, time_left: Duration) -> Result<Vec<String>, Failure> {
        let (id, is_message, has_chat) = (turn.id.clone(), turn.is_message(), turn.chat.is_some());
        log::notices(&turn);
        let parts = self.call_handler(turn, self.timing.handler_timeout.min(time_left)).await?.parts();
        if parts.as_ref().is_ok_and(Vec::is_empty) || (is_message && has_chat) {
            parts
        } else if is_message {
            Err(Failure::give_up("the message names no chat to reply to").class("no chat"))
        } else {
            warn!(event_id = id.as_str(), "reply dropped: only a customer's message is answered");
            Ok(Vec::new())
        }
    }

    async fn call_handler(&self, turn: Turn, limit: Duration) -> Result<Reply, Failure> {
        let timed_out = || Failure::retry(format!("no answer within {limit:?}")).class("timed out");
        if limit.is_zero() {
            return Err(timed_out());
        }
        // A task of its own contains a panic, and dropping the set stops a handler that hangs.
        let mut task = JoinSet::new();
        let handler = self.handler.clone();
        task.spawn(log::about(turn.id.clone(), async move { handler.handle(turn).await }));
        match timeout(limit, task.join_next()).await {
            Ok(Some(ended)) => ended.unwrap_or_else(|error| Err(panicked(&error))),
            _ => Err(timed_out()),
        }
    }
}

fn panicked(error: &JoinError) -> Failure {
    Failure::retry(error).class("panicked")
}
