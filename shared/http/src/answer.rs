//! What a response means for an attempt.

use std::time::Duration;

use http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use serde_json::Value;
use whasp_inbox_core::Failure;
use whasp_inbox_core::backend::{cut, repair_surrogates};

/// A response, read up to a limit.
#[derive(Debug)]
pub struct Answer {
    /// Its status.
    pub status: StatusCode,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its body, as far as it was read.
    pub body: String,
    /// Whether the body went past the limit.
    pub too_large: bool,
}

impl Answer {
    pub(crate) fn new(status: StatusCode, headers: HeaderMap, body: &[u8], limit: usize) -> Self {
        Self {
            status,
            headers,
            too_large: body.len() > limit,
            body: String::from_utf8_lossy(body).into_owned(),
        }
    }

    /// The wait that it asks for: `Retry-After` in seconds or as a date, or the `retry-after-ms`
    /// that model APIs send.
    fn retry_after(&self) -> Option<Duration> {
        let header = |name| self.headers.get(name)?.to_str().ok();
        let seconds = |name, per_second: f64| {
            Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? / per_second).ok()
        };
        seconds("retry-after-ms", 1000.0).or_else(|| seconds("retry-after", 1.0)).or_else(|| {
            let date =
                jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(header("retry-after")?).ok()?;
            date.duration_since(Timestamp::now()).try_into().ok()
        })
    }

    /// The body as JSON, if it is that.
    pub fn json(&self) -> Option<Value> {
        serde_json::from_str(&repair_surrogates(self.body.trim_start_matches('\u{feff}'))).ok()
    }

    /// This answer as a failed attempt, to be retried no sooner than it asks.
    pub fn failure(&self) -> Failure {
        let detail = format!("HTTP {} {}", self.status, cut(self.body.trim(), 400));
        Failure {
            is_unavailable: matches!(self.status.as_u16(), 401 | 403 | 404 | 429 | 503 | 529),
            ..Failure::retry_after(self.retry_after().unwrap_or_default(), detail.trim_end())
        }
    }

    /// Whether the same request will only be refused again: a 4xx that neither time nor a
    /// corrected key fixes.
    pub fn is_final(&self) -> bool {
        self.status.is_client_error() && !matches!(self.status.as_u16(), 401 | 403 | 408 | 409 | 429)
    }
}
