//! `say`.

use anyhow::{Context, Result};
use serde_json::json;
use whasp_inbox_core::backend::{CannotSay, Person, Say};

use super::pause::Chat;
use crate::output;
use crate::target::Common;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    chat: Chat,
    /// The message. It is sent as it is, and split if it is long
    #[arg(long, allow_hyphen_values = true)]
    text: String,
    /// Any name for this message. Running the command again with it sends nothing more
    #[arg(long, allow_hyphen_values = true, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    key: Option<String>,
}

pub async fn run(args: Args, common: &Common) -> Result<()> {
    let backend = args.chat.open(common).await?;
    let person = Person { inbox: &backend.inbox(), timing: backend.timing()? };
    let Say { id, is_repeat } = match person.say(&args.chat.chat, &args.text, args.key.as_deref()).await {
        Err(CannotSay::Fault(fault)) if args.key.is_some() => {
            Err(fault).context("it is safe to run this again")?
        }
        Err(CannotSay::Fault(fault)) => {
            Err(fault).context("the message may be sent even so; look for it with `list --chat`")?
        }
        said => said?,
    };
    let stored = if is_repeat { "Already stored" } else { "Stored" };
    let text = format!("{stored} as {id}, for the worker to send once. `show {id}` says when it has.");
    output::outcome(common.json, &json!({"id": id, "repeat": is_repeat}), text)
}
