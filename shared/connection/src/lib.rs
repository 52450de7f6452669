//! The connections over which the agent, whasp and AWS are called.
//!
//! `serve` waits for thousands of answers at once. hyper's client would keep a task, a channel and two
//! buffers for each of them, 28 KB in all. Here ureq-proto speaks HTTP/1.1, and a call that waits has no buffer.

mod exchange;
mod pool;
pub mod tls;

pub use self::pool::{Limits, Pool};

/// Why a call got no answer. None of these quotes the URL, which can hold a secret.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// There was no connection, so nothing was sent.
    #[error("no connection")]
    Connect(#[source] Box<dyn std::error::Error + Send + Sync>),
    /// Likewise.
    #[error("no connection in time")]
    ConnectTimeout,
    /// The other side may have the request.
    #[error("the connection broke")]
    Broken(#[from] std::io::Error),
    /// Likewise.
    #[error("the connection was closed before the answer was complete")]
    Closed,
    /// Likewise.
    #[error("the answer's head is too large")]
    HeadTooLarge,
    /// Likewise.
    #[error("the exchange is not valid HTTP/1.1")]
    Protocol(#[from] ureq_proto::Error),
}

impl Error {
    /// Whether it is certain that nothing was sent.
    pub fn is_connect(&self) -> bool {
        matches!(self, Self::Connect(_) | Self::ConnectTimeout)
    }
}
