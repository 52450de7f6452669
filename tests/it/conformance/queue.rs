//! What every queue does, and what SQS does besides.

use std::time::Duration;

use whasp_inbox_core::backend::{GroupId, Issuer, Queue, Received, Receiver, Ticket};
use whasp_inbox_core::{EventId, Time};

fn ticket(id: &str, at: i64, by: Issuer) -> Ticket {
    Ticket { id: EventId::new(id), issued_at: Time(at), by }
}

/// The next message, which must carry this ticket.
async fn expect(queue: &dyn Receiver, ticket: &Ticket) -> Received {
    for _ in 0..30 {
        if let Some(message) = queue.receive(1).await.unwrap().pop() {
            assert_eq!(&Ticket::decode(&message.body).unwrap(), ticket);
            return message;
        }
    }
    panic!("{ticket:?} never came");
}

async fn expect_nothing(queue: &dyn Receiver) {
    assert_eq!(queue.receive(1).await.unwrap(), []);
}

pub async fn check(queue: &(impl Queue + Receiver)) {
    let (a, b) = (GroupId::of_chat("+15555550111"), GroupId::of_chat(&"👪 ".repeat(100)));
    let [a1, a2, b1] = ["a1", "a2", "b1 \"<&>\""].map(|id| ticket(id, 1, Issuer::Ingress));
    for (group, ticket) in [(&a, &a1), (&a, &a2), (&b, &b1)] {
        queue.send(group, ticket).await.unwrap();
    }

    // A group with a message out gives no other, and holds up no other group.
    let first = expect(queue, &a1).await;
    let other = expect(queue, &b1).await;
    assert_eq!((&first.group, &other.group), (&a, &b));
    queue.delete(&other).await.unwrap();
    expect_nothing(queue).await;

    // A message that is handed back waits, and keeps its place and its id.
    queue.postpone(&first, Duration::from_secs(3)).await.unwrap();
    expect_nothing(queue).await;
    let again = expect(queue, &a1).await;
    assert_eq!(again.message_id, first.message_id);

    // Its wait can be ended by whoever has its receipt.
    queue.postpone(&again, Duration::from_secs(600)).await.unwrap();
    queue.wake(&again.receipt).await.unwrap();
    queue.delete(&expect(queue, &a1).await).await.unwrap();
    queue.delete(&expect(queue, &a2).await).await.unwrap();

    // Only ingress's tickets count as repeats of the first.
    let replay = ticket("a1", 2, Issuer::Recovery);
    queue.send(&a, &replay).await.unwrap();
    queue.delete(&expect(queue, &replay).await).await.unwrap();
    expect_nothing(queue).await;
}

pub async fn check_as_sqs(queue: &(impl Queue + Receiver), dead_letters: &dyn Receiver) {
    let group = GroupId::of_chat("poisoned");
    let (poison, follower) = (ticket("poison", 1, Issuer::Ingress), ticket("follower", 1, Issuer::Ingress));
    for ticket in [&poison, &ticket("poison", 2, Issuer::Ingress), &follower] {
        queue.send(&group, ticket).await.unwrap();
    }
    for _ in 0..6 {
        queue.postpone(&expect(queue, &poison).await, Duration::ZERO).await.unwrap();
    }
    queue.delete(&expect(queue, &follower).await).await.unwrap();
    dead_letters.delete(&expect(dead_letters, &poison).await).await.unwrap();

    // Deduplication outlives deletion.
    queue.send(&group, &follower).await.unwrap();
    expect_nothing(queue).await;
}
