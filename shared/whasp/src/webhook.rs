//! The four calls that manage the account's webhook.

use http::Method;
use secrecy::SecretString;
use serde::Serialize;
use serde_json::{Value, json};
use whasp_inbox_core::Failure;
use whasp_inbox_core::backend::Keys;

use crate::{Request, Whasp, assumed, failure, success};

/// What whasp answered when asked for a signing secret. It is the only copy.
#[derive(Debug)]
pub enum Issued {
    /// The secret.
    Secret(SecretString),
    /// A successful answer in which no usable secret was found, whole.
    Unrecognised(SecretString),
}

/// What came of a test delivery.
#[derive(Debug, Serialize)]
pub struct TestResult {
    /// Whether the receiver acknowledged it.
    pub delivered: bool,
    /// The receiver's status, if it answered.
    pub status_code: Option<u64>,
    /// What went wrong, in whasp's words.
    pub error: Option<String>,
}

impl Whasp {
    /// Replaces the account's one webhook URL.
    pub async fn register(&self, url: &str) -> Result<Issued, Failure> {
        self.issue(self.request(Method::PUT, "/v1/webhook").await?.json(&json!({"url": url}))).await
    }

    /// Replaces the signing secret.
    pub async fn rotate(&self) -> Result<Issued, Failure> {
        self.issue(self.request(Method::POST, "/v1/webhook/rotate-secret").await?).await
    }

    async fn issue(&self, request: Request<'_>) -> Result<Issued, Failure> {
        let answer = self.call(request).await?;
        if !answer.status.is_success() {
            return Err(failure(&answer));
        }
        Ok(match answer.json().as_ref().and_then(assumed::secret) {
            Some(secret) if secret.parse::<Keys>().is_ok() => Issued::Secret(secret.into()),
            _ => Issued::Unrecognised(answer.body.into()),
        })
    }

    /// Has whasp send a `webhook.test` event now.
    pub async fn test(&self) -> Result<TestResult, Failure> {
        let result = success(&self.call(self.request(Method::POST, "/v1/webhook/test").await?).await?)?;
        let field = |name| assumed::field(&result, name).filter(|value| !value.is_null());
        Ok(TestResult {
            delivered: field("delivered").and_then(Value::as_bool).unwrap_or(false),
            status_code: field("status_code").and_then(Value::as_u64),
            error: field("error").map(|error| error.as_str().map_or_else(|| error.to_string(), Into::into)),
        })
    }

    /// What `pick` makes of each delivery of the last seven days. The list can be long, so only
    /// one entry at a time is parsed.
    pub async fn deliveries<T>(&self, pick: impl Fn(Value) -> T) -> Result<Vec<T>, Failure> {
        let answer = self.call(self.request(Method::GET, "/v1/webhook/deliveries").await?).await?;
        let entries = assumed::deliveries(&answer.body)
            .filter(|_| answer.status.is_success())
            .ok_or_else(|| failure(&answer))?;
        Ok(entries
            .into_iter()
            .map(|entry| pick(serde_json::from_str(entry.get()).unwrap_or_default()))
            .collect())
    }

    /// How many of those are lost, or `None` if the API is not set up. whasp has given up on one
    /// that is `failed`, and never sends one that is `no_endpoint`: it came while no URL was set.
    pub async fn failed_deliveries(&self) -> Result<Option<usize>, Failure> {
        if self.api.is_none() || self.settings.credentials().await?.api_key.is_none() {
            return Ok(None);
        }
        let is_lost = |delivery: Value| matches!(delivery["status"].as_str(), Some("failed" | "no_endpoint"));
        Ok(Some(self.deliveries(is_lost).await?.into_iter().filter(|lost| *lost).count()))
    }
}
