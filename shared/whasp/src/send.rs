//! Sending one message, at most once.

use std::time::Duration;

use async_trait::async_trait;
use whasp_inbox_core::ports::{Sender, Unsent};
use whasp_inbox_core::{Failure, Next};
use whasp_inbox_http::reqwest::Method;

use crate::{Whasp, assumed, success};

/// A 409 says that an earlier request with this key is still running: three tries in all.
const CONFLICT_PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_millis(750)];

#[async_trait]
impl Sender for Whasp {
    async fn send(&self, chat: &str, text: &str, key: &str) -> Result<(), Unsent> {
        let mut pauses = CONFLICT_PAUSES.into_iter();
        loop {
            let request = self.request(Method::POST, "/v1/messages").await.map_err(Unsent::Refused)?;
            let request = request.header("Idempotency-Key", key).json(&assumed::message(chat, text));
            let answer = self.call(request).await.map_err(Unsent::Unconfirmed)?;
            let Err(failure) = success(&answer) else { return Ok(()) };
            match (answer.status.as_u16(), pauses.next()) {
                (409, Some(pause)) => tokio::time::sleep(pause).await,
                _ if answer.is_final() => {
                    return Err(Unsent::Refused(Failure {
                        next: Next::GiveUp,
                        ..failure.class("whasp refused the message")
                    }));
                }
                (429, _) => return Err(Unsent::Throttled(failure)),
                (401 | 403, _) => return Err(Unsent::Refused(failure)),
                _ => return Err(Unsent::Unconfirmed(failure)),
            }
        }
    }
}
