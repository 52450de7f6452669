//! The loop around the rules: read, decide, write, act.

mod act;
mod batch;
mod capacity;
mod memory;

use std::sync::Arc;
use std::time::Duration;

use backon::BackoffBuilder;
use tracing::error;

use self::act::{Acted, Request};
pub use self::capacity::{Capacity, Slot};
use self::memory::Memory;
use crate::commit::commit;
use crate::event::MESSAGE_SENT;
use crate::handler::Handler;
use crate::ids::mark;
use crate::inbox::{Inbox, STORE_BACKOFF, STORE_RETRY_TIME};
use crate::model::{Holder, Phase};
use crate::ports::{Fault, Sender, Version};
use crate::read::Recall;
use crate::rules::{Action, Context, Input, Invocation, Job, Note, State, Step, Verdict, decide};
use crate::settings::Timing;
use crate::ticket::{Received, Ticket};
use crate::unwanted::Announcer;
use crate::{catch_up, numbers, read};

/// Turns tickets into turns, and answers into sent replies.
pub struct Worker<H> {
    inbox: Inbox,
    handler: Arc<H>,
    sender: Arc<dyn Sender>,
    timing: Timing,
    memory: Memory,
    recall: Recall,
    announcer: Announcer,
}

/// A ticket on its way through the rules.
struct Run<'a> {
    job: Job,
    /// Nothing if it has to be read.
    state: Option<Box<State>>,
    input: Box<Input>,
    /// What the attempt needs, once that has been read.
    request: Option<Request<'a>>,
    /// Nothing on AWS, where Lambda decides how many turns run at once.
    slot: Option<Slot>,
}

impl<H: Handler> Worker<H> {
    /// A worker with no turn running.
    pub fn new(inbox: Inbox, handler: Arc<H>, sender: Arc<dyn Sender>, timing: Timing) -> Self {
        let (memory, recall, announcer) = Default::default();
        Self { inbox, handler, sender, timing, memory, recall, announcer }
    }

    /// Does whatever a ticket calls for, in a process that is the only worker. A slot is told how the
    /// agent and whasp bear the load.
    pub async fn work(&self, message: &Received, slot: Option<Slot>) -> Verdict {
        self.work_within(message, None, slot).await
    }

    async fn work_within(
        &self,
        message: &Received,
        invocation: Option<Invocation>,
        slot: Option<Slot>,
    ) -> Verdict {
        let ticket = match Ticket::decode(&message.body) {
            Ok(ticket) => ticket,
            Err(fault) => {
                error!(message_id = message.message_id, cause = %fault, "ticket not understood");
                return Verdict::Bury;
            }
        };
        let holder = Holder { ticket: ticket.mark(), message: mark(&message.message_id) };
        let (receipt, worker) = (message.receipt.clone(), Version::fresh());
        let wants_echoes = self.handler.wants(MESSAGE_SENT);
        let job = Job { by: ticket.by, holder, receipt, worker, wanted: true, wants_echoes, invocation };
        let mut run = Run { job, state: None, input: Box::new(Input::Ticket), request: None, slot };

        // Six receives must outlast an outage of the store, so each tries for as long as it can.
        let mut deadline =
            invocation.map_or(self.inbox.now() + STORE_RETRY_TIME, |it| it.last_start - STORE_RETRY_TIME);
        let mut pauses = STORE_BACKOFF.build();
        loop {
            let fault = match self.step(message, &ticket, &mut run).await {
                Ok(Some(verdict)) => return verdict,
                Ok(None) => {
                    // The result of an attempt is worth the whole of its lease.
                    if let Some(Phase::Running { lease_until, .. }) =
                        run.state.as_ref().map(|it| &it.chat.phase)
                    {
                        deadline = deadline.max(*lease_until - Duration::from_secs(2));
                    }
                    continue;
                }
                Err(fault) => fault,
            };
            if !fault.is_transient() || self.inbox.now() > deadline {
                error!(event_id = ticket.id.as_str(), cause = %fault, "ticket handed back");
                return Verdict::Retry(self.timing.retry_base * if invocation.is_some() { 6 } else { 1 });
            }
            run.slot.iter_mut().for_each(Slot::started);
            tokio::time::sleep(fault.pause(pauses.next().unwrap_or_default())).await;
            // What was read is out of date. What the handler or whasp said still holds.
            if !matches!(*run.input, Input::Answered(_) | Input::Sent { .. } | Input::Slept { .. }) {
                *run.input = Input::Ticket;
            }
        }
    }

    async fn step<'a>(
        &'a self,
        message: &Received,
        ticket: &Ticket,
        run: &mut Run<'a>,
    ) -> Result<Option<Verdict>, Fault> {
        // Boxed, like every read, so that a turn which waits for its agent holds no room for them.
        let (action, state) = Box::pin(self.advance(message, ticket, run)).await?;
        if let Action::Read(_) = action {
            run.state = Some(state);
            return Ok(None);
        }
        match self.act(action, &state, &mut run.request, run.slot.as_mut()).await? {
            Acted::Ended(verdict) => return Ok(Some(verdict)),
            Acted::Restart => {}
            Acted::Gave(input) => (run.input, run.state) = (input, Some(state)),
        }
        Ok(None)
    }

    /// Reads, decides and writes. Returns what is to be done next, and the state as it was written.
    async fn advance(
        &self,
        message: &Received,
        ticket: &Ticket,
        run: &mut Run<'_>,
    ) -> Result<(Action, Box<State>), Fault> {
        let mut state = match run.state.take() {
            Some(state) => state,
            None => Box::new(Box::pin(read::state(&self.inbox, &message.group, &ticket.id)).await?),
        };
        run.job.wanted = state.event().is_some_and(|event| self.handler.wants(&event.kind));
        let cx = Context::new(self.inbox.now(), self.timing);
        let Step { changes, action } = decide(&state, &run.job, &run.input, &cx);
        if let Action::Read(need) = action {
            Box::pin(read::more(&self.inbox, &mut state, need)).await?;
            return Ok((action, state));
        }
        if let Some(event) = state.event().filter(|_| changes.notes.contains(&Note::Seen)) {
            Box::pin(numbers::note(&self.inbox, event, self.timing.retention)).await?;
        }
        let declares_outage = changes.trouble.as_ref().is_some_and(|trouble| !trouble.to_strand.is_empty());
        let (before, turn) = (state.chat.version, changes.turn.clone());
        commit(&self.inbox, &mut state, changes, self.timing).await?;
        self.recall.follow(&state, before, turn);
        if declares_outage && state.chat.turn().is_none() {
            // If this fails, the monitor does it.
            let _ = Box::pin(catch_up::strand_earlier(&self.inbox, self.timing)).await;
        }
        (*run.input, state.ahead) = (Input::Ticket, None);
        if matches!(action, Action::Ask { .. }) {
            state.trouble = None;
        }
        Ok((action, state))
    }
}
