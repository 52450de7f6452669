//! The settings, wherever their values come from.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderValue, Uri};
use jiff::{Span, SpanRelativeTo};
use secrecy::SecretString;

pub use crate::cached::Cached;
use crate::event::TYPES;
use crate::failure::Failure;
pub use crate::model::ReplyLimit;

/// The least time that an attempt has for sending its reply.
const SENDING: Duration = Duration::from_secs(15);
/// The time that an attempt keeps back for writing its outcome.
pub(crate) const SAVING: Duration = Duration::from_secs(5);

/// A setting that cannot be used. The message never repeats a value, which may be a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{name} {problem}")]
pub struct BadSetting {
    /// The setting.
    pub name: &'static str,
    /// What is wrong with it.
    pub problem: String,
}

/// Looks up settings by name. Surrounding white space is ignored, and blank means unset.
pub struct Source<'a>(pub &'a dyn Fn(&str) -> Option<String>);

impl Source<'_> {
    /// The process's environment.
    pub const ENVIRONMENT: Source<'static> = Source(&|name| std::env::var(name).ok());

    /// A setting's value.
    pub fn get(&self, name: &str) -> Option<String> {
        (self.0)(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    /// A setting that has no default.
    pub fn require(&self, name: &'static str) -> Result<String, BadSetting> {
        self.get(name).ok_or_else(|| bad(name, "is not set"))
    }

    fn url(&self, name: &'static str) -> Result<Option<String>, BadSetting> {
        match self.get(name) {
            Some(url) if !is_http_url(&url) => {
                Err(bad(name, "must be a URL that starts with http:// or https://"))
            }
            url => Ok(url),
        }
    }

    fn token(&self, name: &'static str) -> Result<Option<SecretString>, BadSetting> {
        match self.get(name) {
            Some(token) if !token.is_ascii() || HeaderValue::from_str(&token).is_err() => {
                Err(bad(name, "holds a character that cannot go in an HTTP header"))
            }
            token => Ok(token.map(Into::into)),
        }
    }

    fn duration(&self, name: &'static str, default: &str, range: [&str; 2]) -> Result<Duration, BadSetting> {
        let [min, max] = range.map(|end| parse_duration(end).expect("the range is written here"));
        parse_duration(self.get(name).as_deref().unwrap_or(default))
            .filter(|duration| (min..=max).contains(duration))
            .ok_or_else(|| {
                bad(
                    name,
                    format!(
                        "must be a duration with a unit, from {} to {}, such as {default}",
                        range[0], range[1]
                    ),
                )
            })
    }

    fn switch(&self, name: &'static str) -> Result<bool, BadSetting> {
        let given = self.get(name).map_or(Ok(false), |text| text.to_ascii_lowercase().parse());
        given.map_err(|_| bad(name, "must be true or false"))
    }

    fn number(
        &self,
        name: &'static str,
        default: usize,
        range: RangeInclusive<usize>,
    ) -> Result<usize, BadSetting> {
        self.get(name)
            .map_or(Some(default), |text| text.parse().ok())
            .filter(|number| range.contains(number))
            .ok_or_else(|| {
                bad(name, format!("must be a whole number from {} to {}", range.start(), range.end()))
            })
    }
}

fn bad(name: &'static str, problem: impl Into<String>) -> BadSetting {
    BadSetting { name, problem: problem.into() }
}

/// Whether `text` is an absolute HTTP or HTTPS URL.
pub fn is_http_url(text: &str) -> bool {
    text.parse::<Uri>().is_ok_and(|uri| {
        matches!(uri.scheme_str(), Some("http" | "https")) && uri.host().is_some_and(|host| !host.is_empty())
    })
}

/// Reads a duration such as `50ms`, `2s` or `7d`.
pub fn parse_duration(text: &str) -> Option<Duration> {
    if text == "0" {
        return Some(Duration::ZERO);
    }
    text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
}

/// Reads a list of event types.
pub(crate) fn types(list: &str) -> Vec<String> {
    list.split([',', ' ']).filter(|kind| !kind.is_empty()).map(Into::into).collect()
}

/// Whether a list such as [`Settings::agent_events`] has this type, or `*`.
pub fn names_type(types: &[String], kind: &str) -> bool {
    types.iter().any(|named| named == "*" || named == kind)
}

/// Windows, waits and limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing {
    /// `BURST_WINDOW`: how long a chat must be quiet. Zero gives one turn per event.
    pub burst_window: Duration,
    /// `BURST_MAX_WAIT`: how long a chat that never goes quiet waits for its turn.
    pub burst_max_wait: Duration,
    /// `RETRY_BASE`: the wait after the first failed attempt, doubled after each further one.
    pub retry_base: Duration,
    /// `HANDLER_TIMEOUT`.
    pub handler_timeout: Duration,
    /// `RETENTION`: how long a finished record is kept, and how far back history goes.
    pub retention: Duration,
    /// `RETRY_FOR`: how long a stranded turn waits for an outage to end. Zero strands none.
    pub retry_for: Duration,
    /// `PAUSE_FOR`: how long a pause lasts.
    pub pause_for: Duration,
    /// `PAUSE_ON_SENT`: whether someone else's message to a customer pauses that chat.
    pub pause_on_sent: bool,
    /// `REPLY_LIMIT`.
    pub reply_limit: ReplyLimit,
    /// `STATE_RETENTION`: how long an agent's state is kept after its chat's last turn.
    pub state_retention: Duration,
}

