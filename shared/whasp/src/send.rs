//! Sending one message, at most once.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use backon::{ExponentialBuilder, Retryable};
use http::Method;
use whasp_inbox_core::backend::{ReplyPart, Sender, Unsent};
use whasp_inbox_core::{Failure, Next};

use crate::{Request, Whasp, assumed, success};

/// A 409 says that an earlier request with this key is still running: three tries in all.
const ON_CONFLICT: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(250)).with_factor(3.0).with_max_times(2);

#[async_trait]
impl Sender for Whasp {
    async fn send(&self, chat: &str, part: &ReplyPart, key: &str) -> Result<Option<String>, Unsent> {
        let was_conflict = AtomicBool::new(false);
        let once = || self.send_once(chat, part, key);
        let retrying = once.retry(ON_CONFLICT).when(|(_, is_conflict)| *is_conflict);
        retrying.notify(|_, _| was_conflict.store(true, Relaxed)).await.map_err(|(unsent, _)| match unsent {
            // The request that was still running may have sent it.
            Unsent::Refused(failure) | Unsent::Throttled(failure) if was_conflict.load(Relaxed) => {
                Unsent::Unconfirmed(failure)
            }
            unsent => unsent,
        })
    }
}

impl Whasp {
    /// An error also says whether it is a 409.
    async fn send_once(
        &self,
        chat: &str,
        part: &ReplyPart,
        key: &str,
    ) -> Result<Option<String>, (Unsent, bool)> {
        let request =
            self.request(Method::POST, "/v1/messages").await.map_err(|it| (Unsent::Refused(it), false))?;
        let request = Request { head: request.head.header("idempotency-key", key), ..request };
        let request = request.json(&assumed::message(chat, part));
        // With no connection, nothing has left this machine.
        let broken =
            |it: Failure| if it.is_unavailable { Unsent::Refused(it) } else { Unsent::Unconfirmed(it) };
        let answer = self.call(request).await.map_err(|it| (broken(it), false))?;
        let unsent = |failure: Failure| match answer.status.as_u16() {
            _ if answer.is_final() => {
                Unsent::Refused(Failure { next: Next::GiveUp, ..failure.class("whasp refused the message") })
            }
            429 => Unsent::Throttled(failure),
            401 | 403 => Unsent::Refused(failure),
            _ => Unsent::Unconfirmed(failure),
        };
        success(&answer)
            .map(|sent| assumed::message_id(&sent))
            .map_err(|it| (unsent(it), answer.status == 409))
    }
}
