//! The customers who still wait.
//!
//! A chat is flagged when a turn ends unanswered, and the flag goes when something later is said.
//! Anything else that deals with the turn leaves the flag for the monitor, so each flag is checked.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::commit::commit;
use crate::ids::{EventId, GroupId};
use crate::inbox::{GROUPS_AT_ONCE, Inbox, PAGE, STORE_RETRY_TIME};
use crate::model::{Chat, Filed, Outcome, Status};
use crate::ports::{Count, Fault, Filter};
use crate::read::{self, Depth, Summary, summarize};
use crate::rules::{Changes, State};
use crate::settings::Timing;
use crate::stored::{FOR_PERSON, STRANDED, UNANSWERED};
use crate::time::Time;

/// A count looks at no more flagged chats than this, and no more dead events.
const MAX_COUNTED: usize = 1000;

/// Finds the unanswered messages of an inbox.
#[derive(Clone, Copy)]
pub struct Unanswered<'a>(pub &'a Inbox);

/// The chats that may have one, each with its dead messages.
type Candidates = BTreeMap<GroupId, Vec<Summary>>;

/// How many chats wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Waiting {
    /// Those that have an unanswered message.
    pub chats: Count,
    /// Those among them in which one was handed off, or came in a pause.
    pub for_person: u64,
}

struct Checked {
    needs_person: bool,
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
    pub async fn count(self) -> Result<Waiting, Fault> {
        Ok(self.count_and_stale().await?.0)
    }

    /// About a hundred of those chats, each with whether it needs a person. Those that do are found first.
    pub async fn some_chats(self) -> Result<Vec<(GroupId, bool)>, Fault> {
        let checked = self.check_all(self.candidates(None, PAGE).await?.0, false).await?.into_iter();
        Ok(checked
            .filter(|(_, it)| !it.turns.is_empty())
            .map(|(group, it)| (group, it.needs_person))
            .collect())
    }

    /// [`count`](Self::count), and the chats whose summary proved to be out of date.
    pub(crate) async fn count_and_stale(self) -> Result<(Waiting, Vec<GroupId>), Fault> {
        let (candidates, more) = self.candidates(None, MAX_COUNTED).await?;
        let checked = self.check_all(candidates, false).await?;
        let records = checked.iter().filter(|(_, checked)| !checked.turns.is_empty()).count() as u64;
        let for_person = checked.iter().filter(|(_, checked)| checked.needs_person).count() as u64;
        let stale = checked.into_iter().filter(|(_, checked)| checked.is_stale).map(|(group, _)| group);
        Ok((Waiting { chats: Count { records, more }, for_person }, stale.collect()))
    }

    /// Dead messages are looked up as well, since not all are in a flagged chat: they may be
    /// damaged, have no chat, or come from format 1. Also says whether there were more than `max`.
    async fn candidates(self, chat: Option<GroupId>, max: usize) -> Result<(Candidates, bool), Fault> {
        let flagged = match &chat {
            Some(chat) => vec![chat.clone()],
            None => {
                let flagged = [FOR_PERSON, UNANSWERED, STRANDED].map(|flag| self.0.flagged(flag, max));
                try_join_all(flagged).await?.into_iter().flatten().take(max).collect()
            }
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
        turns.extend(self.left_folded(group, &chat).await?);
        let mut needs_person = false;
        for depth in if whole { &[Depth::Unanswered][..] } else { &[Depth::Recent, Depth::Unanswered] } {
            let may_need_person = !needs_person && chat.may_need_person();
            if chat.may_be_waiting() && (whole || turns.is_empty() || may_need_person) {
                let transcript = read::transcript(self.0, group, &chat, *depth).await?;
                // A replay is among the latest turns, and the person's answer to its handoff may not be.
                let is_sure = |Filed { turn, .. }: &&Filed| {
                    matches!(depth, Depth::Unanswered) || !turn.hands_off || turn.replayed_at.is_none()
                };
                for Filed { turn, standing } in transcript.unanswered(&chat).filter(is_sure) {
                    needs_person |= turn.hands_off || standing.outcome() == Some(&Outcome::Paused);
                    turns.insert((turn.at, turn.events().cloned().collect()));
                }
            }
        }
        let is_flagged_for_nothing = chat.may_be_waiting() && turns.is_empty() && chat.fold.is_none();
        Ok(Checked {
            is_stale: (!is_summarized && !chat.is_blank()) || is_flagged_for_nothing,
            needs_person,
            turns,
        })
    }

    /// A turn that was folded for a message which has since been erased or damaged.
    async fn left_folded(self, group: &GroupId, chat: &Chat) -> Result<Option<(Time, Vec<EventId>)>, Fault> {
        let Some(fold) = chat.fold.as_ref().filter(|_| chat.burst.is_none()) else { return Ok(None) };
        if read::has_message(self.0, &State::of_chat(group, chat.clone()), fold.arrived_at).await? {
            return Ok(None);
        }
        let filed = self.0.turns(std::slice::from_ref(&fold.turn)).await?.into_values().next();
        let turn = filed.map(|filed| filed.turn).filter(|turn| !chat.has_answered(turn.at));
        Ok(turn.map(|turn| (turn.at, turn.events().cloned().collect())))
    }
}

/// Makes a chat's summary afresh, and removes the chat if nothing is left of it.
pub(crate) async fn tidy(inbox: &Inbox, group: &GroupId, timing: Timing) -> Result<(), Fault> {
    let once = || async {
        let mut chat = inbox.chat(group).await?;
        read::transcript(inbox, group, &chat, Depth::Summary).await?.summarize(&mut chat);
        let mut state = State::of_chat(group, chat.clone());
        commit(inbox, &mut state, Changes::of_chat(chat), timing).await
    };
    inbox.retry(STORE_RETRY_TIME, once).await
}
