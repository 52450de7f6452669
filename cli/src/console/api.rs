//! The page's calls. Each is a POST of JSON, so no customer's text or number is ever in a URL.

use anyhow::{Context, Result, anyhow};
use http::StatusCode;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use serde::Deserialize;
use serde_json::{Value, json};
use whasp_inbox_core::backend::{Fault, read_body};
use whasp_inbox_core::{EventId, Time};

use super::{actions, charts, chat, chats};
use crate::backend::Backend;
use crate::health::{Health, Lost};
use crate::small_http::{self, Answer};

const MAX_BODY_BYTES: usize = 1024 * 1024;

pub struct Api {
    backend: Backend,
    target: String,
    lost: Lost,
}

/// What any call may give.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Call {
    pub chat: Option<String>,
    pub id: Option<String>,
    pub before: Option<Time>,
    pub find: Option<String>,
    pub text: String,
    pub key: Option<String>,
    #[serde(rename = "for")]
    pub length: Option<String>,
    pub afresh: bool,
}

impl Call {
    pub fn chat(&self) -> Result<&str> {
        self.chat.as_deref().filter(|chat| !chat.is_empty()).context("no chat is named")
    }

    pub fn id(&self) -> Result<EventId> {
        self.id.as_ref().map(EventId::new).context("no event is named")
    }
}

impl Api {
    pub fn new(backend: Backend, target: String) -> Self {
        Self { backend, target, lost: Lost::default() }
    }

    pub async fn answer(&self, name: &str, body: Incoming) -> Answer {
        let (status, json) = match self.call(name, body).await {
            Ok(json) => (StatusCode::OK, json),
            Err(error) => {
                let is_ours = error.chain().any(|cause| cause.is::<Fault>());
                let status = if is_ours { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::BAD_REQUEST };
                (status, json!({"error": format!("{error:#}")}))
            }
        };
        small_http::answer(status, "application/json", json.to_string())
    }

    async fn call(&self, name: &str, body: Incoming) -> Result<Value> {
        let body = Limited::new(body, MAX_BODY_BYTES)
            .collect()
            .await
            .map_err(|_| anyhow!("the request is over 1 MiB, or cut off"))?;
        let call: Call = serde_json::from_slice(&body.to_bytes()).context("the request cannot be read")?;
        let (backend, inbox) = (&self.backend, &self.backend.inbox());
        match name {
            "about" => self.about(),
            "chats" => chats::list(inbox, &call).await,
            "chat" => chat::read(inbox, &call).await,
            "charts" => charts::read(inbox, if backend.stack().is_some() { 500 } else { 2000 }).await,
            "health" => Ok(serde_json::to_value(Health::read(backend, &self.lost).await?)?),
            "event" => {
                let record = inbox.record(&call.id()?).await?.filter(|record| !record.is_erased());
                let record = record.context("that event has expired, or has been erased")?;
                let body =
                    read_body(inbox, &record).await?.context("a chunk of its body has been deleted")?;
                Ok(json!({"raw": String::from_utf8_lossy(&body)}))
            }
            _ => actions::run(backend, name, &call).await,
        }
    }

    fn about(&self) -> Result<Value> {
        let is_stack = self.backend.stack().is_some();
        // On a stack each look is billed.
        let (poll, health_poll) = if is_stack { (5, 60) } else { (1, 15) };
        Ok(json!({
            "target": self.target, "is_stack": is_stack, "serving": self.backend.is_served(),
            "poll_seconds": poll, "health_poll_seconds": health_poll,
            "pause_seconds": self.backend.timing()?.pause_for.as_secs(),
        }))
    }
}
