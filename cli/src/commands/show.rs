//! `show`.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use whasp_inbox_core::backend::{Delivery, ReplyPart, Summary, read_body, summarize};
use whasp_inbox_core::{Event, EventId};

use super::summary::Fields;
use crate::backend::Backend;
use crate::output::{self, field};
use crate::target::Common;

#[derive(clap::Args)]
pub struct Args {
    /// The event's id, as `list`, the logs and a dead letter give it
    id: String,
    /// Print the bytes that whasp sent, and nothing else
    #[arg(long)]
    raw: bool,
}

pub async fn run(args: Args, common: &Common) -> Result<()> {
    let inbox = Backend::open(common).await?.inbox();
    let id = EventId::new(&args.id);
    let record = inbox.record(&id).await?;
    let record = record.with_context(|| {
        format!("there is no event {id}; it may have expired, and `whasp-inbox list` shows those there are")
    })?;
    let body = read_body(&inbox, &record).await?;
    if args.raw {
        ensure!(!record.is_erased(), "{id} has been erased");
        let body = body.context("a chunk of the body has been deleted")?;
        return match io::stdout() {
            out if out.is_terminal() => String::from_utf8_lossy(&body).lines().try_for_each(output::line),
            mut out => output::write(&mut out, &body),
        };
    }
    let summary = summarize(&inbox, vec![record]).await?.remove(0);
    let event = body.and_then(|body| Event::parse(&body).ok());
    let print = if common.json { as_json } else { as_text };
    print(&summary, event.as_ref().map_or("", Event::text))
}

fn as_json(summary: &Summary, text: &str) -> Result<()> {
    let turn = || summary.turn.iter();
    let part = |part: &ReplyPart| {
        let mut json = json!({"text": part.text, "sent_at": part.sent_at().map(|at| at.to_string())});
        if let Some(fields) = part.fields() {
            json["object"] = fields.into();
        }
        if let Delivery::Failed(error) = &part.delivery {
            json["error"] = error.as_str().into();
        }
        json
    };
    let mut all = serde_json::to_value(Fields::from(summary))?;
    all["text"] = text.into();
    all["bytes"] = summary.record.body_bytes().into();
    all["events"] = turn().flat_map(|turn| turn.events()).map(EventId::as_str).collect();
    all["folded_in"] = turn().flat_map(|turn| &turn.carried).map(EventId::as_str).collect();
    let attempts = turn().flat_map(|turn| &turn.attempts);
    all["attempt_log"] =
        attempts.map(|attempt| json!({"at": attempt.at.to_string(), "error": attempt.error})).collect();
    all["reply"] = turn().flat_map(|turn| &turn.reply).map(part).collect();
    all["retry_at"] = summary.retry_at.map(|at| at.to_string()).into();
    all["expires_at"] = summary.record.expires_at().map(|at| at.to_string()).into();
    output::json(&all)
}

fn as_text(summary: &Summary, text: &str) -> Result<()> {
    let optional = |label, value: Option<&str>| value.map_or(Ok(()), |value| field(label, value));
    let fields = Fields::from(summary);
    field("Event", fields.id)?;
    field("Type", fields.kind.unwrap_or("(unreadable)"))?;
    optional("Chat", fields.chat)?;
    let (status, outcome) = fields.in_words();
    field("Status", if fields.erased { "done, and erased" } else { &status })?;
    optional("Outcome", outcome.as_deref())?;
    // Any other error is an attempt's, and is shown there.
    optional("Error", fields.error.filter(|_| fields.outcome.is_some() || summary.turn.is_none()))?;
    field("Arrived", format_args!("{}, {} bytes", fields.received_at, summary.record.body_bytes()))?;
    optional("Text", Some(text).filter(|text| !text.is_empty()))?;
    if let Some(turn) = &summary.turn {
        if !turn.others.is_empty() {
            field("Turn", turn.events().map(EventId::as_str).collect::<Vec<_>>().join("\n"))?;
        }
        if !turn.carried.is_empty() {
            field("Folded in", turn.carried.iter().map(EventId::as_str).collect::<Vec<_>>().join("\n"))?;
        }
        // The attempts from before a replay come first, and have no number in this round.
        let earlier = turn.attempts.len().saturating_sub(turn.used as usize);
        for (index, attempt) in turn.attempts.iter().enumerate() {
            let running = summary.lease_until.is_some() && index + 1 == turn.attempts.len();
            let result =
                attempt.error.as_deref().unwrap_or(if running { "no result yet" } else { "succeeded" });
            let label = index
                .checked_sub(earlier)
                .map_or("Earlier attempt".into(), |number| format!("Attempt {}", number + 1));
            field(&label, format_args!("{}  {result}", attempt.at))?;
        }
        optional("Next attempt", summary.retry_at.map(|at| at.to_string()).as_deref())?;
        for (part, number) in turn.reply.iter().zip(1..) {
            let content = part.object.as_ref().unwrap_or(&part.text);
            field(&format!("Reply {number}"), format_args!("{}\n{content}", delivery(&part.delivery)))?;
        }
    }
    optional("Expires", summary.record.expires_at().map(|at| at.to_string()).as_deref())
}

fn delivery(delivery: &Delivery) -> String {
    match delivery {
        Delivery::Unsent => "not sent".into(),
        Delivery::Sending { .. } | Delivery::Unconfirmed => "perhaps sent: whasp has not confirmed it".into(),
        Delivery::Sent(at) => format!("{at}  sent"),
        Delivery::Failed(error) => format!("failed to arrive: {error}"),
    }
}
