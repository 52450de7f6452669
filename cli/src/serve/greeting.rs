//! What `serve` prints when it is ready.

use std::path::Path;

use whasp_inbox_core::backend::printable;

use super::stdout::Stdout;
use crate::output;
use crate::setup::Setup;
use crate::target::{Common, DEFAULT_DB};

pub fn print(stdout: &Stdout, setup: &Setup, common: &Common, secret_is_a_flag: bool) {
    let db = common.db();
    let file = if db == Path::new(DEFAULT_DB) {
        String::new()
    } else {
        format!(" --db {}", quoted(&db.to_string_lossy()))
    };
    let mut send = format!("{} send --text hello{file}", program());
    if secret_is_a_flag {
        send += " --secret SECRET";
    }
    let url = setup.url.as_deref().unwrap_or_default();
    let mut lines = vec![format!("Listening on {url}, storing events in {}.", db.display())];
    if setup.print_replies {
        lines.push("Replies are printed here and count as sent. No customer gets them.".into());
    } else if !setup.agent {
        lines.push(
            "AGENT_URL is not set: events are finished with no reply, unless a Rust handler gives one."
                .into(),
        );
    } else if !(setup.api_url && setup.api_key) {
        lines.push("Replies will fail: set WHASP_API_URL and WHASP_API_KEY, or pass --print-replies.".into());
    }
    lines.extend([
        "Send an event from another terminal, in this folder:".into(),
        String::new(),
        format!("    {send}"),
        String::new(),
        "Or try your bot, and read its chats, in a browser:".into(),
        String::new(),
        format!("    {} console{file}", program()),
        String::new(),
    ]);
    for line in lines {
        // With --json, standard output is JSON alone.
        if common.json { output::note(line) } else { stdout.log(format!("{}\n", printable(&line))) }
    }
}

/// This program, as its user started it.
fn program() -> String {
    let path = std::env::args_os().next().unwrap_or_default().to_string_lossy().into_owned();
    let by_cargo = std::env::var("CARGO_PKG_NAME").is_ok_and(|name| name == env!("CARGO_PKG_NAME"));
    match (by_cargo, Path::new(&path).parent().and_then(Path::file_name)) {
        (true, Some(profile)) if profile == "debug" => "cargo run --".into(),
        _ => quoted(&path),
    }
}

fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}
