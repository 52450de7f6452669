//! The `whasp-inbox` command, around a handler of your own.
//!
//! This is a whole program, with `serve`, `send`, `list` and every other command:
//!
//! ```no_run
//! use whasp_inbox::{Failure, Reply, Turn};
//!
//! async fn echo(turn: Turn) -> Result<Reply, Failure> {
//!     Ok(Reply::text(turn.text))
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     whasp_inbox::run(|_settings| Ok(echo))
//! }
//! ```
//!
//! [`run_worker`] in place of [`run`] makes it the worker function on AWS.

mod args;
mod backend;
mod commands;
mod console;
mod dotenv;
mod file_secret;
mod flags;
mod health;
mod output;
mod serve;
mod setup;
mod small_http;
mod target;

use std::io;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
pub use secrecy::ExposeSecret;
pub use serde_json;
pub use whasp_inbox_core::settings::Source;
pub use whasp_inbox_core::{
    By, Event, EventId, Failure, Handler, HistoryEntry, Message, Next, Number, Payload, Reaction, Reply,
    ReplyPart, Settings, Speaker, Time, Turn,
};
pub use whasp_inbox_http as http;

use crate::args::{Cli, Command};

/// Runs the command line. `handler` is called once, by `serve`, to make the bot.
pub fn run<H: Handler>(handler: impl FnOnce(&Settings) -> Result<H>) -> ExitCode {
    // The flags fall back on the environment, but `--help` must work whatever is in the file.
    let (loaded, cli) = (dotenv::load(), Cli::parse());
    exit_code(loaded.and_then(|()| dispatch(cli, handler)))
}

/// Runs the worker function on AWS Lambda. `handler` is called once, to make the bot.
pub fn run_worker<H: Handler>(handler: impl FnOnce(&Settings) -> Result<H>) -> ExitCode {
    let work = async {
        let lambda = whasp_inbox_aws::Lambda::start()?;
        let settings = lambda.settings()?;
        lambda.run_worker(handler(&settings)?, whasp_inbox_api::Whasp::new(&settings)?).await
    };
    exit_code(block_on(async { work.await.map_err(anyhow::Error::from_boxed) }))
}

fn block_on(work: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

fn exit_code(ended: Result<()>) -> ExitCode {
    let Err(error) = ended else { return ExitCode::SUCCESS };
    // Whoever reads our output has seen enough, as `head` does.
    if error.downcast_ref::<output::Closed>().is_some() {
        return ExitCode::SUCCESS;
    }
    output::note(format_args!("error: {error:#}"));
    ExitCode::FAILURE
}

fn dispatch<H: Handler>(
    Cli { command, common }: Cli,
    handler: impl FnOnce(&Settings) -> Result<H>,
) -> Result<()> {
    block_on(async {
        match command {
            Command::Serve(args) => serve::run(*args, &common, handler).await,
            Command::Send(args) => commands::send::run(args, &common).await,
            Command::Console(args) => console::run(args, &common).await,
            Command::Status(args) => commands::status::run(args, &common).await,
            Command::Rehearse(args) => commands::rehearse::run(args, &common).await,
            Command::Backup(args) => commands::backup::run(args, &common).await,
            Command::List(args) => commands::list::run(args, &common).await,
            Command::Show(args) => commands::show::run(args, &common).await,
            Command::Retry(args) => commands::retry::run(args, &common).await,
            Command::Chat(args) => commands::chat::run(args, &common).await,
            Command::Say(args) => commands::say::run(args, &common).await,
            Command::Pause(args) => commands::pause::run(args, &common).await,
            Command::Resume(args) => commands::pause::resume(args, &common).await,
            Command::Dismiss(args) => commands::dismiss::run(args, &common).await,
            Command::Erase(args) => commands::erase::run(args, &common).await,
            Command::Webhook(args) => commands::webhook::run(args, &common).await,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "whasp-inbox", &mut script);
                output::write(&mut io::stdout(), &script)
            }
        }
    })
}
