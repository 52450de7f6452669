//! What happens next: a pure function of the stored state, the input and the time.
//!
//! The worker reads the [`State`], calls [`decide`], writes the step's changes and then does its
//! action, whose result is the next input. If a write fails or its answer is lost, the worker reads
//! again and decides again, so every rule can be applied twice.
//!
//! ```text
//!             ticket               failure, or the lease runs out
//!    Idle ──────────────▶ Running ───────────────────────────────▶ BackingOff
//!     ▲                    │   ▲                ticket, once due       │
//!     └────────────────────┘   └───────────────────────────────────────┘
//!      the turn is filed, as done or dead
//! ```
//!
//! A chat may also be paused (`quiet`), or have a backlog that waits out an outage (`backlog`).

mod attempt;
pub(crate) mod backlog;
mod burst;
mod failing;
mod filing;
pub(crate) mod orders;
mod outage;
mod quiet;
mod report;
mod sending;
mod state;
mod step;
#[cfg(test)]
mod tests;
mod ticket;

pub(crate) use self::burst::MAX_EVENTS as MAX_BURST_EVENTS;
pub use self::orders::LeftAlone;
pub(crate) use self::state::{Ahead, Context, Invocation, Job, State};
pub use self::step::Verdict;
pub(crate) use self::step::{Action, Changes, Input, Need, Note, Step, TurnChange};

/// The next step for a ticket.
pub(crate) fn decide(state: &State, job: &Job, input: &Input, cx: &Context) -> Step {
    match (input, state.turn_leased_to(job)) {
        (Input::Looked { next }, _) => burst::looked(state, job, next.as_ref(), cx),
        (Input::Report { report, transcript, erasure }, _) => {
            report::note(state, job, report, transcript, erasure, cx)
        }
        (Input::Prepared { turn, transcript, agent_state }, _) => {
            attempt::begin(state, job, turn, transcript.as_ref(), agent_state.as_ref(), cx)
        }
        (Input::Unreadable { turn, event, failure }, _) => {
            attempt::unreadable(state, job, turn, event, failure, cx)
        }
        (Input::Answered(answer), Some(turn)) => {
            outage::watching(state, turn, input, cx, || attempt::answered(state, job, turn, answer, cx))
        }
        (Input::Sent { index, throttled, result }, Some(turn)) => {
            let sent = || sending::sent(state, job, turn, *index, *throttled, result, cx);
            outage::watching(state, turn, input, cx, sent)
        }
        (Input::Slept { throttled }, Some(turn)) => sending::slept(state, job, turn, *throttled, cx),
        // A worker that has lost its lease, to `erase` or to another worker, has only its ticket left.
        (Input::Ticket | Input::Answered(_) | Input::Sent { .. } | Input::Slept { .. }, _) => {
            ticket::arrived(state, job, cx)
        }
    }
}
