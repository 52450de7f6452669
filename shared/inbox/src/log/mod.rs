//! Logs and metrics. Neither ever holds a customer's text, a phone number or a secret.
//!
//! A field named `metric.Name` is also the metric `Name`.

mod format;

use std::io::Write;

use tracing::{Level, error, info, warn};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use self::format::Lines;
pub use self::format::LogFormat;
use crate::event::{Event, MESSAGE_FAILED, Payload};
use crate::ids::EventId;
use crate::model::{PauseCause, Record};
use crate::rules::{Note, State};
use crate::time::Time;

tokio::task_local! {
    static EVENT_ID: EventId;
}

/// Sends logs to standard output, and keeps the messages of panics out of them.
pub fn init_log(format: LogFormat) {
    // A closed log must not stop deliveries.
    init_log_with(format, |line| _ = std::io::stdout().write_all(line.as_bytes()), |_, _| {});
}

/// [`init_log`], with each line given to `write`, and each metric's name and value to `measure`.
pub fn init_log_with(
    format: LogFormat,
    write: impl Fn(String) + Send + Sync + 'static,
    measure: impl Fn(&str, u64) + Send + Sync + 'static,
) {
    // These log requests, URLs and payloads when something goes wrong.
    let silenced = ["aws_", "hyper", "lambda_", "reqwest", "rustls", "ureq_proto"]
        .map(|target| (target, LevelFilter::OFF));
    let targets = Targets::new().with_default(Level::INFO).with_targets(silenced);
    // A program that has set up its own logging keeps it.
    let _ =
        tracing::subscriber::set_global_default(tracing_subscriber::registry().with(targets).with(Lines {
            format,
            write,
            measure,
        }));
    std::panic::set_hook(Box::new(|panic| {
        error!(at = panic.location().map(tracing::field::display), "panic")
    }));
}

/// Adds the event's id to whatever `work` logs.
pub(crate) fn about<F: Future>(id: EventId, work: F) -> impl Future<Output = F::Output> {
    EVENT_ID.scope(id, work)
}

/// Logs what the rules have noted. `state` is from before their changes.
pub(crate) fn note(note: &Note, state: &State, now: Time) {
    let event_id = state.id.as_str();
    match note {
        Note::Seen => state.event().into_iter().for_each(notice),
        Note::NoRecord => warn!(event_id, "no record for this ticket"),
        Note::Skipped => info!(event_id, "done"),
        Note::Damaged(id) => error!(event_id = id.as_str(), cause = "damaged", metric.DeadTurns = 1, "dead"),
        Note::Replayed(id) => info!(event_id = id.as_str(), "replayed"),
        Note::ReplyDropped(id) => {
            warn!(event_id = id.as_str(), "reply dropped: only a customer's message is answered")
        }
        Note::PartSent(id, index) => info!(event_id = id.as_str(), part = index + 1, "reply sent"),
        Note::Undelivered(id) => {
            warn!(event_id = id.as_str(), outcome = "undelivered", "its reply failed to arrive")
        }
        Note::Paused(cause) => {
            let is = |this| (*cause == this).then_some(1);
            let (handoffs, loops) = (is(PauseCause::Handoff), is(PauseCause::Loop));
            info!(
                event_id,
                cause = cause.as_str(),
                metric.Handoffs = handoffs,
                metric.Loops = loops,
                "its chat is paused"
            );
        }
        Note::Stranded(id) => warn!(event_id = id.as_str(), "stranded: its chat waits for the outage to end"),
        Note::Returned(id) => info!(event_id = id.as_str(), "back after the outage"),
        Note::ProbeFailed { turn, cause } => {
            warn!(event_id = turn.as_str(), cause, "probed, and still failing")
        }
        Note::Failed { turn, attempt, cause, wait } => {
            warn!(
                event_id = turn.as_str(),
                attempt,
                cause,
                retry_in = format_args!("{wait:.1?}"),
                metric.Retries = 1,
                "failed"
            );
        }
        Note::Dead { events, attempt, cause } => {
            let turn = events[0].as_str();
            error!(event_id = turn, attempt, cause, metric.DeadTurns = 1, "dead");
            events[1..].iter().for_each(|id| error!(event_id = id.as_str(), turn, "dead"));
        }
        Note::Done { events, attempt, outcome } => {
            let (turn, first) = (events[0].as_str(), state.events.get(&events[0]));
            let latency = first.map(|record| now.since(record.received_at).as_millis() as u64);
            info!(
                event_id = turn,
                attempt,
                outcome,
                metric.TurnsDone = 1,
                metric.TurnMilliseconds = latency,
                "done"
            );
            if *outcome == Some("unrecognized") {
                warn!(event_id = turn, "the agent's answer has no `reply`, so nothing was sent");
            }
            events[1..].iter().for_each(|id| info!(event_id = id.as_str(), turn, "done"));
        }
    }
}

/// Reports the events that an operator must hear of, whatever the handler does with them.
fn notice(record: &Record) {
    let event_id = record.id.as_str();
    match record.kind.as_str() {
        MESSAGE_FAILED => warn!(event_id, "whasp could not send a message"),
        "number.replaced" => warn!(event_id, "whasp replaced a number"),
        "number.status_changed" => {
            if let Ok(Event { payload: Payload::NumberStatusChanged(number), .. }) =
                Event::parse(&record.body)
                && number.health.as_deref() == Some("critical")
            {
                error!(event_id, metric.NumberCritical = 1, "a number's health is critical");
            }
        }
        _ => {}
    }
}
