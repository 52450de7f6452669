//! Making connections, and keeping them between calls.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Waker};
use std::time::Duration;

use bytes::Bytes;
use http::uri::{Authority, Scheme};
use http::{Request, Response, Uri};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustls::ClientConfig;
use tokio::io::AsyncReadExt;
use tokio::task::unconstrained;
use tokio::time::{Instant, sleep_until, timeout};
use tower_service::Service;

use crate::Error;
use crate::exchange::exchange;

/// A router may forget a connection that is silent while an agent thinks, and a host may vanish.
const KEEPALIVE: Duration = Duration::from_secs(15);

type Dialer = HttpsConnector<HttpConnector>;
type Stream = TokioIo<<Dialer as Service<Uri>>::Response>;
type Origin = (Option<Scheme>, Option<Authority>);

/// Connections to a few origins.
pub struct Pool {
    dialer: Dialer,
    max_idle: Duration,
    idle: Arc<Mutex<Idle>>,
}

impl std::fmt::Debug for Pool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Pool").finish_non_exhaustive()
    }
}

/// What one call may take. Its caller limits its time as a whole.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// For the name lookup, the connection and the TLS handshake.
    pub connect: Duration,
    /// Reading stops once the answer's body is longer than this.
    pub body_bytes: usize,
}

struct Connection {
    origin: Origin,
    stream: Stream,
}

impl Connection {
    /// Anything to read means that the other side has closed it, or is about to.
    fn is_silent(&mut self) -> bool {
        // A task that has spent its budget would be told to wait, whatever there is.
        let read = pin!(unconstrained(self.stream.read_u8()));
        read.poll(&mut Context::from_waker(Waker::noop())).is_pending()
    }
}

#[derive(Default)]
struct Idle {
    /// Each with the time at which it is to be closed, in that order.
    connections: VecDeque<(Instant, Box<Connection>)>,
    is_watched: bool,
}

impl Pool {
    /// A pool that closes a connection which has not been used for `max_idle`.
    pub fn new(tls: ClientConfig, max_idle: Duration) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(KEEPALIVE));
        tcp.set_keepalive_interval(Some(KEEPALIVE));
        tcp.set_keepalive_retries(Some(3));
        #[cfg(target_os = "linux")]
        tcp.set_tcp_user_timeout(Some(2 * KEEPALIVE));
        let dialer = HttpsConnectorBuilder::new()
            .with_tls_config(tls)
            .https_or_http()
            .enable_http1()
            .wrap_connector(tcp);
        Self { dialer, max_idle, idle: Arc::default() }
    }

    /// Sends a request, once, and follows no redirect. If this is cancelled, its connection is closed.
    pub async fn send(&self, request: Request<Bytes>, limits: Limits) -> Result<Response<Vec<u8>>, Error> {
        let mut connection = match self.take(request.uri()) {
            Some(connection) => connection,
            None => Box::pin(self.connect(request.uri(), limits.connect)).await?,
        };
        let (response, is_reusable) = exchange(&mut connection.stream, request, limits.body_bytes).await?;
        if is_reusable {
            self.keep(connection);
        }
        Ok(response)
    }

    /// Makes a connection for a later request to find.
    pub async fn open(&self, uri: &Uri, within: Duration) -> Result<(), Error> {
        self.connect(uri, within).await.map(|connection| self.keep(connection))
    }

    async fn connect(&self, uri: &Uri, within: Duration) -> Result<Box<Connection>, Error> {
        let dialed = timeout(within, self.dialer.clone().call(uri.clone())).await;
        let stream = TokioIo::new(dialed.map_err(|_| Error::ConnectTimeout)?.map_err(Error::Connect)?);
        Ok(Box::new(Connection { origin: (uri.scheme().cloned(), uri.authority().cloned()), stream }))
    }

    /// The one that was used last, so that those of a rush that is over are left to be closed.
    fn take(&self, uri: &Uri) -> Option<Box<Connection>> {
        let is_to_there = |(_, it): &(Instant, Box<Connection>)| {
            (it.origin.0.as_ref(), it.origin.1.as_ref()) == (uri.scheme(), uri.authority())
        };
        loop {
            let (until, mut connection) = {
                let idle = &mut self.idle.lock().connections;
                idle.remove(idle.iter().rposition(is_to_there)?)?
            };
            if Instant::now() < until && connection.is_silent() {
                return Some(connection);
            }
        }
    }

    fn keep(&self, connection: Box<Connection>) {
        let mut idle = self.idle.lock();
        idle.connections.push_back((Instant::now() + self.max_idle, connection));
        if !std::mem::replace(&mut idle.is_watched, true) {
            tokio::spawn(close_unused(Arc::downgrade(&self.idle)));
        }
    }
}

async fn close_unused(idle: Weak<Mutex<Idle>>) {
    let close = |idle: Arc<Mutex<Idle>>| {
        let (mut idle, now) = (idle.lock(), Instant::now());
        let unused = idle.connections.partition_point(|(until, _)| *until <= now);
        idle.connections.drain(..unused);
        idle.is_watched = !idle.connections.is_empty();
        idle.connections.front().map(|(until, _)| *until)
    };
    while let Some(next) = idle.upgrade().and_then(close) {
        sleep_until(next).await;
    }
}
