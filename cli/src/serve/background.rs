//! Everything that `serve` does besides answering requests.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::sleep;
use tracing::error;
use whasp_inbox_api::Whasp;
use whasp_inbox_core::Handler;
use whasp_inbox_core::backend::{
    Capacity, CatchUp, Ingress, LocalQueue, MONITOR_INTERVAL, Monitor, Worker, resume,
};
use whasp_inbox_sqlite::{Database, Mailbox};

use crate::setup::{LOOK_AT_FILE, Noted, Observed};

/// A `serve` that keeps restarting must not keep fetching whasp's whole list.
const FIRST_ASK: Duration = Duration::from_secs(20);

pub struct Background<H> {
    pub worker: Arc<Worker<H>>,
    pub monitor: Monitor,
    pub ingress: Arc<Ingress>,
    pub queue: Arc<LocalQueue>,
    pub db: Arc<Database>,
    pub whasp: Arc<Whasp>,
    pub observed: Arc<Mutex<Observed>>,
    pub capacity: Arc<Capacity>,
}

impl<H: Handler> Background<H> {
    /// Runs until it is told to stop, and then until the running turns have ended.
    pub async fn run(self, mut stopping: watch::Receiver<bool>) {
        let catch_up = CatchUp { inbox: &self.monitor.inbox, timing: self.monitor.timing };
        tokio::select! {
            biased;
            _ = stopping.changed() => {}
            () = self.dispatch() => {}
            () = self.follow_file() => {}
            () = self.monitor() => {}
            () = self.ask_whasp() => {}
            () = catch_up.forever() => {}
        }
        self.capacity.drained().await;
    }

    /// Starts each ticket that is due as soon as there is a slot for it.
    async fn dispatch(&self) {
        while let Err(fault) = resume(&self.monitor.inbox, &self.queue).await {
            error!(cause = %fault, "could not read the pending events, so no turn has started");
            sleep(Duration::from_secs(5)).await;
        }
        loop {
            let (message, slot) = self.capacity.next(&self.queue).await;
            let (worker, queue) = (self.worker.clone(), self.queue.clone());
            tokio::spawn(
                async move { queue.settle(&message, worker.work(&message, Some(slot)).await).await },
            );
        }
    }

    async fn follow_file(&self) {
        let (mailbox, mut written) = (Mailbox(self.db.clone()), Observed::read(&self.db).ok());
        loop {
            let observed = self.observed.lock().clone();
            if written.as_ref() != Some(&observed) && observed.write(&self.db).await.is_ok() {
                written = Some(observed);
            }
            // A mismatch brings in a new secret by itself. This is what retires the old one.
            self.ingress.keys.invalidate().await;
            if let Err(fault) = mailbox.collect(&*self.queue).await {
                error!(cause = %fault, "could not collect retried tickets");
                sleep(Duration::from_secs(5)).await;
            }
            sleep(LOOK_AT_FILE).await;
        }
    }

    async fn ask_whasp(&self) {
        sleep(FIRST_ASK).await;
        loop {
            let asked = self.whasp.failed_deliveries().await;
            Monitor::report(&asked);
            {
                let mut observed = self.observed.lock();
                observed.whasp_error = asked.as_ref().err().map(|failure| failure.class.into());
                observed.lost_deliveries = asked.ok().flatten().unwrap_or(observed.lost_deliveries);
            }
            sleep(MONITOR_INTERVAL).await;
        }
    }

    async fn monitor(&self) {
        loop {
            let upkeep = async {
                self.db.repair_statuses().await?;
                self.db.remove_expired(self.monitor.inbox.now()).await
            };
            if let Err(fault) = upkeep.await {
                error!(cause = %fault, "could not remove expired events");
            }
            sleep(MONITOR_INTERVAL).await;
            self.monitor.run(async { Ok(None) }).await.ok();
        }
    }
}
