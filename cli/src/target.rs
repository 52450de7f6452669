//! The inbox that a command is about, and the options that every command has.

use std::fmt;
use std::path::PathBuf;

use clap::Args;
use whasp_inbox_core::backend::WEBHOOK_PATH;
use whasp_inbox_core::settings::is_http_url;
use whasp_inbox_http::reqwest::Url;

pub const DEFAULT_DB: &str = "inbox.db";

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Common {
    /// The SQLite file [default: inbox.db]
    #[arg(long, global = true, value_name = "FILE")]
    db: Option<PathBuf>,
    /// A deployed AWS stack, in place of a file
    #[arg(long, global = true, value_name = "NAME", conflicts_with = "db")]
    pub stack: Option<String>,
    /// Print JSON, one object per line
    #[arg(long, global = true)]
    pub json: bool,
}

impl Common {
    pub fn db(&self) -> PathBuf {
        self.db.clone().unwrap_or_else(|| DEFAULT_DB.into())
    }
}

impl fmt::Display for Common {
    /// The inbox that the command acts on.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.stack {
            Some(name) => write!(f, "the stack {name}"),
            None => write!(f, "{}", std::path::absolute(self.db()).unwrap_or_else(|_| self.db()).display()),
        }
    }
}

/// A receiver's URL. One with no path gets the webhook's.
pub fn webhook_url(text: &str) -> anyhow::Result<Url> {
    anyhow::ensure!(is_http_url(text), "the URL must start with http:// or https://");
    let mut url: Url = text.parse()?;
    if url.path() == "/" {
        url.set_path(WEBHOOK_PATH);
    }
    Ok(url)
}
