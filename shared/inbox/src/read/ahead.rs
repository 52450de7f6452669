//! What has arrived in a chat, and is not yet in hand. It comes from an index, which may lag.

use super::for_report;
use super::transcript::TICKET_SKEW;
use crate::event::{MESSAGE_RECEIVED, MESSAGE_SENT};
use crate::inbox::Inbox;
use crate::model::{Fate, Record, Report, Status};
use crate::ports::{Fault, Filter};
use crate::rules::{Ahead, Need, State};
use crate::time::Time;
use crate::transcript::Matched;

/// Bounds the search in a chat that is crowded with other types of event.
const MAX_PAGES: usize = 20;
const PAGE: usize = 25;

/// Adds to a state what a rule has asked for.
pub(crate) async fn more(inbox: &Inbox, state: &mut State, need: Need) -> Result<(), Fault> {
    match need {
        Need::Trouble => state.trouble = Some(inbox.trouble().await?),
        Need::Ahead { since, message, person, agent_state } => {
            let (has_message, person_wrote_at, agent_state) = tokio::try_join!(
                async { Ok(message && has_message(inbox, state, since).await?) },
                async { if person { person_wrote_at(inbox, state, since).await } else { Ok(None) } },
                async {
                    if agent_state { inbox.agent_state(&state.group).await.map(Some) } else { Ok(None) }
                },
            )?;
            state.ahead = Some(Ahead { has_message, person_wrote_at, agent_state });
        }
    }
    Ok(())
}

/// The first message that has arrived since this time, is waiting, and is not yet in hand.
pub(crate) async fn next_message(inbox: &Inbox, state: &State, since: Time) -> Result<Option<Record>, Fault> {
    Ok(waiting(inbox, state, MESSAGE_RECEIVED, since, 1).await?.pop())
}

/// Whether there is such a message behind one that arrived at this time.
pub(crate) async fn has_message(inbox: &Inbox, state: &State, arrival: Time) -> Result<bool, Fault> {
    Ok(next_message(inbox, state, arrival - TICKET_SKEW).await?.is_some())
}

/// When the latest message was written that whasp has reported since then, and that is not ours.
async fn person_wrote_at(inbox: &Inbox, state: &State, arrival: Time) -> Result<Option<Time>, Fault> {
    let mut reports = waiting(inbox, state, MESSAGE_SENT, arrival - TICKET_SKEW, PAGE).await?;
    reports.extend(state.event().filter(|it| it.kind == MESSAGE_SENT && it.fate == Fate::Waiting).cloned());
    let mut reports: Vec<_> = reports.iter().filter(|report| !report.noted).map(Report::of).collect();
    reports.sort_by_key(Report::written_at);
    for report in reports.into_iter().rev() {
        let mut transcript = for_report(inbox, state, &report).await?;
        transcript.hold(state.chat.turn());
        if matches!(transcript.apply(&report), Matched::Added(_))
            && !inbox.erasure(&state.group).await?.covers(&report.line)
        {
            return Ok(Some(report.written_at()));
        }
    }
    Ok(None)
}

/// The first `max` such events of one type.
async fn waiting(
    inbox: &Inbox,
    state: &State,
    kind: &str,
    since: Time,
    max: usize,
) -> Result<Vec<Record>, Fault> {
    let mut filter =
        Filter { chat: Some(state.group.clone()), since: Some(since), ..Filter::status(Status::Pending) };
    let mut found = Vec::new();
    for _ in 0..MAX_PAGES {
        let mut listed = inbox.store.list(&filter, PAGE).await?;
        // It is nearly always the first that is not in hand, so a page is read one event at a time.
        for entry in listed.iter().filter(|entry| entry.kind == kind && !state.events.contains_key(&entry.id))
        {
            found.extend(inbox.record(&entry.id).await?.filter(|record| record.fate == Fate::Waiting));
            if found.len() == max {
                return Ok(found);
            }
        }
        if listed.len() < PAGE {
            break;
        }
        filter.after = listed.pop();
    }
    Ok(found)
}
