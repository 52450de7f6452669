//! Reading bodies within a bound on memory, which a slow client cannot keep from others.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout};
use whasp_inbox_core::backend::{Fault, MAX_BODY_BYTES, Refusal};

/// An ordinary delivery is smaller than this, and never waits for a larger one.
const SMALL_BYTES: usize = 64 * 1024;
/// While others wait for memory, an upload must bring this much in each `STEP_TIME`.
const STEP_BYTES: usize = 256 * 1024;
const STEP_TIME: Duration = Duration::from_millis(400);
/// No one wait counts for more, so that a moment in which we are busy is not held against a client.
const TICK: Duration = Duration::from_millis(50);

/// The bytes that have arrived of larger bodies. A length that is only declared takes nothing.
static SHARED: Semaphore = Semaphore::const_new(3 * MAX_BODY_BYTES);
/// Lets one upload finish when that is all held by others that cannot finish either.
static OVERDRAFT: Semaphore = Semaphore::const_new(1);
static WAITING: AtomicUsize = AtomicUsize::new(0);

/// A body's share of memory, until this is dropped.
#[derive(Default)]
pub struct Room {
    shared: Vec<SemaphorePermit<'static>>,
    overdraft: Option<SemaphorePermit<'static>>,
}

struct Waiter;

impl Drop for Waiter {
    fn drop(&mut self) {
        WAITING.fetch_sub(1, Relaxed);
    }
}

impl Room {
    /// Makes sure that a body of this length is covered.
    async fn cover(&mut self, length: usize) {
        while self.overdraft.is_none() && length > SMALL_BYTES * (1 + self.shared.len()) {
            WAITING.fetch_add(1, Relaxed);
            let _waiter = Waiter;
            tokio::select! {
                biased;
                permit = SHARED.acquire_many(SMALL_BYTES as u32) => self.shared.extend(permit),
                permit = OVERDRAFT.acquire() => self.overdraft = permit.ok(),
            }
        }
    }
}

pub async fn read(body: &mut Incoming) -> Result<(Bytes, Room), Refusal> {
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(Refusal::BodyTooLarge);
    }
    // One buffer that grew would leave freed blocks of every size behind, outside the bound.
    let (mut blocks, mut length, mut room) = (vec![Vec::new()], 0, Room::default());
    let (mut waited, mut next_step) = (Duration::ZERO, STEP_BYTES);
    loop {
        let asked = Instant::now();
        let frame = timeout(TICK, body.frame()).await;
        waited += asked.elapsed().min(TICK);
        match frame {
            Ok(None) if blocks.len() == 1 => return Ok((blocks.remove(0).into_boxed_slice().into(), room)),
            Ok(None) => return Ok((blocks.concat().into(), room)),
            Ok(Some(frame)) => {
                let frame = frame.map_err(|_| Fault::unavailable("the body was cut off"))?;
                let data = frame.into_data().unwrap_or_default();
                length += data.len();
                if length > MAX_BODY_BYTES {
                    return Err(Refusal::BodyTooLarge);
                }
                room.cover(length).await;
                match blocks.last_mut().filter(|block| block.len() + data.len() <= SMALL_BYTES) {
                    Some(block) => block.extend_from_slice(&data),
                    None => blocks.push(data.to_vec()),
                }
            }
            Err(_) => {}
        }
        if length >= next_step {
            (waited, next_step) = (Duration::ZERO, length + STEP_BYTES);
        } else if waited > STEP_TIME && length > SMALL_BYTES && WAITING.load(Relaxed) > 0 {
            return Err(Fault::unavailable("the body came too slowly while others waited for memory").into());
        }
    }
}
