//! A secret that is fetched from elsewhere and can change while we run.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::ports::Fault;

/// How long a value is used unless it is invalidated.
const MAX_AGE: Duration = Duration::from_secs(120);

type Fetch<T> = Box<dyn Fn() -> BoxFuture<'static, Result<T, Fault>> + Send + Sync>;

/// A value that is fetched again every two minutes, and sooner when it seems to be wrong.
/// A failed fetch keeps the last good value.
pub struct Cached<T> {
    fetch: Fetch<T>,
    gap: Duration,
    state: Mutex<State<T>>,
}

struct State<T> {
    value: Result<Arc<T>, Fault>,
    fetched: Option<Instant>,
    invalidated: bool,
}

impl<T: Send + Sync + 'static> Cached<T> {
    /// Calls `fetch` at most once in `gap`, however often the value is invalidated.
    pub fn new<F>(gap: Duration, fetch: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<T, Fault>> + Send + 'static,
    {
        let value = Err(Fault::unavailable("the secret was not fetched in time"));
        Self {
            fetch: Box::new(move || Box::pin(fetch())),
            gap,
            state: Mutex::new(State { value, fetched: None, invalidated: false }),
        }
    }

    /// A value that never changes.
    pub fn fixed(value: T) -> Self
    where
        T: Clone,
    {
        Self::new(Duration::ZERO, move || std::future::ready(Ok(value.clone())))
    }

    /// The value, fetched first if that is due.
    pub async fn get(&self) -> Result<Arc<T>, Fault> {
        let mut state = self.state.lock().await;
        let max_age = if state.invalidated || state.value.is_err() { self.gap } else { MAX_AGE };
        if state.fetched.is_none_or(|at| at.elapsed() >= max_age) {
            // Noted first, so that a fetch which is cut short still counts against the gap.
            state.fetched = Some(Instant::now());
            let fetched = (self.fetch)().await;
            state.invalidated = fetched.is_err();
            match fetched {
                Err(fault) if state.value.is_ok() => {
                    tracing::warn!(cause = %fault, "keeping the cached secret");
                }
                fetched => state.value = fetched.map(Arc::new),
            }
        }
        state.value.clone()
    }

    /// Says that the value did not work, so that [`get`](Self::get) fetches as soon as it may.
    pub async fn invalidate(&self) {
        self.state.lock().await.invalidated = true;
    }
}

impl<T> std::fmt::Debug for Cached<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Cached(hidden)")
    }
}
