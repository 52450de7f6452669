//! One run: a storm of deliveries and faults, then a calm in which everything must come right.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tokio::task::JoinSet;
use tokio::time::sleep;
use whasp_inbox_core::EventId;
use whasp_inbox_core::backend::{Retriable, Status};

use crate::oracle::{self, promise};
use crate::whasp::{self, Delivery, FAILED, RECEIVED, RESPONDER, SENT};
use crate::world::{Down, MINUTE, SECOND, World, chance, one_of, up_to};
use crate::{lambda, operator};

const CHATS: [&str; 3] = ["+15555550111", "+15555550122", "a group 👪"];

/// What came of one seed.
#[derive(Debug, PartialEq, Eq)]
pub struct Outcome {
    /// Each promise that was broken, and how.
    pub broken: Vec<String>,
    /// How often each kind of fault and event occurred.
    pub counts: BTreeMap<&'static str, u64>,
}

/// Runs one seed. The same seed always gives the same outcome.
pub fn run(seed: u64) -> Outcome {
    fastrand::seed(seed);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .expect("a runtime");
    runtime.block_on(async {
        let world = World::new();
        match world.serve.clone() {
            Some(serve) => world.spawn(serve.run(world.clone())),
            None => world.spawn(lambda::poll(world.clone())),
        };
        let timer = world.spawn(lambda::monitor_forever(world.clone()));
        let (first, meddling) = storm(&world).await;

        world.calm();
        meddling.join_all().await;
        settle(&world).await;
        oracle::check_dead_are_visible(&world);
        oracle::check_caught_up(&world);
        oracle::check_conversations(&world).await;
        revive(&world).await;
        oracle::check_finished(&world);
        oracle::check_conversations(&world).await;
        timer.abort();
        if world.oracle.lock().broken.is_empty() {
            age(&world, first).await;
        }

        world.serve.iter().for_each(|serve| serve.stop());
        let oracle = world.oracle.lock();
        Outcome { broken: oracle.broken.clone(), counts: oracle.counts.clone() }
    })
}

/// Mostly a customer writes.
fn happen(world: &Arc<World>, chat: &str) -> Delivery {
    let delivery = match fastrand::u8(..20) {
        0 => Delivery::new(world, "", None),
        1 => Delivery::new(world, "number.ready", None),
        2 => Delivery::new(world, "reaction.received", Some(chat)),
        3..6 if !world.is_gentle => Delivery::new(world, SENT, Some(chat)),
        _ => Delivery::new(world, RECEIVED, Some(chat)),
    };
    if delivery.kind == SENT {
        let fails = chance(0.2);
        world.oracle.lock().sent_by_person(&delivery, fails);
        if fails {
            whasp::deliver(world, delivery.report(world, FAILED));
        }
    }
    (0..one_of(&[1, 1, 1, 2])).for_each(|_| whasp::deliver(world, delivery.clone()));
    delivery
}

/// Customers write, whasp repeats and reorders, and an operator meddles. Returns the first event,
/// while some of that is still going on.
async fn storm(world: &Arc<World>) -> (Delivery, JoinSet<()>) {
    let (mut deliveries, mut tasks, chats) = (Vec::new(), JoinSet::new(), one_of(&[1, 3, 3]));
    if world.is_gentle || chance(0.3) {
        tasks.spawn(outages(world.clone()));
    }
    for _ in 0..fastrand::u8(2..9) {
        let chat = if chance(0.03) { RESPONDER } else { one_of(&CHATS[..chats]) };
        for _ in 0..if chance(0.01) { 25 } else { one_of(&[1, 1, 2, 4]) } {
            deliveries.push(happen(world, chat));
            sleep(SECOND / 500 + up_to(SECOND * one_of(&[0, 1, 3]))).await;
        }
        let (shared, target) = (world.clone(), deliveries[fastrand::usize(..deliveries.len())].clone());
        tasks.spawn(async move {
            sleep(up_to(SECOND * one_of(&[3, 60, 600, 2400]))).await;
            if !shared.is_gentle {
                meddle(&shared, target, chat).await;
            }
        });
        // Chats that write far apart in an outage die one by one.
        sleep(up_to(
            SECOND * if world.down().is_some() { one_of(&[5, 300, 500]) } else { one_of(&[5, 60, 300]) },
        ))
        .await;
    }
    sleep(up_to(MINUTE * 45)).await;
    (deliveries.swap_remove(0), tasks)
}

