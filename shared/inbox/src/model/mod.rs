//! What is stored: events, the turns that they make, and the chats that those are in.

mod agent_state;
mod backlog;
mod chat;
mod erasure;
mod line;
mod pace;
mod part;
mod pause;
mod record;
mod trouble;
mod turn;

pub(crate) use self::agent_state::AgentState;
pub use self::backlog::{Backlog, Stage};
pub use self::chat::{Burst, Chat, Echoes, Fold, Phase};
pub(crate) use self::erasure::Erasure;
pub use self::line::Line;
pub(crate) use self::line::{Report, excerpt};
pub(crate) use self::pace::Pace;
pub use self::pace::ReplyLimit;
pub use self::part::{Delivery, ReplyPart};
pub use self::pause::{Pause, PauseCause};
pub use self::record::{Chunks, Fate, Record, Status, Swept};
pub use self::trouble::Service;
pub(crate) use self::trouble::{Evidence, Trouble};
pub use self::turn::{Attempt, Filed, Holder, MAX_ATTEMPTS, Outcome, Standing, StoredTurn};

/// For leaving out of the stored JSON what is the usual case. DynamoDB bills by size.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
