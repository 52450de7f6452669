//! What happens to a delivery.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method, Response, StatusCode, header};
use tokio::time::{Instant, timeout, timeout_at};
use tracing::{error, info, warn};

use crate::cached::Cached;
use crate::chunks;
use crate::event::{Event, MESSAGE_SENT};
use crate::ids::{EventId, mark};
use crate::inbox::Inbox;
use crate::model::{Erasure, Fate, Record, Report};
use crate::ports::{Fault, Row, Version, Write};
use crate::signature::{Claim, ID_HEADER, Keys, SIGNATURE_HEADER, Unsigned};
use crate::ticket::Issuer;
use crate::unwanted::Unwanted;

/// The path that we give whasp.
pub const WEBHOOK_PATH: &str = "/whasp/webhook";
/// The largest body that is accepted.
pub const MAX_BODY_BYTES: usize = 4 * 1024 * 1024;
const MAX_ID_BYTES: usize = 512;
/// whasp waits 10 s, and a cold start comes out of that.
const DEADLINE: Duration = Duration::from_secs(7);
/// A read that can only spare a ticket must leave time for the put and the ticket.
const LOOK_TIME: Duration = Duration::from_secs(1);

/// Why a request is not acknowledged.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// 401.
    #[error(transparent)]
    Unsigned(#[from] Unsigned),
    /// 413.
    #[error("the body is over 4 MiB")]
    BodyTooLarge,
    /// 400.
    #[error("the webhook-id is over 512 bytes")]
    IdTooLong,
    /// 503, so that whasp keeps its copy and tries again.
    #[error("{1}")]
    Unavailable(Option<EventId>, Fault),
}

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        Self::Unavailable(None, fault)
    }
}

/// Verifies, stores and acknowledges deliveries.
pub struct Ingress {
    /// Where they go.
    pub inbox: Inbox,
    /// The signing keys.
    pub keys: Cached<Keys>,
    /// Whether to look for an erasure before storing a report on a sent message. The worker erases
    /// such a report in any case, but a file would keep its bytes in unused space.
    pub checks_erasures: bool,
    /// What may need no ticket.
    pub unwanted: Unwanted,
}

impl Ingress {
    /// Answers a request that [`route`] has let through. A 204 means that the bytes are durable
    /// and will be handled.
    pub async fn accept(&self, headers: &HeaderMap, body: Bytes) -> Response<String> {
        let deadline = Instant::now() + DEADLINE;
        let too_slow = |what| Fault::unavailable(format!("{what} did not answer in time"));
        let id = match timeout_at(deadline, self.verify(headers, &body)).await {
            Ok(Ok(id)) => id,
            Ok(Err(refusal)) => return refuse(&refusal),
            Err(_) => return refuse(&too_slow("the secret's store").into()),
        };
        match timeout_at(deadline, self.store(&id, body))
            .await
            .unwrap_or_else(|_| Err(too_slow("the store or queue")))
        {
            Ok(()) => answer(StatusCode::NO_CONTENT, ""),
            Err(fault) => refuse(&Refusal::Unavailable(Some(id), fault)),
        }
    }

    async fn verify(&self, headers: &HeaderMap, body: &[u8]) -> Result<EventId, Refusal> {
        if body.len() > MAX_BODY_BYTES {
            return Err(Refusal::BodyTooLarge);
        }
        if headers.get(ID_HEADER).is_some_and(|id| id.len() > MAX_ID_BYTES) {
            return Err(Refusal::IdTooLong);
        }
        let keys = self.keys.get().await?;
        let claim = Claim::read(headers, self.inbox.now())?;
        if keys.verify(&claim, body).is_err() {
            // The secret may just have been rotated.
            self.keys.invalidate().await;
            self.keys.get().await?.verify(&claim, body)?;
        }
        Ok(EventId::new(claim.id))
    }

