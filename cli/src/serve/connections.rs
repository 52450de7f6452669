//! The open connections. When there are too many, the one that has been quiet longest is closed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout};

pub struct Connections {
    slots: Arc<Semaphore>,
    open: Mutex<HashMap<u64, Arc<Activity>>>,
}

/// What one connection is doing.
pub struct Activity {
    /// Since when it has been waiting for its client. Nothing while a delivery is being stored.
    quiet_since: Mutex<Option<Instant>>,
    evicted: Notify,
}

/// A connection's place, until this is dropped.
pub struct Slot {
    pub activity: Arc<Activity>,
    connections: Arc<Connections>,
    id: u64,
    _permit: OwnedSemaphorePermit,
}

impl Connections {
    pub fn new(max: usize) -> Arc<Self> {
        Arc::new(Self { slots: Arc::new(Semaphore::new(max)), open: Mutex::default() })
    }

    /// A place for a new connection. It waits only if every other one is being answered.
    pub async fn admit(self: &Arc<Self>, id: u64) -> Slot {
        let permit = loop {
            if self.slots.available_permits() == 0 {
                self.evict_one();
            }
            if let Ok(permit) = timeout(Duration::from_millis(10), self.slots.clone().acquire_owned()).await {
                break permit.expect("the semaphore is never closed");
            }
        };
        let activity =
            Arc::new(Activity { quiet_since: Mutex::new(Some(Instant::now())), evicted: Notify::new() });
        self.open.lock().insert(id, activity.clone());
        Slot { activity, connections: self.clone(), id, _permit: permit }
    }

    fn evict_one(&self) {
        let open = self.open.lock();
        let quiet = open.values().filter_map(|activity| Some(((*activity.quiet_since.lock())?, activity)));
        if let Some((_, activity)) = quiet.min_by_key(|(since, _)| *since) {
            activity.evicted.notify_one();
        }
    }
}

impl Activity {
    /// The connection is waiting for its client from now on.
    pub fn waiting(&self) {
        *self.quiet_since.lock() = Some(Instant::now());
    }

    /// The client is waiting for us, so the connection must not be closed.
    pub fn answering(&self) {
        *self.quiet_since.lock() = None;
    }

    /// Ends when the connection must make way for a new one.
    pub async fn evicted(&self) {
        self.evicted.notified().await;
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.connections.open.lock().remove(&self.id);
    }
}
