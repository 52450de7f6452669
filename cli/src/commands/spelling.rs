//! A chat that was typed as people write numbers, and not as whasp does.

use anyhow::{Result, bail};
use futures_util::TryStreamExt;
use whasp_inbox_core::backend::{Filter, GroupId, Inbox};

/// Fails if there is no such chat, but there is one with the same digits.
pub async fn check(inbox: &Inbox, chat: Option<&str>) -> Result<()> {
    let Some(chat) = chat else { return Ok(()) };
    match find(inbox, chat).await? {
        Some(meant) if meant != chat => bail!("there is no chat {chat}, but there is {meant}"),
        _ => Ok(()),
    }
}

/// The chat that is spelt so, or else one with the same digits.
pub async fn find(inbox: &Inbox, typed: &str) -> Result<Option<String>> {
    let digits = typed.replace(|c: char| !c.is_ascii_digit(), "");
    let number = digits.trim_start_matches("00");
    let spellings = [typed.into(), format!("+{number}"), number.into(), format!("{number}@s.whatsapp.net")];
    for chat in spellings.into_iter().take(if digits.is_empty() { 1 } else { 4 }) {
        let filter = Filter { chat: Some(GroupId::of_chat(&chat)), ..Filter::default() };
        if inbox.pages(filter, 1).try_next().await?.is_some_and(|page| !page.is_empty()) {
            return Ok(Some(chat));
        }
    }
    Ok(None)
}
