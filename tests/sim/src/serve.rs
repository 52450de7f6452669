//! `serve`: one process with its queue in memory, which starts again whenever it has crashed.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::task::AbortHandle;
use tokio::time::sleep;
use whasp_inbox_core::backend::{
    Capacity, CatchUp, Fault, GroupId, Inbox, LocalQueue, Queue, Ticket, Worker, resume,
};

use crate::bot::Bot;
use crate::link::Process;
use crate::world::{SECOND, World, up_to};

/// As a [`Queue`], it is the mailbox in the file.
#[derive(Default)]
pub struct Serve {
    running: Mutex<Option<Running>>,
    mailbox: Mutex<Vec<(GroupId, Ticket)>>,
    has_mail: Notify,
}

struct Running {
    world: Arc<World>,
    inbox: Inbox,
    queue: Arc<LocalQueue>,
    tasks: Vec<AbortHandle>,
}

impl Serve {
    pub async fn run(self: Arc<Self>, world: Arc<World>) {
        loop {
            let (process, queue) =
                (Process::new(&world, &world.queue, false), Arc::new(LocalQueue::default()));
            let inbox = Inbox { queue: queue.clone(), ..process.inbox() };
            let worker = Arc::new(Worker::new(
                inbox.clone(),
                Arc::new(Bot(process.clone())),
                process.clone(),
                world.timing,
            ));
            let life = async {
                *self.running.lock() = Some(Running {
                    world: world.clone(),
                    inbox: inbox.clone(),
                    queue: queue.clone(),
                    tasks: Vec::new(),
                });
                let dispatch = async {
                    while resume(&inbox, &queue).await.is_err() {
                        sleep(SECOND * 5).await;
                    }
                    self.dispatch(&Capacity::new(5000, world.timing.handler_timeout), &queue, &worker).await
                };
                tokio::join!(dispatch, self.collect(&queue), catch_up(&world, &inbox))
            };
            process.live_on(life).await;
            self.running
                .lock()
                .take()
                .into_iter()
                .flat_map(|running| running.tasks)
                .for_each(|task| task.abort());
            world.oracle.lock().count("restarts of serve");
            sleep(SECOND / 10 + up_to(SECOND * 5)).await;
        }
    }

    async fn dispatch(&self, capacity: &Arc<Capacity>, queue: &Arc<LocalQueue>, worker: &Arc<Worker<Bot>>) {
        loop {
            let ((message, slot), queue, worker) =
                (capacity.next(queue).await, queue.clone(), worker.clone());
            self.spawn(
                |_| async move { queue.settle(&message, worker.work(&message, Some(slot)).await).await },
            );
        }
    }

    async fn collect(&self, queue: &LocalQueue) {
        loop {
            let mail = std::mem::take(&mut *self.mailbox.lock());
            for (group, ticket) in mail {
                let _ = queue.send(&group, &ticket).await;
            }
            self.has_mail.notified().await;
            sleep(up_to(SECOND / 10)).await;
        }
    }

    fn spawn<F: Future<Output = ()> + Send + 'static>(&self, task: impl FnOnce(Inbox) -> F) {
        if let Some(running) = &mut *self.running.lock() {
            running.tasks.retain(|task| !task.is_finished());
            running.tasks.push(running.world.spawn(task(running.inbox.clone())));
        }
    }

    /// Runs `work` in the process. There is no result if that is down, or goes down meanwhile.
    pub async fn inside<F: Future<Output: Send> + Send + 'static>(
        &self,
        work: impl FnOnce(Inbox) -> F,
    ) -> Option<F::Output> {
        let (done, result) = oneshot::channel();
        self.spawn(|inbox| {
            let work = work(inbox);
            async { _ = done.send(work.await) }
        });
        result.await.ok()
    }

    pub fn is_idle(&self) -> bool {
        self.running.lock().as_ref().is_some_and(|running| running.queue.is_empty())
    }

    /// Ends the cycle of references through the world.
    pub fn stop(&self) {
        self.running.lock().take();
    }
}

/// It looks every second, which over days would be most of a run. So it runs only while it has work.
async fn catch_up(world: &World, inbox: &Inbox) {
    loop {
        world.store.until_backlogs(true).await;
        let catch_up = CatchUp { inbox, timing: world.timing };
        tokio::select! {
            biased;
            () = world.store.until_backlogs(false) => {}
            () = catch_up.forever() => {}
        }
    }
}

#[async_trait]
impl Queue for Serve {
    async fn send(&self, group: &GroupId, ticket: &Ticket) -> Result<(), Fault> {
        self.mailbox.lock().push((group.clone(), ticket.clone()));
        self.has_mail.notify_one();
        Ok(())
    }

    async fn wake(&self, receipt: &str) -> Result<(), Fault> {
        let queue = self.running.lock().as_ref().map(|running| running.queue.clone());
        queue.ok_or(Fault::unavailable("it is down"))?.wake(receipt).await
    }
}
