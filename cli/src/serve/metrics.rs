//! `--metrics`: for Prometheus, the figures that the alarms on AWS use.

use std::time::Duration;

use http::StatusCode;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio::time::Instant;
use whasp_inbox_core::backend::{CatchUp, Fault, Monitor, Status, Unanswered, critical_numbers};

use crate::small_http::{self, Answer};

/// Each with its name in the log and in CloudWatch, its name here, and its help.
const COUNTERS: [[&str; 3]; 9] = [
    ["Accepted", "accepted", "Deliveries stored"],
    ["Repeated", "repeated", "Deliveries that were stored already"],
    ["Unauthorized", "unauthorized", "Deliveries answered with 401"],
    ["Unavailable", "unavailable", "Deliveries answered with 503"],
    ["TurnsDone", "turns_done", "Turns finished"],
    ["Retries", "retries", "Failed attempts that were not the last"],
    ["DeadTurns", "dead_turns", "Turns that died"],
    ["Handoffs", "handoffs", "Chats that the agent handed to a person"],
    ["Loops", "loops", "Chats paused for a loop"],
];
/// These are read from the file when they are asked for.
const GAUGES: [[&str; 2]; 7] = [
    ["pending_records", "Events that are pending"],
    ["dead_records", "Events that are dead"],
    ["oldest_pending_seconds", "How long ago the oldest pending event arrived"],
    ["unanswered_chats", "Chats with an unanswered message, up to 1000"],
    ["waiting_for_person", "Those among them that need a person"],
    ["stranded_chats", "Chats that wait for an outage to end"],
    ["numbers_critical", "Business numbers that whasp rates as critical"],
];
const TURN_SECONDS: [f64; 10] = [0.1, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 1200.0];
/// However often it is asked, the file is read no more often than this.
const FRESH_FOR: Duration = Duration::from_secs(1);

pub struct Metrics {
    registry: Registry,
    counters: [Counter; COUNTERS.len()],
    gauges: [Gauge; GAUGES.len()],
    failed_deliveries: Gauge,
    turn_seconds: Histogram,
    read_at: Mutex<Option<Instant>>,
}

impl Metrics {
    pub fn new() -> Self {
        fn add<M: prometheus_client::registry::Metric + Clone>(
            to: &mut Registry,
            name: &str,
            help: &str,
            metric: M,
        ) -> M {
            to.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("whasp_inbox");
        let all = &mut registry;
        Self {
            counters: COUNTERS.map(|[_, name, help]| add(all, name, help, Counter::default())),
            gauges: GAUGES.map(|[name, help]| add(all, name, help, Gauge::default())),
            failed_deliveries: add(
                all,
                "failed_deliveries",
                "Deliveries that whasp has lost in seven days",
                Gauge::default(),
            ),
            turn_seconds: add(
                all,
                "turn_seconds",
                "From a turn's first arrival to its end",
                Histogram::new(TURN_SECONDS),
            ),
            read_at: Mutex::default(),
            registry,
        }
    }

    /// Takes in a metric from the log.
    pub fn measure(&self, name: &str, value: u64) {
        match (name, COUNTERS.iter().position(|[logged, ..]| *logged == name)) {
            (_, Some(index)) => _ = self.counters[index].inc_by(value),
            ("FailedDeliveries", _) => _ = self.failed_deliveries.set(value as i64),
            ("TurnMilliseconds", _) => self.turn_seconds.observe(value as f64 / 1000.0),
            _ => {}
        }
    }

    pub async fn serve(&self, listener: TcpListener, monitor: &Monitor) {
        small_http::serve(listener, |request| self.answer(request.uri().path() == "/metrics", monitor)).await;
    }

    async fn answer(&self, is_metrics: bool, monitor: &Monitor) -> Answer {
        if !is_metrics {
            return small_http::text(StatusCode::NOT_FOUND, "the metrics are at /metrics");
        }
        if let Err(fault) = self.read(monitor).await {
            return small_http::text(StatusCode::SERVICE_UNAVAILABLE, fault.to_string());
        }
        let mut text = String::new();
        encode(&mut text, &self.registry).expect("a string takes anything");
        small_http::answer(StatusCode::OK, "application/openmetrics-text; version=1.0.0; charset=utf-8", text)
    }

    async fn read(&self, Monitor { inbox, timing }: &Monitor) -> Result<(), Fault> {
        let mut read_at = self.read_at.lock().await;
        if read_at.is_some_and(|at| at.elapsed() < FRESH_FOR) {
            return Ok(());
        }
        let waiting = Unanswered(inbox).count().await?;
        let values: [u64; GAUGES.len()] = [
            inbox.store.count(Status::Pending).await?.records,
            inbox.store.count(Status::Dead).await?.records,
            Monitor::oldest_pending(inbox).await?.unwrap_or_default().as_secs(),
            waiting.chats.records,
            waiting.for_person,
            CatchUp { inbox, timing: *timing }.count().await?.waiting(),
            critical_numbers(inbox, timing.retention).await?.len() as u64,
        ];
        self.gauges.iter().zip(values).for_each(|(gauge, value)| _ = gauge.set(value as i64));
        *read_at = Some(Instant::now());
        Ok(())
    }
}
