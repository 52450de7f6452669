//! The stored form of events, turns and chats.

pub(crate) mod format1;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::ids::{EventId, GroupId, digest};
use crate::model::{
    AgentState, Chat, Chunks, Erasure, Fate, Filed, Record, Standing, Status, Swept, Trouble, is_default,
};
use crate::ports::{Document, Row, Version};
use crate::time::Time;

/// The version of what this release stores.
pub const FORMAT: u32 = 2;
/// The flag of a chat whose customer may be waiting.
pub(crate) const UNANSWERED: &str = "unanswered";
/// The same, if it may be a person that they wait for.
pub(crate) const FOR_PERSON: &str = "person";
/// The flag of a chat that has a backlog. A chat has one flag, and this comes first.
pub(crate) const STRANDED: &str = "stranded";
pub(crate) const TROUBLE_KEY: &str = "trouble";
pub(crate) const NUMBERS_KEY: &str = "numbers";
pub(crate) const UNWANTED_KEY: &str = "unwanted";
/// Room for an ordinary chat or turn.
const DOCUMENT_BYTES: usize = 1280;

/// The part of an event that no store looks into.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Detail {
    #[serde(skip_serializing_if = "is_default")]
    chat_name: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    parts: Option<Box<Chunks>>,
    #[serde(skip_serializing_if = "is_default")]
    swept: Option<Swept>,
    #[serde(skip_serializing_if = "is_default")]
    noted: bool,
    /// An event has this or a `role`.
    #[serde(skip_serializing_if = "is_default")]
    place: Option<Place>,
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<format1::Role>,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Place {
    /// In no turn.
    None,
    Turn(EventId),
    Erased,
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("it is plain data")
}

impl Row {
    /// The oldest format that can hold this row. An event that no worker has touched is the same in
    /// every format, so a worker from before an upgrade can still handle it.
    pub fn format(&self) -> u32 {
        if self.detail.ends_with(format1::WAITING) { 1 } else { FORMAT }
    }
}

impl From<&Record> for Row {
    fn from(record: &Record) -> Self {
        let place = match (&record.fate, record.turn()) {
            (Fate::Waiting, _) if !record.noted => None,
            (Fate::Erased(_), _) => Some(Place::Erased),
            (_, turn) => Some(turn.cloned().map_or(Place::None, Place::Turn)),
        };
        let detail = match &record.fate {
            Fate::Damaged { detail, .. } => detail.clone(),
            _ => json(&Detail {
                chat_name: record.chat_name.clone(),
                parts: record.chunks.clone(),
                swept: record.swept,
                noted: record.noted,
                role: place.is_none().then_some(format1::Role::Waiting),
                place,
            }),
        };
        Self {
            id: record.id.clone(),
            version: record.version,
            status: record.status(),
            kind: record.kind.clone(),
            chat: record.chat.clone(),
            received_at: record.received_at,
            expires_at: record.expires_at(),
            body: record.body.clone(),
            detail,
        }
    }
}

impl From<Row> for Record {
    fn from(row: Row) -> Self {
        let detail: Detail = serde_json::from_str(&row.detail).unwrap_or_default();
        let place = detail.place.or_else(|| detail.role.map(|role| role.place(&row.id)));
        let fate = match (place, row.status, row.expires_at) {
            (Some(Place::None), Status::Pending, _) => Fate::Waiting,
            (Some(Place::Turn(turn)), Status::Pending, _) => Fate::Queued(turn),
            (Some(Place::Turn(turn)), Status::Dead, _) => Fate::Dead(turn),
            (Some(Place::Turn(turn)), Status::Done, Some(expires_at)) => {
                Fate::Done { turn: Some(turn), expires_at }
            }
            (Some(Place::None), Status::Done, Some(expires_at)) => Fate::Done { turn: None, expires_at },
            (Some(Place::Erased), Status::Done, Some(expires_at)) => Fate::Erased(expires_at),
            _ => Fate::Damaged { detail: row.detail, pending: row.status == Status::Pending },
        };
        Self {
            id: row.id,
            version: row.version,
            kind: row.kind,
            chat: row.chat,
            chat_name: detail.chat_name,
            received_at: row.received_at,
            body: row.body,
            chunks: detail.parts,
            fate,
            noted: detail.noted,
            swept: detail.swept,
        }
    }
}

pub(crate) fn chat_key(group: &GroupId) -> String {
    ["chat#", group.as_str()].concat()
}

pub(crate) fn group_of(chat_key: &str) -> Option<GroupId> {
    Some(GroupId::from_stored(chat_key.strip_prefix("chat#")?.into()))
}

pub(crate) fn turn_key(id: &EventId) -> String {
    ["turn#", id.as_str()].concat()
}

pub(crate) fn turn_of(turn_key: &str) -> Option<&str> {
    turn_key.strip_prefix("turn#")
}

pub(crate) fn agent_state_key(group: &GroupId) -> String {
    ["state#", group.as_str()].concat()
}

pub(crate) fn erasure_key(group: &GroupId) -> String {
    format!("erasure#{}", digest(group.as_str()))
}

pub(crate) fn document(key: String, content: &impl Serialize, expires_at: Option<Time>) -> Document {
    let mut detail = Vec::with_capacity(DOCUMENT_BYTES);
    serde_json::to_writer(&mut detail, content).expect("it is plain data");
    let detail = String::from_utf8(detail).expect("JSON is text");
    Document { key, version: Version::fresh(), expires_at, flag: None, detail }
}

pub(crate) fn from_chat(group: &GroupId, chat: &Chat, expires_at: Time) -> Document {
    let waits = if chat.may_need_person() { FOR_PERSON } else { UNANSWERED };
    let waits = (chat.may_be_waiting() && !group.is_trial()).then_some(waits);
    let flag = chat.backlog.as_ref().map(|_| STRANDED).or(waits);
    let expires_at = chat.pause.as_ref().map_or(expires_at, |pause| pause.until.max(expires_at));
    Document {
        flag: flag.map(Into::into),
        ..document(chat_key(group), chat, (!chat.is_open()).then_some(expires_at))
    }
}

pub(crate) fn from_turn(filed: &Filed) -> Document {
    let expires_at = if let Standing::Done(_, at) = filed.standing { Some(at) } else { None };
    document(turn_key(&filed.turn.id), filed, expires_at)
}

pub(crate) fn from_erasure(group: &GroupId, erasure: &Erasure, now: Time) -> Document {
    document(erasure_key(group), erasure, Some(now + Erasure::KEPT_FOR))
}

pub(crate) fn from_agent_state(group: &GroupId, state: &AgentState) -> Document {
    document(agent_state_key(group), state, Some(state.expires_at))
}

pub(crate) fn from_trouble(trouble: &Trouble, expires_at: Time) -> Document {
    document(TROUBLE_KEY.into(), trouble, Some(expires_at))
}

/// A document's content, unless it is damaged.
pub(crate) fn content<T: DeserializeOwned>(document: &Document) -> Option<T> {
    serde_json::from_str(&document.detail).ok()
}
