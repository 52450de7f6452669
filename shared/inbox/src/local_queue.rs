//! A FIFO queue with groups, in memory.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, VecDeque};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout, timeout_at};

use crate::ids::GroupId;
use crate::ports::{Fault, Queue, Receiver};
use crate::rules::Verdict;
use crate::ticket::{Received, Ticket};

const LONG_POLL: Duration = Duration::from_secs(1);

/// The queue of `serve`. It has one consumer, which settles every message that it takes, so there
/// is no visibility timeout and no count of receives.
#[derive(Default)]
pub struct LocalQueue {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    /// No group here is empty.
    groups: HashMap<GroupId, VecDeque<Ticket>>,
    /// The groups whose first ticket is not out, by when it is due.
    due: BinaryHeap<Reverse<(Instant, GroupId)>>,
}

/// The clock never repeats, and the id of an event is safe to keep.
fn message_id(ticket: &Ticket) -> String {
    format!("{} {}", ticket.issued_at.0, ticket.id)
}

impl LocalQueue {
    /// The next ticket that is due, whenever that is. Nothing is lost if this is cancelled.
    pub async fn next(&self) -> Received {
        loop {
            match self.take() {
                Ok(message) => return message,
                Err(Some(due)) => _ = timeout_at(due, self.changed.notified()).await,
                Err(None) => self.changed.notified().await,
            }
        }
    }

    /// A ticket that waits holds its group, and its dead letter is the record itself.
    pub async fn settle(&self, message: &Received, verdict: Verdict) {
        let _ = match verdict {
            Verdict::Delete | Verdict::Bury => self.delete(message).await,
            Verdict::Wait(wait) | Verdict::Retry(wait) => self.postpone(message, wait).await,
        };
    }

    /// Whether it holds no ticket.
    pub fn is_empty(&self) -> bool {
        self.state.lock().groups.is_empty()
    }

    fn schedule(&self, state: &mut State, group: &GroupId, wait: Duration) {
        state.due.push(Reverse((Instant::now() + wait, group.clone())));
        self.changed.notify_one();
    }

    /// A ticket that is due, or else when the next one will be.
    fn take(&self) -> Result<Received, Option<Instant>> {
        let mut state = self.state.lock();
        let Reverse((_, group)) = match state.due.peek() {
            Some(Reverse((at, _))) if *at <= Instant::now() => state.due.pop().ok_or(None)?,
            next => return Err(next.map(|Reverse((at, _))| *at)),
        };
        let ticket = &state.groups[&group][0];
        let message_id = message_id(ticket);
        Ok(Received { body: ticket.encode(), group, receipt: message_id.clone(), message_id })
    }
}

#[async_trait]
impl Queue for LocalQueue {
    async fn send(&self, group: &GroupId, ticket: &Ticket) -> Result<(), Fault> {
        let mut state = self.state.lock();
        if let Some(tickets) = state.groups.get_mut(group) {
            tickets.push_back(ticket.clone());
        } else {
            state.groups.insert(group.clone(), VecDeque::from([ticket.clone()]));
            self.schedule(&mut state, group, Duration::ZERO);
        }
        Ok(())
    }

    async fn wake(&self, receipt: &str) -> Result<(), Fault> {
        let mut state = self.state.lock();
        let State { groups, due } = &mut *state;
        let mut woken = None;
        due.retain(|Reverse((_, group))| {
            let is_it = message_id(&groups[group][0]) == receipt;
            woken = woken.take().or_else(|| is_it.then(|| group.clone()));
            !is_it
        });
        woken.inspect(|group| self.schedule(&mut state, group, Duration::ZERO));
        Ok(())
    }
}

#[async_trait]
impl Receiver for LocalQueue {
    async fn receive(&self, _: usize) -> Result<Vec<Received>, Fault> {
        Ok(timeout(LONG_POLL, self.next()).await.into_iter().collect())
    }

    async fn delete(&self, message: &Received) -> Result<(), Fault> {
        let mut state = self.state.lock();
        match state.groups.get_mut(&message.group) {
            Some(tickets) if tickets.len() > 1 => {
                tickets.pop_front();
                self.schedule(&mut state, &message.group, Duration::ZERO);
            }
            _ => _ = state.groups.remove(&message.group),
        }
        Ok(())
    }

    async fn postpone(&self, message: &Received, wait: Duration) -> Result<(), Fault> {
        self.schedule(&mut self.state.lock(), &message.group, wait);
        Ok(())
    }
}
