//! Why an attempt failed, and what follows.

use std::fmt;
use std::time::Duration;

/// The class of a call to the agent that got no answer. It is also unavailable if it got no connection.
pub const AGENT_UNREACHABLE: &str = "agent unreachable";

/// A failed attempt. `?` makes one from any error, to be retried.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// The kind of failure. Only this is logged, since a detail may quote a customer.
    pub class: &'static str,
    /// What went wrong, kept on the record for `show`.
    pub detail: String,
    /// What happens to the turn.
    pub next: Next,
    /// Whether it shows that nothing looked at the turn's content. See [`Failure::unavailable`].
    pub is_unavailable: bool,
}

/// What follows a failed attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Another attempt if any is left, after the usual wait or this one, whichever is longer.
    Retry(Duration),
    /// The turn is dead at once.
    GiveUp,
}

impl Failure {
    /// Try again after the usual wait.
    pub fn retry(detail: impl fmt::Display) -> Self {
        Self::retry_after(Duration::ZERO, detail)
    }

    /// Try again after at least `wait`, which counts for 15 minutes at most.
    pub fn retry_after(wait: Duration, detail: impl fmt::Display) -> Self {
        Self {
            class: "handler error",
            detail: detail.to_string(),
            next: Next::Retry(wait),
            is_unavailable: false,
        }
    }

    /// Try again: something that every turn needs is down, and this turn is not to blame. If all six
    /// attempts fail so, the turn comes back by itself when the outage is over.
    pub fn unavailable(detail: impl fmt::Display) -> Self {
        Self { is_unavailable: true, ..Self::retry(detail) }
    }

    /// Fail for good: the turn is dead until an operator retries it.
    pub fn give_up(detail: impl fmt::Display) -> Self {
        Self { next: Next::GiveUp, ..Self::retry(detail) }
    }

    /// Names the kind of failure for the log.
    #[must_use]
    pub fn class(self, class: &'static str) -> Self {
        Self { class, ..self }
    }
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        let causes = std::iter::successors(error.source(), |cause| cause.source());
        Self::retry(causes.fold(error.to_string(), |all, cause| format!("{all}: {cause}")))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.class, self.detail)
    }
}
