//! The HTTP client under the SDK in a function.
//!
//! The SDK's own reads and parses the machine's whole trust store, which is most of a cold start,
//! and cannot open a connection before the first request needs it.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use bytes::Bytes;
use futures_util::future::join_all;
use http::{Request, Response, Uri};
use rustls::RootCertStore;
use whasp_inbox_connection::{Error, Limits, Pool, tls};
use whasp_inbox_core::settings::BadSetting;

use crate::ca_bundle;

/// AWS closes idle connections after about a minute, and a frozen function does not notice.
const MAX_IDLE: Duration = Duration::from_secs(45);
/// The SDK's own limits are minutes long. These leave room for a retry inside whasp's 10 s.
pub(crate) const ATTEMPT_TIME: Duration = Duration::from_millis(2500);
const LIMITS: Limits = Limits { connect: Duration::from_millis(1500), body_bytes: usize::MAX };

type Sent = Result<Response<Vec<u8>>, ConnectorError>;

tokio::task_local! {
    static FIRST: Cell<Option<Sent>>;
}

/// Runs a call of the SDK's whose first attempt has been made for it.
pub(crate) fn answered_with<F: Future>(first: Sent, call: F) -> impl Future<Output = F::Output> {
    FIRST.scope(Cell::new(Some(first)), call)
}

#[derive(Clone, Debug)]
pub(crate) struct Connector(Arc<Pool>);

impl Connector {
    pub fn new() -> Result<Self, BadSetting> {
        Ok(Self(Arc::new(Pool::new(tls::trusting(roots()?), MAX_IDLE))))
    }

    pub fn for_sdk(&self) -> SharedHttpClient {
        let connector = SharedHttpConnector::new(self.clone());
        http_client_fn(move |_, _| connector.clone())
    }

    /// The SDK retries a timeout and an I/O error, and every call we make can be repeated.
    pub async fn send(&self, request: Request<Bytes>) -> Sent {
        self.0.send(request, LIMITS).await.map_err(|error| match error {
            Error::ConnectTimeout => ConnectorError::timeout(error.into()),
            _ => ConnectorError::io(error.into()),
        })
    }

    /// Opens a connection to each endpoint, for its first request to find. A failure is left for
    /// that request to meet and report.
    pub async fn open(&self, mut endpoints: Vec<String>) {
        endpoints.dedup();
        let uris: Vec<Uri> = endpoints.iter().filter_map(|endpoint| endpoint.parse().ok()).collect();
        join_all(uris.iter().map(|uri| self.0.open(uri, LIMITS.connect))).await;
    }
}

/// Mozilla's roots, unless `AWS_CA_BUNDLE` names others.
fn roots() -> Result<RootCertStore, BadSetting> {
    let Some(bundle) = ca_bundle::read()? else { return Ok(tls::mozillas_roots()) };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(bundle);
    Ok(roots)
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let (connector, first) = (self.clone(), FIRST.try_with(Cell::take).ok().flatten());
        HttpConnectorFuture::new(async move {
            let request = request.try_into_http1x().map_err(|error| ConnectorError::user(error.into()))?;
            let request = request.map(|body| Bytes::copy_from_slice(body.bytes().expect("no call streams")));
            let response = if let Some(first) = first { first } else { connector.send(request).await }?;
            HttpResponse::try_from(response.map(SdkBody::from))
                .map_err(|error| ConnectorError::other(error.into(), None))
        })
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use aws_sdk_sqs::config::{BehaviorVersion, Credentials, Region};
    use aws_smithy_types::retry::RetryConfig;
    use aws_smithy_types::timeout::{TimeoutConfig, TimeoutConfigBuilder};
    use tokio::time::timeout;

    use super::*;

    const SHORT: Duration = Duration::from_millis(50);

    /// Calls a port that takes connections and says nothing, so only a timeout ends the call.
    async fn call_silence(http: SharedHttpClient, scheme: &str, timeouts: TimeoutConfigBuilder) -> String {
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let config = aws_sdk_sqs::Config::builder()
            .behavior_version(BehaviorVersion::latest())
            .region(Region::new("us-east-1"))
            .credentials_provider(Credentials::new("test", "test", None, None, "test"))
            .endpoint_url(format!("{scheme}://{}", silent.local_addr().unwrap()))
            .http_client(http)
            .retry_config(RetryConfig::disabled())
            .timeout_config(timeouts.build());
        let call = aws_sdk_sqs::Client::from_conf(config.build()).list_queues().send();
        let error = timeout(Duration::from_secs(60), call).await.expect("the call never ended").unwrap_err();
        crate::fault::failed("the call")(error).to_string()
    }

    #[tokio::test]
    async fn neither_a_handshake_nor_an_answer_is_awaited_for_ever() {
        let http = Connector::new().unwrap().for_sdk();
        let no_answer = TimeoutConfig::builder().operation_attempt_timeout(SHORT);
        assert_eq!(call_silence(http.clone(), "http", no_answer).await, "the call failed: timed out");
        assert_eq!(call_silence(http, "https", TimeoutConfig::builder()).await, "the call failed: timed out");
    }
}
