//! A general client, and what every outbound call has in common.

use std::time::Duration;

use reqwest::{Client, RequestBuilder};
use rustls::ClientConfig;
use whasp_inbox_connection::tls;
use whasp_inbox_core::Failure;
use whasp_inbox_core::settings::Source;

use crate::Answer;

pub(crate) const USER_AGENT: &str = concat!("whasp-inbox/", env!("CARGO_PKG_VERSION"));
pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Node and uvicorn close an idle connection after five seconds.
pub(crate) const MAX_IDLE: Duration = Duration::from_secs(4);

/// The configuration to use in place of the machine's certificates, if any.
pub(crate) fn compiled_in_tls() -> Option<ClientConfig> {
    let is_set = |name| Source::ENVIRONMENT.get(name).is_some();
    (is_set("AWS_LAMBDA_RUNTIME_API") && !is_set("SSL_CERT_FILE") && !is_set("SSL_CERT_DIR"))
        .then(|| tls::trusting(tls::mozillas_roots()))
}

/// A client that follows no redirect, since that would turn a POST into a GET or carry a
/// customer's text to another host.
///
/// It trusts the machine's certificates. Reading those would be most of a function's cold start, so
/// on Lambda it has Mozilla's compiled in, unless `SSL_CERT_FILE` or `SSL_CERT_DIR` names others.
pub fn client() -> reqwest::Result<Client> {
    // One that is installed already will do too.
    let _ = tls::provider().install_default();
    let builder = compiled_in_tls()
        .map_or_else(Client::builder, |tls| Client::builder().tls_backend_preconfigured(tls));
    builder
        .user_agent(USER_AGENT)
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(MAX_IDLE)
        .build()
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
    Ok(Answer::new(response.status(), std::mem::take(response.headers_mut()), &body, limit))
}
