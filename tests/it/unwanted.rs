//! Which events ingress finishes by itself on AWS.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::json;
use whasp_inbox_core::backend::{MAX_INLINE_BYTES, Status, Unwanted};

use crate::harness::{Harness, MINUTE, message};

const REACTION: &str = "reaction.received";

/// A worker whose handler wants only messages has had an invocation.
async fn told() -> Harness {
    let it = Harness::new("0s");
    it.outside.wants_only_messages.store(true, Relaxed);
    it.invoke(Vec::new()).await;
    it
}

async fn gets_a_ticket(it: &Harness, kind: &str, chat: &str) -> bool {
    static POSTED: AtomicU32 = AtomicU32::new(0);
    let body = json!({"type": kind, "data": {"message": {"chat": chat}}});
    assert_eq!(it.post(&format!("evt_{}", POSTED.fetch_add(1, Relaxed)), body.to_string()).await, 204);
    !it.tickets().is_empty()
}

#[tokio::test]
async fn only_what_the_worker_would_do_nothing_with_goes_without() {
    let it = told().await;
    let feed = "status@broadcast";
    for (kind, chat) in [(REACTION, "a"), ("message.received", feed), ("message.sent", feed)] {
        assert!(!gets_a_ticket(&it, kind, chat).await, "{kind}");
    }
    let needed =
        ["message.received", "message.sent", "message.failed", "number.status_changed", "number.replaced"];
    for kind in needed.into_iter().chain(["webhook.test", "inbox.say", "new.type", ""]) {
        assert!(gets_a_ticket(&it, kind, "a").await, "{kind}");
    }
    it.post("large", json!({"type": REACTION, "padding": " ".repeat(MAX_INLINE_BYTES)}).to_string()).await;
    assert_eq!(it.tickets().len(), 1);
}

#[tokio::test]
async fn it_is_kept_whole_for_the_workers_retention_and_a_repeat_changes_nothing() {
    let (it, body) = (told().await, message("status@broadcast", "hello all"));
    assert_eq!(it.post("evt", body.clone()).await, 204);
    let record = it.record("evt").await.unwrap();
    assert_eq!((record.status(), &record.body, record.is_delivery()), (Status::Done, &body, true));
    assert_eq!(record.expires_at(), Some(record.received_at + it.timing.retention));
    it.pass(MINUTE * 10);
    assert_eq!(it.post("evt", body).await, 204);
    assert_eq!((it.record("evt").await, it.tickets()), (Some(record), vec![]));
}

#[tokio::test]
async fn the_workers_word_is_needed_and_lasts_two_minutes() {
    let greedy = Harness::new("0s");
    assert!(gets_a_ticket(&greedy, REACTION, "a").await);
    greedy.invoke(Vec::new()).await;
    assert!(gets_a_ticket(&greedy, REACTION, "a").await);

    let it = told().await;
    it.pass(MINUTE);
    assert!(!gets_a_ticket(&it, REACTION, "a").await);
    it.pass(MINUTE);
    assert!(gets_a_ticket(&it, REACTION, "a").await);
    it.invoke(Vec::new()).await;
    assert!(!gets_a_ticket(&it, REACTION, "a").await);
}

#[tokio::test]
async fn the_stacks_parameters_overrule_an_old_word() {
    let mut it = told().await;
    for unwanted in
        [Unwanted::except("number.ready, reaction.received\n"), Unwanted::except("*"), Unwanted::default()]
    {
        it.ingress.unwanted = unwanted;
        assert!(gets_a_ticket(&it, REACTION, "a").await);
    }
}
