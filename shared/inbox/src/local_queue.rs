//! A FIFO queue with groups, in memory.

use std::collections::{BTreeSet, HashMap, VecDeque};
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
/// Where `due` has the tickets that have not failed, and those that have.
const FRESH: usize = 0;
const FAILED: usize = 1;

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
    due: [BTreeSet<(Instant, GroupId)>; 2],
}

impl State {
    fn hand_out(&self, group: GroupId) -> Received {
        let ticket = &self.groups[&group][0];
        let message_id = message_id(ticket);
        Received { body: ticket.encode(), group, receipt: message_id.clone(), message_id }
    }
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

    /// The ticket that came due last, of those that have not failed.
    pub(crate) fn newest(&self) -> Option<Received> {
        let mut state = self.state.lock();
        let now = (Instant::now(), GroupId::from_stored(char::MAX.into()));
        let entry = state.due[FRESH].range(..now).next_back()?.clone();
        state.due[FRESH].remove(&entry);
        Some(state.hand_out(entry.1))
    }

    /// Puts a ticket at the front of a group. That is only for a queue which has given out nothing yet.
    pub(crate) fn put_first(&self, group: GroupId, ticket: Ticket, due: Instant) {
        let mut state = self.state.lock();
        if !state.groups.contains_key(&group) {
            state.due[FRESH].insert((due, group.clone()));
        }
        state.groups.entry(group).or_insert_with(|| VecDeque::with_capacity(1)).push_front(ticket);
    }

    /// A ticket that waits holds its group, and its dead letter is the record itself.
    pub async fn settle(&self, message: &Received, verdict: Verdict) {
        match verdict {
            Verdict::Delete | Verdict::Bury => _ = self.delete(message).await,
            Verdict::Wait(wait) => _ = self.postpone(message, wait).await,
            Verdict::Retry(wait) => {
                self.state.lock().due[FAILED].insert((Instant::now() + wait, message.group.clone()));
                self.changed.notify_one();
            }
        }
    }

    /// Whether it holds no ticket.
    pub fn is_empty(&self) -> bool {
        self.state.lock().groups.is_empty()
    }

    fn schedule(&self, state: &mut State, group: &GroupId, wait: Duration) {
        state.due[FRESH].insert((Instant::now() + wait, group.clone()));
        self.changed.notify_one();
    }

    /// A ticket that is due, or else when the next one will be.
    fn take(&self) -> Result<Received, Option<Instant>> {
        let mut state = self.state.lock();
        let due =
            state.due.iter_mut().filter(|due| !due.is_empty()).min_by_key(|due| due.first().map(|it| it.0));
        let due = due.ok_or(None)?;
        let (_, group) = match due.first() {
            Some((at, _)) if *at > Instant::now() => return Err(Some(*at)),
            _ => due.pop_first().ok_or(None)?,
        };
        Ok(state.hand_out(group))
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
        let is_it = |(_, group): &(Instant, GroupId)| message_id(&groups[group][0]) == receipt;
        let woken = due.iter_mut().find_map(|due| due.extract_if(.., is_it).next());
        woken.inspect(|(_, group)| self.schedule(&mut state, group, Duration::ZERO));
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
