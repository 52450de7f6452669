//! `pause` and `resume`.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use whasp_inbox_core::backend::{GroupId, Person};
use whasp_inbox_core::settings::parse_duration;

use crate::backend::Backend;
use crate::output;
use crate::target::Common;

const LENGTHS: std::ops::RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(3650 * 86_400);

#[derive(clap::Args)]
pub struct Chat {
    /// The chat, as `list` gives it
    #[arg(long, allow_hyphen_values = true)]
    pub chat: String,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    chat: Chat,
    /// For how long from now, such as 30m [default: the worker's PAUSE_FOR]
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_length)]
    length: Option<Duration>,
}

pub fn parse_length(text: &str) -> Result<Duration, &'static str> {
    let length = parse_duration(text).filter(|length| LENGTHS.contains(length));
    length.ok_or("write a duration with a unit, from 1s to 3650d, such as 30m")
}

impl Chat {
    /// The back end, unless the chat is misspelt.
    pub async fn open(&self, common: &Common) -> Result<Backend> {
        ensure!(!self.chat.trim().is_empty(), "--chat is blank");
        let backend = Backend::open_to_change(common).await?;
        super::spelling::check(&backend.inbox(), Some(&self.chat)).await?;
        Ok(backend)
    }
}

pub async fn run(Args { chat, length }: Args, common: &Common) -> Result<()> {
    let (backend, group) = (chat.open(common).await?, GroupId::of_chat(&chat.chat));
    let (inbox, timing) = (backend.inbox(), backend.timing()?);
    let until = Person { inbox: &inbox, timing }.pause(&group, length).await?.until;
    if super::spelling::find(&inbox, &chat.chat).await?.is_none() {
        output::note("Nothing has been said in that chat yet. It must be spelt exactly as whasp spells it.");
    }
    let text =
        format!("Paused until {until}. `say` writes to the customer, and `resume` hands the chat back.");
    output::outcome(common.json, &json!({"paused_until": until.to_string()}), text)
}

pub async fn resume(chat: Chat, common: &Common) -> Result<()> {
    let backend = chat.open(common).await?;
    let person = Person { inbox: &backend.inbox(), timing: backend.timing()? };
    let resumed = person.resume(&GroupId::of_chat(&chat.chat)).await?;
    let text = if resumed { "The bot answers the next message." } else { "That chat is not paused." };
    output::outcome(common.json, &json!({"resumed": resumed}), text)
}
