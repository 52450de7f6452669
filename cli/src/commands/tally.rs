//! Counting the turns that a command has changed, and naming those that it has left alone.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::Result;
use indicatif::ProgressBar;
use serde_json::json;
use whasp_inbox_core::EventId;
use whasp_inbox_core::backend::LeftAlone;

use crate::output::{self, counted};

pub struct Tally {
    pub progress: ProgressBar,
    events: AtomicU64,
}

impl Tally {
    pub fn new(what: &'static str) -> Self {
        Self { progress: output::progress(what), events: AtomicU64::new(0) }
    }

    pub fn add(&self, turn: &EventId, result: Result<usize, LeftAlone>) {
        match result {
            Ok(events) => {
                self.progress.inc(1);
                self.events.fetch_add(events as u64, Relaxed);
            }
            Err(why) => self.note(format_args!("{turn} was left alone: it {why}.")),
        }
    }

    pub fn note(&self, text: std::fmt::Arguments<'_>) {
        self.progress.suspend(|| output::note(text));
    }

    pub fn print(self, verb: &str, json: bool) -> Result<()> {
        let (turns, events) = (self.progress.position(), self.events.into_inner());
        drop(self.progress);
        let text = format!("{verb} {} of {}.", counted(turns, "turn"), counted(events, "event"));
        output::outcome(json, &json!({"turns": turns, "events": events}), text)
    }
}
