//! Who speaks for the business in a chat.

use serde::{Deserialize, Serialize};

use super::{Chat, Pace, Stage, is_default};
use crate::time::Time;

/// A stretch of time in which the bot is quiet, and a person speaks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pause {
    /// When it began.
    pub since: Time,
    /// When it ends, or ended.
    pub until: Time,
    /// What began it.
    pub cause: PauseCause,
    /// Whether `resume` ended it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) was_resumed: bool,
}

/// What has paused a chat.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PauseCause {
    /// The agent asked for a person.
    Handoff,
    /// `pause`.
    Operator,
    /// The bot was answering too much.
    Loop,
    /// Someone else wrote to the customer.
    Sent,
}

impl PauseCause {
    /// The name that users see.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Handoff => "handoff",
            Self::Operator => "operator",
            Self::Loop => "loop",
            Self::Sent => "sent",
        }
    }
}

impl Chat {
    /// The pause that holds at this time. With none, the bot speaks.
    pub fn pause_at(&self, now: Time) -> Option<&Pause> {
        self.pause.as_ref().filter(|pause| !pause.was_resumed && now < pause.until)
    }

    /// Whether something that arrived at this time did so in the latest pause.
    pub(crate) fn was_paused_at(&self, arrival: Time) -> bool {
        self.pause.as_ref().is_some_and(|pause| (pause.since..pause.until).contains(&arrival))
    }

    /// Begins a pause, or makes the one that holds longer. Only an operator makes one shorter.
    pub(crate) fn pause(&mut self, cause: PauseCause, since: Time, until: Time) {
        self.pause = Some(match self.pause_at(since).cloned() {
            Some(pause) if cause == PauseCause::Operator => Pause { until, ..pause },
            Some(pause) => Pause { until: until.max(pause.until), ..pause },
            None => Pause { since, until, cause, was_resumed: false },
        });
        self.pace.forget_text();
        // What waits out an outage now has nothing to wait for.
        self.backlog.iter_mut().for_each(|backlog| backlog.stage = Stage::Released);
    }

    /// Hands the chat back to the bot, which may then answer as much as in a new one.
    pub(crate) fn resume(&mut self, now: Time) {
        let ended = |pause| Pause { until: now, was_resumed: true, ..pause };
        (self.pause, self.pace) = (self.pause.take().map(ended), Pace::default());
    }
}
