//! What `serve` leaves in the file about its settings and what it has seen, for the other commands.

use std::time::Duration;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use whasp_inbox_core::Time;
use whasp_inbox_core::backend::Clock;
use whasp_inbox_sqlite::{Database, Note};

/// How soon `serve` notices what other commands have left in the file.
pub const LOOK_AT_FILE: Duration = Duration::from_millis(100);

/// What is kept as a note in the file.
pub trait Noted: Default + Serialize + DeserializeOwned {
    const NOTE: Note;

    /// One that is damaged must not keep `serve` from starting, which writes it afresh.
    fn read(db: &Database) -> Result<Self> {
        Ok(db.note(Self::NOTE)?.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default())
    }

    async fn write(&self, db: &Database) -> Result<()> {
        Ok(db.set_note(Self::NOTE, serde_json::to_string(self)?).await?)
    }
}

/// How a receiver is set up. It holds no secret.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Setup {
    /// Where it takes deliveries.
    pub url: Option<String>,
    /// The hash of its `WHASP_WEBHOOK_SECRET`.
    pub secret_setting: Option<String>,
    pub agent: bool,
    pub api_url: bool,
    pub api_key: bool,
    pub print_replies: bool,
    /// The most turns at once.
    pub max_concurrency: Option<usize>,
    pub retention: Option<Duration>,
    pub burst_max_wait: Option<Duration>,
    pub pause_for: Option<Duration>,
    pub retry_for: Option<Duration>,
    /// Settings that are probably not what was meant.
    pub warnings: Vec<String>,
}

impl Noted for Setup {
    const NOTE: Note = Note::Serve;
}

/// So many 401s with no good delivery among them are not a stranger's.
pub const REFUSALS_RUNNING: usize = 5;

/// What `serve` has seen since it started that is in no event.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observed {
    /// The 401s since the last good delivery, counted up to [`REFUSALS_RUNNING`], and about when the last was.
    pub refusals: usize,
    pub refused_at: Time,
    /// How many whasp last listed, and why asking has failed since, if it has.
    pub lost_deliveries: usize,
    pub whasp_error: Option<String>,
}

impl Noted for Observed {
    const NOTE: Note = Note::Observed;
}

impl Observed {
    /// Takes in the status of the answer to a delivery. A flood of 401s changes this once a minute.
    pub fn answered(&mut self, status: u16, clock: &dyn Clock) {
        match status {
            204 => self.refusals = 0,
            401 if self.refusals < REFUSALS_RUNNING || clock.now().since(self.refused_at).as_secs() >= 60 => {
                (self.refusals, self.refused_at) = (REFUSALS_RUNNING.min(self.refusals + 1), clock.now());
            }
            _ => {}
        }
    }
}
