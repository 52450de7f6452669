//! Outbound HTTP: a general client for bots, and the calls to the agent and to whasp.

mod answer;
mod client;
mod endpoint;

pub use reqwest;

pub use self::answer::Answer;
pub use self::client::{call, client};
pub use self::endpoint::BadEndpoint;
#[doc(hidden)]
pub use self::endpoint::Endpoint;
