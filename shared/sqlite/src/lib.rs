//! whasp-inbox's ports on one SQLite file.
//!
//! The file holds the records. The queue, [`Lanes`], lives in the memory of the one process that
//! serves the file and is rebuilt from the pending records at each start, so a delivery costs one
//! commit. Other processes reach that queue through the [`Mailbox`].

mod database;
mod lanes;
mod mailbox;
mod notes;
mod space;
mod store;
mod writer;

pub use database::{Database, OpenError, ServeLock};
pub use lanes::Lanes;
pub use mailbox::Mailbox;
pub use notes::Note;
