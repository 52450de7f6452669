//! `status`.

use anyhow::{Result, ensure};
use jiff::SignedDuration;
use whasp_inbox_core::backend::cut;

use crate::backend::Backend;
use crate::health::{Health, Lost, SAMPLE};
use crate::output::{self, counted, field};
use crate::target::Common;

#[derive(clap::Args)]
pub struct Args {
    /// Exit with 1 if anything needs a person
    #[arg(long)]
    check: bool,
}

pub async fn run(args: Args, common: &Common) -> Result<()> {
    let health = Health::read(&Backend::open(common).await?, &Lost::default()).await?;
    if common.json {
        output::json(&health)?
    } else {
        print(&health)?
    }
    ensure!(health.ok || !args.check, "something needs a person");
    Ok(())
}

fn print(health: &Health) -> Result<()> {
    let or_more = |is_exact| if is_exact { "" } else { " or more" };
    field("Pending", health.pending)?;
    field("Done", format_args!("{}{}", health.done, or_more(health.done_is_exact)))?;
    field("Dead", health.dead)?;
    let hint = if health.unanswered > 0 { "; see `list --unanswered`" } else { "" };
    field(
        "Unanswered",
        format_args!("{}{}{hint}", counted(health.unanswered, "chat"), or_more(health.unanswered_is_exact)),
    )?;
    if health.waiting_for_person > 0 {
        let chats = counted(health.waiting_for_person, "chat");
        field(
            "Need a person",
            format_args!("{chats} of those; read one with `chat`, and answer with `say`"),
        )?;
    }
    for (chats, service) in [(health.backlogs.on_agent, "the agent"), (health.backlogs.on_whasp, "whasp")] {
        if chats > 0 {
            field(
                "Stranded",
                format_args!("{}, to be answered as soon as {service} works again", counted(chats, "chat")),
            )?;
        }
    }
    let age = |seconds| format!("{:#}", SignedDuration::from_secs(seconds as i64));
    field("Oldest pending", health.oldest_pending_seconds.map_or("-".into(), age))?;
    field("Dead letters", health.dead_letters)?;
    if health.dead > 0 {
        let sample = health.dead.min(SAMPLE as u64);
        let which = if health.stranded > 0 { " for any that are not stranded" } else { "" };
        output::line("")?;
        output::line(format_args!(
            "Why the latest {sample} died (fix it and `retry --all`{which}, or give one up with `dismiss ID`):"
        ))?;
        health
            .causes
            .iter()
            .try_for_each(|it| output::line(format_args!("{:5}  {}", it.events, cut(&it.error, 160))))?;
    }
    if !health.problems.is_empty() {
        output::line("")?;
    }
    health.problems.iter().try_for_each(|problem| output::line(format_args!("! {problem}")))
}
