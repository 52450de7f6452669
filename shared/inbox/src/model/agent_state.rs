//! What an agent has stored for a chat.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::time::Time;

/// The JSON is kept as text, so that however deep it nests, what holds it can still be read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct AgentState {
    json: String,
    pub expires_at: Time,
}

impl AgentState {
    /// Each turn puts the expiry off. With a hundredth to spare, few have to write for that.
    pub fn new(value: &Value, now: Time, retention: Duration) -> Self {
        Self { json: value.to_string(), expires_at: now + retention + retention / 100 }
    }

    pub fn none() -> Self {
        Self { json: Value::Null.to_string(), expires_at: Time::default() }
    }

    pub fn is_none(&self) -> bool {
        self.json == "null"
    }

    pub fn bytes(&self) -> usize {
        self.json.len()
    }

    pub fn value(&self) -> Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }

    /// The same, as a turn at this time leaves it, if that differs.
    pub fn renewed(&self, now: Time, retention: Duration) -> Option<Self> {
        let kept = now + retention..=now + retention + retention / 50;
        (!self.is_none() && !kept.contains(&self.expires_at))
            .then(|| Self::new(&self.value(), now, retention))
    }
}
