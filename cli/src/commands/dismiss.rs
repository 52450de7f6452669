//! `dismiss`.

use anyhow::{Context, Result};
use whasp_inbox_core::EventId;
use whasp_inbox_core::backend::Dismisser;

use super::tally::Tally;
use crate::backend::Backend;
use crate::target::Common;

#[derive(clap::Args)]
pub struct Args {
    /// The turns of these events, as `list --unanswered` or `list --status dead` gives them
    #[arg(required = true, value_name = "ID")]
    ids: Vec<String>,
}

pub async fn run(args: Args, common: &Common) -> Result<()> {
    let backend = Backend::open_to_change(common).await?;
    let (ids, tally): (Vec<_>, _) =
        (args.ids.iter().map(EventId::new).collect(), Tally::new("turns dismissed"));
    let observer = &|turn: &EventId, result| tally.add(turn, result);
    Dismisser { inbox: &backend.inbox(), timing: backend.timing()?, observer }.named(&ids).await?;
    backend.clear_dead_letters().await.context("their dead letters are still there; run it again")?;
    tally.print("Dismissed", common.json)
}
