//! The commands that act on an inbox from outside, the same on a file and on a stack.

pub mod backup;
pub mod chat;
pub mod dismiss;
pub mod erase;
pub mod list;
pub mod pause;
pub mod rehearse;
pub mod retry;
pub mod say;
pub mod send;
pub mod show;
pub mod spelling;
pub mod status;
mod summary;
mod tally;
pub mod webhook;
