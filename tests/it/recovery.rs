//! The monitor, `retry` and expiry, on the file that `serve` uses.

use std::sync::atomic::Ordering::Relaxed;

use whasp_inbox_core::backend::{GroupId, Issuer, LocalQueue, Queue, Status, Store, Ticket, Verdict, resume};
use whasp_inbox_core::{EventId, Time};

use crate::harness::{Harness, MINUTE, message};

#[tokio::test]
async fn a_record_with_no_ticket_gets_one_at_doubling_intervals() {
    let it = Harness::new("0s");
    it.outside.queue_is_down.store(true, Relaxed);
    assert_eq!(it.post("evt", message("a", "hi")).await, 503);
    it.outside.queue_is_down.store(false, Relaxed);

    let mut minutes = Vec::new();
    for minute in (5..=120).step_by(5) {
        it.pass(MINUTE * 5);
        it.monitor().await;
        minutes.resize(it.outside.tickets.lock().len(), minute);
    }
    assert_eq!(minutes, [15, 45, 105]);
    assert_eq!(it.work().await, [Verdict::Delete; 3]);
    assert_eq!(it.texts(), ["hi"]);
}

#[tokio::test]
async fn a_turn_that_crashed_six_times_is_marked_dead_and_stays_dead() {
    let it = Harness::new("0s");
    it.post("evt", message("a", "hang")).await;
    let ticket = it.tickets().remove(0);
    for _ in 0..6 {
        it.crash_on(&ticket).await;
        assert_eq!(it.invoke(vec![ticket.clone()]).await.len(), 1, "the lease still holds");
        it.pass(MINUTE * 3);
    }
    for _ in 0..3 {
        it.monitor().await;
        let summary = it.summary("evt").await;
        assert_eq!(summary.record.status(), Status::Dead);
        assert!(summary.error().unwrap().starts_with("crashed"));
        assert_eq!(it.post("evt", message("a", "hang")).await, 204);
        assert_eq!(it.tickets(), []);
        it.pass(MINUTE * 600);
    }
    assert_eq!(it.worker.work(&ticket, None).await, Verdict::Bury);
}

#[tokio::test]
async fn only_finished_events_expire_and_their_chunks_go_after_them() {
    let it = Harness::new("0s");
    let large = "x".repeat(100_000);
    it.post("done", message("a", &large)).await;
    it.post("dead", large.clone()).await;
    it.work().await;
    it.post("pending", message("b", &large)).await;

    for (days, kept) in [(6, 3), (400, 2)] {
        it.pass(MINUTE * 60 * 24 * days);
        it.db.remove_expired(it.inbox.now()).await.unwrap();
        it.monitor().await;
        assert_eq!(it.db.list_chunks(Time(i64::MAX)).await.unwrap().len(), kept);
    }
    assert_eq!(it.record("done").await, None);
    for (status, count) in Status::ALL.into_iter().zip([1, 0, 1]) {
        assert_eq!(it.db.count(status).await.unwrap().records, count);
    }
}

#[tokio::test]
async fn what_was_pending_at_the_start_goes_ahead_of_what_has_come_since() {
    let (it, queue) = (Harness::new("0s"), LocalQueue::default());
    for id in ["first", "second"] {
        it.post(id, message("a", id)).await;
    }
    let since = Ticket { id: EventId::new("since"), issued_at: it.inbox.now(), by: Issuer::Ingress };
    queue.send(&GroupId::of_chat("a"), &since).await.unwrap();
    resume(&it.inbox, &queue).await.unwrap();
    for expected in ["first", "second", "since"] {
        let message = queue.next().await;
        assert_eq!(Ticket::decode(&message.body).unwrap().id.as_str(), expected);
        queue.settle(&message, Verdict::Delete).await;
    }
    assert!(queue.is_empty());
}
