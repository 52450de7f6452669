//! Keeping the dead-letter queue to the turns that are dead.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::try_join_all;

use crate::inbox::Inbox;
use crate::model::Status;
use crate::ports::{Fault, Receiver};
use crate::read::{Summary, summarize};
use crate::ticket::{Issuer, Received, Ticket};

/// Removes the dead letters whose turn is no longer dead.
pub async fn clear_dead_letters(inbox: &Inbox, dead_letters: &dyn Receiver) -> Result<(), Fault> {
    let (mut kept, mut seen) = (Vec::new(), BTreeSet::new());
    // SQS can answer a poll with nothing while it still holds messages.
    let mut polls_with_no_news = 0;
    while polls_with_no_news < 2 {
        let batch = dead_letters.receive(10).await?;
        let news = batch.iter().filter(|letter| seen.insert(letter.message_id.clone())).count();
        let mut stale = Vec::new();
        for letter in batch {
            if supersede(inbox, &letter).await? { stale.push(letter) } else { kept.push(letter) }
        }
        try_join_all(stale.iter().map(|letter| dead_letters.delete(letter))).await?;
        polls_with_no_news = if news == 0 { polls_with_no_news + 1 } else { 0 };
    }
    // Those that stay were held until now, so that the queue would show us other groups.
    for letter in &kept {
        // A hold that has run out cannot be ended, and need not be.
        let _ = dead_letters.postpone(letter, Duration::ZERO).await;
    }
    Ok(())
}

/// Whether a dead letter can go. An event that throttles left with no ticket gets its new one here.
async fn supersede(inbox: &Inbox, letter: &Received) -> Result<bool, Fault> {
    let Ok(ticket) = Ticket::decode(&letter.body) else { return Ok(false) };
    let records = inbox.records(std::slice::from_ref(&ticket.id)).await?;
    let Some(Summary { record, turn, lease_until, is_stranded, .. }) = summarize(inbox, records).await?.pop()
    else {
        return Ok(true);
    };
    let holder = turn.as_ref().and_then(|turn| turn.holder.as_ref());
    let made_last_attempt = holder.is_some_and(|holder| holder.ticket == ticket.mark());
    // A replay sends its own ticket, which is the one that counts from then on.
    let from_before_replay = !made_last_attempt
        && !matches!(ticket.by, Issuer::Retry { .. })
        && turn.as_ref().and_then(|turn| turn.replayed_at).is_some_and(|at| at > ticket.issued_at);
    match record.status() {
        Status::Done => Ok(true),
        Status::Dead => Ok(holder.is_some() && !made_last_attempt),
        Status::Pending if from_before_replay || is_stranded => Ok(true),
        Status::Pending => {
            inbox.send_ticket(&record, Issuer::Recovery).await?;
            // An attempt with no outcome may yet prove to have been the last.
            Ok(!(made_last_attempt && lease_until.is_some()))
        }
    }
}