    async fn store(&self, id: &EventId, body: Bytes) -> Result<(), Fault> {
        let event = Event::parse(&body).ok();
        let mut record = Record::new(id.clone(), body, event.as_ref(), self.inbox.now());
        if self.checks_erasures && record.is_report() && self.is_erased(&record).await? {
            record = record.erased(record.received_at + Erasure::KEPT_FOR);
        }
        if let Ok(Some(retention)) = timeout(LOOK_TIME, self.retention_if_done(&record)).await {
            let done = Fate::Done { turn: None, expires_at: record.received_at + retention };
            record = Record { noted: record.is_report(), ..record.with(done) };
        }
        let existing = chunks::insert(&self.inbox, &mut record, event.as_ref()).await?;

        // That the record exists does not mean that its ticket does: the first send may have failed.
        let stored = existing.as_ref().unwrap_or(&record);
        if stored.fate == Fate::Waiting {
            self.inbox.send_ticket(stored, Issuer::Ingress).await?;
        } else if stored.is_report() && matches!(stored.fate, Fate::Done { turn: None, .. }) {
            self.erase_if_late(stored).await?;
        }

        let kind = event.as_ref().map_or("unreadable", Event::known_kind);
        if stored.version == record.version {
            let status = (stored.fate != Fate::Waiting).then(|| stored.status().as_str());
            info!(event_id = id.as_str(), r#type = kind, status, metric.Accepted = 1, "stored");
        } else {
            info!(event_id = id.as_str(), r#type = kind, metric.Repeated = 1, "already stored");
        }
        Ok(())
    }

    /// How long to keep an event, if it is done as soon as it is stored.
    async fn retention_if_done(&self, record: &Record) -> Option<Duration> {
        if record.is_erased() || record.body.len() > chunks::MAX_INLINE_BYTES {
            None
        } else if record.kind == MESSAGE_SENT && record.is_report() {
            self.echo_retention(record).await
        } else {
            self.unwanted.retention(&self.inbox, record).await
        }
    }

    /// The same, if it is an echo that its chat expects. Any doubt is left to the worker.
    async fn echo_retention(&self, record: &Record) -> Option<Duration> {
        let id = Report::of(record).line.id?;
        let echoes = self.inbox.chat(&record.group()).await.ok()?.echoes?;
        echoes.ids.contains(&mark(&id)).then(|| Duration::from_secs(echoes.kept_for))
    }

    /// `erase` may have come between the look at the chat and the put, and no worker will see this echo.
    async fn erase_if_late(&self, echo: &Record) -> Result<(), Fault> {
        if !self.inbox.erasure(&echo.group()).await?.names(&Report::of(echo).line) {
            return Ok(());
        }
        chunks::delete(&self.inbox, echo).await?;
        let tombstone =
            Record { version: Version::fresh(), ..echo.erased(self.inbox.now() + Erasure::KEPT_FOR) };
        self.inbox.store.commit(vec![Write::Event(echo.version, Row::from(&tombstone))]).await
    }

    /// By its text alone, a report may as well be about a reply that is still in the chat.
    async fn is_erased(&self, report: &Record) -> Result<bool, Fault> {
        let erasure = self.inbox.erasure(&report.group()).await?;
        if erasure == Erasure::default() {
            return Ok(false);
        }
        let line = Report::of(report).line;
        Ok(erasure.names(&line)
            || (erasure.covers(&line) && self.inbox.chat(&report.group()).await?.is_empty()))
    }
}

/// What a request is for.
#[derive(Debug)]
pub enum Route {
    /// [`Ingress::accept`] answers it.
    Delivery,
    /// `GET /healthz`, which [`health`] answers.
    Health,
    /// Anything else, with its answer.
    Other(Response<String>),
}

/// The signature is the authentication, so a signed POST is a delivery whatever its path. An
/// unsigned one to another path is a scanner's, and must not set off the alarm for 401s.
pub fn route(method: &Method, path: &str, headers: &HeaderMap) -> Route {
    let allow = match (path, method) {
        (WEBHOOK_PATH, &Method::POST) => return Route::Delivery,
        (_, &Method::POST) if headers.contains_key(SIGNATURE_HEADER) => return Route::Delivery,
        ("/healthz", &Method::GET | &Method::HEAD) => return Route::Health,
        (WEBHOOK_PATH, _) => "POST",
        ("/healthz", _) => "GET, HEAD",
        _ => return Route::Other(answer(StatusCode::NOT_FOUND, "deliveries go to POST /whasp/webhook")),
    };
    let mut response = answer(StatusCode::METHOD_NOT_ALLOWED, "method not allowed");
    response.headers_mut().insert(header::ALLOW, header::HeaderValue::from_static(allow));
    Route::Other(response)
}

/// The answer to a health check, given whether a delivery could be stored now.
pub fn health(checked: Result<(), Fault>) -> Response<String> {
    match checked {
        Ok(()) => answer(StatusCode::OK, "ok"),
        Err(fault) => answer(StatusCode::SERVICE_UNAVAILABLE, &fault.to_string()),
    }
}

/// Logs a refusal, and makes its answer. Nothing from an unverified request is in either.
pub fn refuse(refusal: &Refusal) -> Response<String> {
    let cause = refusal.to_string();
    let status = match refusal {
        Refusal::Unsigned(why) => {
            let is = |this| (*why == this).then_some(1);
            warn!(
                cause,
                metric.Unauthorized = 1,
                metric.MissingHeader = is(Unsigned::MissingHeader),
                metric.BadTimestamp = is(Unsigned::BadTimestamp),
                metric.BadSignature = is(Unsigned::BadSignature),
                "refused"
            );
            return answer(StatusCode::UNAUTHORIZED, &cause);
        }
        Refusal::Unavailable(id, _) => {
            error!(
                event_id = id.as_ref().map(EventId::as_str),
                cause,
                metric.Unavailable = 1,
                "not acknowledged"
            );
            return answer(StatusCode::SERVICE_UNAVAILABLE, "unavailable; the receiver's log has the cause");
        }
        Refusal::BodyTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Refusal::IdTooLong => StatusCode::BAD_REQUEST,
    };
    warn!(cause, "refused");
    answer(status, &cause)
}

fn answer(status: StatusCode, text: &str) -> Response<String> {
    let mut response = Response::new(text.to_owned());
    *response.status_mut() = status;
    if !text.is_empty() {
        response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static("text/plain"));
    }
    response
}
