//! An event's fate in a few fields, as `list` and `show` give it.

use serde::Serialize;
use whasp_inbox_core::backend::{Outcome, Summary};
use whasp_inbox_core::{EventId, Time};

#[derive(Serialize)]
pub struct Fields<'a> {
    pub id: &'a EventId,
    #[serde(rename = "type")]
    pub kind: Option<&'a str>,
    pub chat: Option<&'a str>,
    pub status: &'static str,
    pub outcome: Option<&'static str>,
    pub attempts: u32,
    pub error: Option<&'a str>,
    #[serde(serialize_with = "Time::as_text")]
    pub received_at: Time,
    /// The id of its turn, once it has one.
    pub turn: Option<&'a EventId>,
    pub erased: bool,
    /// Whether it waits for an outage to end.
    pub stranded: bool,
    /// Whether the agent asked for a person in its turn.
    pub handoff: bool,
}

impl<'a> From<&'a Summary> for Fields<'a> {
    fn from(summary: &'a Summary) -> Self {
        let (record, turn) = (&summary.record, summary.turn.as_ref());
        Self {
            id: &record.id,
            kind: Some(record.kind.as_str()).filter(|kind| !kind.is_empty()),
            chat: record.chat_name(),
            status: record.status().as_str(),
            outcome: summary.outcome.as_ref().map(Outcome::as_str),
            attempts: turn.map_or(0, |turn| turn.used),
            error: summary.error(),
            received_at: record.received_at,
            turn: turn.map(|turn| &turn.id),
            erased: record.is_erased(),
            stranded: summary.is_stranded,
            handoff: turn.is_some_and(|turn| turn.hands_off),
        }
    }
}

impl Fields<'_> {
    /// The status and the outcome, each with what qualifies it.
    pub fn in_words(&self) -> (String, Option<String>) {
        let and = |word: &str, is: bool, more| if is { format!("{word}, {more}") } else { word.into() };
        (and(self.status, self.stranded, "stranded"), self.outcome.map(|it| and(it, self.handoff, "handoff")))
    }
}
