//! One process's view of the world, with a fault possible at every call.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use whasp_inbox_core::backend::{
    ChunkKey, Clock, Count, Document, Fault, Filter, GroupId, Inbox, Issuer, Listed, Queue, Received,
    Receiver, ReplyPart, Row, Sender, Status, Store, Ticket, Unsent, Write,
};
use whasp_inbox_core::{EventId, Failure, Time};

use crate::world::{Down, MAX_SKEW, MINUTE, SECOND, World, chance, up_to};
use crate::{MemoryQueue, whasp};

pub struct Process {
    pub world: Arc<World>,
    /// The queue that it receives from.
    source: Arc<MemoryQueue>,
    /// Whether it can freeze for longer than a lease, and carry on afterwards.
    pub stalls: bool,
    skew: Duration,
    killed: Notify,
}

impl Process {
    pub fn new(world: &Arc<World>, source: &Arc<MemoryQueue>, stalls: bool) -> Arc<Self> {
        Arc::new(Self {
            world: world.clone(),
            source: source.clone(),
            stalls,
            skew: if world.serve.is_some() { MAX_SKEW / 2 } else { up_to(MAX_SKEW) },
            killed: Notify::new(),
        })
    }

    pub fn inbox(self: &Arc<Self>) -> Inbox {
        Inbox { store: self.clone(), queue: self.clone(), clock: self.clone() }
    }

    /// Runs `work` until it ends, the process crashes, or its time is up.
    pub async fn live<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.killed.notified() => None,
            () = sleep(limit), if !self.stalls => None,
            result = work => Some(result),
        }
    }

    /// Runs `work` until it ends or the process crashes, however long that takes.
    pub async fn live_on<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.live(MINUTE * 60 * 24 * 365, work).await
    }

    pub async fn crash<T>(&self) -> T {
        self.world.oracle.lock().count("crashes");
        self.killed.notify_one();
        std::future::pending().await
    }

    /// The way to a service, or back.
    async fn travel(&self) {
        let rates = self.world.rates();
        if chance(rates.crash / 2.0) {
            self.crash::<()>().await;
        }
        let time = if self.stalls && chance(rates.stall * 4.0) {
            self.world.oracle.lock().count("stalls");
            MINUTE * 2 + up_to(MINUTE * 15)
        } else {
            up_to(if chance(rates.delay) { SECOND * 2 } else { SECOND / 100 })
        };
        sleep(time).await;
    }

    async fn call<T: Send + 'static>(
        &self,
        effect: impl Future<Output = Result<T, Fault>> + Send + 'static,
    ) -> Result<T, Fault> {
        self.travel().await;
        let (rates, now) = (self.world.rates(), Instant::now());
        let injected = |what| {
            self.world.oracle.lock().count(what);
            Err(Fault::unavailable(what))
        };
        if chance(rates.outage) {
            *self.world.outage_until.lock() = now + up_to(MINUTE);
        }
        if now < *self.world.outage_until.lock() || chance(rates.fail) {
            return injected("failed calls");
        }
        if chance(rates.land_late) {
            tokio::spawn(async {
                sleep(up_to(SECOND * 3)).await;
                effect.await
            });
            return injected("late writes");
        }
        let result = effect.await;
        self.travel().await;
        if chance(rates.lose_answer) { injected("lost answers") } else { result }
    }
}

impl Clock for Process {
    fn now(&self) -> Time {
        self.world.now() + self.skew - MAX_SKEW / 2
    }
}

/// Makes a call across the link, with copies of its arguments, since it may outlive its caller.
macro_rules! across {
    ($self:ident, $service:expr, $method:ident($($copied:ident),* $(; $($plain:expr),*)?)) => {{
        let service = $service.clone();
        $(let $copied = $copied.to_owned();)*
        $self.call(async move { service.$method($(&$copied,)* $($($plain),*)?).await }).await
    }};
}

#[async_trait]
impl Store for Process {
    async fn insert(&self, row: &Row) -> Result<Option<Row>, Fault> {
        across!(self, self.world.store, insert(row))
    }

    async fn events(&self, ids: &[EventId]) -> Result<Vec<Row>, Fault> {
        across!(self, self.world.store, events(ids))
    }

    async fn documents(&self, keys: &[String]) -> Result<Vec<Document>, Fault> {
        across!(self, self.world.store, documents(keys))
    }

    async fn commit(&self, writes: Vec<Write>) -> Result<(), Fault> {
        across!(self, self.world.store, commit(; writes))
    }

    async fn list(&self, filter: &Filter, limit: usize) -> Result<Vec<Listed>, Fault> {
        across!(self, self.world.store, list(filter; limit))
    }

    async fn count(&self, status: Status) -> Result<Count, Fault> {
        across!(self, self.world.store, count(; status))
    }

    async fn flagged(&self, flag: &str, limit: usize) -> Result<Vec<String>, Fault> {
        across!(self, self.world.store, flagged(flag; limit))
    }

    async fn put_chunk(&self, key: &ChunkKey, bytes: Bytes, written_at: Time) -> Result<(), Fault> {
        across!(self, self.world.store, put_chunk(key; bytes, written_at))
    }

    async fn get_chunk(&self, key: &ChunkKey) -> Result<Option<Bytes>, Fault> {
        across!(self, self.world.store, get_chunk(key))
    }

    async fn list_chunks(&self, before: Time) -> Result<Vec<ChunkKey>, Fault> {
        across!(self, self.world.store, list_chunks(; before))
    }

    async fn delete_chunk(&self, key: &ChunkKey, before: Time) -> Result<(), Fault> {
        across!(self, self.world.store, delete_chunk(key; before))
    }
}

#[async_trait]
impl Queue for Process {
    async fn send(&self, group: &GroupId, ticket: &Ticket) -> Result<(), Fault> {
        if let Issuer::Retry { rerun, .. } = ticket.by {
            self.world.oracle.lock().replay_ordered(&ticket.id, rerun);
        }
        across!(self, self.world.tickets(), send(group, ticket))
    }

    async fn wake(&self, receipt: &str) -> Result<(), Fault> {
        across!(self, self.world.tickets(), wake(receipt))
    }
}

#[async_trait]
impl Receiver for Process {
    async fn receive(&self, max: usize) -> Result<Vec<Received>, Fault> {
        across!(self, self.source, receive(; max))
    }

    async fn delete(&self, message: &Received) -> Result<(), Fault> {
        across!(self, self.source, delete(message))
    }

    async fn postpone(&self, message: &Received, wait: Duration) -> Result<(), Fault> {
        across!(self, self.source, postpone(message; wait))
    }
}

#[async_trait]
impl Sender for Process {
    async fn send(&self, chat: &str, part: &ReplyPart, key: &str) -> Result<Option<String>, Unsent> {
        match fastrand::u8(..50) {
            _ if self.world.down() == Some(Down::Whasp) => {
                let unsent = if chance(0.5) { Unsent::Refused } else { Unsent::Unconfirmed };
                return Err(unsent(Failure::retry("whasp is down")));
            }
            0 if self.world.is_rough() => return Err(Unsent::Refused(Failure::give_up("400"))),
            1..4 if self.world.is_rough() => {
                return Err(Unsent::Throttled(Failure::retry_after(up_to(SECOND * 12), "429")));
            }
            _ => {}
        }
        let (world, [chat, text, key]) = (self.world.clone(), [chat, &part.text, key].map(String::from));
        let sent = self.call(async move { Ok(whasp::send(&world, &chat, &text, &key)) });
        sent.await.map_err(|fault| Unsent::Unconfirmed(fault.into()))
    }
}
