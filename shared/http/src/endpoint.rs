//! A URL that is called for every turn: the agent's, or whasp's.

use bytes::Bytes;
use http::header::{ACCEPT, USER_AGENT};
use http::request::Builder;
use http::{HeaderValue, Method, Request, Uri};
use hyper_util::client::proxy::matcher::Matcher;
use reqwest::{Client, Url};
use rustls::RootCertStore;
use rustls_platform_verifier::BuilderVerifierExt;
use whasp_inbox_connection::{Limits, Pool, tls};
use whasp_inbox_core::Failure;

use crate::Answer;
use crate::client::{self, CONNECT_TIMEOUT, MAX_IDLE};

/// Why an endpoint cannot be called.
#[derive(Debug, thiserror::Error)]
pub enum BadEndpoint {
    /// The setting with this name is at fault.
    #[error("{0} is not a usable URL: {1}")]
    Url(&'static str, String),
    /// The machine is.
    #[error("the machine's certificates cannot be read")]
    Certificates(#[from] rustls::Error),
    /// Likewise.
    #[error(transparent)]
    Client(#[from] reqwest::Error),
}

/// A URL, and the way there.
pub struct Endpoint {
    uri: Uri,
    route: Route,
}

enum Route {
    Direct(Box<Pool>),
    /// The general client knows how to talk to the proxy that the environment names.
    Proxied(Client),
}

impl Endpoint {
    /// The endpoint at the `url` that the setting `name` has.
    pub fn new(name: &'static str, url: &str) -> Result<Self, BadEndpoint> {
        // A handler may then make a reqwest client of its own.
        let _ = tls::provider().install_default();
        let bad = |why: &dyn std::error::Error| BadEndpoint::Url(name, why.to_string());
        let url = Url::parse(url).map_err(|why| bad(&why))?;
        let uri: Uri = url.as_str().parse().map_err(|why| bad(&why))?;
        if Matcher::from_system().intercept(&uri).is_some() {
            return Ok(Self { uri, route: Route::Proxied(client::client()?) });
        }
        let tls = match client::compiled_in_tls() {
            Some(tls) => tls,
            None if url.scheme() == "http" => tls::trusting(RootCertStore::empty()),
            None => tls::builder().with_platform_verifier()?.with_no_client_auth(),
        };
        Ok(Self { uri, route: Route::Direct(Box::new(Pool::new(tls, MAX_IDLE))) })
    }

    /// Its URL, as it is sent.
    pub fn uri(&self) -> &Uri {
        &self.uri
    }

    /// The start of a request, which goes to the URL unless it is given another with the same origin.
    pub fn request(&self, method: Method) -> Builder {
        (Request::builder().method(method).uri(self.uri.clone()))
            .header(USER_AGENT, HeaderValue::from_static(client::USER_AGENT))
            .header(ACCEPT, HeaderValue::from_static("*/*"))
    }

    /// Sends a request, and reads at most `limit` bytes of the answer.
    pub async fn call(&self, request: Request<Bytes>, limit: usize) -> Result<Answer, Failure> {
        match &self.route {
            Route::Direct(pool) => {
                let sent = pool.send(request, Limits { connect: CONNECT_TIMEOUT, body_bytes: limit }).await;
                let answer = sent.map_err(|it| Failure { is_unavailable: it.is_connect(), ..it.into() })?;
                let (head, body) = answer.into_parts();
                Ok(Answer::new(head.status, head.headers, &body, limit))
            }
            Route::Proxied(proxy) => Box::pin(proxied(proxy, request, limit)).await,
        }
    }
}

async fn proxied(client: &Client, request: Request<Bytes>, limit: usize) -> Result<Answer, Failure> {
    let (head, body) = request.into_parts();
    client::call(client.request(head.method, head.uri.to_string()).headers(head.headers).body(body), limit)
        .await
}
