//! A seeded simulation of the real ingress, worker, monitor and commands, on virtual time.
//!
//! A seed runs on AWS or on `serve`. [`MemoryStore`] and [`MemoryQueue`] play DynamoDB and SQS.
//! Every call to them, and to whasp, crosses a link that can fail, lose the answer, land late, stall
//! or kill its caller. An oracle watches the store, the handler and the customers, and reports any
//! broken promise.

mod bot;
mod lambda;
mod link;
mod operator;
mod oracle;
mod queue;
mod scenario;
mod seeds;
mod serve;
mod store;
mod whasp;
mod world;

pub use oracle::TRACE;
pub use queue::MemoryQueue;
pub use scenario::{Outcome, run};
pub use seeds::run_seeds;
pub use store::MemoryStore;
