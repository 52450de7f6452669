//! The HTTP client under the SDK in a function.
//!
//! The SDK's own reads and parses the machine's whole trust store, which is most of a cold start,
//! and cannot open a connection before the first request needs it.

use std::collections::BTreeMap;
use std::error::Error;
use std::future::ready;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use futures_util::future::{BoxFuture, join_all};
use http::Uri;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{Client, connect};
use hyper_util::rt::TokioExecutor;
use parking_lot::Mutex;
use rustls::{ClientConfig, RootCertStore};
use tokio::time::error::Elapsed;
use tokio::time::timeout;
use tower_service::Service;
use whasp_inbox_core::settings::BadSetting;

use crate::ca_bundle;

/// AWS closes idle connections after about a minute, and a frozen function does not notice.
const MAX_IDLE: Duration = Duration::from_secs(45);

type Tls = HttpsConnector<connect::HttpConnector>;
type Stream = <Tls as Service<Uri>>::Response;

#[derive(Clone, Debug)]
pub(crate) struct Connector {
    dialer: Dialer,
}

impl Connector {
    pub fn new() -> Result<Self, BadSetting> {
        #[expect(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds and starts far faster than aws-lc"
        )]
        let tls = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()
            .expect("ring supports the default versions")
            .with_root_certificates(roots()?)
            .with_no_client_auth();
        let mut tcp = connect::HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let tls = HttpsConnectorBuilder::new()
            .with_tls_config(tls)
            .https_or_http()
            .enable_http1()
            .wrap_connector(tcp);
        Ok(Self { dialer: Dialer { tls, connect_timeout: None, opened: Arc::default() } })
    }

    /// The SDK names its timeouts with each request. Those with the same connect timeout share a pool.
    pub fn for_sdk(&self) -> SharedHttpClient {
        let (dialer, pools) = (self.dialer.clone(), Mutex::new(BTreeMap::new()));
        http_client_fn(move |settings, _| {
            let connect_timeout = settings.connect_timeout();
            let new_pool = || {
                let dialer = Dialer { connect_timeout, ..dialer.clone() };
                Client::builder(TokioExecutor::new()).pool_idle_timeout(MAX_IDLE).build(dialer)
            };
            let pool = pools.lock().entry(connect_timeout).or_insert_with(new_pool).clone();
            SharedHttpConnector::new(Caller { pool, read_timeout: settings.read_timeout() })
        })
    }

    /// Opens a connection to each endpoint, for its first request to find. A failure is left for
    /// that request to meet and report.
    pub async fn open(&self, mut endpoints: Vec<String>) {
        endpoints.dedup();
        let open = |uri: Uri| async move {
            if let Ok(stream) = self.dialer.tls.clone().call(uri.clone()).await {
                self.dialer.opened.lock().push((uri, Instant::now(), stream));
            }
        };
        join_all(endpoints.iter().filter_map(|endpoint| endpoint.parse().ok()).map(open)).await;
    }
}

/// Mozilla's roots, compiled in and ready to use, unless `AWS_CA_BUNDLE` names others.
fn roots() -> Result<RootCertStore, BadSetting> {
    let Some(bundle) = ca_bundle::read()? else {
        return Ok(RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() });
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(bundle);
    Ok(roots)
}

async fn within<T>(limit: Option<Duration>, work: impl Future<Output = T>) -> Result<T, Elapsed> {
    match limit {
        Some(limit) => timeout(limit, work).await,
        None => Ok(work.await),
    }
}

/// Sends the SDK's requests.
#[derive(Debug)]
struct Caller {
    pool: Client<Dialer, SdkBody>,
    /// From the start of a request to the head of its answer.
    read_timeout: Option<Duration>,
}

impl HttpConnector for Caller {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let sent =
            request.try_into_http1x().map(|request| within(self.read_timeout, self.pool.request(request)));
        HttpConnectorFuture::new(async move {
            let sent = sent.map_err(|error| ConnectorError::user(error.into()))?;
            // The SDK retries a timeout and an I/O error, and every call we make can be repeated.
            let response = match sent.await {
                Ok(Ok(response)) => response,
                Err(late) => return Err(ConnectorError::timeout(late.into())),
                Ok(Err(error)) if error.source().is_some_and(<dyn Error>::is::<Elapsed>) => {
                    return Err(ConnectorError::timeout(error.into()));
                }
                Ok(Err(error)) => return Err(ConnectorError::io(error.into())),
            };
            HttpResponse::try_from(response.map(SdkBody::from_body_1_x))
                .map_err(|error| ConnectorError::other(error.into(), None))
        })
    }
}

/// Makes connections for the pool, using up those that were opened ahead.
#[derive(Clone, Debug)]
struct Dialer {
    tls: Tls,
    /// Covers the name lookup and the TLS handshake too.
    connect_timeout: Option<Duration>,
    opened: Arc<Mutex<Vec<(Uri, Instant, Stream)>>>,
}

impl Service<Uri> for Dialer {
    type Response = Stream;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Stream, Self::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.tls.poll_ready(context)
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let mut opened = self.opened.lock();
        opened.retain(|(_, at, _)| at.elapsed() < MAX_IDLE);
        match opened
            .iter()
            .position(|(to, ..)| (to.scheme(), to.authority()) == (uri.scheme(), uri.authority()))
        {
            Some(index) => Box::pin(ready(Ok(opened.swap_remove(index).2))),
            None => {
                let connected = within(self.connect_timeout, self.tls.call(uri));
                Box::pin(async { connected.await? })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use aws_sdk_sqs::config::{BehaviorVersion, Credentials, Region};
    use aws_smithy_types::retry::RetryConfig;
    use aws_smithy_types::timeout::{TimeoutConfig, TimeoutConfigBuilder};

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
    async fn each_call_gets_the_timeouts_that_the_sdk_asks_for() {
        let http = Connector::new().unwrap().for_sdk();
        let no_answer = TimeoutConfig::builder().disable_connect_timeout().read_timeout(SHORT);
        assert_eq!(call_silence(http.clone(), "http", no_answer).await, "the call failed: timed out");
        let no_handshake = TimeoutConfig::builder().connect_timeout(SHORT);
        assert_eq!(call_silence(http, "https", no_handshake).await, "the call failed: timed out");
    }
}
