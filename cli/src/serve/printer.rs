//! `--print-replies`: seeing a bot's answers with no whasp account.

use whasp_inbox_core::Failure;
use whasp_inbox_core::backend::{Sender, Unsent, printable};

use super::stdout::Stdout;

pub struct Printer {
    pub stdout: Stdout,
    pub json: bool,
}

#[async_trait::async_trait]
impl Sender for Printer {
    async fn send(&self, chat: &str, text: &str, key: &str) -> Result<Option<String>, Unsent> {
        let lines = if self.json {
            vec![serde_json::json!({"reply": text, "chat": chat, "key": key}).to_string()]
        } else {
            text.lines().map(|line| format!("  reply to {chat}: {line}")).collect()
        };
        let written = self.stdout.write(lines.iter().map(|line| printable(line) + "\n").collect()).await;
        written.then_some(None).ok_or_else(|| Unsent::Refused(Failure::retry("standard output is closed")))
    }
}
