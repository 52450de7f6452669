//! `retry`.

use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};
use serde_json::json;
use whasp_inbox_core::ids::{EventId, Lane};
use whasp_inbox_core::retry::Retried;
use whasp_inbox_core::stored_turn::StoredTurn;

use crate::args::Common;
use crate::backend::Backend;
use crate::output::{self, counted};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true))]
pub struct Args {
    /// The turns of these events
    #[arg(group = "which", value_name = "ID")]
    ids: Vec<String>,
    /// Every dead turn of this chat
    #[arg(long, group = "which", allow_hyphen_values = true)]
    chat: Option<String>,
    /// Every dead turn
    #[arg(long, group = "which")]
    all: bool,
    /// Ask the agent afresh. For named turns, dead or done, that have sent nothing
    #[arg(long, conflicts_with_all = ["chat", "all"])]
    rerun: bool,
}

pub async fn run(args: Args, common: &Common) -> Result<()> {
    let backend = Backend::open(common).await?;
    let inbox = backend.inbox();
    super::spelling::check(&inbox, args.chat.as_deref()).await?;
    let (progress, events) = (output::progress("turns retried"), AtomicU64::new(0));
    let report = |turn: &StoredTurn, retried| match retried {
        Retried::Replayed => {
            progress.inc(1);
            events.fetch_add(turn.records().count() as u64, Ordering::Relaxed);
        }
        Retried::LeftAlone => {
            progress.suspend(|| {
                output::note(format_args!(
                    "{} is {}, and was left alone.",
                    turn.leader.id, turn.leader.status
                ))
            });
        }
    };
    let stopped = "the retry stopped part of the way; it is safe to run it again";
    if args.ids.is_empty() {
        inbox.retry_dead(args.chat.as_deref().map(Lane::of_chat), &report).await.context(stopped)?;
    } else {
        inbox
            .retry_named(&args.ids.iter().map(EventId::new).collect::<Vec<_>>(), args.rerun, &report)
            .await?;
    }
    if let Some(stack) = backend.stack() {
        progress.set_message("turns retried; clearing the dead-letter queue");
        inbox.clear_dead_letters(&stack.dead_letters).await.context(stopped)?;
    }
    let (turns, events) = (progress.position(), events.into_inner());
    drop(progress);
    let text = format!("Retried {} of {}.", counted(turns, "turn"), counted(events, "event"));
    output::outcome(common.json, &json!({"turns": turns, "events": events}), text)
}
