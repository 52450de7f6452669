//! A bot behind a URL.

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Method, Request};
use secrecy::{ExposeSecret, SecretString};
use whasp_inbox_core::backend::{AGENT_UNREACHABLE, Answer};
use whasp_inbox_core::settings::names_type;
use whasp_inbox_core::{Failure, Handler, Reply, Settings, Turn};
use whasp_inbox_http::{BadEndpoint, Endpoint};

use crate::answer::read_answer;

const MAX_RESPONSE_BYTES: usize = 1024 * 1024;
/// About what a turn or an entry of its history takes as JSON, besides its text.
const ENTRY_BYTES: usize = 200;

/// POSTs each turn to `AGENT_URL`, and takes the `reply` from the answer.
pub struct HttpAgent {
    endpoint: Endpoint,
    settings: Settings,
}

impl HttpAgent {
    /// The agent that the settings name, if they name one.
    pub fn new(settings: &Settings) -> Result<Option<Self>, BadEndpoint> {
        let Some(url) = &settings.agent_url else { return Ok(None) };
        Ok(Some(Self { endpoint: Endpoint::new("AGENT_URL", url)?, settings: settings.clone() }))
    }

    fn request(&self, turn: Turn, token: Option<&SecretString>) -> Result<Request<Bytes>, Failure> {
        // A buffer that had to grow would hold a large turn twice over. Such a turn gets room for any state.
        let events: usize = turn.events.iter().map(|event| event.json().len()).sum();
        let said: usize = turn.history.iter().chain(&turn.newer).map(|it| it.text.len() + ENTRY_BYTES).sum();
        let mut body = Vec::with_capacity(2 * events + events / 64 + said + ENTRY_BYTES);
        serde_json::to_writer(&mut body, &turn)?;
        let mut request = self
            .endpoint
            .request(Method::POST)
            .header(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if let Some(token) = token {
            request = request.header(AUTHORIZATION, ["Bearer ", token.expose_secret()].concat());
        }
        Ok(request.body(body.into())?)
    }
}

impl Handler for HttpAgent {
    async fn handle(&self, turn: Turn) -> Result<Reply, Failure> {
        self.answer(turn).await.map(Reply::from)
    }

    fn wants(&self, kind: &str) -> bool {
        names_type(&self.settings.agent_events, kind)
    }

    async fn answer(&self, turn: Turn) -> Result<Answer, Failure> {
        if !turn.is_message() && !self.wants(&turn.kind) {
            return Ok(Answer::Reply(Reply::none()));
        }
        let (is_message, credentials) = (turn.is_message(), self.settings.credentials().await?);
        let called =
            self.endpoint.call(self.request(turn, credentials.agent_token.as_ref())?, MAX_RESPONSE_BYTES);
        let answer = called.await.map_err(|failure| failure.class(AGENT_UNREACHABLE))?;
        if matches!(answer.status.as_u16(), 401 | 403) {
            self.settings.credentials.invalidate().await;
        }
        if !answer.status.is_success() {
            return Err(answer.failure().class("agent error"));
        }
        if answer.too_large {
            // The agent has done its work, so asking again would only repeat that.
            return Err(Failure::give_up("the limit is 1 MiB").class("agent response too large"));
        }
        // Nothing is sent in answer to another type of event, so its answer cannot be wrong.
        if is_message { read_answer(&answer.body, answer.json()) } else { Ok(Answer::Reply(Reply::none())) }
    }
}
