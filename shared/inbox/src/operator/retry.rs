//! Bringing turns back.

use std::collections::BTreeSet;

use parking_lot::Mutex;

use super::{Observer, Stopped, Unanswered, named};
use crate::commit::change;
use crate::ids::{EventId, GroupId};
use crate::inbox::{Inbox, PAGE, visit_groups};
use crate::model::{Record, Status};
use crate::monitor::Monitor;
use crate::ports::{Fault, Filter};
use crate::read;
use crate::rules::{Context, LeftAlone, State, orders};
use crate::settings::Timing;
use crate::ticket::Issuer;

/// Which turns a retry is about.
#[derive(Clone, Debug)]
pub enum Retriable {
    /// Those of these events. With `rerun` done turns count too, and the handler is asked afresh.
    Named {
        /// The events.
        ids: Vec<EventId>,
        /// Whether to ask afresh.
        rerun: bool,
    },
    /// The dead ones that are not overtaken, of one chat or of all.
    Dead(Option<GroupId>),
    /// The unanswered ones that have sent nothing. The handler is asked afresh.
    Unanswered(Option<GroupId>),
}

/// `retry`.
pub struct Retrier<'a> {
    /// The back end.
    pub inbox: &'a Inbox,
    /// The worker's settings.
    pub timing: Timing,
    /// Whether only to tell the observer what would be done.
    pub dry_run: bool,
    /// See [`Observer`].
    pub observer: Observer<'a>,
}

type Check = fn(&State) -> Result<(), LeftAlone>;

impl Retrier<'_> {
    /// Replays these turns, each chat's in their order.
    pub async fn run(&self, which: Retriable) -> Result<(), Stopped> {
        match which {
            Retriable::Named { ids, rerun } => self.named(&ids, rerun).await,
            Retriable::Dead(chat) => Ok(self.dead(chat).await?),
            Retriable::Unanswered(chat) => Ok(self.unanswered(chat).await?),
        }
    }

    async fn named(&self, ids: &[EventId], rerun: bool) -> Result<(), Stopped> {
        let records = named(self.inbox, ids).await?;
        for record in &records {
            if !self.dry_run {
                change(self.inbox, record, self.timing, orders::bury).await?;
            }
            let state = read::state_of(self.inbox, record).await?;
            if let Err(why @ (LeftAlone::Gone | LeftAlone::Sent)) =
                orders::replay(&state, rerun, &self.context())
                && rerun
            {
                return Err(Stopped::Refused(record.id.clone(), why));
            }
        }
        for record in records {
            self.replay(record, rerun, |_| Ok(())).await?;
        }
        Ok(())
    }

    async fn dead(&self, chat: Option<GroupId>) -> Result<(), Fault> {
        self.bury(chat.clone()).await?;
        let seen = Mutex::new(BTreeSet::new());
        let is_new = |record: &Record| seen.lock().insert(record.turn().unwrap_or(&record.id).clone());
        let replay = |record| async move {
            if is_new(&record) { self.replay(record, false, orders::check_unnamed).await } else { Ok(()) }
        };
        self.inbox.visit(Filter { chat, ..Filter::status(Status::Dead) }, replay).await
    }

    async fn unanswered(&self, chat: Option<GroupId>) -> Result<(), Fault> {
        self.bury(chat.clone()).await?;
        // A reply that failed to arrive is an answer, which `retry ID` sends again.
        let check: Check = |state| match &state.filed {
            Some(filed) if filed.turn.undelivered().is_some() => Err(LeftAlone::Sent),
            _ => orders::check_unnamed(state),
        };
        let turns: Vec<_> =
            Unanswered(self.inbox).turns(chat).await?.into_iter().map(|mut ids| ids.swap_remove(0)).collect();
        for page in turns.chunks(PAGE) {
            visit_groups(self.inbox.records(page).await?, Record::group, |record| {
                self.replay(record, true, check)
            })
            .await?;
        }
        Ok(())
    }

    async fn bury(&self, chat: Option<GroupId>) -> Result<(), Fault> {
        let monitor = Monitor { inbox: self.inbox.clone(), timing: self.timing };
        if self.dry_run {
            Ok(())
        } else {
            monitor.sweep(Filter { chat, ..Filter::status(Status::Pending) }, false).await
        }
    }

    fn context(&self) -> Context {
        Context::new(self.inbox.now(), self.timing)
    }

    /// The ticket goes first and carries the order to replay. If we stop before the turn is reset,
    /// the worker resets it, so an interruption strands nothing.
    async fn replay(&self, record: Record, rerun: bool, check: Check) -> Result<(), Fault> {
        let state = read::state_of(self.inbox, &record).await?;
        let changes = check(&state).and_then(|()| orders::replay(&state, rerun, &self.context()));
        if let (Ok(_), Some(event), false) = (&changes, state.event(), self.dry_run) {
            self.inbox.send_ticket(event, Issuer::Retry { version: event.version, rerun }).await?;
            let unless_done = |now: &State, cx: &Context| {
                now.event()
                    .filter(|now| now.version == event.version)
                    .and_then(|_| orders::replay(now, rerun, cx).ok())
            };
            change(self.inbox, event, self.timing, unless_done).await?;
        }
        (self.observer)(record.turn().unwrap_or(&record.id), changes.map(|changes| changes.events.len()));
        Ok(())
    }
}
