//! The real rules on a SQLite file, with a clock that a test moves and a queue that it can break.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::HeaderMap;
use parking_lot::Mutex;
use serde_json::json;
use whasp_inbox_core::backend::{
    Clock, Fault, GroupId, Inbox, Ingress, Keys, Monitor, Queue, Received, Receiver, Record, ReplyPart,
    Sender, Summary, Ticket, Unsent, Unwanted, Verdict, Worker, summarize,
};
use whasp_inbox_core::settings::{Cached, Source, Timing};
use whasp_inbox_core::{EventId, Failure, Handler, Reply, Settings, Time, Turn};
use whasp_inbox_sqlite::Database;

pub const SECRET: &str = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";
pub const MINUTE: Duration = Duration::from_secs(60);

pub fn keys() -> Keys {
    SECRET.parse().unwrap()
}

pub fn message(chat: &str, text: &str) -> Bytes {
    json!({"type": "message.received", "data": {"message": {"chat": chat, "text": text}}}).to_string().into()
}

pub fn headers(id: &str, timestamp: &str, signature: &str) -> HeaderMap {
    let given = [("webhook-id", id), ("webhook-timestamp", timestamp), ("webhook-signature", signature)];
    given.into_iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
}

/// Everything outside the store. It records what it is asked, and does nothing by itself.
#[derive(Default)]
pub struct Outside {
    elapsed: AtomicI64,
    pub queue_is_down: AtomicBool,
    pub wants_only_messages: AtomicBool,
    pub tickets: Mutex<Vec<Received>>,
    pub postponed: Mutex<Vec<(EventId, Duration)>>,
    pub turns: Mutex<Vec<Turn>>,
    /// Each text with its key.
    pub sent: Mutex<Vec<(String, String)>>,
}

impl Clock for Outside {
    fn now(&self) -> Time {
        Time(1_800_000_000_000_000 + self.elapsed.fetch_add(1, Relaxed))
    }
}

#[async_trait]
impl Queue for Outside {
    async fn send(&self, group: &GroupId, ticket: &Ticket) -> Result<(), Fault> {
        if self.queue_is_down.load(Relaxed) {
            return Err(Fault::unavailable("the queue is down"));
        }
        let message_id = self.now().0.to_string();
        self.tickets.lock().push(Received {
            body: ticket.encode(),
            group: group.clone(),
            message_id,
            receipt: String::new(),
        });
        Ok(())
    }

    async fn wake(&self, _: &str) -> Result<(), Fault> {
        Ok(())
    }
}

#[async_trait]
impl Receiver for Outside {
    async fn receive(&self, _: usize) -> Result<Vec<Received>, Fault> {
        Ok(std::mem::take(&mut self.tickets.lock()))
    }

    async fn delete(&self, _: &Received) -> Result<(), Fault> {
        Ok(())
    }

    async fn postpone(&self, message: &Received, wait: Duration) -> Result<(), Fault> {
        self.postponed.lock().push((Ticket::decode(&message.body)?.id, wait));
        Ok(())
    }
}

#[async_trait]
impl Sender for Outside {
    async fn send(&self, _: &str, part: &ReplyPart, key: &str) -> Result<Option<String>, Unsent> {
        self.sent.lock().push((part.text.clone(), key.into()));
        Ok(None)
    }
}

/// Does what a turn's text says, and otherwise repeats it.
pub struct Obedient(Arc<Outside>);

impl Handler for Obedient {
    fn wants(&self, _: &str) -> bool {
        !self.0.wants_only_messages.load(Relaxed)
    }

    async fn handle(&self, turn: Turn) -> Result<Reply, Failure> {
        self.0.turns.lock().push(turn.clone());
        match turn.text.as_str() {
            "fail" => Err(Failure::retry("told to")),
            "later" => Err(Failure::retry_after(MINUTE * 60 / turn.attempt.pow(4), "told to")),
            "two parts" => Ok(Reply(vec!["one".into(), "two".into()])),
            "give up" => Err(Failure::give_up("told to")),
            _ if !turn.is_message() => Ok(Reply::none()),
            "hang" => std::future::pending().await,
            text => Ok(Reply::text(&text[..text.len().min(3000)])),
        }
    }
}

