//! The client for whasp's API: sending replies, and the four webhook calls.

mod assumed;
mod send;
mod webhook;

use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method};
use serde_json::Value;
use tokio::time::timeout;
use whasp_inbox_core::{Failure, Settings};
use whasp_inbox_http::{Answer, BadEndpoint, Endpoint};

pub use webhook::{Issued, TestResult};

/// The class of the failure of any call whose key whasp does not take.
pub const KEY_REFUSED: &str = "whasp refused WHASP_API_KEY";
/// The list of deliveries is the large one, and the monitor has 128 MB to read it in.
const MAX_RESPONSE_BYTES: usize = 24 * 1024 * 1024;
/// `POST /v1/webhook/test` itself waits up to 10 s for the receiver.
const TIMEOUT: Duration = Duration::from_secs(30);

/// whasp's API. Without `WHASP_API_URL` and `WHASP_API_KEY`, every call fails and says so.
pub struct Whasp {
    /// With the URL that the paths are added to.
    api: Option<(String, Endpoint)>,
    settings: Settings,
}

/// A request that has the key on it.
struct Request<'a> {
    endpoint: &'a Endpoint,
    head: http::request::Builder,
    body: Vec<u8>,
}

impl Request<'_> {
    fn json(self, body: &Value) -> Self {
        let head = self.head.header(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        Self { head, body: serde_json::to_vec(body).expect("it is plain data"), ..self }
    }
}

impl Whasp {
    /// The API that the settings name.
    pub fn new(settings: &Settings) -> Result<Self, BadEndpoint> {
        let endpoint =
            settings.api_url.as_ref().map(|url| Endpoint::new("WHASP_API_URL", url)).transpose()?;
        // The paths bring their own `/v1`.
        let base = |it: &Endpoint| it.uri().to_string().trim_end_matches('/').trim_end_matches("/v1").into();
        Ok(Self { api: endpoint.map(|it| (base(&it), it)), settings: settings.clone() })
    }

    async fn request(&self, method: Method, path: &str) -> Result<Request<'_>, Failure> {
        let unset = |name| Failure::retry(format!("set {name} so that whasp can be called"));
        let (url, endpoint) = self
            .api
            .as_ref()
            .ok_or_else(|| unset("WHASP_API_URL and WHASP_API_KEY").class("WHASP_API_URL is not set"))?;
        let Some(api_key) = &self.settings.credentials().await?.api_key else {
            self.settings.credentials.invalidate().await;
            return Err(unset("WHASP_API_KEY").class("WHASP_API_KEY is not set"));
        };
        let head = assumed::authorize(endpoint.request(method).uri([url, path].concat()), api_key);
        Ok(Request { endpoint, head, body: Vec::new() })
    }

    async fn call(&self, Request { endpoint, head, body }: Request<'_>) -> Result<Answer, Failure> {
        let called = timeout(TIMEOUT, endpoint.call(head.body(body.into())?, MAX_RESPONSE_BYTES)).await;
        let answer = (called
            .unwrap_or_else(|_| Err(Failure::retry(format!("no answer within {TIMEOUT:?}")))))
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
