//! A bot behind a URL.

use secrecy::ExposeSecret;
use serde_json::Value;
use whasp_inbox_core::{Failure, Handler, Reply, Settings, Turn};
use whasp_inbox_http::reqwest::header::CONTENT_TYPE;
use whasp_inbox_http::reqwest::{self, Client};

const MAX_RESPONSE_BYTES: usize = 1024 * 1024;

/// POSTs each turn to `AGENT_URL`, and takes the `reply` from the answer.
pub struct HttpAgent {
    client: Client,
    url: String,
    settings: Settings,
}

impl HttpAgent {
    /// The agent that the settings name, if they name one.
    pub fn new(settings: &Settings) -> reqwest::Result<Option<Self>> {
        let Some(url) = settings.agent_url.clone() else { return Ok(None) };
        Ok(Some(Self { client: whasp_inbox_http::client()?, url, settings: settings.clone() }))
    }

    fn wants(&self, turn: &Turn) -> bool {
        turn.is_message() || self.settings.agent_events.iter().any(|kind| kind == "*" || *kind == turn.kind)
    }
}

impl Handler for HttpAgent {
    async fn handle(&self, turn: Turn) -> Result<Reply, Failure> {
        if !self.wants(&turn) {
            return Ok(Reply::none());
        }
        // A buffer that had to grow would hold a large turn twice over.
        let events: usize = turn.events.iter().map(|event| event.json().len()).sum();
        let mut body = Vec::with_capacity(2 * events + 4096);
        serde_json::to_writer(&mut body, &turn)?;
        let mut request = self.client.post(&self.url).header(CONTENT_TYPE, "application/json").body(body);
        let is_message = turn.is_message();
        drop(turn);
        if let Some(token) = &self.settings.credentials().await?.agent_token {
            request = request.bearer_auth(token.expose_secret());
        }
        let answer = whasp_inbox_http::call(request, MAX_RESPONSE_BYTES)
            .await
            .map_err(|failure| failure.class("agent unreachable"))?;
        if matches!(answer.status.as_u16(), 401 | 403) {
            self.settings.credentials.doubt().await;
        }
        if !answer.status.is_success() {
            return Err(answer.failure().class("agent error"));
        }
        if answer.too_large {
            // The agent has done its work, so asking again would only repeat that.
            return Err(Failure::give_up("the limit is 1 MiB").class("agent response too large"));
        }
        let reply = answer.json().and_then(reply);
        if reply.is_none() && is_message && !matches!(answer.body.trim(), "" | "{}") {
            tracing::warn!("the agent's answer has no `reply` that is text, so nothing is sent");
        }
        Ok(reply.unwrap_or_default())
    }
}

/// Only `{"reply": …}` is for the customer, also as the one item of an array, as n8n sends it.
fn reply(mut body: Value) -> Option<Reply> {
    let object = match &mut body {
        Value::Array(items) if items.len() == 1 => &mut items[0],
        other => other,
    };
    match object.as_object_mut()?.remove("reply")? {
        Value::Null => Some(Reply::none()),
        Value::String(text) => Some(Reply::text(text)),
        other => serde_json::from_value(other).ok().map(Reply),
    }
}
