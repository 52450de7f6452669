//! whasp: it delivers events, sends replies, and reports on those.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use http::{HeaderMap, HeaderName};
use serde_json::json;
use tokio::time::sleep;
use whasp_inbox_core::backend::{ID_HEADER, Ingress, SIGNATURE_HEADER, TIMESTAMP_HEADER, Unwanted};
use whasp_inbox_core::settings::Cached;
use whasp_inbox_core::{EventId, Time};

use crate::bot::Temper;
use crate::link::Process;
use crate::world::{SECOND, World, chance, one_of, up_to};

/// Twelve retries over about eight hours, the first after 30 s.
const RETRY_SECONDS: [u32; 12] = [30, 60, 120, 300, 600, 900, 1800, 3600, 3600, 3600, 7200, 7200];
pub const RECEIVED: &str = "message.received";
pub const SENT: &str = "message.sent";
pub const FAILED: &str = "message.failed";
pub const SAY: &str = "inbox.say";
/// A chat in which a machine answers every message, always in the same words.
pub const RESPONDER: &str = "+15555550133";

#[derive(Clone, Debug)]
pub struct Delivery {
    pub id: EventId,
    /// Empty if it is unreadable.
    pub kind: &'static str,
    pub chat: Option<String>,
    /// A customer's text, and a person's, is the id of the event that first tells of it.
    pub text: String,
    pub message_id: Option<String>,
    pub created_at: Time,
    pub padding: usize,
    pub temper: Temper,
}

impl Delivery {
    pub fn new(world: &World, kind: &'static str, chat: Option<&str>) -> Self {
        let id = format!("evt_{}", world.oracle.lock().next_number());
        Self {
            id: EventId::new(&id),
            kind,
            chat: chat.map(Into::into),
            // Customers' messages may lack an id, or repeat one.
            message_id: if kind == RECEIVED {
                one_of(&[None, Some("msg"), Some("msg-2")]).map(Into::into)
            } else {
                Some(format!("msg_{id}"))
            },
            text: if kind == RECEIVED && chat == Some(RESPONDER) {
                "I am out of the office today".into()
            } else {
                id
            },
            created_at: world.now(),
            padding: if chance(0.01) { 70_000 } else { 0 },
            temper: if kind == RECEIVED || chance(0.2) { Temper::random() } else { Temper::Sound },
        }
    }

    /// Another event about the same message.
    pub fn report(&self, world: &World, kind: &'static str) -> Self {
        Self { id: Self::new(world, kind, None).id, kind, ..self.clone() }
    }

    pub fn body(&self) -> Bytes {
        // As whasp does, it gives whole milliseconds.
        let message = json!({"id": self.message_id, "chat": self.chat, "text": self.text, "created_at": self.created_at.to_string()});
        let padding = " ".repeat(self.padding);
        json!({"id": self.id, "type": self.kind, "data": {"message": message}, "padding": padding})
            .to_string()
            .into()
    }
}

/// One request, and its status if there was an answer in time.
pub async fn post(world: &Arc<World>, delivery: &Delivery, forged: bool) -> Option<u16> {
    let (id, seconds, body) = (delivery.id.as_str(), world.now().seconds(), delivery.body());
    let signature = world.keys.sign(id, seconds, if forged { b"another body" } else { &body });
    let headers =
        [(ID_HEADER, id.into()), (TIMESTAMP_HEADER, seconds.to_string()), (SIGNATURE_HEADER, signature)];
    let headers: HeaderMap = headers
        .into_iter()
        .map(|(name, value)| (HeaderName::from_static(name), value.parse().expect("ASCII")))
        .collect();
    let keys = Cached::fixed(world.keys.clone());
    if let Some(serve) = &world.serve {
        let accept = |inbox| async move {
            Ingress { inbox, keys, checks_erasures: true, unwanted: Unwanted::default() }
                .accept(&headers, body)
                .await
        };
        return Some(serve.inside(accept).await?.status().as_u16());
    }
    let process = Process::new(world, &world.queue, false);
    // As if `AgentUrl` were set even beside a Rust handler, so that all rests on the worker's word.
    let ingress =
        Ingress { inbox: process.inbox(), keys, checks_erasures: false, unwanted: Unwanted::except("") };
    Some(process.live(SECOND * 10, ingress.accept(&headers, body)).await?.status().as_u16())
}

/// Delivers, perhaps late, until it hears a 204, which it sometimes misses.
pub fn deliver(world: &Arc<World>, delivery: Delivery) {
    let (world, late) = (world.clone(), up_to(SECOND * one_of(&[0, 0, 3, 400])));
    world.oracle.lock().made(&delivery);
    world.undelivered.fetch_add(1, Relaxed);
    world.clone().spawn(async move {
        sleep(late).await;
        world.oracle.lock().offered(&delivery.id);
        for wait in RETRY_SECONDS {
            let status = post(&world, &delivery, false).await;
            world.oracle.lock().answered(&delivery.id, status);
            if status == Some(204) && !(world.storming() && chance(0.15)) {
                break;
            }
            sleep(SECOND * wait).await;
        }
        world.undelivered.fetch_sub(1, Relaxed);
    });
}

/// `POST /v1/messages`. Returns the id that its answer has.
pub fn send(world: &Arc<World>, chat: &str, text: &str, key: &str) -> Option<String> {
    let known = world.oracle.lock().repeated_key(text, key);
    let message_id = known.unwrap_or_else(|| {
        let echo = Delivery { text: text.into(), padding: 0, ..Delivery::new(world, SENT, Some(chat)) };
        let fails = world.is_rough() && chance(0.1);
        world.oracle.lock().sent(&echo, key, fails);
        if fails {
            deliver(world, echo.report(world, FAILED));
        }
        if chat == RESPONDER && world.storming() && world.oracle.lock().sent_to(chat) < 20 {
            deliver(world, Delivery::new(world, RECEIVED, Some(chat)));
        }
        if world.echoes {
            world.oracle.lock().count("echoes");
            deliver(world, echo.clone());
        }
        echo.message_id.unwrap_or_default()
    });
    world.gives_ids.then_some(message_id)
}
