//! A chat that was typed as people write numbers, and not as whasp does.

use anyhow::{Result, bail};
use futures_util::TryStreamExt;
use whasp_inbox_core::backend::{Filter, GroupId, Inbox};

/// Fails if there is no such chat, but there is one with the same digits.
pub async fn check(inbox: &Inbox, chat: Option<&str>) -> Result<()> {
    let Some(chat) = chat else { return Ok(()) };
    let digits = chat.replace(|c: char| !c.is_ascii_digit(), "");
    if digits.is_empty() || exists(inbox, chat).await? {
        return Ok(());
    }
    let number = digits.trim_start_matches("00");
    for meant in [format!("+{number}"), number.into(), format!("{number}@s.whatsapp.net")] {
        if exists(inbox, &meant).await? {
            bail!("there is no chat {chat}, but there is {meant}");
        }
    }
    Ok(())
}

/// Whether a chat has any event.
pub async fn exists(inbox: &Inbox, chat: &str) -> Result<bool> {
    let filter = Filter { chat: Some(GroupId::of_chat(chat)), ..Filter::default() };
    Ok(inbox.pages(filter, 1).try_next().await?.is_some_and(|page| !page.is_empty()))
}
