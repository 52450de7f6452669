//! The commands that change an inbox from outside. Each can be interrupted, and run again.

mod dead_letters;
mod dismiss;
mod erase;
mod person;
mod retry;
mod unanswered;

pub use self::dead_letters::clear_dead_letters;
pub use self::dismiss::Dismisser;
pub use self::erase::Eraser;
pub use self::person::{CannotSay, Person, Say};
pub use self::retry::{Retriable, Retrier};
pub(crate) use self::unanswered::tidy;
pub use self::unanswered::{Unanswered, Waiting};
use crate::ids::EventId;
use crate::inbox::Inbox;
use crate::model::Record;
use crate::ports::Fault;
use crate::rules::LeftAlone;

/// Told of each turn that a command looks at: its id, and how many events it has or why nothing was done.
pub type Observer<'a> = &'a (dyn Fn(&EventId, Result<usize, LeftAlone>) + Sync);

/// Why a command that names events has not done all of its work.
#[derive(Debug, thiserror::Error)]
pub enum Stopped {
    /// No such event. Nothing has been changed.
    #[error("there is no event {0}; `whasp-inbox list` shows those there are")]
    Unknown(EventId),
    /// The order cannot be carried out for this one. Nothing has been changed.
    #[error("{0} {1}")]
    Refused(EventId, LeftAlone),
    /// The store or queue failed part of the way.
    #[error(transparent)]
    Fault(#[from] Fault),
}

/// The named events, in order of arrival, with one for each filed turn.
async fn named(inbox: &Inbox, ids: &[EventId]) -> Result<Vec<Record>, Stopped> {
    let mut records = inbox.records(ids).await?;
    if let Some(id) = ids.iter().find(|id| !records.iter().any(|record| record.id == **id)) {
        return Err(Stopped::Unknown(id.clone()));
    }
    records.sort_by_key(|record| (record.received_at, record.id.clone()));
    let mut turns = std::collections::BTreeSet::new();
    records.retain(|record| turns.insert(record.turn().unwrap_or(&record.id).clone()));
    Ok(records)
}
