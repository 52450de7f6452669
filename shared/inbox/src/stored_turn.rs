//! The records of one turn, and every change of state that they go through together.
//!
//! These changes are pure. [`Inbox::save`](crate::Inbox::save) makes one durable.

use std::time::Duration;

use crate::handler::{Failure, Next};
use crate::ids::EventId;
use crate::record::{Attempt, Holder, MAX_ATTEMPTS, Progress, Record, ReplyPart, Role, Status};
use crate::text::cut;
use crate::time::Time;

const MAX_WAIT: Duration = Duration::from_secs(15 * 60);
const KEPT_ATTEMPTS: usize = 18;
const MAX_ERROR_CHARS: usize = 600;

/// A turn's leader and members.
#[derive(Clone, Debug)]
pub struct StoredTurn {
    /// The record that gives the turn its id and keeps its progress.
    pub leader: Record,
    /// The rest of the burst.
    pub members: Vec<Record>,
    /// Whether the members have changed since they were read or saved.
    pub(crate) members_changed: bool,
}

impl StoredTurn {
    pub(crate) fn new(leader: Record, members: Vec<Record>) -> Self {
        Self { leader, members, members_changed: false }
    }

    /// The leader, then the members.
    pub fn records(&self) -> impl Iterator<Item = &Record> {
        std::iter::once(&self.leader).chain(&self.members)
    }

    /// The stored reply, if there is one.
    pub fn reply(&self) -> &[ReplyPart] {
        self.leader.progress().map_or(&[], |progress| &progress.reply)
    }

    /// The attempts begun since the turn was formed or last replayed.
    pub fn attempts(&self) -> u32 {
        self.leader.progress().map_or(0, |progress| progress.used)
    }

    fn progress(&mut self) -> &mut Progress {
        match &mut self.leader.detail.role {
            Role::Leader(progress) => progress,
            _ => unreachable!("a turn is formed before anything else happens to it"),
        }
    }

    fn change_all(&mut self, change: impl FnMut(&mut Record)) {
        self.members_changed = true;
        std::iter::once(&mut self.leader).chain(&mut self.members).for_each(change);
    }

    fn set_status(&mut self, status: Status, expires_at: Option<Time>) {
        self.change_all(|record| (record.status, record.expires_at) = (status, expires_at));
    }

    /// Makes a waiting record the leader of these members, for good.
    pub(crate) fn form(&mut self, members: Vec<Record>, previous: Option<EventId>) {
        let leader = self.leader.id.clone();
        let ids = members.iter().map(|member| member.id.clone()).collect();
        self.members = members;
        self.change_all(|record| record.detail.role = Role::Member(leader.clone()));
        let progress = Progress { members: ids, previous, ..Progress::default() };
        self.leader.detail.role = Role::Leader(Box::new(progress));
    }

    /// Counts an attempt, before it runs, so that a crash counts too.
    pub(crate) fn begin(&mut self, holder: Holder, now: Time, lease_until: Time) {
        self.leader.detail.swept = None;
        let progress = self.progress();
        if progress.attempts.len() >= KEPT_ATTEMPTS {
            progress.attempts.remove(0);
        }
        progress.attempts.push(Attempt { at: now, error: None });
        progress.used += 1;
        progress.lease_until = Some(lease_until);
        progress.retry_at = None;
        progress.holder = Some(holder);
    }

    pub(crate) fn store_reply(&mut self, parts: Vec<String>) {
        self.progress().reply =
            parts.into_iter().map(|text| ReplyPart { text, ..ReplyPart::default() }).collect();
    }

    pub(crate) fn part(&mut self, index: usize) -> &mut ReplyPart {
        &mut self.progress().reply[index]
    }

    pub(crate) fn finish(&mut self, now: Time, retention: Duration) {
        let progress = self.progress();
        (progress.lease_until, progress.holder) = (None, None);
        self.set_status(Status::Done, Some(now + retention));
    }

    /// Ends the running attempt. Returns the wait before the next, or nothing if the turn is dead.
    pub(crate) fn fail(&mut self, failure: &Failure, now: Time, retry_base: Duration) -> Option<Duration> {
        let progress = self.progress();
        progress.lease_until = None;
        if let Some(attempt) = progress.attempts.last_mut() {
            attempt.error = Some(cut(&failure.to_string(), MAX_ERROR_CHARS));
        }
        match failure.next {
            Next::Retry(at_least) if progress.used < MAX_ATTEMPTS => {
                let usual = retry_base * (1 << progress.used.saturating_sub(1));
                let wait = jittered(usual.max(at_least).min(MAX_WAIT)).min(MAX_WAIT);
                progress.retry_at = Some(now + wait);
                Some(wait)
            }
            _ => {
                self.set_status(Status::Dead, None);
                None
            }
        }
    }

    /// Gives a dead or done turn six fresh attempts. With `rerun` the handler is asked afresh.
    pub(crate) fn replay(&mut self, rerun: bool, now: Time) {
        let progress = self.progress();
        (progress.used, progress.holder, progress.replayed_at) = (0, None, Some(now));
        if rerun {
            progress.reply.clear();
        }
        self.set_status(Status::Pending, None);
    }

    pub(crate) fn erase(&mut self, now: Time, retention: Duration) {
        self.change_all(|record| record.erase(now, retention));
    }
}

/// The failure of an attempt whose worker never came back.
pub(crate) fn crashed() -> Failure {
    Failure::retry("the process ended or hung during the attempt").class("crashed")
}

/// Up to a fifth longer, so that turns which failed together do not come back together.
pub(crate) fn jittered(wait: Duration) -> Duration {
    wait.mul_f64(1.0 + fastrand::f64() / 5.0)
}
