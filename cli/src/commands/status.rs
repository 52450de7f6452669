//! `status`.

use std::collections::BTreeMap;

use anyhow::Result;
use futures_util::TryStreamExt;
use jiff::SignedDuration;
use secrecy::ExposeSecret;
use serde_json::json;
use whasp_inbox_core::backend::{CatchUp, Filter, Inbox, Keys, Monitor, Status, Unanswered, cut, summarize};

use crate::backend::Backend;
use crate::file_secret;
use crate::output::{self, field};
use crate::target::Common;

/// How many of the latest dead events the causes are taken from.
const SAMPLE: usize = 100;
const MAX_CAUSES: usize = 5;

pub async fn run(common: &Common) -> Result<()> {
    let backend = Backend::open(common).await?;
    let inbox = backend.inbox();
    let count = async |status| Ok::<_, anyhow::Error>(inbox.store.count(status).await?);
    let oldest = async { Ok(Monitor::oldest_pending(&inbox).await?.map(|age| age.as_secs())) };
    let catch_up = CatchUp { inbox: &inbox, timing: backend.timing()? };
    let (pending, done, dead, waiting, stranded, oldest, dead_letters, causes, problems) = tokio::try_join!(
        count(Status::Pending),
        count(Status::Done),
        count(Status::Dead),
        async { Ok(Unanswered(&inbox).count().await?) },
        async { Ok(catch_up.count().await?) },
        oldest,
        backend.dead_letters(),
        causes(&inbox),
        problems(&backend),
    )?;
    let unanswered = waiting.chats;

    if common.json {
        let causes: Vec<_> =
            causes.iter().map(|(error, events)| json!({"error": error, "events": events})).collect();
        return output::json(&json!({
            "pending": pending.records, "done": done.records, "done_is_exact": !done.more, "dead": dead.records,
            "unanswered": unanswered.records, "unanswered_is_exact": !unanswered.more,
            "waiting_for_person": waiting.for_person, "stranded": stranded.waiting(),
            "oldest_pending_seconds": oldest, "dead_letters": dead_letters, "causes": causes, "problems": problems,
        }));
    }
    field("Pending", pending.records)?;
    field("Done", format_args!("{}{}", done.records, if done.more { " or more" } else { "" }))?;
    field("Dead", dead.records)?;
    let (chats, more) =
        (output::counted(unanswered.records, "chat"), if unanswered.more { " or more" } else { "" });
    let hint = if unanswered.records > 0 { "; see `list --unanswered`" } else { "" };
    field("Unanswered", format_args!("{chats}{more}{hint}"))?;
    if waiting.for_person > 0 {
        let chats = output::counted(waiting.for_person, "chat");
        field(
            "Need a person",
            format_args!("{chats} of those; read one with `chat`, and answer with `say`"),
        )?;
    }
    for (chats, service) in [(stranded.on_agent, "the agent"), (stranded.on_whasp, "whasp")] {
        if chats > 0 {
            let chats = output::counted(chats, "chat");
            field("Stranded", format_args!("{chats}, to be answered as soon as {service} works again"))?;
        }
    }
    field(
        "Oldest pending",
        oldest.map_or("-".into(), |seconds| format!("{:#}", SignedDuration::from_secs(seconds as i64))),
    )?;
    field("Dead letters", dead_letters)?;
    if dead.records > 0 {
        let sample = dead.records.min(SAMPLE as u64);
        output::line("")?;
        let which = if stranded.waiting() > 0 { " for any that are not stranded" } else { "" };
        output::line(format_args!(
            "Why the latest {sample} died (fix it and `retry --all`{which}, or give one up with `dismiss ID`):"
        ))?;
        causes
            .iter()
            .try_for_each(|(error, events)| output::line(format_args!("{events:5}  {}", cut(error, 160))))?;
    }
    if !problems.is_empty() {
        output::line("")?;
    }
    problems.iter().try_for_each(|problem| output::line(format_args!("! {problem}")))
}

/// The commonest errors among the latest dead events.
async fn causes(inbox: &Inbox) -> Result<Vec<(String, usize)>> {
    let latest = Filter { newest_first: true, ..Filter::status(Status::Dead) };
    let records = inbox.pages(latest, SAMPLE).try_next().await?.unwrap_or_default();
    let mut causes = BTreeMap::new();
    for error in
        summarize(inbox, records).await?.iter().filter_map(|summary| summary.error().map(String::from))
    {
        *causes.entry(error).or_default() += 1;
    }
    let mut causes: Vec<_> = causes.into_iter().collect();
    causes.sort_by_key(|(_, events)| std::cmp::Reverse(*events));
    causes.truncate(MAX_CAUSES);
    Ok(causes)
}

async fn problems(backend: &Backend) -> Result<Vec<String>> {
    let setup = backend.setup().await?;
    let (secret, agent_url, api_url, api_key) = match backend {
        Backend::File(db) => {
            (file_secret::from_whasp(db, None)?, "AGENT_URL", "WHASP_API_URL", "WHASP_API_KEY")
        }
        Backend::Stack(stack) => (
            stack.webhook_secret.get().await?,
            "the AgentUrl parameter",
            "the WhaspApiUrl parameter",
            "WHASP_API_KEY in the credentials secret, as `webhook register` does",
        ),
    };
    let unusable = secret.as_ref().and_then(|secret| secret.expose_secret().parse::<Keys>().err());
    let sends = !setup.print_replies;
    let problems = [
        (secret.is_none() && setup.secret_setting.is_none())
            .then(|| "No signing secret from whasp, so its deliveries are refused. Run `whasp-inbox webhook register`.".into()),
        unusable.map(|why| format!("Deliveries are refused: {why}. Run `whasp-inbox webhook rotate`.")),
        (!setup.agent).then(|| format!("No agent, so only a handler written in Rust can reply. Set {agent_url}.")),
        (sends && !setup.api_url).then(|| format!("No API URL, so replies fail. Set {api_url}.")),
        (sends && !setup.api_key).then(|| format!("No API key, so replies fail. Set {api_key}.")),
        (!sends).then(|| "Replies are printed and not sent. Start `serve` without --print-replies to send them.".into()),
    ];
    Ok(problems.into_iter().flatten().chain(setup.warnings).collect())
}
