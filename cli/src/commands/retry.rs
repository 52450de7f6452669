//! `retry`.

use anyhow::{Context, Result};
use whasp_inbox_core::EventId;
use whasp_inbox_core::backend::{GroupId, LeftAlone, Retriable, Retrier, Stopped};

use super::tally::Tally;
use crate::backend::Backend;
use crate::target::Common;

const STOPPED: &str = "the retry stopped part of the way; it is safe to run it again";

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true).multiple(true))]
pub struct Args {
    /// The turns of these events, if they are dead or their reply failed to arrive
    #[arg(group = "which", value_name = "ID", conflicts_with_all = ["chat", "all", "unanswered"])]
    ids: Vec<String>,
    /// Every dead turn of this chat that is not overtaken. With --unanswered, only this chat's
    #[arg(long, group = "which", allow_hyphen_values = true, conflicts_with = "all")]
    chat: Option<String>,
    /// Every dead turn that is not overtaken
    #[arg(long, group = "which", conflicts_with = "unanswered")]
    all: bool,
    /// Ask the agent afresh about every unanswered turn that has sent nothing
    #[arg(long, group = "which")]
    unanswered: bool,
    /// Ask the agent afresh. For named turns, dead or done, that have sent nothing
    #[arg(long, conflicts_with_all = ["chat", "all", "unanswered"])]
    rerun: bool,
    /// Name the turns that would be retried, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(args: Args, common: &Common) -> Result<()> {
    let backend =
        if args.dry_run { Backend::open(common).await? } else { Backend::open_to_change(common).await? };
    let inbox = backend.inbox();
    super::spelling::check(&inbox, args.chat.as_deref()).await?;
    let chat = args.chat.as_deref().map(GroupId::of_chat);
    let which = match (args.unanswered, args.ids.is_empty()) {
        (true, _) => Retriable::Unanswered(chat),
        (false, true) => Retriable::Dead(chat),
        (false, false) => {
            Retriable::Named { ids: args.ids.iter().map(EventId::new).collect(), rerun: args.rerun }
        }
    };
    let tally = Tally::new("turns retried");
    let observer = |turn: &EventId, result: Result<usize, LeftAlone>| {
        if args.dry_run && result.is_ok() {
            tally.note(format_args!("{turn} would be retried."));
        }
        tally.add(turn, result);
    };
    let retrier =
        Retrier { inbox: &inbox, timing: backend.timing()?, dry_run: args.dry_run, observer: &observer };
    match retrier.run(which).await {
        Err(Stopped::Fault(fault)) => return Err(fault).context(STOPPED),
        result => result?,
    }
    if !args.dry_run {
        tally.progress.set_message("turns retried; clearing the dead-letter queue");
        backend.clear_dead_letters().await.context(STOPPED)?;
    }
    tally.print(if args.dry_run { "Would retry" } else { "Retried" }, common.json)
}
