//! `list`.

use anyhow::{Context, Result};
use futures_util::TryStreamExt;
use whasp_inbox_core::ids::{EventId, Lane};
use whasp_inbox_core::ports::{Filter, Listed};
use whasp_inbox_core::record::Status;
use whasp_inbox_core::settings::parse_duration;
use whasp_inbox_core::time::{Clock, SystemClock, Time};

use super::summary::Summary;
use crate::args::Common;
use crate::backend::Backend;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Only pending, done or dead events
    #[arg(long)]
    status: Option<Status>,
    /// Only this chat's events
    #[arg(long, allow_hyphen_values = true)]
    chat: Option<String>,
    /// Only events of this type
    #[arg(long = "type", value_name = "TYPE")]
    kind: Option<String>,
    /// Only events that arrived since: 2h (ago), 2027-01-31 (UTC) or 2027-01-31T09:00Z
    #[arg(long, value_parser = parse_time, value_name = "TIME")]
    since: Option<Time>,
    /// Only events that arrived before
    #[arg(long, value_parser = parse_time, value_name = "TIME")]
    until: Option<Time>,
    /// The size of a page [default: 50, or 1000 with --json]
    #[arg(long, value_name = "NUMBER")]
    limit: Option<std::num::NonZeroUsize>,
    /// The page that follows this event
    #[arg(long, value_name = "ID")]
    after: Option<String>,
    /// Every page
    #[arg(long, conflicts_with = "limit")]
    all: bool,
}

fn parse_time(text: &str) -> Result<Time, &'static str> {
    (text.parse().or_else(|_| format!("{text}T00:00Z").parse()).ok())
        .or_else(|| Some(SystemClock.now() - parse_duration(text)?))
        .ok_or("write a duration such as 2h, a date such as 2027-01-31, or a time with its offset such as 2027-01-31T09:00Z")
}

pub async fn run(args: Args, common: &Common) -> Result<()> {
    let inbox = Backend::open(common).await?.inbox();
    super::spelling::check(&inbox, args.chat.as_deref()).await?;
    let mut filter = Filter {
        chat: args.chat.as_deref().map(Lane::of_chat),
        status: args.status,
        kind: args.kind,
        since: args.since,
        until: args.until,
        after: None,
        newest_first: true,
    };
    if let Some(id) = &args.after {
        let record = inbox
            .record(&EventId::new(id))
            .await?
            .with_context(|| format!("--after: there is no event {id}"))?;
        filter.after = Some(Listed::from(&record));
    }
    let default = if common.json { 1000 } else { 50 };
    let limit = if args.all { usize::MAX } else { args.limit.map_or(default, Into::into) };

    let (mut rows, mut shown, mut last, mut more) = (Vec::new(), 0, None, false);
    // A type is picked out of whole pages, so those had better be large.
    let page_size = if filter.kind.is_some() { usize::MAX } else { limit.saturating_add(1) };
    let mut pages = inbox.pages(filter, page_size);
    while !more && let Some(mut page) = pages.try_next().await? {
        more = page.len() > limit - shown;
        page.truncate(limit - shown);
        shown += page.len();
        for summary in Summary::of(&inbox, &page).await? {
            last = Some(summary.id.clone());
            if common.json { output::json(&summary)? } else { rows.push(row(summary)) }
        }
    }
    match (&last, common.json) {
        (_, true) => {}
        (None, false) => output::line("No events.")?,
        (Some(_), false) => {
            output::table(["ID", "ARRIVED", "TYPE", "CHAT", "STATUS", "ATTEMPTS", "ERROR"], rows)?
        }
    }
    if let (true, Some(last)) = (more, last) {
        output::note(format_args!("There are more: add --after {last}, or --all."));
    }
    Ok(())
}

fn row(summary: Summary) -> [String; 7] {
    let no_chat = if summary.erased { "(erased)" } else { "-" };
    [
        summary.id.to_string(),
        summary.received_at.to_string(),
        summary.kind.unwrap_or_else(|| "(unreadable)".into()),
        summary.chat.unwrap_or_else(|| no_chat.into()),
        summary.status.into(),
        summary.attempts.to_string(),
        summary.error.unwrap_or_default(),
    ]
}
