//! whasp, Lambda, the bot and the operator.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderName};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};
use whasp_inbox_core::cached::Cached;
use whasp_inbox_core::ids::{EventId, Lane};
use whasp_inbox_core::ingress::Ingress;
use whasp_inbox_core::ports::Receiver;
use whasp_inbox_core::signature::{ID_HEADER, SIGNATURE_HEADER, TIMESTAMP_HEADER};
use whasp_inbox_core::ticket::Received;
use whasp_inbox_core::time::Clock;
use whasp_inbox_core::worker::Worker;
use whasp_inbox_core::{Failure, Reply, Turn};

use crate::link::Process;
use crate::oracle::Running;
use crate::world::{MINUTE, SECOND, WORKER_TIMEOUT, World, chance, one_of, up_to};

/// Twelve retries over about eight hours, the first after 30 s.
const RETRY_SECONDS: [u32; 12] = [30, 60, 120, 300, 600, 900, 1800, 3600, 3600, 3600, 7200, 7200];
const MAX_CONCURRENCY: usize = 3;

/// How the bot treats a turn that an event leads, for as long as it storms.
#[derive(Clone, Copy, Debug)]
pub enum Temper {
    Sound,
    Flaky,
    Poison,
    Killer,
}

#[derive(Clone, Debug)]
pub struct Delivery {
    pub id: EventId,
    pub chat: Option<String>,
    pub body: Bytes,
    pub readable: bool,
    pub temper: Temper,
}

/// One request, and its status if there was an answer in time.
pub async fn post(world: &Arc<World>, delivery: &Delivery, signed: &[u8]) -> Option<u16> {
    let (id, seconds) = (delivery.id.as_str(), world.now().seconds());
    let headers = [
        (ID_HEADER, id.into()),
        (TIMESTAMP_HEADER, seconds.to_string()),
        (SIGNATURE_HEADER, world.keys.sign(id, seconds, signed)),
    ];
    let headers: HeaderMap = headers
        .into_iter()
        .map(|(name, value)| (HeaderName::from_static(name), value.parse().expect("ASCII")))
        .collect();
    let process = Process::new(world, &world.queue, false);
    let ingress = Ingress { inbox: process.inbox(), keys: Cached::fixed(world.keys.clone()) };
    Some(process.live(SECOND * 10, ingress.accept(&headers, delivery.body.clone())).await?.status().as_u16())
}

/// Delivers until it hears a 204, which it sometimes misses.
pub async fn deliver(world: Arc<World>, delivery: Delivery) {
    world.oracle.lock().offered(&delivery);
    for wait in RETRY_SECONDS {
        let status = post(&world, &delivery, &delivery.body).await;
        world.oracle.lock().answered(&delivery.id, status);
        if status == Some(204) && !(world.storming() && chance(0.15)) {
            return;
        }
        sleep(SECOND * wait).await;
    }
}

/// Lambda's event source mapping.
pub async fn poll(world: Arc<World>) {
    let slots = Arc::new(Semaphore::new(MAX_CONCURRENCY));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let batch = world.queue.poll(world.batch_size, Instant::now() + MINUTE * 60 * 24).await;
        // A throttle spends a receive, and the batch comes back when its visibility ends.
        if !batch.is_empty() && !chance(world.rates().throttle) {
            let (world, stalls) = (world.clone(), world.rates().stall > 0.0 && chance(0.2));
            // A worker that is frozen is not counted as running.
            let slot = (!stalls).then_some(slot);
            tokio::spawn(async move {
                invoke(&world, batch, stalls).await;
                drop(slot);
            });
        }
    }
}

async fn invoke(world: &Arc<World>, batch: Vec<Received>, stalls: bool) {
    let process = Process::new(world, &world.queue, stalls);
    if stalls {
        batch.iter().for_each(|message| world.oracle.lock().may_stall(&message.lane));
    }
    let host = process.clone();
    let handler = Arc::new(move |turn| bot(host.clone(), turn));
    let worker = Worker::new(process.inbox(), handler, process.clone(), world.timing);
    let work = worker.work_batch(batch.clone(), &*process, process.now() + WORKER_TIMEOUT);
    let Some(kept) = process.live(WORKER_TIMEOUT, work).await else { return };
    for message in batch.iter().filter(|message| !kept.contains(message)) {
        // Lambda can fail to delete a message that was handled, and then delivers it again.
        if !chance(world.rates().lose_answer) {
            let _ = world.queue.delete(message).await;
        }
    }
}

async fn bot(process: Arc<Process>, turn: Turn) -> Result<Reply, Failure> {
    let world = &process.world;
    let (_running, temper) = Running::start(world, &turn);
    sleep(up_to(SECOND * one_of(&[0, 1, 20]))).await;
    let fails = match temper {
        _ if !world.storming() => false,
        Temper::Sound => false,
        Temper::Flaky => chance(0.6),
        Temper::Poison => true,
        Temper::Killer => process.crash().await,
    };
    if fails {
        return match fastrand::u8(..12) {
            0 => std::future::pending().await,
            1 => std::panic::resume_unwind(Box::new("a panic, without the hook's noise")),
            2 => process.crash().await,
            3 => Err(Failure::give_up("for good")),
            4 => Err(Failure::retry_after(up_to(MINUTE * 20), "later")),
            _ => Err(Failure::retry("again")),
        };
    }
    // Like a model, it never gives the same answer twice. It answers any type of event.
    let wording = fastrand::u32(..);
    Ok(Reply((0..one_of(&[0, 1, 1, 1, 3])).map(|part| format!("{}|{part}|{wording}", turn.id)).collect()))
}

pub async fn monitor(world: &Arc<World>) {
    let process = Process::new(world, &world.queue, false);
    process.live(MINUTE * 4, process.inbox().monitor(async { Ok(None) })).await;
}

/// `retry --all`, or `retry ID [--rerun]`. Says whether it ran to its end.
pub async fn retry(world: &Arc<World>, named: Option<(EventId, bool)>) -> bool {
    let process = Process::new(world, &world.dead_letters, false);
    let inbox = process.inbox();
    let command = async {
        match named {
            Some((id, rerun)) => inbox.retry_named(&[id], rerun, &|_, _| {}).await.ok()?,
            None => inbox.retry_dead(None, &|_, _| {}).await.ok()?,
        }
        inbox.clear_dead_letters(&*process).await.ok()
    };
    process.live(MINUTE * 60, command).await.flatten().is_some()
}

pub fn redrive(world: &World) {
    for ticket in world.dead_letters.redrive_to(&world.queue) {
        let leader = world.store.peek(&ticket.id).map_or(ticket.id, |record| record.leader().clone());
        world.oracle.lock().replay_ordered(&leader, false);
    }
}

/// `erase`, run again until it succeeds, as its error says to.
pub async fn erase(world: &Arc<World>, chat: &str) {
    let began = Instant::now();
    world.oracle.lock().erasing(chat);
    loop {
        let process = Process::new(world, &world.dead_letters, false);
        let (inbox, lane) = (process.inbox(), Lane::of_chat(chat));
        if let Some(Ok(())) =
            process.live(MINUTE * 60, inbox.erase_chat(&lane, world.timing.retention, &|_| {})).await
        {
            return crate::oracle::check_erased(world, chat, began);
        }
        sleep(Duration::from_secs(20)).await;
    }
}
