//! `rehearse`: past turns, put to another agent. Nothing is sent or stored.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde_json::Value;
use tokio::sync::Mutex;
use whasp_inbox_agent::HttpAgent;
use whasp_inbox_core::backend::{
    Answer, Filed, Filter, GroupId, Inbox, MESSAGE_RECEIVED, Record, ReplyPart, past_turn,
};
use whasp_inbox_core::{EventId, Failure, Handler, Settings, Time, Turn};

use crate::backend::Backend;
use crate::flags::{self, Flags};
use crate::output::{self, counted};
use crate::target::Common;

#[derive(clap::Args)]
pub struct Args {
    /// The agent to ask. AGENT_URL is not read, so that the live one is never asked by accident
    #[arg(long, value_name = "URL")]
    agent_url: String,
    /// The turns since: 2h (ago), 2027-01-31 (UTC) or 2027-01-31T09:00Z [default: 24h, or all of one --chat]
    #[arg(long, value_parser = super::list::parse_time, value_name = "TIME")]
    since: Option<Time>,
    /// Only this chat's
    #[arg(long, allow_hyphen_values = true)]
    chat: Option<String>,
    /// How many turns to ask about at once
    #[arg(long, default_value_t = 4, value_name = "NUMBER", value_parser = clap::value_parser!(u16).range(1..=100))]
    concurrency: u16,
    #[command(flatten)]
    flags: Flags<flags::Rehearsal>,
}

/// One turn, then and now.
#[derive(Serialize)]
struct Compared {
    id: EventId,
    chat: Option<String>,
    text: String,
    old: Side,
    new: Side,
    changed: bool,
}

#[derive(Default, PartialEq, Serialize)]
struct Side {
    /// Texts and objects.
    reply: Vec<Value>,
    handoff: bool,
    outcome: &'static str,
    error: Option<String>,
}

struct Rehearsal {
    inbox: Inbox,
    agent: HttpAgent,
    settings: Settings,
}

/// The state that the agent has given for a chat so far. Holding it also keeps the chat's turns in order.
type State = Arc<Mutex<Value>>;

pub async fn run(args: Args, common: &Common) -> Result<()> {
    let backend = Backend::open(common).await?;
    let inbox = backend.inbox();
    super::spelling::check(&inbox, args.chat.as_deref()).await?;
    let given =
        |name: &str| if name == "AGENT_URL" { Some(args.agent_url.clone()) } else { args.flags.own(name) };
    let mut settings = Settings::read(&whasp_inbox_core::settings::Source(&given))?;
    settings.timing.retention = backend.timing()?.retention;
    let agent = HttpAgent::new(&settings)?.ok_or(anyhow::anyhow!("--agent-url is blank"))?;
    let day = args.chat.is_none().then(|| inbox.now() - std::time::Duration::from_hours(24));
    let filter = Filter {
        chat: args.chat.as_deref().map(GroupId::of_chat),
        kinds: vec![MESSAGE_RECEIVED.into()],
        since: args.since.or(day),
        until: Some(inbox.now()),
        ..Filter::default()
    };
    let (rehearsal, mut states) = (&Rehearsal { inbox, agent, settings }, HashMap::<_, State>::new());
    let records = rehearsal
        .inbox
        .pages(filter, 100)
        .map_ok(|page| stream::iter(page).map(anyhow::Ok))
        .err_into::<anyhow::Error>()
        .try_flatten();
    let leads =
        |record: &Record| record.is_message() && record.is_delivery() && record.turn() == Some(&record.id);
    let turns = records.try_filter(|record| std::future::ready(leads(record)));
    let compared =
        turns.map_ok(|record| rehearsal.compare(states.entry(record.group()).or_default().clone(), record));
    let mut compared = std::pin::pin!(compared.try_buffered(args.concurrency.into()));

    let (progress, mut changed, mut failed) = (output::progress("turns rehearsed"), 0, 0);
    while let Some(turn) = compared.try_next().await? {
        let Some(turn) = turn else { continue };
        progress.inc(1);
        (changed, failed) = (changed + u64::from(turn.changed), failed + u64::from(turn.new.error.is_some()));
        progress.suspend(|| if common.json { output::json(&turn) } else { print(&turn) })?;
    }
    let turns = progress.position();
    drop(progress);
    output::note(match turns {
        0 => "No turn has ended in that time. Give an earlier --since.".into(),
        _ => format!(
            "Rehearsed {}: {changed} changed, of which {failed} failed. Nothing was sent or stored.",
            counted(turns, "turn")
        ),
    });
    ensure!(failed < turns || turns == 0, "the agent failed every turn");
    Ok(())
}

