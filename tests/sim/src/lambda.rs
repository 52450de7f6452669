//! Lambda: the event source mapping, and the monitor's schedule.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};
use whasp_inbox_core::backend::{CatchUp, Clock, MONITOR_INTERVAL, Monitor, Received, Receiver, Worker};

use crate::bot::Bot;
use crate::link::Process;
use crate::world::{MINUTE, WORKER_TIMEOUT, World, chance, up_to};

const MAX_CONCURRENCY: usize = 3;

/// One copy of the function, with whatever it recalls of its earlier invocations.
struct Instance {
    process: Arc<Process>,
    worker: Worker<Bot>,
}

impl Instance {
    /// Mostly one that is warm, if there is any.
    fn find(world: &Arc<World>, warm: &mut Vec<Self>, stalls: bool) -> Self {
        if let Some(index) = warm.iter().position(|it| it.process.stalls == stalls && chance(0.7)) {
            world.oracle.lock().count("warm invocations");
            return warm.remove(index);
        }
        let process = Process::new(world, &world.queue, stalls);
        let worker =
            Worker::new(process.inbox(), Arc::new(Bot(process.clone())), process.clone(), world.timing);
        Self { process, worker }
    }
}

pub async fn poll(world: Arc<World>) {
    let (slots, warm) = (Arc::new(Semaphore::new(MAX_CONCURRENCY)), Arc::new(Mutex::new(Vec::new())));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let batch = world.queue.poll(world.batch_size, Instant::now() + MINUTE * 60 * 24).await;
        // A throttle spends a receive, and the batch comes back when its visibility ends.
        if chance(world.rates().throttle) {
            world.oracle.lock().count("throttles");
        } else if !batch.is_empty() {
            let (shared, stalls) = (world.clone(), world.rates().stall > 0.0 && chance(0.2));
            // A worker that is frozen is not counted as running.
            let slot = (!stalls).then_some(slot);
            let (instance, warm) = (Instance::find(&world, &mut warm.lock(), stalls), warm.clone());
            world.spawn(async move {
                if invoke(&shared, &instance, batch).await {
                    warm.lock().push(instance);
                }
                drop(slot);
            });
        }
    }
}

/// Says whether the instance has survived.
async fn invoke(world: &Arc<World>, Instance { process, worker }: &Instance, batch: Vec<Received>) -> bool {
    if process.stalls {
        batch.iter().for_each(|message| world.oracle.lock().may_stall(&message.group));
    }
    let work = worker.work_batch(batch.clone(), &**process, process.now() + WORKER_TIMEOUT);
    let Some(kept) = process.live(WORKER_TIMEOUT, work).await else { return false };
    for message in batch.iter().filter(|message| !kept.contains(message)) {
        // Lambda can fail to delete a message that was handled, and then delivers it again.
        if !chance(world.rates().lose_answer) {
            let _ = world.queue.delete(message).await;
        }
    }
    true
}

/// One run of the monitor. That of `serve` is played by a process of its own too.
pub async fn monitor(world: &Arc<World>) {
    let process = Process::new(world, &world.dead_letters, false);
    let monitor = Monitor { inbox: process.inbox(), timing: world.timing };
    let catch_up = async {
        if world.serve.is_none() {
            let _ = CatchUp { inbox: &monitor.inbox, timing: world.timing }.once(Some(&*process)).await;
        }
    };
    process.live(MINUTE * 4, async { tokio::join!(monitor.run(async { Ok(None) }), catch_up) }).await;
}

pub async fn monitor_forever(world: Arc<World>) {
    sleep(up_to(MONITOR_INTERVAL)).await;
    let mut seen = None;
    loop {
        // Most of a run is idle, and there one look at what has changed is as good as many.
        let writes = Some(world.oracle.lock().writes());
        if std::mem::replace(&mut seen, writes) != writes
            || world.store.has_pending()
            || world.store.has_backlogs()
        {
            monitor(&world).await;
        }
        sleep(MONITOR_INTERVAL).await;
    }
}
