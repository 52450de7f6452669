//! The outbound HTTP client that agents and the whasp client share.

use std::time::Duration;

use jiff::Timestamp;
pub use reqwest;
use reqwest::header::HeaderMap;
use reqwest::{Client, RequestBuilder, StatusCode};
use rustls::{ClientConfig, RootCertStore};
use serde_json::Value;
use whasp_inbox_core::Failure;
use whasp_inbox_core::backend::{cut, repair_surrogates};
use whasp_inbox_core::settings::Source;

/// A client that follows no redirect, since that would turn a POST into a GET or carry a
/// customer's text to another host.
///
/// It trusts the machine's certificates. Reading those would be most of a function's cold start, so
/// on Lambda it has Mozilla's compiled in, unless `SSL_CERT_FILE` or `SSL_CERT_DIR` names others.
pub fn client() -> reqwest::Result<Client> {
    // It is the provider that the AWS clients use. One that is installed already will do too.
    #[expect(
        deprecated,
        reason = "ring has no post-quantum key exchange, but builds and starts far faster than aws-lc"
    )]
    let provider = rustls::crypto::ring::default_provider();
    let _ = provider.clone().install_default();
    let (is_set, mut builder) = (|name| Source::ENVIRONMENT.get(name).is_some(), Client::builder());
    if is_set("AWS_LAMBDA_RUNTIME_API") && !is_set("SSL_CERT_FILE") && !is_set("SSL_CERT_DIR") {
        let roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() };
        let tls = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .expect("ring supports the default versions")
            .with_root_certificates(roots)
            .with_no_client_auth();
        builder = builder.tls_backend_preconfigured(tls);
    }
    builder
        .user_agent(concat!("whasp-inbox/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(10))
        .pool_idle_timeout(Duration::from_secs(4))
        .build()
}

/// A response, read up to a limit.
#[derive(Debug)]
pub struct Answer {
    /// Its status.
    pub status: StatusCode,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its body, as far as it was read.
    pub body: String,
    /// Whether the body went past the limit.
    pub too_large: bool,
}

/// Sends a request, and reads at most `limit` bytes of the answer.
pub async fn call(request: RequestBuilder, limit: usize) -> Result<Answer, Failure> {
    // A URL can hold a secret, so errors go without it.
    let broken = |error: reqwest::Error| Failure {
        is_unavailable: error.is_connect(),
        ..Failure::from(error.without_url())
    };
    let mut response = request.send().await.map_err(broken)?;
    let mut body = Vec::new();
    while body.len() <= limit
        && let Some(chunk) = response.chunk().await.map_err(broken)?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(Answer {
        status: response.status(),
        headers: std::mem::take(response.headers_mut()),
        too_large: body.len() > limit,
        body: String::from_utf8_lossy(&body).into_owned(),
    })
}

impl Answer {
    /// The wait that it asks for: `Retry-After` in seconds or as a date, or the `retry-after-ms`
    /// that model APIs send.
    fn retry_after(&self) -> Option<Duration> {
        let header = |name| self.headers.get(name)?.to_str().ok();
        let seconds = |name, per_second: f64| {
            Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? / per_second).ok()
        };
        seconds("retry-after-ms", 1000.0).or_else(|| seconds("retry-after", 1.0)).or_else(|| {
            let date =
                jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(header("retry-after")?).ok()?;
            date.duration_since(Timestamp::now()).try_into().ok()
        })
    }

    /// The body as JSON, if it is that.
    pub fn json(&self) -> Option<Value> {
        serde_json::from_str(&repair_surrogates(self.body.trim_start_matches('\u{feff}'))).ok()
    }

    /// This answer as a failed attempt, to be retried no sooner than it asks.
    pub fn failure(&self) -> Failure {
        let detail = format!("HTTP {} {}", self.status, cut(self.body.trim(), 400));
        Failure {
            is_unavailable: matches!(self.status.as_u16(), 401 | 403 | 404 | 429 | 503 | 529),
            ..Failure::retry_after(self.retry_after().unwrap_or_default(), detail.trim_end())
        }
    }

    /// Whether the same request will only be refused again: a 4xx that neither time nor a
    /// corrected key fixes.
    pub fn is_final(&self) -> bool {
        self.status.is_client_error() && !matches!(self.status.as_u16(), 401 | 403 | 408 | 409 | 429)
    }
}
