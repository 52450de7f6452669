//! Reading what the rules and the commands need from the store. Nothing here writes.

mod ahead;
mod conversation;
mod recall;
mod request;
mod state;
mod summary;
mod transcript;

pub(crate) use self::ahead::{has_message, more, next_message};
pub use self::conversation::{Conversation, Exchange, conversation};
pub(crate) use self::recall::Recall;
pub use self::request::past_turn;
pub(crate) use self::request::{Parsed, parse};
pub(crate) use self::state::{chat, state, state_of};
pub use self::summary::{Summary, summarize};
pub use self::transcript::whole_transcript;
pub(crate) use self::transcript::{Depth, for_attempt, for_report, transcript};
