//! Filling a queue that has lost every ticket, as that of `serve` has when it starts.

use std::time::Duration;

use futures_util::TryStreamExt;
use tokio::time::Instant;

use crate::inbox::{Inbox, PAGE};
use crate::local_queue::LocalQueue;
use crate::model::{Record, Standing, Status};
use crate::ports::{Fault, Filter};
use crate::ticket::{Issuer, Ticket};
use crate::time::Time;

/// Makes a ticket for each pending event, in the order in which they were in the queue. They go ahead of
/// their chats' deliveries that have come meanwhile, so the queue must give out nothing until this is done.
pub async fn resume(inbox: &Inbox, queue: &LocalQueue) -> Result<(), Fault> {
    let (mut tickets, began) = (Vec::new(), Instant::now());
    let mut pages = inbox.pages(Filter::status(Status::Pending), PAGE);
    while let Some(page) = pages.try_next().await? {
        let turns = inbox.turns(&page.iter().filter_map(Record::turn).cloned().collect::<Vec<_>>()).await?;
        for record in page {
            let place = match record.turn().and_then(|turn| turns.get(turn)) {
                // A turn that was begun is at the head of its chat.
                Some(filed) if matches!(filed.standing, Standing::Begun { .. }) => Time(0),
                filed => filed.and_then(|filed| filed.turn.replayed_at).unwrap_or(record.received_at),
            };
            tickets.push((place, record.group(), record.id));
        }
    }
    tickets.sort_unstable();
    for (place, (_, group, id)) in tickets.into_iter().enumerate().rev() {
        let ticket = Ticket { id, issued_at: inbox.now(), by: Issuer::Recovery };
        queue.put_first(group, ticket, began + Duration::from_nanos(place as u64));
    }
    Ok(())
}
