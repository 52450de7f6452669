//! What happens to a ticket.

mod admit;
mod attempt;
mod batch;
mod burst;
pub(crate) mod history;
mod memory;

use std::sync::Arc;
use std::time::Duration;

use tracing::{error, warn};

use self::burst::Gathered;
use self::memory::Memory;
use crate::handler::Handler;
use crate::ids::mark;
use crate::inbox::PATIENCE;
use crate::ports::{Fault, Sender};
use crate::record::{Holder, Record};
use crate::settings::Timing;
use crate::ticket::{Received, Ticket};
use crate::time::Time;
use crate::{Inbox, log};

/// How often one ticket starts over because another writer got in first.
const MAX_CONFLICTS: usize = 8;

/// How soon a turn that found no room in memory looks again.
const MEMORY_POLL: Duration = Duration::from_millis(100);

/// What is to become of a ticket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It has done its job, or is a spare.
    Delete,
    /// It is early. This is no failure, so on SQS it should not cost one of the six receives.
    Wait(Duration),
    /// Hand it back, to be tried again after this long.
    Retry(Duration),
    /// Its turn is dead: it belongs in the dead-letter queue.
    Bury,
}

/// The time that an invocation has.
#[derive(Clone, Copy, Debug)]
pub struct Invocation {
    /// No attempt begins after this, since it might not get its full time.
    last_start: Time,
    /// When the process is stopped.
    end: Time,
}

/// A ticket in a worker's hands.
struct Job {
    ticket: Ticket,
    holder: Holder,
    invocation: Option<Invocation>,
}

impl Job {
    fn is_too_late(&self, now: Time) -> bool {
        self.invocation.is_some_and(|invocation| now > invocation.last_start)
    }
}

/// Turns tickets into turns, and answers into sent replies.
pub struct Worker<H> {
    /// The back end.
    pub inbox: Inbox,
    /// The bot.
    pub handler: Arc<H>,
    /// The way to customers.
    pub sender: Arc<dyn Sender>,
    /// Windows, waits and limits.
    pub timing: Timing,
    memory: Memory,
}

impl<H: Handler> Worker<H> {
    /// A worker with no turn running.
    pub fn new(inbox: Inbox, handler: Arc<H>, sender: Arc<dyn Sender>, timing: Timing) -> Self {
        Self { inbox, handler, sender, timing, memory: Memory::default() }
    }

    /// Does whatever a ticket calls for. `invocation` is `None` in a process with no time limit.
    pub async fn work(&self, message: &Received, invocation: Option<Invocation>) -> Verdict {
        let ticket = match Ticket::decode(&message.body) {
            Ok(ticket) => ticket,
            Err(fault) => {
                error!(message_id = message.message_id, cause = %fault, "ticket not understood");
                return Verdict::Bury;
            }
        };
        let holder = Holder { ticket: ticket.mark(), message: mark(&message.message_id) };
        let job = Job { ticket, holder, invocation };
        // Six receives must outlast an outage of the store, so each waits for as long as it can.
        let give_up_at =
            invocation.map_or(self.inbox.now() + PATIENCE, |invocation| invocation.last_start - PATIENCE);
        let mut fault = Fault::Conflict;
        for _ in 0..MAX_CONFLICTS {
            match self.inbox.patiently(give_up_at, || self.advance(&job)).await {
                Ok(verdict) => return verdict,
                Err(Fault::Conflict) => {}
                Err(other) => {
                    fault = other;
                    break;
                }
            }
        }
        error!(event_id = job.ticket.id.as_str(), cause = %fault, "ticket handed back");
        Verdict::Retry(self.timing.retry_base * if invocation.is_some() { 6 } else { 1 })
    }

    /// Takes the ticket's turn from the state it is in to its next resting place.
    async fn advance(&self, job: &Job) -> Result<Verdict, Fault> {
        let Some(mut turn) = self.inbox.turn(&job.ticket.id).await? else {
            warn!(event_id = job.ticket.id.as_str(), "no record for this ticket");
            return Ok(Verdict::Delete);
        };
        if let Some(verdict) = self.admit(&mut turn, job).await? {
            return Ok(verdict);
        }

        // Everything is read before the attempt is counted, so a slow store costs no attempt.
        let forming = turn.leader.is_waiting();
        let mut recent = Vec::new();
        if forming {
            match self.gather(&turn.leader).await? {
                Gathered::Open(wait) => return Ok(Verdict::Wait(wait)),
                Gathered::Closed(members) => {
                    recent = self.recent(&turn.leader).await?;
                    turn.form(members, recent.first().cloned());
                }
            }
        }
        let Some(_memory) = self.memory.reserve(turn.records().map(Record::json_bytes).sum()) else {
            return Ok(Verdict::Wait(MEMORY_POLL));
        };
        let history = self.history(&turn.leader, &recent).await?;
        let recent =
            forming.then(|| history.recent_after(&turn, self.inbox.now() + self.timing.retention)).flatten();
        let input = self.read_events(&turn).await?;

        // One write fixes the members, counts the attempt and takes the lease.
        let now = self.inbox.now();
        if job.is_too_late(now) {
            return Ok(Verdict::Retry(Duration::ZERO));
        }
        let must_end = now + self.timing.attempt();
        let lease_until = job.invocation.map_or(must_end, |invocation| invocation.end.max(must_end));
        turn.begin(job.holder.clone(), now, lease_until);
        self.inbox.save_by(&mut turn, recent.as_ref(), now + PATIENCE).await?;

        match self.attempt(&mut turn, input, history.entries, must_end).await? {
            Ok(()) => {
                turn.finish(self.inbox.now(), self.timing.retention);
                self.inbox.save_by(&mut turn, None, must_end).await?;
                log::finished(&turn, self.inbox.now());
                Ok(Verdict::Delete)
            }
            Err(failure) => {
                let wait = self.inbox.fail(&mut turn, &failure, self.timing.retry_base, must_end).await?;
                Ok(wait.map_or(Verdict::Bury, Verdict::Retry))
            }
        }
    }
}
