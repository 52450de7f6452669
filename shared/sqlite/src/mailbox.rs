//! How another process's tickets reach the queue of `serve`.

use std::sync::Arc;

use async_trait::async_trait;
use rusqlite::Row;
use whasp_inbox_core::backend::{Fault, GroupId, Queue, Store, Ticket};

use crate::Database;
use crate::store::text;

/// The group of a row that holds a receipt to wake, and no ticket.
const WAKE: &str = "";

/// Tickets in the file, waiting for `serve` to collect them.
pub struct Mailbox(pub Arc<Database>);

#[async_trait]
impl Queue for Mailbox {
    async fn send(&self, group: &GroupId, ticket: &Ticket) -> Result<(), Fault> {
        self.add(group.as_str().into(), ticket.encode()).await
    }

    async fn wake(&self, receipt: &str) -> Result<(), Fault> {
        self.add(WAKE.into(), receipt.into()).await
    }
}

impl Mailbox {
    async fn add(&self, group: String, content: String) -> Result<(), Fault> {
        let sql = "INSERT INTO mailbox (lane, ticket) VALUES (?1, ?2)";
        self.0.writer.write(move |db| db.prepare_cached(sql)?.execute((group, content)).map(drop)).await
    }

    /// Removes the tickets of erased events, whose group is a chat's id.
    pub async fn discard_erased(&self) -> Result<(), Fault> {
        for (number, group, content) in self.rows()?.into_iter().filter(|(_, group, _)| group != WAKE) {
            let Ok(ticket) = Ticket::decode(&content) else { continue };
            let rows = self.0.events(&[ticket.id]).await?;
            if !group.starts_with("#event:") && rows.iter().all(|row| row.chat.is_none()) {
                self.0
                    .writer
                    .write(move |db| db.execute("DELETE FROM mailbox WHERE number = ?1", [number]))
                    .await?;
            }
        }
        Ok(())
    }

    fn rows(&self) -> Result<Vec<(i64, String, String)>, Fault> {
        let sql = "SELECT number, lane, ticket FROM mailbox ORDER BY number";
        let read = |row: &Row<'_>| {
            Ok((row.get(0)?, text(row, 1)?.unwrap_or_default(), text(row, 2)?.unwrap_or_default()))
        };
        self.0.read(|db| db.prepare_cached(sql)?.query_map([], read)?.collect())
    }

    /// Moves every ticket to `queue`, in order.
    pub async fn collect(&self, queue: &dyn Queue) -> Result<(), Fault> {
        let rows = self.rows()?;
        let Some(&(last, ..)) = rows.last() else { return Ok(()) };
        // Deleted first: a file that cannot be written would else give the same tickets for ever.
        self.0.writer.write(move |db| db.execute("DELETE FROM mailbox WHERE number <= ?1", [last])).await?;
        for (_, group, content) in rows {
            match Ticket::decode(&content) {
                _ if group == WAKE => queue.wake(&content).await?,
                Ok(ticket) => queue.send(&GroupId::from_stored(group), &ticket).await?,
                // Its event is pending, so the monitor sends another.
                Err(fault) => tracing::error!(cause = %fault, "ticket not understood"),
            }
        }
        Ok(())
    }
}
