//! Logs and metrics. Neither ever holds a customer's text, a phone number or a secret.
//!
//! A field whose name starts with a capital is also a metric.

mod format;

use std::io::Write;
use std::time::Duration;

use tracing::{Level, error, info, warn};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

pub use self::format::Format;
use self::format::Lines;
use crate::event::Payload;
use crate::handler::Turn;
use crate::ids::EventId;
use crate::stored_turn::StoredTurn;
use crate::time::Time;

tokio::task_local! {
    static EVENT_ID: EventId;
}

/// Sends logs to standard output, and keeps the messages of panics out of them.
pub fn init(format: Format) {
    // A closed log must not stop deliveries.
    init_with(format, |line| _ = std::io::stdout().write_all(line.as_bytes()));
}

/// [`init`], with each line given to `write`.
pub fn init_with(format: Format, write: impl Fn(String) + Send + Sync + 'static) {
    // These log requests, URLs and payloads when something goes wrong.
    let silenced = ["aws_", "hyper", "lambda_", "reqwest", "rustls"].map(|target| (target, LevelFilter::OFF));
    let targets = Targets::new().with_default(Level::INFO).with_targets(silenced);
    // A program that has set up its own logging keeps it.
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(targets).with(Lines { format, write }),
    );
    std::panic::set_hook(Box::new(|panic| {
        error!(at = panic.location().map(tracing::field::display), "panic")
    }));
}

/// Adds the event's id to whatever `work` logs.
pub(crate) fn about<F: Future>(id: EventId, work: F) -> impl Future<Output = F::Output> {
    EVENT_ID.scope(id, work)
}

/// Reports the events that an operator must hear of, whatever the handler does with them.
pub(crate) fn notices(turn: &Turn) {
    let event_id = turn.id.as_str();
    match &turn.events[0].payload {
        Payload::MessageFailed(_) => warn!(event_id, "whasp could not send a message"),
        Payload::NumberReplaced { .. } => warn!(event_id, "whasp replaced a number"),
        Payload::NumberStatusChanged(number) if number.health.as_deref() == Some("critical") => {
            error!(event_id, NumberCritical = 1, "a number's health is critical");
        }
        _ => {}
    }
}

pub(crate) fn finished(turn: &StoredTurn, now: Time) {
    let event_id = turn.leader.id.as_str();
    let latency = now.since(turn.leader.received_at).as_millis() as u64;
    let (attempt, replies) = (turn.attempts(), turn.reply().len());
    info!(event_id, attempt, replies, TurnsDone = 1, TurnMilliseconds = latency, "done");
    for member in &turn.members {
        info!(event_id = member.id.as_str(), turn = event_id, "done");
    }
}

pub(crate) fn failed(turn: &StoredTurn, cause: &str, wait: Option<Duration>) {
    let (event_id, attempt) = (turn.leader.id.as_str(), turn.attempts());
    if let Some(wait) = wait {
        warn!(event_id, attempt, cause, retry_in = ?wait, Retries = 1, "failed");
        return;
    }
    error!(event_id, attempt, cause, DeadTurns = 1, "dead");
    for member in &turn.members {
        error!(event_id = member.id.as_str(), turn = event_id, "dead");
    }
}
