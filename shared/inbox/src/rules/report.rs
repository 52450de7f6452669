//! Taking in whasp's report that a message was sent, or has failed.

use std::sync::Arc;

use super::{Action, Changes, Context, Job, Note, State, Step, TurnChange, Verdict, filing, quiet, ticket};
use crate::model::{Erasure, Filed, Outcome, Record, Report, Standing};
use crate::time::Time;
use crate::transcript::{Matched, Transcript};

pub(super) fn note(
    state: &State,
    job: &Job,
    report: &Report,
    transcript: &Transcript,
    erasure: &Erasure,
    cx: &Context,
) -> Step {
    let Some(event) = state.event() else { return Action::Restart.into() };
    let (mut chat, mut transcript) = (state.chat.clone(), transcript.clone());
    let matched = transcript.apply(report);
    if matches!(matched, Matched::Added(_)) && erasure.covers(&report.line) {
        return Changes { events: vec![event.erased(cx.expiry())], ..Changes::default() }
            .then(Verdict::Delete);
    }

    // If the handler wants the event too, it goes on to its turn.
    let event = Record { noted: true, ..event.clone() };
    let (mut changes, action) = match job.wanted {
        true => (Changes { events: vec![event.clone()], ..Changes::default() }, Action::Restart),
        false => (ticket::skip(&event, cx), Verdict::Delete.into()),
    };
    changes.notes.insert(0, Note::Seen);
    match matched {
        Matched::Known => return changes.then(action),
        Matched::Added(index) => {
            let mut turn = transcript.turns[index].turn.clone();
            filing::remember(&mut chat, &mut turn);
            let standing =
                if job.wanted { Standing::Queued } else { Standing::Done(Outcome::Silent, cx.expiry()) };
            let put = filing::put(state, turn, standing);
            changes.events = put.events.into_iter().map(|record| Record { noted: true, ..record }).collect();
            changes.turn = put.turn;
            let wrote_at = (!report.line.failed).then(|| report.written_at());
            changes.notes.extend(wrote_at.and_then(|at| quiet::person_wrote(&mut chat, at, cx)));
        }
        Matched::Changed(index) => {
            let Filed { turn, standing } = Arc::make_mut(&mut transcript.turns[index]);
            if let Standing::Done(outcome, expires_at) = standing {
                if let (Outcome::Replied, Some(undelivered)) = (&outcome, turn.undelivered()) {
                    *outcome = undelivered;
                    changes.notes.push(Note::Undelivered(turn.id.clone()));
                }
                // A person's message from format 1 has had no turn until now.
                *expires_at = if *expires_at == Time::default() { cx.expiry() } else { *expires_at };
            }
            chat.credit(turn);
            if report.line.failed {
                chat.note_waiting(turn, standing);
            }
            changes.turn = Some(TurnChange::Put(transcript.turns[index].clone()));
            transcript.take_back_failed(&mut chat);
        }
    }
    Changes { chat: Some(chat), ..changes }.then(action)
}
