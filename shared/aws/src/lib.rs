//! whasp-inbox's ports on DynamoDB, SQS and Secrets Manager, and the Lambda entry points.

mod ca_bundle;
mod connector;
mod fault;
mod lambda;
#[cfg(feature = "stack")]
mod operator;
mod queue;
mod secret;
mod shortcut;
#[cfg(feature = "stack")]
mod stack;
mod table;

pub use lambda::{Error, Lambda};
#[cfg(feature = "stack")]
pub use operator::operator_config;
pub use queue::SqsQueue;
pub use secret::Secret;
#[cfg(feature = "stack")]
pub use stack::Stack;
pub use table::Table;
