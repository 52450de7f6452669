//! Replies: what a handler answers, cut into the messages that WhatsApp takes.

mod markup;
mod split;

pub use self::split::{MAX_PART_UNITS, split};
use crate::failure::Failure;
use crate::ids::{digest, is_plain};
use crate::model::StoredTurn;
use crate::stored::format1;

/// The most messages in one reply.
pub const MAX_PARTS: usize = 32;
/// The largest reply, as JSON. It shares a 400 KB DynamoDB item with the rest of its turn.
pub const MAX_REPLY_BYTES: usize = 128 * 1024;

/// A handler's answer to the customer: no message, one, or several. Blank text is silence.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reply(pub Vec<String>);

impl Reply {
    /// Finish the turn without a word.
    pub fn none() -> Self {
        Self::default()
    }

    /// One message, which is split if it is too long for WhatsApp.
    pub fn text(text: impl Into<String>) -> Self {
        Self(vec![text.into()])
    }

    /// The messages to send, in order.
    pub fn parts(&self) -> Result<Vec<String>, Failure> {
        let too_long = self.0.iter().map(|text| text.trim().len()).sum::<usize>() > MAX_REPLY_BYTES;
        let texts = self.0.iter().filter(|_| !too_long);
        let parts: Vec<_> = texts.flat_map(|text| split(text)).take(MAX_PARTS + 1).collect();
        if too_long || parts.len() > MAX_PARTS || serde_json::to_vec(&parts)?.len() > MAX_REPLY_BYTES {
            let limit = format!("the limit is {MAX_PARTS} messages and {MAX_REPLY_BYTES} bytes");
            return Err(Failure::give_up(limit).class("reply too long"));
        }
        Ok(parts)
    }
}

/// The `Idempotency-Key` of a reply's part, counted from 0.
///
/// Two events can have one message id, and one id can be another's plus any suffix, so the id is
/// followed by a hash of fixed length that names this very part.
pub(crate) fn idempotency_key(turn: &StoredTurn, message_id: Option<&str>, index: usize) -> String {
    let name = message_id.unwrap_or(turn.id.as_str());
    let name = if is_plain(name, 200) { name.to_owned() } else { digest(name) };
    match turn.reply[index].generation {
        0 if turn.begun_in_format_1 => format1::idempotency_key(&name, index),
        generation => format!("reply-{name}-{}", &digest(format!("{index} {generation} {}", turn.id))[..24]),
    }
}
