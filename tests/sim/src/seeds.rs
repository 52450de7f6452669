//! Running many seeds, on every core.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

/// A run in which one of these never happened has shown nothing about it.
const MUST_HAPPEN: &[&str] = &[
    "crashes",
    "failed calls",
    "late writes",
    "lost answers",
    "stalls",
    "throttles",
    "warm invocations",
    "restarts of serve",
    "damaged events",
    "bursts",
    "deaths by crash",
    "deaths by failure",
    "replays",
    "sends stopped by their key",
    "chats erased",
    "turns erased",
    "dismissals",
    "echoes",
    "failed replies",
    "messages by a person",
    "histories",
    "full histories",
    "histories with a person",
    "turns with newer",
    "turns left overtaken",
    "unanswered turns",
    "turns answered later",
    "outages",
    "stranded turns",
    "turns that came back",
    "turns put behind a stranded one",
    "probes",
    "gentle outages caught up",
    "folds",
    "folds of a stored draft",
    "drafts sent after three folds",
    "states read",
    "handoffs",
    "pauses",
    "replies held back",
    "says",
    "loops stopped by their count",
    "loops stopped by their text",
];

/// How often each thing happened, or the first seed that broke a promise.
pub fn run_seeds(seeds: Range<u64>) -> Result<BTreeMap<&'static str, u64>, String> {
    let (next, totals) = (AtomicU64::new(seeds.start), Mutex::new(Ok(BTreeMap::new())));
    let work = || {
        while let seed = next.fetch_add(1, Relaxed)
            && seed < seeds.end
        {
            let outcome = std::panic::catch_unwind(|| crate::run(seed));
            let mut totals = totals.lock();
            match (&mut *totals, outcome) {
                (Err(_), _) => return,
                (Ok(totals), Ok(outcome)) if outcome.broken.is_empty() => {
                    outcome
                        .counts
                        .into_iter()
                        .for_each(|(what, times)| *totals.entry(what).or_default() += times);
                }
                (_, outcome) => {
                    let how = outcome
                        .map_or("a panic".into(), |it| it.broken[..it.broken.len().min(3)].join("\n  "));
                    *totals = Err(format!("seed {seed}: {how}\n  again: make sim SEEDS=1 FIRST={seed}"));
                }
            }
        }
    };
    std::thread::scope(|threads| {
        for _ in 0..std::thread::available_parallelism().map_or(1, Into::into) {
            threads.spawn(work);
        }
    });
    let totals = totals.into_inner()?;
    match MUST_HAPPEN.iter().find(|what| !totals.contains_key(*what)) {
        Some(what) if seeds.end - seeds.start >= 2000 => Err(format!("no seed had any {what}")),
        _ => Ok(totals),
    }
}
