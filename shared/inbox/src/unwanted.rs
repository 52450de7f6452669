//! Sparing a ticket on AWS for an event that no handler wants.
//!
//! Ingress cannot ask the handler, so two things must agree. The stack's parameters change with a deploy,
//! but say nothing of a Rust handler. The worker's word is about the handler itself, but can be old.

use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::event::{MESSAGE_RECEIVED, MESSAGE_SENT};
use crate::handler::Handler;
use crate::inbox::Inbox;
use crate::model::Record;
use crate::ports::Write;
use crate::settings::{names_type, types};
use crate::stored::{self, UNWANTED_KEY};
use crate::time::Time;

/// The frequent types that the worker itself does nothing with, unless they are a message or report in a chat.
const PLAIN: [&str; 3] = ["reaction.received", MESSAGE_RECEIVED, MESSAGE_SENT];
const GOOD_FOR: Duration = Duration::from_mins(2);
const RENEWED_AFTER: Duration = Duration::from_mins(1);
/// The word is optional, and a turn is waiting.
const WRITE_TIME: Duration = Duration::from_secs(1);

/// The worker's word.
#[derive(Serialize, Deserialize)]
struct Word {
    unwanted: Vec<String>,
    /// Its retention, in seconds.
    kept_for: u64,
}

/// The types that the stack's parameters keep from its agent. By default there are none.
#[derive(Clone, Debug, Default)]
pub struct Unwanted(Vec<&'static str>);

impl Unwanted {
    /// All but those in a list such as `AGENT_EVENTS` has.
    pub fn except(wanted: &str) -> Self {
        let wanted = types(wanted.trim());
        Self(PLAIN.into_iter().filter(|kind| !names_type(&wanted, kind)).collect())
    }

    /// How long to keep an event, if it needs no worker. Any doubt is left to the worker.
    pub(crate) async fn retention(&self, inbox: &Inbox, record: &Record) -> Option<Duration> {
        if record.is_message() || record.is_report() || !self.0.contains(&record.kind.as_str()) {
            return None;
        }
        let found = inbox.store.documents(&[UNWANTED_KEY.into()]).await.ok()?.pop()?;
        let word: Word = stored::content(&found).filter(|_| found.expires_at > Some(inbox.now()))?;
        word.unwanted.contains(&record.kind).then(|| Duration::from_secs(word.kept_for))
    }
}

/// When a worker last gave its word. A new one gives it at once, in place of the old one's.
#[derive(Default)]
pub(crate) struct Announcer(Mutex<Option<Time>>);

impl Announcer {
    pub async fn renew(&self, inbox: &Inbox, handler: &impl Handler, retention: Duration) {
        let now = inbox.now();
        if self.0.lock().is_some_and(|at| now.distance(at) < RENEWED_AFTER) {
            return;
        }
        let unwanted = PLAIN.into_iter().filter(|kind| !handler.wants(kind)).map(Into::into).collect();
        let word = Word { unwanted, kept_for: retention.as_secs() };
        let document = stored::document(UNWANTED_KEY.into(), &word, Some(now + GOOD_FOR));
        if let Ok(Ok(())) = timeout(WRITE_TIME, inbox.store.commit(vec![Write::Put(None, document)])).await {
            *self.0.lock() = Some(now);
        }
    }
}
