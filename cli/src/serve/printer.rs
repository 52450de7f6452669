//! `--print-replies`: seeing a bot's answers with no whasp account.

use serde_json::json;
use whasp_inbox_core::Failure;
use whasp_inbox_core::backend::{ReplyPart, Sender, Unsent, printable};

use super::stdout::Stdout;

pub struct Printer {
    pub stdout: Stdout,
    pub json: bool,
}

#[async_trait::async_trait]
impl Sender for Printer {
    async fn send(&self, chat: &str, part: &ReplyPart, key: &str) -> Result<Option<String>, Unsent> {
        let lines = if self.json {
            vec![json!({"reply": part.content(), "chat": chat, "key": key}).to_string()]
        } else {
            part.object
                .as_ref()
                .unwrap_or(&part.text)
                .lines()
                .map(|line| format!("  reply to {chat}: {line}"))
                .collect()
        };
        let written = self.stdout.write(lines.iter().map(|line| printable(line) + "\n").collect()).await;
        written.then_some(None).ok_or_else(|| Unsent::Refused(Failure::retry("standard output is closed")))
    }

    fn is_dry_run(&self) -> bool {
        true
    }
}
