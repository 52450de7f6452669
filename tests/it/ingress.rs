//! P2 and P3, at the level of the rules.

use std::sync::atomic::Ordering::Relaxed;

use whasp_inbox_core::Time;
use whasp_inbox_core::backend::{MAX_BODY_BYTES, Store, read_body};

use crate::harness::{Harness, MINUTE, message};

#[tokio::test]
async fn a_send_that_fails_after_the_put_is_repeated_by_the_redelivery() {
    let it = Harness::new("0s");
    it.outside.queue_is_down.store(true, Relaxed);
    assert_eq!(it.post("evt", message("a", "hi")).await, 503);
    it.outside.queue_is_down.store(false, Relaxed);
    for _ in 0..2 {
        assert_eq!(it.post("evt", message("a", "hi")).await, 204);
    }
    it.work().await;
    assert_eq!(it.texts(), ["hi"]);
    assert_eq!(it.post("evt", message("a", "hi")).await, 204);
    assert_eq!(it.tickets(), []);
}

#[tokio::test]
async fn a_second_body_under_one_id_changes_nothing() {
    let it = Harness::new("0s");
    let (first, second) = (message("a", &"1".repeat(400_000)), message("b", &"2".repeat(400_000)));
    let statuses = tokio::join!(it.post("evt", first.clone()), it.post("evt", second));
    assert_eq!(statuses, (204, 204));
    let record = it.record("evt").await.unwrap();
    assert!(it.tickets().iter().all(|ticket| ticket.group == record.group()));

    it.pass(MINUTE * 61);
    it.monitor().await;
    assert_eq!(it.db.list_chunks(Time(i64::MAX)).await.unwrap().len(), 2);
    assert_eq!(read_body(&it.inbox, &record).await.unwrap(), Some(first));
}

#[tokio::test]
async fn the_limits_are_exact() {
    let it = Harness::new("0s");
    assert_eq!(it.post("largest", vec![b' '; MAX_BODY_BYTES]).await, 204);
    assert_eq!(it.post("too large", vec![b' '; MAX_BODY_BYTES + 1]).await, 413);
    assert_eq!(it.post(&"x".repeat(512), "{}").await, 204);
    assert_eq!(it.post(&"x".repeat(513), "{}").await, 400);
    assert_eq!(it.tickets().len(), 2);
}
