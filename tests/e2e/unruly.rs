//! A handler that does what a message tells it to: a command line, or on Lambda the worker.

use std::time::Duration;

use whasp_inbox::{Failure, Reply, Turn};

async fn obey(turn: Turn) -> Result<Reply, Failure> {
    match turn.text.split(' ').next().unwrap_or_default() {
        "panic" => panic!("cannot answer {}", turn.text),
        "panic-five-times" if turn.attempt < 6 => panic!("cannot answer {}", turn.text),
        "hang" => std::future::pending().await,
        "block" => std::thread::sleep(Duration::from_secs(3600)),
        "give-up" => return Err(Failure::give_up(&turn.text)),
        "draft" => {
            let state = [("caption", turn.text.clone())].into_iter().collect();
            return Ok(Reply::text(format!("**{}**", turn.events.len())).markdown().draft().state(state));
        }
        "recall" => return Ok(Reply::object(turn.state.clone()).handoff()),
        _ => {}
    }
    Ok(Reply::text(format!("attempt {}", turn.attempt)))
}

fn main() -> std::process::ExitCode {
    if std::env::var_os("AWS_LAMBDA_RUNTIME_API").is_some() {
        return whasp_inbox::run_worker(|_| Ok(obey));
    }
    whasp_inbox::run(|_| Ok(obey))
}
