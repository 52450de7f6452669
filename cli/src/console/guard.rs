//! Who may use the console. Any page in the operator's browser, and any user of the machine, can
//! reach a port on loopback.

use std::net::{IpAddr, SocketAddr};

use anyhow::Result;
use http::header::{HOST, ORIGIN};
use http::request::Parts;
use http::uri::Authority;
use subtle::ConstantTimeEq;

/// The token is in the path, since a browser gives a cookie to every port of the machine.
pub struct Guard {
    token: String,
}

impl Guard {
    pub fn new() -> Result<Self> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).map_err(|error| anyhow::anyhow!("no random bytes: {error}"))?;
        Ok(Self { token: hex::encode(bytes) })
    }

    pub fn link(&self, address: SocketAddr) -> String {
        format!("http://{address}/{}/", self.token)
    }

    /// The request's path after the token, or why it is refused.
    pub fn admit<'a>(&self, request: &'a Parts) -> Result<&'a str, &'static str> {
        // Any port will do, since a tunnel may have another.
        let host =
            request.headers.get(HOST).and_then(|host| host.to_str().ok()).filter(|host| is_loopback(host));
        let host = host.ok_or("the console answers only to a loopback Host")?;
        if request.headers.get(ORIGIN).is_some_and(|origin| *origin != format!("http://{host}")) {
            return Err("the console answers only its own page");
        }
        let (token, path) = request.uri.path().trim_start_matches('/').split_once('/').unwrap_or_default();
        let is_ours = token.as_bytes().ct_eq(self.token.as_bytes());
        bool::from(is_ours)
            .then_some(path)
            .ok_or("open the link that `whasp-inbox console` printed; it is new at each start")
    }
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name == "localhost" || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    })
}
