//! Finding the events that have no ticket, and measuring the table.

use std::time::Duration;

use futures_util::TryStreamExt;
use tracing::{error, info, warn};

use crate::ids::Lane;
use crate::inbox::{PAGE, unless_overtaken};
use crate::ports::{Fault, Filter};
use crate::record::{Record, Status, Swept};
use crate::stored_turn::StoredTurn;
use crate::ticket::{Issuer, Ticket};
use crate::time::Time;
use crate::{Failure, Inbox};

/// How often the monitor runs.
pub const INTERVAL: Duration = Duration::from_secs(5 * 60);
/// How long a pending record may lie untouched before it gets another ticket.
const NEGLECT: Duration = Duration::from_secs(15 * 60);
/// That wait doubles with each such ticket, so a blocked chat collects few spares.
const MAX_DOUBLINGS: u32 = 6;

impl Inbox {
    /// One run of the monitor. `failed_deliveries` asks whasp how many are lost.
    pub async fn monitor(
        &self,
        failed_deliveries: impl Future<Output = Result<Option<usize>, Failure>>,
    ) -> Result<(), Fault> {
        let ask_whasp = async {
            match failed_deliveries.await {
                Ok(None) => {}
                Ok(Some(0)) => info!(FailedDeliveries = 0, "whasp lists no lost delivery"),
                Ok(Some(count)) => error!(FailedDeliveries = count, "whasp lists {count} lost deliveries"),
                Err(failure) => warn!(cause = failure.class, "could not read whasp's deliveries"),
            }
        };
        let (checked, ()) = futures_util::future::join(self.check(), ask_whasp).await;
        checked.inspect_err(|fault| error!(cause = %fault, "the sweep stopped early"))
    }

    /// Health goes first, so that a long sweep cannot hide a backlog.
    async fn check(&self) -> Result<(), Fault> {
        let dead = self.store.count(Status::Dead).await?.records;
        let oldest = self.oldest_pending().await?.unwrap_or_default().as_secs();
        info!(
            DeadRecords = dead,
            OldestPendingSeconds = oldest,
            "checked: {dead} dead, oldest pending {oldest} s"
        );
        self.visit(Filter::status(Status::Pending), |record| async {
            unless_overtaken(self.sweep(record).await)
        })
        .await?;
        self.delete_orphan_parts().await
    }

    /// How long ago the oldest pending event arrived.
    pub async fn oldest_pending(&self) -> Result<Option<Duration>, Fault> {
        let mut pages = self.pages(Filter::status(Status::Pending), 10);
        while let Some(page) = pages.try_next().await? {
            if let Some(oldest) = page.first() {
                return Ok(Some(self.now().since(oldest.received_at)));
            }
        }
        Ok(None)
    }

    async fn sweep(&self, record: Record) -> Result<(), Fault> {
        let now = self.now();
        if record.progress().is_some_and(|progress| progress.crashed_out(now)) {
            return self.bury_if_crashed_out(record).await;
        }
        if *record.leader() != record.id || now < neglected_at(&record) {
            return Ok(());
        }
        self.send_ticket(&record, Issuer::Recovery).await?;
        warn!(event_id = record.id.as_str(), "untouched for too long: sent another ticket");
        let mut turn = StoredTurn::new(record, Vec::new());
        let swept = &mut turn.leader.detail.swept;
        *swept = Some(Swept { times: swept.map_or(1, |swept| swept.times + 1), at: now });
        self.save(&mut turn).await
    }

    /// Records as dead every turn that crashed in its last attempt, which no worker is left to do.
    pub async fn bury_crashed(&self, chat: Option<Lane>) -> Result<(), Fault> {
        let pending = Filter { chat, ..Filter::status(Status::Pending) };
        self.visit(pending, |record| self.bury_if_crashed_out(record)).await
    }

    pub(crate) async fn bury_if_crashed_out(&self, record: Record) -> Result<(), Fault> {
        if !record.progress().is_some_and(|progress| progress.crashed_out(self.now())) {
            return Ok(());
        }
        let mut turn = self.turn_led_by(record).await?;
        unless_overtaken(self.note_crash(&mut turn, Duration::ZERO).await.map(drop))
    }

    /// Sends a ticket for each pending turn, in order, to a queue that has lost them all.
    ///
    /// Only for a process that knows itself to be the sole worker: every running attempt is
    /// taken to have crashed.
    pub async fn resume(&self, retry_base: Duration) -> Result<(), Fault> {
        let mut tickets = Vec::new();
        let mut pages = self.pages(Filter::status(Status::Pending), PAGE);
        while let Some(page) = pages.try_next().await? {
            for mut record in page.into_iter().filter(|record| *record.leader() == record.id) {
                if record.progress().is_some_and(|progress| progress.lease_until.is_some()) {
                    let mut turn = self.turn_led_by(record).await?;
                    self.note_crash(&mut turn, retry_base).await?;
                    record = turn.leader;
                }
                let place = match record.progress() {
                    // A turn between attempts was at the head of its lane.
                    Some(progress) if progress.retry_at.is_some() => Time(0),
                    progress => {
                        progress.and_then(|progress| progress.replayed_at).unwrap_or(record.received_at)
                    }
                };
                tickets.push((place, record.lane(), record.id));
            }
        }
        tickets.sort_unstable();
        for (_, lane, id) in tickets {
            self.queue.send(&lane, &Ticket { id, issued_at: self.now(), by: Issuer::Recovery }).await?;
        }
        Ok(())
    }
}

fn neglected_at(record: &Record) -> Time {
    let swept = record.detail.swept;
    let progress = record.progress().into_iter();
    let touched = progress
        .flat_map(|progress| [progress.busy_until(), progress.replayed_at])
        .chain([swept.map(|swept| swept.at)])
        .flatten()
        .fold(record.received_at, Ord::max);
    touched + NEGLECT * (1 << swept.map_or(0, |swept| swept.times.min(MAX_DOUBLINGS)))
}
