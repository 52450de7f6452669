//! What is stored: events, the turns that they make, and the chats that those are in.

mod chat;
mod erasure;
mod line;
mod record;
mod turn;

pub use self::chat::{Burst, Chat, Phase};
pub(crate) use self::erasure::Erasure;
pub(crate) use self::line::{Line, Report, excerpt};
pub use self::record::{Chunks, Fate, Record, Status, Swept};
pub use self::turn::{
    Attempt, Delivery, Filed, Holder, MAX_ATTEMPTS, Outcome, ReplyPart, Standing, StoredTurn,
};

/// For leaving out of the stored JSON what is the usual case. DynamoDB bills by size.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
