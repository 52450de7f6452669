//! A stretch of a chat, turn by turn, with all that became of each.

use std::sync::Arc;

use futures_util::TryStreamExt;

use super::transcript::{of_events, talk};
use crate::handler::By;
use crate::ids::GroupId;
use crate::inbox::{Inbox, PAGE};
use crate::model::{Chat, Filed, Line, Record, Standing, Status, StoredTurn};
use crate::ports::{Fault, Filter};
use crate::time::Time;

/// Some turns of a chat.
pub struct Conversation {
    /// The chat as it is now.
    pub chat: Chat,
    /// Oldest first.
    pub turns: Vec<Exchange>,
    /// If there may be earlier ones: the time before which their events arrived.
    pub more: Option<Time>,
}

/// A turn, or an event that is in none.
pub struct Exchange {
    /// The turn.
    pub filed: Filed,
    /// What its events said.
    pub lines: Vec<Line>,
    /// Whether it leaves the customer waiting, as far as this stretch shows.
    pub is_unanswered: bool,
    /// Whether it waits for an outage to end.
    pub is_stranded: bool,
}

/// The turns of a chat's last hundred messages and reports before this time.
pub async fn conversation(
    inbox: &Inbox,
    group: &GroupId,
    until: Option<Time>,
) -> Result<Conversation, Fault> {
    let (chat, mut pages, mut events) =
        (inbox.chat(group).await?, inbox.pages(Filter { until, ..talk(group) }, PAGE), Vec::new());
    while events.len() < PAGE
        && let Some(page) = pages.try_next().await?
    {
        events.extend(page);
    }
    let more = events.get(PAGE - 1).map(|record| record.received_at);
    events.truncate(PAGE);
    let mut transcript = of_events(inbox, &chat, events.clone()).await?;
    let is_open =
        |record: &&Record| record.status() != Status::Done && (record.is_message() || record.is_say());
    let alone: Vec<_> = events
        .iter()
        .filter(is_open)
        .filter(|it| !transcript.turns.iter().any(|filed| filed.turn.has(&it.id)))
        .map(|record| alone(record).into())
        .collect();
    transcript.turns.extend(alone);

    // The turns that answer an older stretch are not in it.
    let unanswered =
        transcript.unanswered(&chat).filter(|filed| !filed.turn.hands_off || chat.handoff.is_some());
    let unanswered: Vec<_> = unanswered.map(|filed| filed.turn.id.clone()).collect();
    let exchange = |mut filed: Filed| Exchange {
        is_unanswered: unanswered.contains(&filed.turn.id),
        is_stranded: chat.holds_back(&filed.turn.id, Some(&filed.turn.id)),
        lines: filed.turn.lines.take().unwrap_or_default(),
        filed,
    };
    let mut turns: Vec<_> = transcript.turns.into_iter().map(Arc::unwrap_or_clone).map(exchange).collect();
    turns.sort_by_key(|it| (it.lines.first().map_or(it.filed.turn.at, |line| line.at), it.filed.turn.at));
    Ok(Conversation { chat, turns, more })
}

/// An event that waits for its turn, or is damaged, as if it were one.
fn alone(record: &Record) -> Filed {
    let by = if record.is_say() { By::Person } else { By::Customer };
    let turn = StoredTurn {
        lines: Some(vec![Line::of(record, by)]),
        answers_until: record.is_say().then_some(Time::default()),
        ..StoredTurn::new(record.id.clone(), Vec::new(), record.received_at)
    };
    Filed { turn, standing: if record.status() == Status::Dead { Standing::Dead } else { Standing::Queued } }
}