/// The agent or whasp goes down, and comes back. In a rough storm that can happen again.
async fn outages(world: Arc<World>) {
    for _ in 0..if world.is_gentle { 1 } else { one_of(&[1, 1, 3]) } {
        sleep(up_to(MINUTE * one_of(&[0, 1, 5]))).await;
        *world.down.lock() = Some(one_of(&[Down::Agent, Down::Model, Down::Whasp]));
        world.oracle.lock().count("outages");
        sleep(up_to(MINUTE * one_of(&[10, 30, 50]))).await;
        *world.down.lock() = None;
    }
}

async fn meddle(world: &Arc<World>, target: Delivery, chat: &str) {
    match (fastrand::u8(..22), &target.chat) {
        (0 | 1, _) => _ = operator::retry(world, Retriable::Dead(None)).await,
        (2..5, _) => {
            _ = operator::retry(world, Retriable::Named { ids: vec![target.id], rerun: chance(0.5) }).await
        }
        (5, _) => _ = operator::retry(world, Retriable::Unanswered(None)).await,
        (6 | 7, _) => operator::redrive(world),
        (8, _) => operator::erase(world, chat, None).await,
        (9, Some(chat)) => operator::erase(world, chat, Some(target.id.clone())).await,
        (10, _) => operator::dismiss(world, target.id).await,
        (11, _) => {
            let status =
                whasp::post(world, &Delivery { id: EventId::new("evt_forged"), ..target }, true).await;
            promise!(world.oracle.lock(), matches!(status, None | Some(401)), "P1: a forgery got {status:?}");
        }
        (12 | 13, _) if world.store.damage(&target.id) => world.oracle.lock().damaged(&target.id),
        (14..17, _) => {
            operator::pause_or_resume(world, chat, Some(MINUTE * one_of(&[1, 10, 60]))).await;
            if chance(0.5) {
                operator::say(world, chat).await;
            }
            if chance(0.5) {
                sleep(up_to(MINUTE * 5)).await;
                operator::pause_or_resume(world, chat, None).await;
            }
        }
        (17, _) => _ = operator::pause_or_resume(world, chat, None).await,
        (18 | 19, _) => operator::say(world, chat).await,
        _ => {}
    }
}

/// Waits until nothing is pending, queued or undelivered, and no stalled worker can be left.
async fn settle(world: &World) {
    for _ in 0..150 {
        sleep(MINUTE * 20).await;
        let is_queued =
            world.serve.as_ref().map_or(!world.queue.tickets().is_empty(), |serve| !serve.is_idle());
        let has_work = is_queued || world.store.has_pending() || world.store.has_backlogs();
        if !has_work && world.undelivered.load(Relaxed) == 0 {
            return;
        }
    }
    promise!(world.oracle.lock(), false, "P2, P13: there is still work after two days of calm");
}

/// Brings back every dead turn: those that are overtaken or damaged by name.
async fn revive(world: &Arc<World>) {
    let mut finished = true;
    if chance(0.5) {
        operator::redrive(world)
    } else {
        finished = operator::retry(world, Retriable::Dead(None)).await
    }
    settle(world).await;
    // A turn that comes back can hand off, and so pause its chat again.
    for _ in 0..5 {
        let dead = world.store.all().into_iter().filter(|record| record.status() == Status::Dead);
        let dead: Vec<_> = dead.collect();
        for chat in dead.iter().filter_map(|record| record.chat_name()).collect::<BTreeSet<_>>() {
            finished &= operator::pause_or_resume(world, chat, None).await;
        }
        let ids = dead.iter().map(|record| record.id.clone()).collect();
        finished &= operator::retry(world, Retriable::Named { ids, rerun: false }).await;
        settle(world).await;
        if world.store.all().iter().all(|record| record.status() != Status::Dead || record.kind.is_empty()) {
            break;
        }
    }
    promise!(world.oracle.lock(), finished, "P7: the last retry failed");
}

/// Lets the retention pass, with TTL late and piecemeal.
async fn age(world: &Arc<World>, first: Delivery) {
    world.oracle.lock().days_pass();
    sleep(world.timing.retention + MINUTE).await;
    // An expired record is still read, so it stops a repeat, but it is no longer history.
    whasp::post(world, &first, false).await;
    world.store.expire(world.now(), 0.5);
    whasp::deliver(world, Delivery::new(world, RECEIVED, Some(CHATS[0])));
    settle(world).await;
    sleep(world.timing.retention + world.timing.retry_for + MINUTE * 60).await;
    world.store.expire(world.now(), 1.0);
    lambda::monitor(world).await;
    oracle::check_expired(world);
}
