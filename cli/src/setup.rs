//! What `serve` leaves in the file about its own settings, for the other commands.

use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use whasp_inbox_sqlite::{Database, Note};

/// How soon `serve` notices what other commands have left in the file.
pub const LOOK_AT_FILE: Duration = Duration::from_millis(100);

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
    pub retention: Option<Duration>,
    pub pause_for: Option<Duration>,
    pub retry_for: Option<Duration>,
    /// Settings that are probably not what was meant.
    pub warnings: Vec<String>,
}

impl Setup {
    pub fn read(db: &Database) -> Result<Self> {
        // One that is damaged must not keep `serve` from starting, which writes it afresh.
        Ok(db.note(Note::Serve)?.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default())
    }

    pub async fn write(&self, db: &Database) -> Result<()> {
        Ok(db.set_note(Note::Serve, serde_json::to_string(self)?).await?)
    }
}
