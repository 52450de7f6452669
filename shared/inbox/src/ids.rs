//! The names of events and of the groups they wait in.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use smol_str::{SmolStr, format_smolstr};

/// The SHA-256 of `bytes`, in hex.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Enough of a hash to tell a few things apart, such as one turn's tickets.
pub fn mark(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..5])
}

/// Whether `text` is 1 to `max` visible ASCII characters, which SQS and HTTP headers both carry.
pub(crate) fn is_plain(text: &str, max: usize) -> bool {
    (1..=max).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic())
}

/// Whether a chat is WhatsApp's status feed, a broadcast list or a channel. A reply there would be
/// published, and would not go to whoever wrote.
pub fn is_feed(chat: &str) -> bool {
    let server = chat.rsplit_once('@').map_or("", |(_, server)| server.trim_end());
    ["broadcast", "newsletter"].iter().any(|feed| server.eq_ignore_ascii_case(feed))
}

/// How the id of a chat ends in which someone tries the bot. Nothing is ever sent there.
pub(crate) const TRIAL: &str = "@trial.invalid";

/// An event's key: its signed `webhook-id`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct EventId(SmolStr);

impl EventId {
    /// An id that is not printable ASCII is known by its hash, which is safe in any key or log.
    pub fn new(id: impl AsRef<[u8]>) -> Self {
        let bytes = id.as_ref();
        match str::from_utf8(bytes) {
            Ok(text) if bytes.iter().all(|byte| matches!(byte, b' '..=b'~')) => Self(text.into()),
            _ => Self(format_smolstr!("sha256:{}", digest(bytes))),
        }
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Names the tickets that are handled in order: those of one chat. Always a valid SQS `MessageGroupId`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct GroupId(SmolStr);

impl GroupId {
    /// The chat itself where SQS allows it, else its hash. `#` starts only derived groups, so no
    /// chat can pose as another's hash.
    pub fn of_chat(chat: &str) -> Self {
        if is_plain(chat, 128) && !chat.starts_with('#') {
            Self(chat.into())
        } else {
            Self(format_smolstr!("#chat:{}", digest(chat)))
        }
    }

    /// The group that an event with no chat has to itself.
    pub fn of_event(id: &EventId) -> Self {
        Self(format_smolstr!("#event:{}", digest(id.as_str())))
    }

    /// A group read back from a store.
    pub fn from_stored(group: String) -> Self {
        Self(group.into())
    }

    /// Whether a customer writes here: it is a chat, and no feed.
    pub(crate) fn is_conversation(&self) -> bool {
        !self.0.starts_with("#event:") && !is_feed(&self.0)
    }

    /// Whether it is a chat in which someone tries the bot.
    pub fn is_trial(&self) -> bool {
        self.0.ends_with(TRIAL)
    }

    /// The group as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}
