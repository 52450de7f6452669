//! The customers who still wait.
//!
//! A chat is flagged when a turn ends unanswered, and the flag goes when something later is said.
//! Anything else that deals with the turn leaves the flag for the monitor, so each flag is checked.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::{StreamExt, TryStreamExt, stream};

use crate::ids::{EventId, GroupId};
use crate::inbox::{GROUPS_AT_ONCE, Inbox, PAGE, STORE_RETRY_TIME};
use crate::model::Status;
use crate::ports::{Count, Fault, Filter};
use crate::read::{self, Depth, Summary, summarize};
use crate::rules::{Changes, State};
use crate::settings::Timing;
use crate::stored::{self, UNANSWERED};
use crate::time::Time;

/// A count looks at no more flagged chats than this, and no more dead events.
const MAX_COUNTED: usize = 1000;

/// Finds the unanswered messages of an inbox.
#[derive(Clone, Copy)]
pub struct Unanswered<'a>(pub &'a Inbox);

/// The chats that may have one, each with its dead messages.
type Candidates = BTreeMap<GroupId, Vec<Summary>>;

struct Checked {
    /// When each unanswered turn was formed, and its events.
    turns: BTreeSet<(Time, Vec<EventId>)>,
    /// Whether the stored chat has no summary, or is flagged for nothing.
    is_stale: bool,
}

impl Unanswered<'_> {
    /// The events of each unanswered turn, oldest turn first.
    pub async fn turns(self, chat: Option<GroupId>) -> Result<Vec<Vec<EventId>>, Fault> {
        let (candidates, _) = self.candidates(chat, usize::MAX).await?;
        let checked = self.check_all(candidates, true).await?;
        let turns: BTreeSet<_> = checked.into_iter().flat_map(|(_, checked)| checked.turns).collect();
        Ok(turns.into_iter().map(|(_, events)| events).collect())
    }

    /// How many chats have one.
    pub async fn count(self) -> Result<Count, Fault> {
        Ok(self.count_and_stale().await?.0)
    }

    /// [`count`](Self::count), and the chats whose summary proved to be out of date.
    pub(crate) async fn count_and_stale(self) -> Result<(Count, Vec<GroupId>), Fault> {
        let (candidates, more) = self.candidates(None, MAX_COUNTED).await?;
        let checked = self.check_all(candidates, false).await?;
        let records = checked.iter().filter(|(_, checked)| !checked.turns.is_empty()).count() as u64;
        let stale = checked.into_iter().filter(|(_, checked)| checked.is_stale).map(|(group, _)| group);
        Ok((Count { records, more }, stale.collect()))
    }

    /// Dead messages are looked up as well, since not all are in a flagged chat: they may be
    /// damaged, have no chat, or come from format 1. Also says whether there were more than `max`.
    async fn candidates(self, chat: Option<GroupId>, max: usize) -> Result<(Candidates, bool), Fault> {
        let flagged = match &chat {
            Some(chat) => vec![chat.clone()],
            None => self
                .0
                .store
                .flagged(UNANSWERED, max)
                .await?
                .iter()
                .filter_map(|key| stored::group_of(key))
                .collect(),
        };
        let mut candidates: Candidates = flagged.into_iter().map(|group| (group, Vec::new())).collect();
        let is_cut = candidates.len() == max;
        let mut pages =
            self.0.pages(Filter { chat, newest_first: true, ..Filter::status(Status::Dead) }, PAGE);
        for _ in 0..max / PAGE {
            let Some(mut page) = pages.try_next().await? else { return Ok((candidates, is_cut)) };
            page.retain(|record| record.is_message());
            for mut dead in summarize(self.0, page).await? {
                dead.record.body.clear();
                candidates.entry(dead.record.group()).or_default().push(dead);
            }
        }
        Ok((candidates, true))
    }

    async fn check_all(self, candidates: Candidates, whole: bool) -> Result<Vec<(GroupId, Checked)>, Fault> {
        let check =
            |(group, dead)| async move { self.check(&group, dead, whole).await.map(|it| (group, it)) };
        stream::iter(candidates).map(check).buffer_unordered(GROUPS_AT_ONCE).try_collect().await
    }

    /// Unless `whole`, it stops as soon as the chat is known to have an unanswered turn.
    async fn check(self, group: &GroupId, dead: Vec<Summary>, whole: bool) -> Result<Checked, Fault> {
        let stored = self.0.chat(group).await?;
        let is_summarized = stored.summarized || !group.is_conversation();
        let chat = if is_summarized { stored } else { read::chat(self.0, group).await? };
        let of_dead = |Summary { record, turn, .. }| match turn {
            Some(turn) => (turn.at, turn.events().cloned().collect()),
            None => (record.received_at, vec![record.id]),
        };
        let mut turns: BTreeSet<_> =
            dead.into_iter().map(of_dead).filter(|(at, _)| !chat.has_answered(*at)).collect();
        for depth in if whole { &[Depth::Unanswered][..] } else { &[Depth::Recent, Depth::Unanswered] } {
            if chat.may_be_waiting() && (whole || turns.is_empty()) {
                let transcript = read::transcript(self.0, group, &chat, *depth).await?;
                turns.extend(
                    transcript.unanswered(&chat).map(|it| (it.turn.at, it.turn.events().cloned().collect())),
                );
            }
        }
        Ok(Checked {
            is_stale: (!is_summarized && !chat.is_blank()) || (chat.may_be_waiting() && turns.is_empty()),
            turns,
        })
    }
}

/// Makes a chat's summary afresh, and removes the chat if nothing is left of it.
pub(crate) async fn tidy(inbox: &Inbox, group: &GroupId, timing: Timing) -> Result<(), Fault> {
    let once = || async {
        let mut chat = inbox.chat(group).await?;
        read::transcript(inbox, group, &chat, Depth::Summary).await?.summarize(&mut chat);
        let mut state = State::new(group.clone(), chat.clone(), EventId::new(""));
        inbox.commit(&mut state, Changes::of_chat(chat), timing.retention).await
    };
    inbox.retry(STORE_RETRY_TIME, once).await
}
