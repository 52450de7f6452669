//! What must hold of everything that is sent to a customer.

use whasp_inbox_core::EventId;

use super::{Oracle, Sent, promise};
use crate::whasp::{Delivery, RECEIVED, SAY};

impl Oracle {
    pub fn sent_by_person(&mut self, message: &Delivery, fails: bool) {
        self.sent.push(Sent { message: message.clone(), turn: None, is_by_bot: false, fails });
        self.count("messages by a person");
    }

    /// The id of the message that whasp has already sent under this key, if it has.
    pub fn repeated_key(&mut self, text: &str, key: &str) -> Option<String> {
        let first = self.sent[*self.keys.get(key)?].message.clone();
        promise!(self, first.text == text, "P9: {} and {text} share a key", first.text);
        self.count("sends stopped by their key");
        first.message_id
    }

    /// whasp has taken a part, whose text is `turn|index|wording`.
    pub fn sent(&mut self, message: &Delivery, key: &str, fails: bool) {
        let (text, fields): (_, Vec<_>) = (&message.text, message.text.split('|').collect());
        let id = EventId::new(fields[0]);
        let answered = &self.events[&id].delivery;
        promise!(self, answered.chat == message.chat, "P9: the reply to {id} went to another chat");
        promise!(self, [RECEIVED, SAY].contains(&answered.kind), "P9: {id} is no message, and was answered");

        let earlier = || self.sent.iter().filter(|sent| sent.turn.as_ref() == Some(&id));
        let arrived = || earlier().filter(|sent| !sent.fails).map(|sent| &sent.message.text);
        promise!(self, arrived().all(|earlier| earlier != text), "P9: {text} was sent twice");
        promise!(self, arrived().all(|earlier| earlier.ends_with(fields[2])), "P9: {id} got two answers");
        let before = fields[1]
            .parse::<usize>()
            .expect("a number")
            .checked_sub(1)
            .map(|index| format!("{id}|{index}|{}", fields[2]));
        promise!(
            self,
            before.is_none_or(|before| earlier().any(|sent| sent.message.text == before)),
            "P9: {text} is out of order"
        );

        self.keys.insert(key.into(), self.sent.len());
        self.sent.push(Sent {
            message: message.clone(),
            is_by_bot: self.is_message(&id),
            turn: Some(id),
            fails,
        });
        self.count(if fails { "failed replies" } else { "replies" });
    }
}
