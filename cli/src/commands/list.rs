//! `list`.

use anyhow::{Context, Result};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use whasp_inbox_core::backend::{
    Clock, Fault, Filter, GroupId, Inbox, Listed, Record, Status, SystemClock, Unanswered, summarize,
};
use whasp_inbox_core::settings::parse_duration;
use whasp_inbox_core::{EventId, Time};

use super::summary::Fields;
use crate::backend::Backend;
use crate::output;
use crate::target::Common;

#[derive(clap::Args)]
pub struct Args {
    /// Only pending, done or dead events
    #[arg(long)]
    status: Option<Status>,
    /// Only the messages of customers who still wait for an answer
    #[arg(long, conflicts_with = "kind")]
    unanswered: bool,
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

pub fn parse_time(text: &str) -> Result<Time, &'static str> {
    (text.parse().or_else(|_| format!("{text}T00:00Z").parse()).ok())
        .or_else(|| Some(SystemClock.now() - parse_duration(text)?))
        .ok_or("write a duration such as 2h, a date such as 2027-01-31, or a time with its offset such as 2027-01-31T09:00Z")
}

pub async fn run(args: Args, common: &Common) -> Result<()> {
    let inbox = Backend::open(common).await?.inbox();
    super::spelling::check(&inbox, args.chat.as_deref()).await?;
    let mut filter = Filter {
        chat: args.chat.as_deref().map(GroupId::of_chat),
        status: args.status,
        kinds: args.kind.into_iter().collect(),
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
    let page_size = if !filter.kinds.is_empty() { usize::MAX } else { limit.saturating_add(1) };
    let mut pages = if args.unanswered {
        unanswered(&inbox, filter).await?
    } else {
        inbox.pages(filter, page_size).boxed()
    };
    while !more && let Some(mut page) = pages.try_next().await? {
        more = page.len() > limit - shown;
        page.truncate(limit - shown);
        shown += page.len();
        for summary in summarize(&inbox, page).await? {
            let fields = Fields::from(&summary);
            last = Some(fields.id.clone());
            if common.json { output::json(&fields)? } else { rows.push(row(&fields)) }
        }
    }
    match (&last, common.json) {
        (_, true) => {}
        (None, false) => output::line(if args.unanswered { "Nobody is waiting." } else { "No events." })?,
        (Some(_), false) => {
            output::table(["ID", "ARRIVED", "TYPE", "CHAT", "STATUS", "OUTCOME", "ATTEMPTS", "ERROR"], rows)?
        }
    }
    if let (true, Some(last)) = (more, last) {
        output::note(format_args!("There are more: add --after {last}, or --all."));
    }
    Ok(())
}

/// Pages of the unanswered messages that match, newest turn first.
async fn unanswered(inbox: &Inbox, filter: Filter) -> Result<BoxStream<'_, Result<Vec<Record>, Fault>>> {
    let mut ids = Unanswered(inbox).turns(filter.chat.clone()).await?.concat();
    if let Some(after) = &filter.after {
        let place = ids.iter().position(|id| *id == after.id);
        ids.truncate(place.with_context(|| format!("--after: {} is not unanswered", after.id))?);
    }
    let times = filter.since.unwrap_or(Time(i64::MIN))..filter.until.unwrap_or(Time(i64::MAX));
    let matches = move |record: &Record| {
        times.contains(&record.received_at) && filter.status.is_none_or(|status| status == record.status())
    };
    let pages = stream::iter(ids.into_iter().rev())
        .chunks(100)
        .then(move |ids| async move { inbox.records(&ids).await });
    Ok(pages.map_ok(move |page| page.into_iter().filter(&matches).collect()).boxed())
}

fn row(fields: &Fields<'_>) -> [String; 8] {
    let (status, outcome) = fields.in_words();
    [
        fields.id.to_string(),
        fields.received_at.to_string(),
        fields.kind.unwrap_or("(unreadable)").into(),
        fields.chat.unwrap_or(if fields.erased { "(erased)" } else { "-" }).into(),
        status,
        outcome.unwrap_or("-".into()),
        fields.attempts.to_string(),
        fields.error.unwrap_or_default().into(),
    ]
}
