//! Asking whasp how many deliveries it has lost.

use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;
use whasp_inbox_api::Whasp;
use whasp_inbox_core::Settings;
use whasp_inbox_core::backend::MONITOR_INTERVAL;
use whasp_inbox_core::settings::Source;

use crate::backend::Backend;

const TIMEOUT: Duration = Duration::from_secs(5);

/// The last answer, which holds for as long as the monitor's does, since whasp's list can be large.
#[derive(Default)]
pub struct Lost(Mutex<Option<(Instant, usize)>>);

impl Lost {
    /// The count, or why whasp did not give it. There is neither if there is no key for it here.
    pub async fn ask(&self, backend: &Backend) -> Result<Option<Result<usize, &'static str>>> {
        if let Some((_, count)) = self.0.lock().filter(|(at, _)| at.elapsed() < MONITOR_INTERVAL) {
            return Ok(Some(Ok(count)));
        }
        let settings = match backend.stack() {
            Some(stack) => stack.api_settings().await?,
            None => ["WHASP_API_URL", "WHASP_API_KEY"]
                .into_iter()
                .filter_map(|name| Some((name.into(), Source::ENVIRONMENT.get(name)?)))
                .collect(),
        };
        let whasp = Whasp::new(&Settings::read(&Source(&|name| settings.get(name).cloned()))?)?;
        let asked = tokio::time::timeout(TIMEOUT, whasp.failed_deliveries()).await;
        let asked = asked.map_or(Err("no answer in time"), |asked| asked.map_err(|failure| failure.class));
        *self.0.lock() = asked.ok().flatten().map(|count| (Instant::now(), count));
        Ok(asked.transpose())
    }
}
