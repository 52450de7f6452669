//! One invocation's batch of tickets, from a queue that counts every receive.

use std::time::Duration;

use futures_util::future::join_all;
use tracing::warn;

use super::Worker;
use crate::handler::Handler;
use crate::ids::EventId;
use crate::inbox::{STORE_RETRY_TIME, by_group};
use crate::ports::Receiver;
use crate::rules::{Invocation, Verdict};
use crate::ticket::{Received, Ticket};
use crate::time::Time;

impl<H: Handler> Worker<H> {
    /// Works through a batch, groups side by side, in a process that is stopped at `end`.
    /// Returns the messages that must stay on the queue; the caller deletes the others.
    pub async fn work_batch(&self, batch: Vec<Received>, queue: &dyn Receiver, end: Time) -> Vec<Received> {
        // A function whose timeout was set too short by hand must still get its first attempt.
        let burst_over = self.inbox.now() + self.timing.burst_max_wait + STORE_RETRY_TIME;
        let invocation = Invocation { last_start: (end - self.timing.attempt()).max(burst_over), end };
        self.announcer.renew(&self.inbox, &*self.handler, self.timing.retention).await;
        let groups = by_group(batch, |message| message.group.clone());
        join_all(groups.into_iter().map(|group| self.work_group(group, queue, invocation))).await.concat()
    }

    async fn work_group(
        &self,
        mut group: Vec<Received>,
        queue: &dyn Receiver,
        invocation: Invocation,
    ) -> Vec<Received> {
        for index in 0..group.len() {
            let Some(wait) = self.settle(&group[index], invocation).await else { continue };
            // The tickets behind it go back untried, or they would overtake it.
            let kept = group.split_off(index);
            for message in &kept {
                if let Err(fault) = queue.postpone(message, wait).await {
                    let id = Ticket::decode(&message.body).ok().map(|ticket| ticket.id);
                    warn!(event_id = id.as_ref().map(EventId::as_str), cause = %fault, "the ticket returns after the visibility timeout");
                }
            }
            return kept;
        }
        Vec::new()
    }

    /// How long to hand the ticket back for, unless it can be deleted.
    async fn settle(&self, message: &Received, invocation: Invocation) -> Option<Duration> {
        loop {
            match self.work_within(message, Some(invocation), None).await {
                Verdict::Delete => return None,
                // Six receives leave no slack for handing a ticket back just to wait.
                Verdict::Wait(wait) if self.inbox.now() + wait < invocation.last_start => {
                    tokio::time::sleep(wait).await
                }
                Verdict::Wait(wait) | Verdict::Retry(wait) => return Some(wait),
                // Only SQS can move a ticket to the dead-letter queue, once its receives are spent.
                Verdict::Bury => return Some(Duration::ZERO),
            }
        }
    }
}