impl Rehearsal {
    async fn compare(&self, state: State, record: Record) -> Result<Option<Compared>> {
        let mut state = state.lock().await;
        let Some((mut turn, filed)) = past_turn(&self.inbox, &record, self.settings.timing.retention).await?
        else {
            return Ok(None);
        };
        // Its messages are in the next turn too, and it has no reply to compare.
        if filed.standing.outcome().is_some_and(|outcome| outcome.as_str() == "folded") {
            return Ok(None);
        }
        (turn.dry_run, turn.state) = (true, state.clone());
        let (id, chat, text, old) = (turn.id.clone(), turn.chat.clone(), turn.text.clone(), old_side(&filed));
        let failed = |failure: Failure| Side {
            outcome: "failed",
            error: Some(failure.to_string()),
            ..Side::default()
        };
        let new = self.ask(turn, &mut state).await.unwrap_or_else(failed);
        let changed = new.error.is_some() || (&old.reply, old.handoff) != (&new.reply, new.handoff);
        Ok(Some(Compared { id, chat, text, old, new, changed }))
    }

    async fn ask(&self, turn: Turn, state: &mut Value) -> Result<Side, Failure> {
        let limit = self.settings.timing.handler_timeout;
        let timed_out = |_| Failure::retry(format!("no answer within {limit:?}")).class("timed out");
        let reply = match tokio::time::timeout(limit, self.agent.answer(turn)).await.map_err(timed_out)?? {
            Answer::Unrecognized(start) => {
                return Err(Failure::give_up(start).class("its answer has no `reply`"));
            }
            answer => whasp_inbox_core::Reply::from(answer),
        };
        let parts = reply.parts()?;
        reply.new_state().inspect(|new| *state = (*new).clone());
        let outcome = if parts.is_empty() { "silent" } else { "replied" };
        Ok(Side {
            reply: parts.iter().map(ReplyPart::content).collect(),
            handoff: reply.is_handoff(),
            outcome,
            error: None,
        })
    }
}

fn old_side(Filed { turn, standing }: &Filed) -> Side {
    Side {
        reply: turn.reply.iter().map(ReplyPart::content).collect(),
        handoff: turn.hands_off,
        outcome: standing.outcome().map_or("dead", |outcome| outcome.as_str()),
        error: turn.attempts.last().and_then(|attempt| attempt.error.clone()),
    }
}

fn print(turn: &Compared) -> Result<()> {
    let words = |side: &Side| {
        let parts = side.reply.iter().map(|part| part.as_str().map_or_else(|| part.to_string(), Into::into));
        let notes = [
            (side.outcome != "replied").then_some(side.outcome),
            side.handoff.then_some("handoff"),
            side.error.as_deref(),
        ];
        parts
            .chain(notes.into_iter().flatten().map(|note| format!("[{note}]")))
            .collect::<Vec<_>>()
            .join("\n")
    };
    output::line(format_args!("{}  {}", turn.id, turn.chat.as_deref().unwrap_or("-")))?;
    turn.text.lines().try_for_each(|line| output::line(format_args!("    {line}")))?;
    output::side_by_side(
        ["Then", if turn.changed { "Now" } else { "Now, the same" }],
        [words(&turn.old), words(&turn.new)],
    )?;
    output::line("")
}
