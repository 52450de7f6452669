//! Agents of several kinds, on virtual time.

use std::collections::BTreeMap;

use tokio::sync::Semaphore;
use tokio::time::sleep;

use super::*;
use crate::ids::{EventId, GroupId};
use crate::ports::Queue;
use crate::rules::Verdict;
use crate::ticket::{Issuer, Ticket};
use crate::time::Time;

const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
struct Agent {
    slots: usize,
    /// Whether a call that finds no slot waits for one.
    queues: bool,
    /// A call takes between these many seconds. One in a chat named `hang…` never ends, and one in
    /// `blocked…` is refused. The first of a chat named `early…` gets no connection.
    seconds: [f64; 2],
}

#[derive(Default)]
struct Seen {
    /// For each chat: its failed calls, and when it was last answered.
    chats: BTreeMap<GroupId, (u32, Option<Instant>)>,
    timeouts: usize,
    most_at_once: usize,
}

struct Run {
    queue: Arc<LocalQueue>,
    seen: Arc<Mutex<Seen>>,
    began: Instant,
}

impl Run {
    fn start(agent: Agent, ceiling: usize) -> Self {
        fastrand::seed(1);
        let run = Self { queue: Arc::default(), seen: Arc::default(), began: Instant::now() };
        let (queue, seen, slots) =
            (run.queue.clone(), run.seen.clone(), Arc::new(Semaphore::new(agent.slots)));
        let capacity = Capacity::new(ceiling, TIMEOUT);
        tokio::spawn(async move {
            loop {
                let (message, slot) = capacity.next(&queue).await;
                tokio::spawn(turn(agent, slots.clone(), queue.clone(), seen.clone(), message, slot));
            }
        });
        run
    }

    async fn write(&self, name: &str, chats: usize, each: usize) {
        let ticket = Ticket { id: EventId::new("evt"), issued_at: Time(0), by: Issuer::Ingress };
        for number in 0..chats * each {
            self.queue.send(&GroupId::of_chat(&format!("{name}{}", number % chats)), &ticket).await.unwrap();
        }
    }

    /// The seconds until all is done.
    async fn finish(&self) -> f64 {
        while !self.queue.is_empty() {
            sleep(Duration::from_millis(20)).await;
        }
        self.began.elapsed().as_secs_f64()
    }
}

async fn turn(
    agent: Agent,
    slots: Arc<Semaphore>,
    queue: Arc<LocalQueue>,
    seen: Arc<Mutex<Seen>>,
    message: Received,
    mut slot: Slot,
) {
    let is_retry = seen.lock().chats.get(&message.group).is_some_and(|(failures, _)| *failures > 0);
    slot.asking(is_retry);
    let at_once = slot.capacity.window.lock().asking;
    let call = async {
        sleep(Duration::from_millis(1)).await;
        if message.group.as_str().starts_with("early") && !is_retry {
            return Heard::Absence;
        }
        let permit = if agent.queues { slots.acquire().await.ok() } else { slots.try_acquire().ok() };
        let Some(_permit) = permit.filter(|_| !message.group.as_str().starts_with("blocked")) else {
            return Heard::Refusal;
        };
        let [least, most] = if message.group.as_str().starts_with("hang") { [1e6; 2] } else { agent.seconds };
        sleep(Duration::from_secs_f64(least + (most - least) * fastrand::f64())).await;
        Heard::Answer
    };
    let heard = timeout(TIMEOUT, call).await.unwrap_or(Heard::Timeout);
    slot.heard(heard);
    let verdict = {
        let seen = &mut *seen.lock();
        seen.most_at_once = seen.most_at_once.max(at_once);
        seen.timeouts += usize::from(heard == Heard::Timeout);
        let (failures, answered_at) = seen.chats.entry(message.group.clone()).or_default();
        if heard == Heard::Answer {
            *answered_at = Some(Instant::now());
            Verdict::Delete
        } else {
            *failures += 1;
            if *failures == 6 {
                Verdict::Bury
            } else {
                Verdict::Retry(Duration::from_millis(25) * (1 << *failures))
            }
        }
    };
    queue.settle(&message, verdict).await;
}

