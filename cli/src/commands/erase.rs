//! `erase`.

use anyhow::{Context, Result};
use serde_json::json;
use whasp_inbox_core::ids::{EventId, Lane};
use whasp_inbox_sqlite::Mailbox;

use crate::args::Common;
use crate::backend::Backend;
use crate::output::{self, counted};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true))]
pub struct Args {
    /// Every event of this chat, spelt exactly as `list --json` gives it
    #[arg(long, group = "which", allow_hyphen_values = true)]
    chat: Option<String>,
    /// Only the turns of these events, such as a dead one that no retry will mend
    #[arg(group = "which", value_name = "ID")]
    ids: Vec<String>,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

pub async fn run(args: Args, common: &Common) -> Result<()> {
    let backend = Backend::open(common).await?;
    let (inbox, retention) = (backend.inbox(), backend.retention()?);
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

    let (chat, progress) = (args.chat.as_deref().map(Lane::of_chat), output::progress("events erased"));
    let erase = async {
        for id in &ids {
            progress.inc(inbox.erase_turn(id, retention).await? as u64);
        }
        if let Some(chat) = &chat {
            inbox.erase_chat(chat, retention, &|events| progress.inc(events as u64)).await?;
        }
        // Also when nothing was found, since an earlier run may have stopped just here.
        progress.set_message("events erased; removing other copies");
        match &backend {
            Backend::File(db) => {
                if let Some(chat) = &chat {
                    Mailbox(db.clone()).discard(chat).await?;
                }
                db.scrub()
            }
            // A dead letter's group id is its chat.
            Backend::Stack(stack) => inbox.clear_dead_letters(&stack.dead_letters).await,
        }
    };
    erase.await.context("the erasure is not complete; run it again")?;
    let events = progress.position();
    drop(progress);
    if events == 0 && args.chat.is_some() {
        output::note(
            "Nothing was left to erase. A chat must be spelt exactly as `whasp-inbox list --json` gives it.",
        );
    }
    output::outcome(common.json, &json!({"events": events}), format!("Erased {}.", counted(events, "event")))
}
