//! The calls that change something. Each is a command's own code.

use anyhow::{Context, Result, anyhow, bail};
use indicatif::ProgressBar;
use parking_lot::Mutex;
use serde_json::{Value, json};
use whasp_inbox_core::EventId;
use whasp_inbox_core::backend::{Dismisser, GroupId, LeftAlone, Person, Retriable, Retrier};

use super::api::Call;
use crate::backend::Backend;
use crate::commands::{erase, pause};

pub async fn run(backend: &Backend, name: &str, call: &Call) -> Result<Value> {
    let (inbox, timing) = (&backend.inbox(), backend.timing()?);
    let (person, group) = (Person { inbox, timing }, || call.chat().map(GroupId::of_chat));
    let key = || call.key.as_deref().context("no key is given");
    let refusal = Mutex::new(None);
    let observer = &|_: &EventId, result: Result<usize, LeftAlone>| *refusal.lock() = result.err();
    match name {
        "try" => return Ok(json!({"chat": person.try_bot(call.chat.as_deref(), &call.text, key()?).await?})),
        "say" => _ = person.say(call.chat()?, &call.text, Some(key()?)).await?,
        "pause" => {
            let length =
                call.length.as_deref().map(pause::parse_length).transpose().map_err(|why| anyhow!(why))?;
            person.pause(&group()?, length).await?;
        }
        "resume" => _ = person.resume(&group()?).await?,
        "retry" => {
            let which = Retriable::Named { ids: vec![call.id()?], rerun: call.afresh };
            Retrier { inbox, timing, dry_run: false, observer }.run(which).await?;
            backend.clear_dead_letters().await?;
        }
        "dismiss" => {
            Dismisser { inbox, timing, observer }.named(&[call.id()?]).await?;
            backend.clear_dead_letters().await?;
        }
        "erase" if call.id.is_some() => {
            erase::erase(backend, None, &[call.id()?], &ProgressBar::hidden()).await?
        }
        "erase" => erase::erase(backend, Some(call.chat()?), &[], &ProgressBar::hidden()).await?,
        _ => bail!("there is no such call"),
    }
    refusal.into_inner().map_or(Ok(json!({})), |why| Err(anyhow!("that turn {why}")))
}