#[tokio::test(start_paused = true)]
async fn an_agent_with_room_soon_gets_all_that_the_ceiling_allows() {
    for (seconds, within) in [([3.0, 3.0], 34.0), ([1.0, 9.0], 70.0), ([20.0, 20.0], 320.0)] {
        let run = Run::start(Agent { slots: 100_000, queues: true, seconds }, 500);
        run.write("chat", 1000, 4).await;
        let took = run.finish().await;
        assert!(took < within, "{seconds:?}: {took}");
        assert_eq!(run.seen.lock().most_at_once, 500, "{seconds:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_small_agent_works_near_its_best_rate_whether_it_refuses_or_queues() {
    for queues in [false, true] {
        for (slots, seconds) in
            [(10, [0.1, 0.1]), (10, [3.0, 3.0]), (10, [1.0, 9.0]), (3, [2.0, 2.0]), (60, [3.0, 3.0])]
        {
            let (run, chats) = (Run::start(Agent { slots, queues, seconds }, 5000), 100 * slots);
            run.write("chat", chats, 1).await;
            let (took, best) = (run.finish().await, 100.0 * (seconds[0] + seconds[1]) / 2.0);
            let seen = run.seen.lock();
            let failures = seen.chats.values().map(|(failures, _)| *failures);
            let case = format!("{slots} slots, {seconds:?} s, queues: {queues}");
            assert!(took < 1.15 * best, "{case}: {took} s");
            assert!(seen.timeouts == 0 && failures.max() <= Some(3), "{case}");
            assert!(seen.most_at_once <= 16 * slots, "{case}: {}", seen.most_at_once);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn turns_that_hang_keep_a_later_one_waiting_for_seconds_at_most() {
    for after in [0, 5, 61, 75, 200] {
        let run = Run::start(Agent { slots: 100_000, queues: true, seconds: [3.0, 3.0] }, 5000);
        run.write("hang", 200, 1).await;
        sleep(Duration::from_secs(after) + Duration::from_millis(10)).await;
        for name in ["first", "second", "third"] {
            run.write(name, 1, 1).await;
            sleep(Duration::from_secs(12)).await;
            assert!(
                run.seen.lock().chats.contains_key(&GroupId::of_chat(&format!("{name}0"))),
                "{after} {name}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn chats_that_are_refused_or_hang_do_not_slow_the_others() {
    for name in ["blocked", "hang"] {
        let run = Run::start(Agent { slots: 100_000, queues: true, seconds: [1.0, 1.0] }, 5000);
        for second in 0..100 {
            for tenth in 0..5 {
                run.write(&format!("chat{second}-{tenth}-"), 9, 1).await;
                sleep(Duration::from_millis(1)).await;
                run.write(&format!("{name}{second}-{tenth}-"), 1, 1).await;
            }
            sleep(Duration::from_secs(1)).await;
        }
        sleep(Duration::from_secs(3)).await;
        let answered = run.seen.lock().chats.values().filter(|(_, at)| at.is_some()).count();
        assert_eq!(answered, 4500, "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_agent_that_has_been_down_for_a_moment_is_not_taken_for_a_small_one() {
    let run = Run::start(Agent { slots: 100_000, queues: true, seconds: [3.0, 3.0] }, 5000);
    run.write("early", 100, 1).await;
    let took = run.finish().await;
    assert!(took < 7.0, "{took}");
}

#[tokio::test(start_paused = true)]
async fn only_so_many_turns_are_on_their_way_to_a_call() {
    let (capacity, queue) = (Capacity::new(5000, TIMEOUT), Arc::new(LocalQueue::default()));
    Run { queue: queue.clone(), seen: Arc::default(), began: Instant::now() }.write("chat", 100, 1).await;
    capacity.window.lock().limit = 100.0;
    let mut slots = Vec::new();
    let mut take_all = async || {
        while let Ok((_, slot)) = timeout(Duration::from_millis(100), capacity.next(&queue)).await {
            slots.push(slot);
        }
        slots.iter_mut().take(2).for_each(|slot| slot.asking(false));
        std::mem::take(&mut slots)
    };
    let mut first = take_all().await;
    assert_eq!(first.len(), MAX_STARTING);
    first.pop();
    assert_eq!(take_all().await.len(), 3, "for the two that are with the agent, and the one that has ended");
}

#[tokio::test(start_paused = true)]
async fn no_more_turns_start_once_one_finds_memory_short_or_whasp_throttling() {
    let (capacity, queue) = (Capacity::new(5000, TIMEOUT), Arc::new(LocalQueue::default()));
    Run { queue: queue.clone(), seen: Arc::default(), began: Instant::now() }.write("chat", 100, 1).await;
    capacity.window.lock().limit = 100.0;
    let next = async || timeout(Duration::from_millis(100), capacity.next(&queue)).await.ok();
    let mut slots = Vec::new();
    for _ in 0..30 {
        slots.push(next().await.unwrap().1);
    }
    slots.iter_mut().for_each(|slot| slot.asking(false));
    next().await.unwrap().1.crowded();
    assert!(next().await.is_none());
    slots.pop();
    assert!(next().await.is_some(), "in the place of the one that has ended");
}