pub struct Harness {
    pub outside: Arc<Outside>,
    pub db: Arc<Database>,
    pub inbox: Inbox,
    pub ingress: Ingress,
    pub worker: Worker<Obedient>,
    pub timing: Timing,
    _folder: tempfile::TempDir,
}

impl Harness {
    pub fn new(burst_window: &'static str) -> Self {
        let (folder, outside) = (tempfile::tempdir().unwrap(), Arc::new(Outside::default()));
        let db = Database::create(&folder.path().join("inbox.db")).unwrap();
        let inbox = Inbox { store: db.clone(), queue: outside.clone(), clock: outside.clone() };
        let setting = |name: &str| match name {
            "BURST_WINDOW" => Some(burst_window.into()),
            "REPLY_LIMIT" => Some("off".into()),
            _ => None,
        };
        let timing = Settings::read(&Source(&setting)).unwrap().timing;
        Self {
            ingress: Ingress {
                inbox: inbox.clone(),
                keys: Cached::fixed(keys()),
                checks_erasures: true,
                unwanted: Unwanted::except(""),
            },
            worker: Worker::new(inbox.clone(), Arc::new(Obedient(outside.clone())), outside.clone(), timing),
            outside,
            db,
            inbox,
            timing,
            _folder: folder,
        }
    }

    pub fn pass(&self, time: Duration) {
        self.outside.elapsed.fetch_add(time.as_micros() as i64, Relaxed);
    }

    /// Delivers a signed body, and returns the status.
    pub async fn post(&self, id: &str, body: impl Into<Bytes>) -> u16 {
        let (body, now) = (body.into(), self.inbox.now().seconds());
        let headers = headers(id, &now.to_string(), &keys().sign(id, now, &body));
        self.ingress.accept(&headers, body).await.status().as_u16()
    }

    /// The tickets sent since this was last called.
    pub fn tickets(&self) -> Vec<Received> {
        std::mem::take(&mut self.outside.tickets.lock())
    }

    /// Gives each of those to the worker once.
    pub async fn work(&self) -> Vec<Verdict> {
        let mut verdicts = Vec::new();
        for ticket in self.tickets() {
            verdicts.push(self.worker.work(&ticket, None).await);
        }
        verdicts
    }

    /// Gives the worker a batch as Lambda does, and returns the tickets that stay on the queue.
    pub async fn invoke(&self, batch: Vec<Received>) -> Vec<Received> {
        self.worker.work_batch(batch, &*self.outside, self.inbox.now() + MINUTE * 2).await
    }

    /// Starts on a ticket whose handler hangs, and dies once that has been called.
    pub async fn crash_on(&self, ticket: &Received) {
        let calls = self.texts().len();
        let called = async {
            while self.texts().len() == calls {
                tokio::task::yield_now().await;
            }
        };
        tokio::select! {
            kept = self.invoke(vec![ticket.clone()]) => panic!("the worker lived to keep {kept:?}"),
            () = called => {}
        }
    }

    pub async fn monitor(&self) {
        Monitor { inbox: self.inbox.clone(), timing: self.timing }.run(async { Ok(None) }).await.unwrap();
    }

    pub async fn record(&self, id: &str) -> Option<Record> {
        self.inbox.record(&EventId::new(id)).await.unwrap()
    }

    pub async fn summary(&self, id: &str) -> Summary {
        summarize(&self.inbox, vec![self.record(id).await.unwrap()]).await.unwrap().remove(0)
    }

    /// The text of each turn that the handler has been given.
    pub fn texts(&self) -> Vec<String> {
        self.outside.turns.lock().iter().map(|turn| turn.text.clone()).collect()
    }
}
