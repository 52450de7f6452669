//! The command line. Each command's own arguments are beside its code.

use clap::{Parser, Subcommand};

use crate::target::Common;
use crate::{commands, console, serve};

/// Receive whasp's WhatsApp webhooks: none lost, none answered twice, each chat in order.
#[derive(Parser)]
#[command(name = "whasp-inbox", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Subcommand)]
pub enum Command {
    /// Receive and handle events on this machine
    Serve(Box<serve::Args>),
    /// Sign an event and deliver it, as whasp would
    Send(commands::send::Args),
    /// Read and answer chats, and try your bot, in a browser
    Console(console::Args),
    /// Count the events, and say what is wrong and how to fix it
    Status(commands::status::Args),
    /// List events, newest first
    List(commands::list::Args),
    /// Show one event from arrival to reply
    Show(commands::show::Args),
    /// Show what was said in a chat, oldest first
    Chat(commands::chat::Args),
    /// Write to a customer as a person. This does not pause the chat
    Say(commands::say::Args),
    /// Take a chat over: the bot says nothing in it for a while
    Pause(commands::pause::Args),
    /// Hand a chat back to the bot
    Resume(commands::pause::Chat),
    /// Give dead or unanswered turns six fresh attempts
    Retry(commands::retry::Args),
    /// Close dead or unanswered turns, and keep their text
    Dismiss(commands::dismiss::Args),
    /// Remove a chat's text, replies and id, or those of single turns
    Erase(commands::erase::Args),
    /// Put past turns to another agent, and compare its replies. Nothing is sent or stored
    Rehearse(commands::rehearse::Args),
    /// Copy the file, even while `serve` runs
    Backup(commands::backup::Args),
    /// Manage the webhook at whasp
    Webhook(commands::webhook::Args),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}
