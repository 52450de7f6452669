//! Reading format 1, in which a turn was a role that its first event played.
//!
//! Nothing is rewritten ahead. Such a turn is converted each time it is read, and is written in the
//! current format when it next changes. A chat of that format has no version, reads as absent, and
//! is summarized afresh from its events.

use serde::{Deserialize, Serialize};

use super::{Detail, Place};
use crate::ids::EventId;
use crate::model::{Attempt, Delivery, Filed, Holder, Outcome, ReplyPart, Standing, Status, StoredTurn};
use crate::ports::Row;
use crate::time::Time;

/// How the detail of an event that no worker has touched ends.
pub(super) const WAITING: &str = r#""role":"waiting"}"#;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Role {
    Waiting,
    #[serde(skip_serializing)]
    Leader(Box<Progress>),
    Member(EventId),
    Erased,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Progress {
    members: Vec<EventId>,
    used: u32,
    attempts: Vec<Attempt>,
    lease_until: Option<Time>,
    retry_at: Option<Time>,
    replayed_at: Option<Time>,
    holder: Option<Holder>,
    reply: Vec<Part>,
}

#[derive(Deserialize)]
struct Part {
    text: String,
    sent_at: Option<Time>,
    #[serde(default)]
    unconfirmed: bool,
}

impl Role {
    pub(super) fn place(self, id: &EventId) -> Place {
        match self {
            Self::Waiting => Place::None,
            Self::Leader(_) => Place::Turn(id.clone()),
            Self::Member(leader) => Place::Turn(leader),
            Self::Erased => Place::Erased,
        }
    }
}

/// The turn that this event leads, if it does.
pub(crate) fn turn(row: &Row) -> Option<Filed> {
    let Role::Leader(progress) = serde_json::from_str::<Detail>(&row.detail).ok()?.role? else { return None };
    let standing = match (row.status, progress.lease_until.or(progress.retry_at)) {
        (Status::Pending, None) => Standing::Queued,
        (Status::Pending, Some(until)) => Standing::Begun { until, running: progress.lease_until.is_some() },
        (Status::Dead, _) => Standing::Dead,
        // Why nothing was sent is not known.
        (Status::Done, _) if progress.reply.is_empty() => Standing::Done(Outcome::Silent, row.expires_at?),
        (Status::Done, _) => Standing::Done(Outcome::Replied, row.expires_at?),
    };
    let part = |part: Part| {
        let unsent = if part.unconfirmed { Delivery::Unconfirmed } else { Delivery::Unsent };
        ReplyPart {
            text: part.text,
            delivery: part.sent_at.map_or(unsent, Delivery::Sent),
            ..ReplyPart::default()
        }
    };
    let turn = StoredTurn {
        used: progress.used,
        attempts: progress.attempts,
        reply: progress.reply.into_iter().map(part).collect(),
        replayed_at: progress.replayed_at,
        was_dead: row.status == Status::Dead || progress.replayed_at.is_some(),
        holder: progress.holder,
        begun_in_format_1: true,
        ..StoredTurn::new(row.id.clone(), progress.members, row.received_at)
    };
    Some(Filed { turn, standing })
}

/// whasp may already have seen a part under this key.
pub(crate) fn idempotency_key(name: &str, index: usize) -> String {
    match index {
        0 => format!("reply-{name}"),
        _ => format!("reply-{name}-{}", index + 1),
    }
}
