//! How many turns `serve` puts to its agent at once, found from how the agent answers.
//!
//! A turn needs a slot to start, and gives it back once the agent has answered. The number of slots
//! grows quickly while they are all in use and the answers keep coming as fast. It falls on a refusal,
//! a timeout or rising latency.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use crate::local_queue::LocalQueue;
use crate::ticket::Received;

/// The slots after a quiet spell. So few calls at once also show the agent's latency with no queue.
const LIGHT: usize = 16;
/// At most so many turns are on their way to their first call. A turn takes the most memory then, and
/// more at once would only wait for the same processors and disk.
const MAX_STARTING: usize = 64;
/// An answer adds up to this many slots, so their number can grow ninefold in the time of one call.
const MAX_GAIN: f64 = 8.0;
/// How often the gain is halved by a failure, and by rising latency. It doubles in the time of each call.
/// A refusal costs its turn an attempt, so the next is not risked for some time.
const AFTER_FAILURE: f64 = 14.0;
const AFTER_LATENCY: f64 = 5.0;
/// Latency is rising once it is twice the light one, and this much more.
const JITTER: f64 = 0.05;
/// With no answer for at least this long, the calls in hand may be hanging.
const MIN_SILENCE: Duration = Duration::from_secs(1);

/// The slots of one process.
pub struct Capacity {
    window: Mutex<Window>,
    changed: Notify,
}

struct Window {
    ceiling: usize,
    timeout: Duration,
    limit: f64,
    /// The turns that are running, those of them that hold a slot, those that are with the agent, and
    /// those that have yet to make a call.
    turns: usize,
    held: usize,
    asking: usize,
    starting: usize,
    /// How many calls have ended, and how many of them with an answer.
    ended: usize,
    answers: usize,
    /// The number of the latest call to have been answered.
    last_answered: usize,
    /// First attempts, and retries.
    series: [Series; 2],
    /// The smoothed latency in seconds: of the calls begun under a light load, and of all.
    light: Option<f64>,
    recent: f64,
    /// When every slot was last seen in use. Only a call that has met that shows that there is room for more.
    full_at: Option<Instant>,
    /// When the gain was last cut, and how often it was halved.
    slowed: Option<(Instant, f64)>,
    /// When the agent last answered, or a turn was let past those that may be hanging.
    heard_at: Instant,
    /// Whether such a turn has yet to get as far as the agent.
    is_passing: bool,
    /// When a turn last ended.
    left_at: Instant,
}

/// Calls of one kind, numbered from 1.
#[derive(Default)]
struct Series {
    calls: usize,
    latest_at: Option<Instant>,
    /// The last two to have been refused.
    refused: [usize; 2],
}

/// One turn's place, until this is dropped.
pub struct Slot {
    capacity: Arc<Capacity>,
    is_held: bool,
    is_starting: bool,
    is_passing: bool,
    call: Option<Call>,
}

/// The window's counts when a call began.
struct Call {
    at: Instant,
    asking: usize,
    ended: usize,
    answers: usize,
    is_light: bool,
    is_retry: bool,
    /// Its number in its [`Series`].
    place: usize,
}

impl Call {
    /// Calls are numbered in the order in which they began.
    fn number(&self) -> usize {
        self.asking + self.ended + 1
    }
}

/// What a call has shown of the agent's load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Heard {
    Answer,
    Refusal,
    /// It got no connection.
    Absence,
    Timeout,
    Nothing,
}

impl Capacity {
    /// For at most `ceiling` turns at once, whose calls are given up after `timeout`.
    pub fn new(ceiling: usize, timeout: Duration) -> Arc<Self> {
        let window = Window {
            ceiling,
            timeout,
            limit: LIGHT as f64,
            turns: 0,
            held: 0,
            asking: 0,
            starting: 0,
            ended: 0,
            answers: 0,
            last_answered: 0,
            series: Default::default(),
            light: None,
            recent: 0.0,
            full_at: None,
            slowed: None,
            heard_at: Instant::now(),
            is_passing: false,
            left_at: Instant::now(),
        };
        Arc::new(Self { window: Mutex::new(window), changed: Notify::new() })
    }

    /// The next ticket that is due, once there is a slot for it. Nothing is lost if this is cancelled.
    ///
    /// Calls that hang look just like a slow agent's, so they earn no more slots. Instead, while there
    /// are no answers, the newest ticket is now and then let past. If its turn is answered, that does.
    pub async fn next(self: &Arc<Self>, queue: &LocalQueue) -> (Received, Slot) {
        loop {
            let (has_room, is_silent) = self.window.lock().room();
            let (message, is_passing) = match has_room {
                true => (Some(queue.next().await), false),
                false => (is_silent.then(|| queue.newest()).flatten(), true),
            };
            let Some(message) = message else {
                let _ = timeout(MIN_SILENCE / 4, self.changed.notified()).await;
                continue;
            };
            self.window.lock().take(is_passing);
            return (
                message,
                Slot { capacity: self.clone(), is_held: true, is_starting: true, is_passing, call: None },
            );
        }
    }

    /// Ends when no turn is running.
    pub async fn drained(&self) {
        while self.window.lock().turns > 0 {
            self.changed.notified().await;
        }
    }
}

impl Window {
    /// Whether a slot is free, and if not, whether a turn may be let past.
    fn room(&self) -> (bool, bool) {
        let may_run = self.turns < self.ceiling && self.starting < MAX_STARTING;
        let may_pass = !self.is_passing && self.heard_at.elapsed() > self.silence();
        (may_run && self.held < self.limit as usize, may_run && may_pass)
    }

    fn silence(&self) -> Duration {
        MIN_SILENCE.max(Duration::from_secs_f64(2.0 * self.light.unwrap_or_default()))
    }

