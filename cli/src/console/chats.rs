//! The list of chats. No index holds chats, so the recent ones are those of the latest events.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use whasp_inbox_core::backend::{
    Fault, Filter, GroupId, Inbox, Line, MESSAGE_RECEIVED, MESSAGE_SENT, Record, SAY, Summary, Unanswered,
    cut, read_body, summarize,
};
use whasp_inbox_core::{By, Event, Time};

use super::api::Call;
use crate::commands::spelling;

const CHATS: usize = 40;
const PAGE: usize = 100;
/// However few chats they come to, a page of the list reads no more pages of events than this.
const MAX_PAGES: usize = 5;
const PREVIEW_CHARS: usize = 120;

/// Each chat's latest message, from whichever side.
type Latest = BTreeMap<GroupId, Record>;

fn messages(chat: Option<GroupId>, until: Option<Time>) -> Filter {
    let kinds = [MESSAGE_RECEIVED, MESSAGE_SENT, SAY].map(Into::into).into();
    Filter { chat, until, kinds, newest_first: true, ..Filter::default() }
}

pub async fn list(inbox: &Inbox, call: &Call) -> Result<Value> {
    let waiting = async { Ok(BTreeMap::from_iter(Unanswered(inbox).some_chats().await?)) };
    let found = async {
        let Some(typed) = &call.find else { return anyhow::Ok(recent(inbox, call.before).await?) };
        let group = spelling::find(inbox, typed.trim()).await?.as_deref().map(GroupId::of_chat);
        Ok((latest_of(inbox, group.into_iter().collect()).await?, None))
    };
    let (waiting, (mut latest, more)) = tokio::try_join!(waiting, found)?;
    if call.find.is_none() && call.before.is_none() {
        latest.extend(
            latest_of(inbox, waiting.keys().filter(|it| !latest.contains_key(it)).cloned().collect()).await?,
        );
    }
    let stored = inbox.chats(&latest.keys().cloned().collect::<Vec<_>>()).await?;
    let mut rows = Vec::new();
    for summary in summarize(inbox, latest.into_values().collect()).await? {
        let group = summary.record.group();
        let (waits, chat, (by, text, at)) = (waiting.get(&group), stored.get(&group), last(&summary));
        let row = json!({
            "chat": name(inbox, &summary.record).await?,
            "last": {"by": by, "text": cut(&text, PREVIEW_CHARS), "at": at.to_string()},
            "needs_person": waits == Some(&true), "unanswered": waits.is_some(),
            "paused_until": chat.and_then(|chat| chat.pause_at(inbox.now())).map(|pause| pause.until.to_string()),
            "stranded": chat.is_some_and(|chat| chat.backlog.is_some()),
        });
        rows.push((Reverse((waits.copied(), at)), row));
    }
    rows.sort_by_key(|(place, _)| *place);
    Ok(json!({"chats": rows.into_iter().map(|(_, row)| row).collect::<Vec<_>>(), "more": more}))
}

/// Also says from when to go on, if there may be more.
async fn recent(inbox: &Inbox, until: Option<Time>) -> Result<(Latest, Option<Time>), Fault> {
    // Every type is read, so that the page's last event says how far it has got.
    let (wanted, mut latest, mut reached) = (messages(None, until), Latest::new(), None);
    let mut pages = inbox.pages(Filter { kinds: Vec::new(), ..wanted.clone() }, PAGE);
    for _ in 0..MAX_PAGES {
        let Some(page) = pages.try_next().await? else { return Ok((latest, None)) };
        for record in page {
            if latest.len() == CHATS {
                return Ok((latest, reached));
            }
            reached = Some(record.received_at);
            if let Some(group) =
                record.chat.clone().filter(|it| !it.is_trial() && wanted.kinds.contains(&record.kind))
            {
                latest.entry(group).or_insert(record);
            }
        }
    }
    Ok((latest, reached))
}

async fn latest_of(inbox: &Inbox, groups: Vec<GroupId>) -> Result<Latest, Fault> {
    let latest = async |group: GroupId| {
        let mut pages = inbox.pages(messages(Some(group.clone()), None), 3).take(MAX_PAGES);
        while let Some(page) = pages.try_next().await? {
            if let Some(record) = page.into_iter().next() {
                return Ok(Some((group, record)));
            }
        }
        Ok(None)
    };
    stream::iter(groups)
        .map(latest)
        .buffer_unordered(16)
        .try_filter_map(async |found| Ok(found))
        .try_collect()
        .await
}

/// A record has only the start of a very long id.
async fn name(inbox: &Inbox, record: &Record) -> Result<Option<String>, Fault> {
    let short = record.chat_name().map(String::from);
    if short.as_deref().map(GroupId::of_chat) == record.chat {
        return Ok(short);
    }
    Ok(read_body(inbox, record).await?.and_then(|body| Event::parse(&body).ok()?.chat).or(short))
}

fn last(Summary { record, turn, .. }: &Summary) -> (By, String, Time) {
    let by_person = record.kind == SAY || turn.as_ref().is_some_and(|turn| turn.is_by_person());
    let business = if by_person { By::Person } else { By::Bot };
    let sent = turn
        .iter()
        .flat_map(|turn| &turn.reply)
        .rev()
        .find_map(|part| Some((business, part.text.clone(), part.sent_at()?)));
    let by = if record.kind == MESSAGE_RECEIVED { By::Customer } else { business };
    sent.unwrap_or_else(|| (by, Line::of(record, by).text, record.received_at))
}
