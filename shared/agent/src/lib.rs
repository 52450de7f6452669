//! The handler of the worker and of `serve`.
//!
//! To write your bot in Rust, put it in [`handler`]. To write it in anything else, set `AGENT_URL`.

mod answer;
mod http_agent;

use whasp_inbox_core::backend::Answer;
use whasp_inbox_core::{Failure, Handler, Reply, Settings, Turn};
use whasp_inbox_http::BadEndpoint;

pub use http_agent::HttpAgent;

/// Forwards turns to `AGENT_URL`. With none set, each message is finished as `no_agent`.
pub fn handler(settings: &Settings) -> Result<impl Handler + use<>, BadEndpoint> {
    Ok(Agent(HttpAgent::new(settings)?))
}

struct Agent(Option<HttpAgent>);

impl Handler for Agent {
    async fn handle(&self, turn: Turn) -> Result<Reply, Failure> {
        self.answer(turn).await.map(Reply::from)
    }

    fn wants(&self, kind: &str) -> bool {
        self.0.as_ref().is_some_and(|agent| agent.wants(kind))
    }

    fn may_block(&self) -> bool {
        false
    }

    async fn answer(&self, turn: Turn) -> Result<Answer, Failure> {
        match &self.0 {
            Some(agent) => agent.answer(turn).await,
            None => Ok(Answer::NoAgent),
        }
    }
}
