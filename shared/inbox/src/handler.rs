//! What a bot is given, and what it can answer.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::event::{Event, MESSAGE_RECEIVED};
use crate::failure::Failure;
use crate::ids::{EventId, is_feed};
use crate::reply::Reply;
use crate::time::Time;

/// A bot. Any `async fn(Turn) -> Result<Reply, Failure>` is one, and so is such a closure.
///
/// It is called for every type of event. A turn can be attempted six times, so guard side
/// effects with [`Turn::id`].
pub trait Handler: Send + Sync + 'static {
    /// Handles one attempt at a turn.
    fn handle(&self, turn: Turn) -> impl Future<Output = Result<Reply, Failure>> + Send;

    /// Whether events of this type are worth a turn. Those that are not are finished at less cost.
    /// A customer's message always gets one. On AWS the answer may be remembered for two minutes.
    fn wants(&self, _kind: &str) -> bool {
        true
    }

    /// Whether it may hold up its thread. The built-in handler does not.
    #[doc(hidden)]
    fn may_block(&self) -> bool {
        true
    }

    /// What the worker calls. The built-in handler uses it to say why there is no reply.
    #[doc(hidden)]
    fn answer(&self, turn: Turn) -> impl Future<Output = Result<Answer, Failure>> + Send {
        async { self.handle(turn).await.map(Answer::Reply) }
    }
}

/// What came of asking.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The agent's reply, which may be silence.
    Reply(Reply),
    /// The agent succeeded with something else, which starts like this.
    Unrecognized(String),
    /// There was no agent to ask.
    NoAgent,
}

impl From<Answer> for Reply {
    fn from(answer: Answer) -> Self {
        match answer {
            Answer::Reply(reply) => reply,
            Answer::Unrecognized(_) | Answer::NoAgent => Self::none(),
        }
    }
}

impl<F, Answering> Handler for F
where
    F: Fn(Turn) -> Answering + Send + Sync + 'static,
    Answering: Future<Output = Result<Reply, Failure>> + Send,
{
    fn handle(&self, turn: Turn) -> impl Future<Output = Result<Reply, Failure>> + Send {
        self(turn)
    }
}

/// One event, or one chat's burst of messages. It serializes as the HTTP agent's request.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Turn {
    /// The same on every attempt and replay: the id of the event that leads the turn.
    pub id: EventId,
    /// The events' type.
    #[serde(rename = "type")]
    pub kind: String,
    /// The chat, if the events have one.
    pub chat: Option<String>,
    /// From 1 to 6. A replay starts at 1 again.
    pub attempt: u32,
    /// The messages' texts, joined by newlines. Empty for media alone.
    pub text: String,
    /// At least one event, sorted by `created_at`. Those of dropped drafts come first.
    pub events: Vec<Event>,
    /// The last 20 things that were said before these messages. Only message turns have history.
    pub history: Vec<HistoryEntry>,
    /// The last 20 that have been said since, as of this attempt. Usually empty.
    pub newer: Vec<HistoryEntry>,
    /// Whether the turn has been dead. The customer may have moved on: see `newer`.
    pub replay: bool,
    /// What the handler last stored for this chat with [`Reply::state`], or null.
    pub state: Value,
    /// Whether the reply will not reach a customer. If so, do nothing that cannot be undone.
    pub dry_run: bool,
}

impl Turn {
    /// The first attempt at a turn of these events, in the order given.
    ///
    /// # Panics
    /// If there is no event.
    pub fn new(id: EventId, events: Vec<Event>) -> Self {
        let texts: Vec<_> = events.iter().map(Event::text).filter(|text| !text.is_empty()).collect();
        Self {
            id,
            kind: events[0].kind.clone(),
            chat: events[0].chat.clone(),
            attempt: 1,
            text: texts.join("\n"),
            events,
            history: Vec::new(),
            newer: Vec::new(),
            replay: false,
            state: Value::Null,
            dry_run: false,
        }
    }

    /// A turn of one or more text messages, for testing a handler.
    pub fn example<'a>(texts: impl IntoIterator<Item = &'a str>) -> Self {
        let event = |text| {
            let message = serde_json::json!({"chat": "+15555550111", "text": text});
            let body = serde_json::json!({"type": MESSAGE_RECEIVED, "data": {"message": message}});
            Event::parse(body.to_string().as_bytes()).expect("the example has a type")
        };
        Self::new(EventId::new("evt_example"), texts.into_iter().map(event).collect())
    }

    /// Whether a customer wrote. A reply to any other turn is dropped, so that a bot cannot
    /// answer itself, or post to a feed such as `status@broadcast`.
    pub fn is_message(&self) -> bool {
        self.kind == MESSAGE_RECEIVED && !self.chat.as_deref().is_some_and(is_feed)
    }
}

/// Something that was said in the chat.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct HistoryEntry {
    /// The side that said it.
    pub role: Speaker,
    /// What was said, cut at 2,000 characters. Empty for media alone.
    pub text: String,
    /// When the message was written, or the reply sent.
    #[serde(serialize_with = "Time::as_text")]
    pub created_at: Time,
    /// whasp's id for the message, if it gave one.
    pub id: Option<String>,
    /// Who said it.
    pub by: By,
    /// The message's `media`.
    pub media: Option<Value>,
}

impl HistoryEntry {
    /// An entry with only a text, for testing a handler.
    pub fn new(by: By, text: impl Into<String>) -> Self {
        let role = if by == By::Customer { Speaker::User } else { Speaker::Assistant };
        Self { role, text: text.into(), created_at: Time::default(), id: None, by, media: None }
    }
}

/// One side of a chat.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Speaker {
    /// The customer.
    User,
    /// The business: its bot, or a person.
    Assistant,
}

/// Who said something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum By {
    /// The customer.
    Customer,
    /// The agent, in a reply.
    Bot,
    /// Anyone or anything else that wrote to the customer through whasp.
    Person,
}
