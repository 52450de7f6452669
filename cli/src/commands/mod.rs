//! The commands that act on an inbox from outside, the same on a file and on a stack.

pub mod chat;
pub mod dismiss;
pub mod erase;
pub mod list;
pub mod pause;
pub mod retry;
pub mod say;
pub mod send;
pub mod show;
mod spelling;
pub mod status;
mod summary;
mod tally;
pub mod webhook;