impl Timing {
    /// The longest that one attempt takes.
    pub fn attempt(&self) -> Duration {
        self.handler_timeout + SENDING + SAVING
    }
}

/// The secrets that go out with requests.
#[derive(Clone, Debug, Default)]
pub struct Credentials {
    /// `WHASP_API_KEY`.
    pub api_key: Option<SecretString>,
    /// `AGENT_TOKEN`.
    pub agent_token: Option<SecretString>,
    /// `LLM_API_KEY`, for a Rust handler that calls a model itself.
    pub llm_api_key: Option<SecretString>,
}

impl Credentials {
    /// Reads and checks them.
    pub fn read(source: &Source<'_>) -> Result<Self, BadSetting> {
        Ok(Self {
            api_key: source.token("WHASP_API_KEY")?,
            agent_token: source.token("AGENT_TOKEN")?,
            llm_api_key: source.token("LLM_API_KEY")?,
        })
    }
}

/// Everything that the worker can be told.
#[derive(Clone)]
#[non_exhaustive]
pub struct Settings {
    /// `WHASP_API_URL`. It has no default, since a guessed host would be sent the key.
    pub api_url: Option<String>,
    /// `AGENT_URL`.
    pub agent_url: Option<String>,
    /// `AGENT_EVENTS`: the types that the agent gets besides `message.received`, or `*`.
    pub agent_events: Vec<String>,
    /// `MAX_CONCURRENCY`: the most turns that `serve` runs at once.
    pub max_concurrency: usize,
    /// See [`Timing`].
    pub timing: Timing,
    /// See [`Credentials`]. On AWS they can change while a function runs.
    pub credentials: Arc<Cached<Credentials>>,
}

impl Settings {
    /// Reads and checks them.
    pub fn read(source: &Source<'_>) -> Result<Self, BadSetting> {
        let burst_window = source.duration("BURST_WINDOW", "2s", ["0s", "5m"])?;
        let mut burst_max_wait = source.duration("BURST_MAX_WAIT", "10s", ["0s", "5m"])?;
        if source.get("BURST_MAX_WAIT").is_none() && burst_window > burst_max_wait {
            burst_max_wait = burst_window * 2;
        }
        Ok(Self {
            api_url: source.url("WHASP_API_URL")?,
            agent_url: source.url("AGENT_URL")?,
            agent_events: types(&source.get("AGENT_EVENTS").unwrap_or_default()),
            max_concurrency: source.number("MAX_CONCURRENCY", 5000, 1..=10_000)?,
            timing: Timing {
                burst_window,
                burst_max_wait,
                retry_base: source.duration("RETRY_BASE", "10s", ["1ms", "15m"])?,
                handler_timeout: source.duration("HANDLER_TIMEOUT", "60s", ["1ms", "1h"])?,
                // whasp redelivers for eight hours, and a record must outlast that by far.
                retention: source.duration("RETENTION", "7d", ["24h", "3650d"])?,
                retry_for: source.duration("RETRY_FOR", "24h", ["0s", "30d"])?,
                pause_for: source.duration("PAUSE_FOR", "12h", ["1s", "3650d"])?,
                pause_on_sent: source.switch("PAUSE_ON_SENT")?,
                reply_limit: (source.get("REPLY_LIMIT").as_deref().unwrap_or("30/5m 200/24h").parse())
                    .map_err(|problem| bad("REPLY_LIMIT", problem))?,
                state_retention: source.duration("STATE_RETENTION", "90d", ["1s", "3650d"])?,
            },
            credentials: Arc::new(Cached::fixed(Credentials::read(source)?)),
        })
    }

    /// What is allowed, and probably not what was meant.
    pub fn warnings(&self) -> Vec<String> {
        let unknown = self.agent_events.iter().filter(|kind| *kind != "*" && !TYPES.contains(&kind.as_str()));
        let known = TYPES.join(", ");
        let mut warnings: Vec<_> = unknown
            .map(|kind| {
                format!("AGENT_EVENTS names {kind}, which whasp is not known to send. It sends {known}.")
            })
            .collect();
        let Timing { burst_window, burst_max_wait, .. } = self.timing;
        if burst_window > burst_max_wait {
            warnings.push(format!(
                "BURST_WINDOW is {burst_window:?}, but BURST_MAX_WAIT ends every burst after {burst_max_wait:?}. Raise it."
            ));
        }
        warnings
    }

    /// The credentials as they are now, for use inside an attempt.
    pub async fn credentials(&self) -> Result<Arc<Credentials>, Failure> {
        self.credentials
            .get()
            .await
            .map_err(|fault| Failure::unavailable(fault).class("credentials unavailable"))
    }
}

impl fmt::Debug for Settings {
    // A URL can hold a secret too.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings").field("timing", &self.timing).finish_non_exhaustive()
    }
}
