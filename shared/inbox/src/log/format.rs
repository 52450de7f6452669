//! One line per log event: words for a terminal, or JSON with CloudWatch's embedded metrics.
//!
//! tracing's own JSON layer cannot write the nested `_aws` object that those need.

use std::borrow::Cow;
use std::fmt::{self, Write as _};

use serde_json::{Value, json};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

use super::EVENT_ID;
use crate::text::printable;
use crate::time::{Clock, SystemClock, Time};

/// How lines are written.
#[derive(Clone, Debug)]
pub enum LogFormat {
    /// For people.
    Text,
    /// JSON, whose metrics CloudWatch files under `WhaspInbox` with one dimension.
    Json {
        /// The value of the `Stack` dimension.
        stack: String,
    },
}

struct Fields(Vec<(&'static str, Value)>);

impl Fields {
    fn add(&mut self, field: &Field, value: impl Into<Value>) {
        self.0.push((field.name().trim_start_matches("r#"), value.into()));
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.add(field, format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field, value);
    }
}

const METRIC: &str = "metric.";

fn text(line: &mut String, now: Time, level: Level, fields: &Fields) -> fmt::Result {
    write!(line, "{now} {:5}", level.as_str())?;
    for (name, value) in fields.0.iter().filter(|(name, _)| !name.starts_with(METRIC)) {
        match (*name, value) {
            ("message", Value::String(text)) => write!(line, " {text:7}")?,
            ("event_id", Value::String(id)) => write!(line, " {id}")?,
            (_, Value::String(word)) if !word.contains(' ') => write!(line, " {name}={word}")?,
            _ => write!(line, " {name}={value}")?,
        }
    }
    Ok(())
}

fn json(line: &mut String, now: Time, level: Level, fields: &Fields, stack: &str) -> fmt::Result {
    write!(line, r#"{{"timestamp":"{now}","level":"{level}""#)?;
    let mut metrics = Vec::new();
    for (name, value) in &fields.0 {
        let metric = name.strip_prefix(METRIC);
        write!(line, ",{}:{value}", json!(metric.unwrap_or(name)))?;
        if let Some(name) = metric {
            let unit = ["Milliseconds", "Seconds"].into_iter().find(|unit| name.ends_with(unit));
            metrics.push(format!(r#"{{"Name":{},"Unit":"{}"}}"#, json!(name), unit.unwrap_or("Count")));
        }
    }
    if !metrics.is_empty() {
        let (stack, millis, metrics) = (json!(stack), now.0 / 1000, metrics.join(","));
        write!(line, r#","Stack":{stack},"_aws":{{"Timestamp":{millis},"CloudWatchMetrics":"#)?;
        write!(line, r#"[{{"Namespace":"WhaspInbox","Dimensions":[["Stack"]],"Metrics":[{metrics}]}}]}}"#)?;
    }
    line.write_char('}')
}

pub(super) struct Lines<W, M> {
    pub format: LogFormat,
    pub write: W,
    pub measure: M,
}

impl<S: Subscriber, W: Fn(String) + 'static, M: Fn(&str, u64) + 'static> Layer<S> for Lines<W, M> {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = Fields(Vec::with_capacity(8));
        event.record(&mut fields);
        let metrics =
            fields.0.iter().filter_map(|(name, value)| name.strip_prefix(METRIC).zip(value.as_u64()));
        metrics.for_each(|(name, value)| (self.measure)(name, value));
        if fields.0.iter().all(|(name, _)| *name != "event_id") {
            let _ = EVENT_ID.try_with(|id| fields.0.push(("event_id", id.as_str().into())));
        }
        let (mut line, now, level) =
            (String::with_capacity(384), SystemClock.now(), *event.metadata().level());
        let _ = match &self.format {
            LogFormat::Text => text(&mut line, now, level, &fields),
            LogFormat::Json { stack } => json(&mut line, now, level, &fields, stack),
        };
        if let Cow::Owned(safe) = printable(&line) {
            line = safe;
        }
        (self.write)(line + "\n");
    }
}
