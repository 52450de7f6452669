//! Doing what the rules have decided.

use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::Worker;
use super::memory::Reservation;
use crate::chunks::read_body;
use crate::event::Event;
use crate::failure::Failure;
use crate::handler::{Answer, Handler, Turn};
use crate::model::{Record, Report, StoredTurn};
use crate::ports::{Fault, Unsent};
use crate::reply::idempotency_key;
use crate::rules::{Action, Input, State, Verdict};
use crate::{log, read};

/// How soon a turn that found no room in memory looks again.
const MEMORY_POLL: Duration = Duration::from_millis(100);

pub(super) enum Acted {
    Ended(Verdict),
    Restart,
    Gave(Box<Input>),
}

impl From<Input> for Acted {
    fn from(input: Input) -> Self {
        Self::Gave(Box::new(input))
    }
}

/// What an attempt needs besides the stored turn.
pub(super) struct Request<'a> {
    /// Until the handler has been given it.
    turn: Option<Turn>,
    chat: String,
    /// Of the first event. The reply's keys begin with it.
    message_id: Option<String>,
    _memory: Reservation<'a>,
}

impl<H: Handler> Worker<H> {
    pub(super) async fn act<'a>(
        &'a self,
        action: Action,
        state: &State,
        request: &mut Option<Request<'a>>,
    ) -> Result<Acted, Fault> {
        const PREPARED: &str = "the rules prepare an attempt before they begin it";
        let input = match action {
            Action::End(verdict) => return Ok(Acted::Ended(verdict)),
            Action::Restart => return Ok(Acted::Restart),
            Action::Prepare(turn) => return self.prepare(state, *turn, request).await,
            Action::Look { since } => {
                Input::Looked { next: read::next_message(&self.inbox, state, since).await? }
            }
            Action::ReadReport => {
                let report = Report::of(state.event().expect("a report is an event"));
                let (transcript, erasure) = tokio::try_join!(
                    read::for_report(&self.inbox, state, &report),
                    self.inbox.erasure(&state.group)
                )?;
                Input::Report { report, transcript, erasure }
            }
            Action::Ask { attempt, until } => {
                let limit = self.timing.handler_timeout.min(until.since(self.inbox.now()));
                let turn = request.as_mut().and_then(|request| request.turn.take()).expect(PREPARED);
                Input::Answered(self.ask(Turn { attempt, ..turn }, limit).await)
            }
            Action::Send { index, throttled, until } => {
                let limit = until.since(self.inbox.now());
                let (request, turn) = request.as_ref().zip(state.chat.turn()).expect(PREPARED);
                let key = idempotency_key(turn, request.message_id.as_deref(), index);
                let timed_out = || Failure::retry("the attempt ran out of time").class("send timed out");
                let sent =
                    timeout(limit, self.sender.send(&request.chat, &turn.reply[index].text, &key)).await;
                Input::Sent {
                    index,
                    throttled,
                    result: sent.unwrap_or_else(|_| Err(Unsent::Unconfirmed(timed_out()))),
                }
            }
            Action::Sleep { wait, throttled } => {
                sleep(wait).await;
                Input::Slept { throttled }
            }
        };
        Ok(input.into())
    }

    async fn prepare<'a>(
        &'a self,
        state: &State,
        turn: StoredTurn,
        request: &mut Option<Request<'a>>,
    ) -> Result<Acted, Fault> {
        *request = None;
        let Some(memory) = self.memory.reserve(state.records(&turn).map(Record::json_bytes).sum()) else {
            return Ok(Acted::Ended(Verdict::Wait(MEMORY_POLL)));
        };
        let mut events = Vec::new();
        for record in state.records(&turn).collect::<Vec<_>>() {
            let failure = match read_body(&self.inbox, record).await?.map(|body| Event::parse(&body)) {
                Some(Ok(event)) => {
                    events.push((event.created_at.unwrap_or(record.received_at), record.received_at, event));
                    continue;
                }
                Some(Err(why)) if record.kind.is_empty() => Failure::give_up(why).class("unreadable"),
                Some(Err(why)) => Failure::give_up(format!("in {}, {why}", record.id)).class("damaged"),
                None => Failure::give_up(format!("a chunk of {} is missing", record.id)).class("damaged"),
            };
            return Ok(Input::Unreadable { event: record.id.clone(), turn, failure }.into());
        }
        let message_id = events[0].2.message().and_then(|message| message.id.clone());
        events.sort_by_key(|(written_at, arrival, _)| (*written_at, *arrival));
        let written_at = events[events.len() - 1].0;
        let mut asked = Turn::new(turn.id.clone(), events.into_iter().map(|(.., event)| event).collect());
        asked.replay = turn.was_dead;

        let mut transcript = None;
        if turn.reply.is_empty() && asked.is_message() && asked.chat.is_some() {
            let said =
                read::for_attempt(&self.inbox, state, &turn, written_at, self.timing.retention).await?;
            [asked.history, asked.newer] = transcript.insert(said).around(&turn, written_at);
        }
        let chat = asked.chat.clone().unwrap_or_default();
        *request = Some(Request { turn: Some(asked), chat, message_id, _memory: memory });
        Ok(Input::Prepared { turn, transcript }.into())
    }

    async fn ask(&self, turn: Turn, limit: Duration) -> Result<Answer, Failure> {
        let timed_out = || Failure::retry(format!("no answer within {limit:?}")).class("timed out");
        if limit.is_zero() {
            return Err(timed_out());
        }
        // A task of its own contains a panic, and dropping the set stops a handler that hangs.
        let (mut task, handler) = (JoinSet::new(), self.handler.clone());
        task.spawn(log::about(turn.id.clone(), async move { handler.answer(turn).await }));
        match timeout(limit, task.join_next()).await {
            Ok(Some(ended)) => ended.unwrap_or_else(|panic| Err(Failure::retry(panic).class("panicked"))),
            _ => Err(timed_out()),
        }
    }
}