    fn take(&mut self, is_passing: bool) {
        if self.turns == 0 && self.left_at.elapsed() > MIN_SILENCE {
            self.start_afresh();
        }
        (self.turns, self.held, self.starting) = (self.turns + 1, self.held + 1, self.starting + 1);
        self.is_passing |= is_passing;
    }

    fn start_afresh(&mut self) {
        (self.limit, self.slowed, self.heard_at) = (LIGHT as f64, None, Instant::now());
    }

    fn answered(&mut self, call: &Call) {
        let latency = call.at.elapsed().as_secs_f64().max(1e-3);
        let smooth = |mean: f64| mean + (latency - mean) / 16.0;
        self.recent = self.light.map_or(latency, |_| smooth(self.recent));
        let light = self.light.map_or(latency, |light| if call.is_light { smooth(light) } else { light });
        (self.light, self.answers, self.heard_at) = (Some(light), self.answers + 1, Instant::now());
        self.last_answered = self.last_answered.max(call.number());

        if self.recent > 2.0 * light + JITTER {
            self.limit = (self.limit - 0.5).max(self.limit.min(LIGHT as f64));
            self.slow(AFTER_LATENCY, latency);
        } else if self.full_at >= Some(call.at) {
            // Even an agent that is at its best rate now, and queues the rest, must answer in good time.
            // The earlier calls that this one has overtaken are in no such queue.
            let rate = (self.answers - call.answers) as f64 / latency;
            let overtaken = (call.asking + 1).saturating_sub(self.ended - call.ended);
            let good_time = (self.timeout.as_secs_f64() / 2.0).min((MAX_GAIN + 2.0) * light + JITTER);
            let safe = rate * good_time + overtaken as f64;
            let grown = self.limit.max(self.held as f64) + MAX_GAIN / self.halvings(latency).exp2();
            self.limit = grown.min(safe).min(self.ceiling as f64).max(self.limit);
        }
    }

    /// An agent that is full refuses call after call. One that refuses some customers does so only when
    /// their retries come together, so retries count only while there is nothing else to go by.
    fn refused(&mut self, call: &Call) {
        let refused = &mut self.series[usize::from(call.is_retry)].refused;
        let mut places = [refused[0], refused[1], call.place];
        *refused = [places[1], places[2]];
        places.sort_unstable();
        let has_firsts = self.series[0].latest_at.is_some_and(|at| at.elapsed() < self.silence());
        if places[0] > 0 && places[2] - places[0] == 2 && !(call.is_retry && has_firsts) {
            self.cut(self.asking.max(1));
        }
    }

    fn halvings(&self, latency: f64) -> f64 {
        self.slowed.map_or(0.0, |(at, halvings)| (halvings - at.elapsed().as_secs_f64() / latency).max(0.0))
    }

    fn slow(&mut self, halvings: f64, latency: f64) {
        self.slowed = Some((Instant::now(), self.halvings(latency).max(halvings)));
    }

    fn cut(&mut self, to: usize) {
        (self.limit, self.slowed) = (self.limit.min(to as f64), Some((Instant::now(), AFTER_FAILURE)));
    }
}

impl Slot {
    /// The turn has got as far as a call, to the agent or to whasp, or has to wait for the store.
    pub(crate) fn started(&mut self) {
        if std::mem::take(&mut self.is_starting) {
            let mut window = self.capacity.window.lock();
            if window.starting == MAX_STARTING {
                self.capacity.changed.notify_one();
            }
            window.starting -= 1;
        }
    }

    pub(crate) fn asking(&mut self, is_retry: bool) {
        self.started();
        let window = &mut *self.capacity.window.lock();
        let (at, is_passing) = (Instant::now(), std::mem::take(&mut self.is_passing));
        if is_passing {
            (window.is_passing, window.heard_at) = (false, at);
        }
        let series = &mut window.series[usize::from(is_retry)];
        (series.calls, series.latest_at) = (series.calls + 1, Some(at));
        let place = series.calls;
        let Window { asking, ended, answers, .. } = *window;
        self.call = Some(Call {
            at,
            asking,
            ended,
            answers,
            is_light: is_passing || asking < LIGHT,
            is_retry,
            place,
        });
        window.asking += 1;
        if window.held >= window.limit as usize {
            window.full_at = Some(at);
        }
    }

    /// Ends the call, and gives the slot back.
    pub(crate) fn heard(&mut self, heard: Heard) {
        let window = &mut *self.capacity.window.lock();
        if let Some(call) = self.call.take() {
            (window.asking, window.ended) = (window.asking - 1, window.ended + 1);
            match heard {
                Heard::Answer => window.answered(&call),
                // An agent that takes no call at all is down, and not full.
                Heard::Absence if window.asking == 0 => window.start_afresh(),
                Heard::Refusal | Heard::Absence => window.refused(&call),
                // One that a later call has overtaken was in no queue.
                Heard::Timeout if window.last_answered < call.number() => {
                    window.cut((call.asking / 2).max(2))
                }
                Heard::Timeout | Heard::Nothing => {}
            }
        }
        window.held -= usize::from(std::mem::take(&mut self.is_held));
        window.is_passing &= !std::mem::take(&mut self.is_passing);
        self.capacity.changed.notify_one();
    }

    /// whasp is throttling, or memory is short. More turns would only wait too, so this one holds a slot
    /// to its end.
    pub(crate) fn crowded(&mut self) {
        let window = &mut *self.capacity.window.lock();
        window.held += usize::from(!std::mem::replace(&mut self.is_held, true));
        window.cut(window.asking.max(LIGHT));
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut window = self.capacity.window.lock();
        (window.turns, window.left_at) = (window.turns - 1, Instant::now());
        drop(window);
        self.started();
        self.heard(Heard::Nothing);
    }
}

#[cfg(test)]
mod tests;
