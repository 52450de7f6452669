//! How an inbox is doing: what `status` and the console say.

mod lost;
mod problems;

use std::collections::BTreeMap;

use anyhow::Result;
use futures_util::TryStreamExt;
use serde::Serialize;
use whasp_inbox_core::backend::{
    CatchUp, Fault, Filter, Inbox, Monitor, Status, Stranded, Summary, Unanswered, summarize,
};

pub use self::lost::Lost;
use crate::backend::Backend;

/// How many dead events, and how many pending ones, the causes are taken from.
pub const SAMPLE: usize = 100;
const MAX_CAUSES: usize = 5;

#[derive(Clone, Serialize)]
pub struct Health {
    /// Whether nothing needs a person.
    pub ok: bool,
    pub pending: u64,
    pub done: u64,
    pub done_is_exact: bool,
    pub dead: u64,
    pub unanswered: u64,
    pub unanswered_is_exact: bool,
    pub waiting_for_person: u64,
    pub stranded: u64,
    #[serde(skip)]
    pub backlogs: Stranded,
    pub oldest_pending_seconds: Option<u64>,
    pub dead_letters: u64,
    /// The commonest errors among the latest dead events.
    pub causes: Vec<Cause>,
    /// Each with its fix. What is broken comes first, and then what may be meant.
    pub problems: Vec<String>,
}

#[derive(Clone, Serialize)]
pub struct Cause {
    pub error: String,
    pub events: usize,
}

impl Health {
    pub async fn read(backend: &Backend, lost: &Lost) -> Result<Self> {
        let (inbox, timing) = (&backend.inbox(), backend.timing()?);
        // Read before the dead, so that a turn that dies meanwhile is missed only if an index lags.
        let pending_sample = sample(inbox, Filter::status(Status::Pending)).await?;
        let stored = async {
            Ok(tokio::try_join!(
                inbox.store.count(Status::Pending),
                inbox.store.count(Status::Done),
                inbox.store.count(Status::Dead),
                Unanswered(inbox).count(),
                async { CatchUp { inbox, timing }.count().await },
                Monitor::oldest_pending(inbox),
                sample(inbox, Filter { newest_first: true, ..Filter::status(Status::Dead) }),
            )?)
        };
        let (stored, dead_letters, mut problems) =
            tokio::try_join!(stored, backend.dead_letters(), problems::outside(backend, lost))?;
        let (pending, done, dead, waiting, backlogs, oldest, dead_sample) = stored;
        let failing = pending_sample.iter().chain(dead_sample.iter().filter(|it| it.is_stranded));
        problems.add_failures(failing, backlogs, oldest);
        problems.add_backlog(&pending_sample, inbox.now() - timing.burst_max_wait);
        Ok(Self {
            ok: problems.broken.is_empty() && dead.records + waiting.chats.records + dead_letters == 0,
            pending: pending.records,
            done: done.records,
            done_is_exact: !done.more,
            dead: dead.records,
            unanswered: waiting.chats.records,
            unanswered_is_exact: !waiting.chats.more,
            waiting_for_person: waiting.for_person,
            stranded: backlogs.waiting(),
            backlogs,
            oldest_pending_seconds: oldest.map(|age| age.as_secs()),
            dead_letters,
            causes: causes(&dead_sample),
            problems: [problems.broken, problems.doubtful].concat(),
        })
    }
}

async fn sample(inbox: &Inbox, filter: Filter) -> Result<Vec<Summary>, Fault> {
    summarize(inbox, inbox.pages(filter, SAMPLE).try_next().await?.unwrap_or_default()).await
}

fn causes(dead: &[Summary]) -> Vec<Cause> {
    let mut counts = BTreeMap::new();
    dead.iter().filter_map(Summary::error).for_each(|error| *counts.entry(error).or_default() += 1);
    let mut causes: Vec<_> =
        counts.into_iter().map(|(error, events)| Cause { error: error.into(), events }).collect();
    causes.sort_by_key(|cause| std::cmp::Reverse(cause.events));
    causes.truncate(MAX_CAUSES);
    causes
}
