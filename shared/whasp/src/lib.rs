//! The client for whasp's API: sending replies, and the four webhook calls.

mod assumed;
mod send;
mod webhook;

use std::time::Duration;

use serde_json::Value;
use whasp_inbox_core::{Failure, Settings};
use whasp_inbox_http::Answer;
use whasp_inbox_http::reqwest::{self, Method, RequestBuilder};

pub use webhook::{Issued, TestResult};

/// The class of the failure of any call whose key whasp does not take.
pub const KEY_REFUSED: &str = "whasp refused WHASP_API_KEY";
/// The list of deliveries is the large one, and the monitor has 128 MB to read it in.
const MAX_RESPONSE_BYTES: usize = 24 * 1024 * 1024;
/// `POST /v1/webhook/test` itself waits up to 10 s for the receiver.
const TIMEOUT: Duration = Duration::from_secs(30);

/// whasp's API. Without `WHASP_API_URL` and `WHASP_API_KEY`, every call fails and says so.
pub struct Whasp {
    /// The HTTP client and the base URL.
    api: Option<(reqwest::Client, String)>,
    settings: Settings,
}

impl Whasp {
    /// The API that the settings name.
    pub fn new(settings: &Settings) -> reqwest::Result<Self> {
        let api = match &settings.api_url {
            // The paths bring their own `/v1`.
            Some(url) => {
                Some((whasp_inbox_http::client()?, url.trim_end_matches('/').trim_end_matches("/v1").into()))
            }
            None => None,
        };
        Ok(Self { api, settings: settings.clone() })
    }

    /// A request with the key on it.
    async fn request(&self, method: Method, path: &str) -> Result<RequestBuilder, Failure> {
        let unset = |name| Failure::retry(format!("set {name} so that whasp can be called"));
        let (client, url) = self
            .api
            .as_ref()
            .ok_or_else(|| unset("WHASP_API_URL and WHASP_API_KEY").class("WHASP_API_URL is not set"))?;
        let Some(api_key) = &self.settings.credentials().await?.api_key else {
            self.settings.credentials.invalidate().await;
            return Err(unset("WHASP_API_KEY").class("WHASP_API_KEY is not set"));
        };
        Ok(assumed::authorize(client.request(method, format!("{url}{path}")), api_key).timeout(TIMEOUT))
    }

    async fn call(&self, request: RequestBuilder) -> Result<Answer, Failure> {
        let answer = whasp_inbox_http::call(request, MAX_RESPONSE_BYTES)
            .await
            .map_err(|failure| failure.class("whasp unreachable"))?;
        if matches!(answer.status.as_u16(), 401 | 403) {
            self.settings.credentials.invalidate().await;
        }
        Ok(answer)
    }
}

/// Why an answer is not the one that was hoped for.
fn failure(answer: &Answer) -> Failure {
    answer.failure().class(match answer.status.as_u16() {
        _ if answer.too_large => "whasp's answer is over 24 MiB",
        // It may be a proxy's page, and proves nothing.
        200..300 => "whasp's answer is not the JSON expected; check WHASP_API_URL",
        401 | 403 => KEY_REFUSED,
        _ => "whasp error",
    })
}

/// The JSON of a successful answer.
fn success(answer: &Answer) -> Result<Value, Failure> {
    answer.json().filter(|_| answer.status.is_success()).ok_or_else(|| failure(answer))
}
