//! The cache in front of Secrets Manager.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::sleep;
use whasp_inbox_core::backend::Fault;
use whasp_inbox_core::settings::Cached;

#[tokio::test(start_paused = true)]
async fn a_secret_is_refetched_when_old_or_invalidated_but_never_within_the_gap() {
    // The value, if it can be fetched, and the number of fetches.
    let source = Arc::new(Mutex::new((None, 0)));
    let remote = source.clone();
    let cached = Cached::new(Duration::from_secs(10), move || {
        let mut remote = remote.lock();
        remote.1 += 1;
        std::future::ready(remote.0.ok_or_else(|| Fault::unavailable("down")))
    });
    let steps = [
        // Seconds later, the remote value, whether it is invalidated, what we get, the fetches so far.
        (0, None, false, None, 1),
        (9, Some("a"), true, None, 1),
        (1, Some("a"), false, Some("a"), 2),
        (9, Some("b"), true, Some("a"), 2),
        (1, Some("b"), false, Some("b"), 3),
        (119, Some("c"), false, Some("b"), 3),
        (1, None, false, Some("b"), 4),
        (10, Some("c"), false, Some("c"), 5),
    ];
    for (seconds, remote, invalidated, expected, fetches) in steps {
        sleep(Duration::from_secs(seconds)).await;
        source.lock().0 = remote;
        if invalidated {
            cached.invalidate().await;
        }
        assert_eq!(cached.get().await.ok().map(|value| *value), expected);
        assert_eq!(source.lock().1, fetches);
    }
}
