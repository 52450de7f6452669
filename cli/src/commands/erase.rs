//! `erase`.

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use serde_json::json;
use whasp_inbox_core::EventId;
use whasp_inbox_core::backend::{Eraser, GroupId};
use whasp_inbox_sqlite::Mailbox;

use crate::backend::Backend;
use crate::output::{self, counted};
use crate::target::Common;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true))]
pub struct Args {
    /// Every event of this chat, spelt exactly as `list --json` gives it
    #[arg(long, group = "which", allow_hyphen_values = true)]
    chat: Option<String>,
    /// Only the turns of these events
    #[arg(group = "which", value_name = "ID")]
    ids: Vec<String>,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

pub async fn run(args: Args, common: &Common) -> Result<()> {
    let backend = Backend::open_to_change(common).await?;
    let inbox = backend.inbox();
    super::spelling::check(&inbox, args.chat.as_deref()).await.context("nothing was erased")?;
    let ids: Vec<_> = args.ids.iter().map(EventId::new).collect();
    for id in &ids {
        inbox.record(id).await?.with_context(|| format!("there is no event {id}"))?;
    }
    let whose = args.chat.clone().unwrap_or_else(|| counted(ids.len() as u64, "turn"));
    output::confirm(
        args.yes,
        format!("Erase the messages and replies of {whose}, answered or not? This cannot be undone."),
    )?;

    let progress = output::progress("events erased");
    erase(&backend, args.chat.as_deref(), &ids, &progress).await?;
    let events = progress.position();
    drop(progress);
    if events == 0 && args.chat.is_some() {
        output::note(
            "Nothing was left to erase. A chat must be spelt exactly as `whasp-inbox list --json` gives it.",
        );
    }
    output::outcome(common.json, &json!({"events": events}), format!("Erased {}.", counted(events, "event")))
}

/// Erases a chat and the turns of these events, with every other copy of them.
pub async fn erase(
    backend: &Backend,
    chat: Option<&str>,
    ids: &[EventId],
    progress: &ProgressBar,
) -> Result<()> {
    let erase = async {
        let (inbox, timing) = (&backend.inbox(), backend.timing()?);
        let eraser = Eraser { inbox, timing, progress: &|events| progress.inc(events as u64) };
        eraser.named(ids).await?;
        if let Some(chat) = chat {
            eraser.chat(&GroupId::of_chat(chat)).await?;
        }
        // Also when nothing was found, since an earlier run may have stopped just here.
        progress.set_message("events erased; removing other copies");
        if let Backend::File(db) = backend {
            Mailbox(db.clone()).discard_erased().await?;
            db.scrub()?;
        }
        // A dead letter's group id is its chat.
        anyhow::Ok(backend.clear_dead_letters().await?)
    };
    erase.await.context("the erasure is not complete; run it again")
}
