//! Removing text, replies and the chat's id.

use futures_util::TryStreamExt;

use super::{Stopped, named};
use crate::commit::{change_chat, commit};
use crate::event::{MESSAGE_FAILED, MESSAGE_SENT};
use crate::ids::{EventId, GroupId};
use crate::inbox::{Inbox, PAGE, STORE_RETRY_TIME};
use crate::model::{Erasure, Phase, Record, Report};
use crate::ports::{Fault, Filter};
use crate::read::{self, Depth};
use crate::rules::{Changes, Context, State, TurnChange, orders};
use crate::settings::Timing;

/// `erase`.
pub struct Eraser<'a> {
    /// The back end.
    pub inbox: &'a Inbox,
    /// The worker's settings.
    pub timing: Timing,
    /// Told how many events went with each turn.
    pub progress: &'a (dyn Fn(usize) + Sync),
}

impl Eraser<'_> {
    /// Erases every event of a chat.
    pub async fn chat(&self, group: &GroupId) -> Result<(), Fault> {
        let (inbox, began) = (self.inbox, self.inbox.now());
        let (chat, mut erasure) = (inbox.chat(group).await?, inbox.erasure(group).await?);
        erasure.everything_until = Some(began);
        let mut state = State::of_chat(group, chat.clone());
        commit(inbox, &mut state, Changes { erasure: Some(erasure), ..Changes::default() }, self.timing)
            .await?;

        // The index may not show the latest events yet.
        // What waits goes first, so that it does not get its turn when the turn ahead has gone.
        let named = chat.gathered().iter().chain(chat.turn().map(|turn| &turn.id)).chain(&chat.recent);
        for record in inbox.records(&named.cloned().collect::<Vec<_>>()).await? {
            self.turn(&record, false).await?;
        }
        // A turn may have run during the first pass, and brought a report.
        for _ in 0..2 {
            let mut pages = inbox.pages(Filter { chat: Some(group.clone()), ..Filter::default() }, PAGE);
            while let Some(page) = pages.try_next().await? {
                for record in page {
                    self.turn(&record, false).await?;
                }
            }
        }
        // TTL removes an event and its turn one by one, so a turn can be left that no event leads to.
        for id in chat.recent {
            let changes = Changes { turn: Some(TurnChange::Delete(id)), ..Changes::default() };
            commit(inbox, &mut state, changes, self.timing).await?;
        }
        change_chat(inbox, group, self.timing, |state, _| Some(orders::forget(state.chat.clone()))).await?;
        super::unanswered::tidy(inbox, group, self.timing).await
    }

    /// Erases the turns of these events, and whasp's reports on their replies.
    pub async fn named(&self, ids: &[EventId]) -> Result<(), Stopped> {
        for record in named(self.inbox, ids).await? {
            // The reports go first, since a tombstone no longer leads to them. One that came in
            // between goes afterwards, and any later one on arrival.
            let mut erasure = Erasure::default();
            orders::turn_to_erase(&read::state_of(self.inbox, &record).await?)
                .inspect(|turn| erasure.add(turn));
            self.reports(&record, &erasure).await?;
            self.turn(&record, true).await?;
            self.reports(&record, &erasure).await?;
        }
        Ok(())
    }

    async fn reports(&self, of: &Record, erasure: &Erasure) -> Result<(), Fault> {
        if of.chat.is_none() || *erasure == Erasure::default() {
            return Ok(());
        }
        let kinds = vec![MESSAGE_SENT.into(), MESSAGE_FAILED.into()];
        let mut pages = self.inbox.pages(Filter { chat: of.chat.clone(), kinds, ..Filter::default() }, PAGE);
        while let Some(page) = pages.try_next().await? {
            for report in page.iter().filter(|it| it.id != of.id && erasure.covers(&Report::of(it).line)) {
                self.turn(report, true).await?;
            }
        }
        Ok(())
    }

    /// With `summarizes`, the same write removes the chat if nothing else is left of it.
    async fn turn(&self, record: &Record, summarizes: bool) -> Result<(), Fault> {
        let inbox = self.inbox;
        let once = || async {
            let mut state = read::state_of(inbox, record).await?;
            let cx = Context::new(inbox.now(), self.timing);
            let Some(mut changes) = orders::erase(&state, inbox.erasure(&state.group).await?, &cx) else {
                return Ok(());
            };
            if let Some(chat) = changes.chat.as_mut().filter(|chat| summarizes && chat.summarized) {
                let mut rest = read::transcript(inbox, &state.group, chat, Depth::Summary).await?;
                rest.turns.retain(|filed| !filed.turn.has(&record.id));
                rest.summarize(chat);
                if chat.is_empty() && state.group.is_conversation() {
                    let Changes { chat, agent_state, .. } = orders::forget(chat.clone());
                    changes = Changes { chat, agent_state, ..changes };
                }
            }
            let (events, before) = (changes.events.len(), state.chat.phase.clone());
            commit(inbox, &mut state, changes, self.timing).await?;
            (self.progress)(events);
            if let (Phase::BackingOff { receipt, .. }, Phase::Idle) = (before, &state.chat.phase) {
                // If this fails, the chat goes on when the wait is over.
                let _ = inbox.queue.wake(&receipt).await;
            }
            Ok(())
        };
        inbox.retry(STORE_RETRY_TIME, once).await
    }
}
