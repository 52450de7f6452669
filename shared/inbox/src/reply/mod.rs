//! Replies: what a handler answers, cut into the messages that WhatsApp takes.

mod markdown;
mod markup;
mod split;

use serde_json::Value;

pub use self::split::{MAX_PART_UNITS, split};
use crate::failure::Failure;
use crate::ids::{digest, is_plain};
use crate::model::{ReplyPart, StoredTurn};
use crate::stored::format1;

/// The most messages in one reply.
pub const MAX_PARTS: usize = 32;
/// The largest reply, as JSON. It shares a 400 KB DynamoDB item with the rest of its turn.
pub const MAX_REPLY_BYTES: usize = 128 * 1024;
/// The largest state, as JSON.
pub const MAX_STATE_BYTES: usize = 16 * 1024;

/// A handler's answer: no message to the customer, one, or several. Blank text is silence.
///
/// ```
/// # use whasp_inbox_core::Reply;
/// # use serde_json::json;
/// let reply = Reply::text("**Tuesday** is free.").markdown().draft().state(json!({"offered": "Tuesday"}));
/// # assert_eq!(reply.parts().unwrap()[0].text, "*Tuesday* is free.");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reply {
    messages: Vec<Content>,
    is_markdown: bool,
    pub(crate) is_draft: bool,
    pub(crate) hands_off: bool,
    pub(crate) state: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Content {
    Text(String),
    Object(Value),
}

/// A reply of these messages, in order.
#[expect(non_snake_case, reason = "it is a constructor")]
pub fn Reply(texts: Vec<String>) -> Reply {
    texts.into_iter().fold(Reply::none(), Reply::and_text)
}

impl Reply {
    /// Finish the turn without a word.
    pub fn none() -> Self {
        Self::default()
    }

    /// One message, which is split if it is too long for WhatsApp.
    pub fn text(text: impl Into<String>) -> Self {
        Self::none().and_text(text)
    }

    /// One message such as an image or buttons, as the body of whasp's `POST /v1/messages`. It goes to
    /// the turn's chat, whatever recipient it names.
    pub fn object(body: Value) -> Self {
        Self::none().and_object(body)
    }

    /// Adds a message like [`Reply::text`]'s.
    #[must_use]
    pub fn and_text(mut self, text: impl Into<String>) -> Self {
        self.messages.push(Content::Text(text.into()));
        self
    }

    /// Adds a message like [`Reply::object`]'s.
    #[must_use]
    pub fn and_object(mut self, body: Value) -> Self {
        self.messages.push(Content::Object(body));
        self
    }

    /// The texts are Markdown, and are turned into WhatsApp's markup.
    #[must_use]
    pub fn markdown(self) -> Self {
        Self { is_markdown: true, ..self }
    }

    /// The handler has done nothing that cannot be undone. If the customer has written again by the time
    /// this is due, it is dropped, state and all, and the next turn has this turn's messages too.
    #[must_use]
    pub fn draft(self) -> Self {
        Self { is_draft: true, ..self }
    }

    /// Once the messages are sent, the chat is paused for a person.
    #[must_use]
    pub fn handoff(self) -> Self {
        Self { hands_off: true, ..self }
    }

    /// What the chat's later turns get as [`Turn::state`](crate::Turn::state): up to 16 KiB. Null clears it.
    #[must_use]
    pub fn state(self, state: Value) -> Self {
        Self { state: Some(state), ..self }
    }

    /// Whether it asks for a person.
    pub fn is_handoff(&self) -> bool {
        self.hands_off
    }

    /// The state that it stores, if it stores one.
    pub fn new_state(&self) -> Option<&Value> {
        self.state.as_ref()
    }

    /// The messages to send, in order, unless something in the reply cannot be used.
    pub fn parts(&self) -> Result<Vec<ReplyPart>, Failure> {
        if self.state.as_ref().is_some_and(|state| state.to_string().len() > MAX_STATE_BYTES) {
            return Err(Failure::give_up("`state` is over 16 KiB").class("state too large"));
        }
        let too_long = || {
            let limit = format!("the limit is {MAX_PARTS} messages and {MAX_REPLY_BYTES} bytes");
            Failure::give_up(limit).class("reply too long")
        };
        let mut parts = Vec::new();
        for content in &self.messages {
            match content {
                Content::Text(text) if text.trim().len() > MAX_REPLY_BYTES => return Err(too_long()),
                Content::Text(text) => {
                    let converted = self.is_markdown.then(|| markdown::to_whatsapp(text));
                    let texts = split(converted.as_ref().unwrap_or(text)).take(MAX_PARTS + 1);
                    parts.extend(texts.map(|text| ReplyPart { text, ..ReplyPart::default() }));
                }
                Content::Object(body) => parts.push(object_part(body)?),
            }
            if parts.len() > MAX_PARTS {
                return Err(too_long());
            }
        }
        let contents: Vec<_> = parts.iter().flat_map(|part| part.object.iter().chain([&part.text])).collect();
        if serde_json::to_vec(&contents)?.len() > MAX_REPLY_BYTES { Err(too_long()) } else { Ok(parts) }
    }
}

fn object_part(body: &Value) -> Result<ReplyPart, Failure> {
    let text = ["text", "caption"].into_iter().find_map(|name| body[name].as_str()).unwrap_or_default();
    let part = ReplyPart { text: text.into(), object: Some(body.to_string()), ..ReplyPart::default() };
    let unusable = || Failure::give_up("an object in `reply` must have fields").class("reply unusable");
    part.fields().is_some_and(|fields| !fields.is_empty()).then_some(part).ok_or_else(unusable)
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
