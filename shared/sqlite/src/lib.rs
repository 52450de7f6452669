//! whasp-inbox's ports on one SQLite file.
//!
//! The file holds the records. The queue lives in the memory of the one process that
//! serves the file and is rebuilt from the pending records at each start, so a delivery costs one
//! commit. Other processes reach that queue through the [`Mailbox`].

mod backup;
mod cache;
mod database;
mod documents;
mod mailbox;
mod notes;
mod schema;
mod scrub;
mod space;
mod store;
mod writer;

pub use database::{Database, OpenError, ServeLock};
pub use mailbox::Mailbox;
pub use notes::Note;
