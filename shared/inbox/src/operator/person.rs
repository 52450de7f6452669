//! What a person can do in a chat: take it over, write to the customer, hand it back, and try the bot.

use std::time::Duration;

use serde_json::json;

use crate::chunks;
use crate::commit::change_chat;
use crate::event::{Event, MESSAGE_RECEIVED, SAY};
use crate::failure::Failure;
use crate::ids::{EventId, GroupId, TRIAL, digest, is_feed, mark};
use crate::inbox::Inbox;
use crate::model::{Fate, Pause, Phase, Record};
use crate::ports::{Fault, Version};
use crate::reply::Reply;
use crate::rules::orders;
use crate::settings::Timing;
use crate::ticket::Issuer;

/// `pause`, `say` and `resume`.
pub struct Person<'a> {
    /// The back end.
    pub inbox: &'a Inbox,
    /// The worker's settings.
    pub timing: Timing,
}

/// A message that is stored, for the worker to send.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Say {
    /// The id under which `show` has it.
    pub id: EventId,
    /// Whether its key had been used before, so that nothing more is sent.
    pub is_repeat: bool,
}

/// Why a message is not going to be sent.
#[derive(Debug, thiserror::Error)]
pub enum CannotSay {
    /// It is blank.
    #[error("there is no text to send")]
    Blank,
    /// Nobody is there to get it.
    #[error("that is no customer's chat: it is blank, or a feed")]
    NoChat,
    /// A real customer would get the reply.
    #[error("that is no trial chat")]
    NoTrial,
    /// It is more than a reply can be.
    #[error("the text is too long: {}", .0.detail)]
    TooLong(Failure),
    /// Sending it would hide a mistake, and so would not sending it.
    #[error("that key has been used in this chat for another text, which is {0}")]
    KeyUsed(EventId),
    /// It may or may not be stored.
    #[error(transparent)]
    Fault(#[from] Fault),
}

impl Person<'_> {
    /// Pauses a chat from now on, for this long or for `PAUSE_FOR`.
    pub async fn pause(&self, group: &GroupId, length: Option<Duration>) -> Result<Pause, Fault> {
        let length = length.unwrap_or(self.timing.pause_for);
        let chat =
            change_chat(self.inbox, group, self.timing, |state, cx| Some(orders::pause(state, length, cx)));
        let chat = chat.await?.expect("a pause is always written");
        if let Phase::BackingOff { receipt, .. } = &chat.phase {
            // If this fails, the turn ends when its wait is over.
            let _ = self.inbox.queue.wake(receipt).await;
        }
        Ok(chat.pause.expect("it has just been paused"))
    }

    /// Hands a chat back to the bot, and says whether it was paused.
    pub async fn resume(&self, group: &GroupId) -> Result<bool, Fault> {
        Ok(change_chat(self.inbox, group, self.timing, orders::resume).await?.is_some())
    }

    /// Stores a message and queues it. With a key, doing that again sends nothing more.
    pub async fn say(&self, chat: &str, text: &str, key: Option<&str>) -> Result<Say, CannotSay> {
        if chat.trim().is_empty() || is_feed(chat) {
            return Err(CannotSay::NoChat);
        }
        self.add(SAY, "say", chat, text, key).await
    }

    /// Writes as a customer in a trial chat, which is a new one unless it is named. Returns that chat.
    ///
    /// The record is in a format that the first release does not touch, since that would send the reply.
    pub async fn try_bot(&self, chat: Option<&str>, text: &str, key: &str) -> Result<String, CannotSay> {
        let chat = chat.map_or_else(|| format!("{}{TRIAL}", mark(key)), Into::into);
        if !GroupId::of_chat(&chat).is_trial() {
            return Err(CannotSay::NoTrial);
        }
        self.add(MESSAGE_RECEIVED, "try", &chat, text, Some(key)).await.map(|_| chat)
    }

    async fn add(
        &self,
        kind: &str,
        prefix: &str,
        chat: &str,
        text: &str,
        key: Option<&str>,
    ) -> Result<Say, CannotSay> {
        if Reply::text(text).parts().map_err(CannotSay::TooLong)?.is_empty() {
            return Err(CannotSay::Blank);
        }
        let (inbox, now) = (self.inbox, self.inbox.now());
        let key = key.map_or_else(|| json!([now, Version::fresh()]), Into::into);
        let id = EventId::new(format!("{prefix}_{}", &digest(json!([chat, key]).to_string())[..24]));
        let body =
            json!({"id": id, "type": kind, "data": {"message": {"chat": chat, "text": text}}}).to_string();
        let event = Event::parse(body.as_bytes()).ok();
        let mut record =
            Record { noted: true, ..Record::new(id.clone(), body.clone().into(), event.as_ref(), now) };

        let existing = chunks::insert(inbox, &mut record, event.as_ref()).await?;
        let stored = existing.as_ref().unwrap_or(&record);
        let is_repeat = stored.version != record.version;
        if is_repeat
            && !stored.is_erased()
            && chunks::read_body(inbox, stored).await?.is_some_and(|it| it != body)
        {
            return Err(CannotSay::KeyUsed(id));
        }
        if stored.fate == Fate::Waiting {
            inbox.send_ticket(stored, Issuer::Ingress).await?;
        }
        Ok(Say { id, is_repeat })
    }
}
