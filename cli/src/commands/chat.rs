//! `chat`.

use anyhow::Result;
use serde::Serialize;
use whasp_inbox_core::backend::{GroupId, Inbox, Outcome, PauseCause, Said, Standing, whole_transcript};
use whasp_inbox_core::{By, HistoryEntry};

use crate::backend::Backend;
use crate::output;
use crate::target::Common;

#[derive(clap::Args)]
pub struct Args {
    /// The chat, as `list` gives it
    #[arg(allow_hyphen_values = true)]
    chat: String,
}

#[derive(Serialize)]
struct Entry<'a> {
    #[serde(flatten)]
    entry: &'a HistoryEntry,
    outcome: Option<&'static str>,
}

pub async fn run(args: Args, common: &Common) -> Result<()> {
    let inbox = Backend::open(common).await?.inbox();
    super::spelling::check(&inbox, Some(&args.chat)).await?;
    let group = GroupId::of_chat(&args.chat);
    let transcript = whole_transcript(&inbox, &group).await?;
    if transcript.is_empty() && !common.json {
        output::line("Nothing has been said in that chat, or it has expired.")?;
    }
    transcript.iter().try_for_each(|said| {
        let outcome = said.standing.outcome().filter(|_| said.entry.by != By::Person).map(Outcome::as_str);
        if common.json { output::json(&Entry { entry: &said.entry, outcome }) } else { print(said, outcome) }
    })?;
    if common.json { Ok(()) } else { print_standing(&inbox, &group).await }
}

async fn print_standing(inbox: &Inbox, group: &GroupId) -> Result<()> {
    let (chat, state) = tokio::try_join!(inbox.chat(group), inbox.state(group))?;
    let pause = chat.pause_at(inbox.now()).map(|pause| {
        let why = match pause.cause {
            PauseCause::Handoff => "the agent asked for a person",
            PauseCause::Operator => "an operator took it over",
            PauseCause::Loop => "the bot was in a loop",
            PauseCause::Sent => "someone else wrote to the customer",
        };
        format!("Paused until {}: {why}.", pause.until)
    });
    let outage = chat.backlog.map(|backlog| format!("Stranded by an outage since {}.", backlog.since));
    let state = (!state.is_null()).then(|| format!("The agent's state: {state}"));
    pause.into_iter().chain(outage).chain(state).try_for_each(output::line)
}

/// A head line, and the text below it, indented so that it cannot pass for one.
fn print(Said { entry, turn, standing, .. }: &Said, outcome: Option<&str>) -> Result<()> {
    let fate = outcome.unwrap_or(if *standing == Standing::Dead { "dead" } else { "pending" });
    output::line(match entry.by {
        By::Customer => format!("{}  customer  {fate}, in {turn}", entry.created_at),
        By::Bot => format!("{}  bot", entry.created_at),
        By::Person => format!("{}  person", entry.created_at),
    })?;
    let media = entry.media.as_ref().map(|media| format!("[media: {media}]"));
    entry.text.lines().chain(media.as_deref()).try_for_each(|line| output::line(format_args!("    {line}")))
}
