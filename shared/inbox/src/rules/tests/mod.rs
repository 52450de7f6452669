//! The rules, row by row: a state and an input, and the step that must follow.
//!
//! A step is compared as one line: the action, and then each thing that it writes and notes.

mod attempts;
mod backlogs;
mod bursts;
mod drafts;
mod orders;
mod outages;
mod pauses;
mod reports;
mod tickets;

use std::time::Duration;

use serde_json::json;

use super::{
    Action, Ahead, Changes, Context, Input, Invocation, Job, Need, Note, State, Step, TurnChange, decide,
};
use crate::event::{Event, MESSAGE_RECEIVED};
use crate::failure::Failure;
use crate::handler::Answer;
use crate::ids::{EventId, GroupId};
use crate::model::{
    AgentState, Attempt, Backlog, Burst, Chat, Delivery, Fate, Filed, Holder, Phase, Record, ReplyPart,
    Service, Stage, Standing, StoredTurn,
};
use crate::ports::Version;
use crate::reply::Reply;
use crate::settings::{Settings, Source};
use crate::ticket::Issuer;
use crate::time::Time;

const US: Version = Version(7);
const WEEK: f64 = 7.0 * 86_400.0;

/// Seconds from now.
fn at(seconds: f64) -> Time {
    Time(1_000_000_000_000 + (seconds * 1e6) as i64)
}

fn seconds(time: Time) -> f64 {
    (time.0 - at(0.0).0) as f64 / 1e6
}

fn id(id: &str) -> EventId {
    EventId::new(id)
}

fn holder(ticket: &str, message: &str) -> Option<Holder> {
    Some(Holder { ticket: ticket.into(), message: message.into() })
}

fn event(name: &str, kind: &str, arrival: f64) -> Record {
    let body =
        json!({"type": kind, "data": {"message": {"chat": "c", "text": name, "id": format!("m{name}")}}})
            .to_string();
    Record::new(id(name), body.clone().into(), Event::parse(body.as_bytes()).ok().as_ref(), at(arrival))
}

fn message(name: &str, arrival: f64) -> Record {
    event(name, MESSAGE_RECEIVED, arrival)
}

/// A turn of these events, formed a minute ago, whose latest attempt began just now.
fn turn(events: &str, used: u32) -> StoredTurn {
    let mut ids = events.split(' ').map(id);
    let attempts = vec![Attempt { at: at(0.0), error: None }; used as usize];
    StoredTurn { used, attempts, ..StoredTurn::new(ids.next().unwrap(), ids.collect(), at(-60.0)) }
}

fn replying(turn: StoredTurn, parts: &[Delivery]) -> StoredTurn {
    let part = |delivery: &Delivery| ReplyPart {
        text: "hi".into(),
        delivery: delivery.clone(),
        ..ReplyPart::default()
    };
    StoredTurn { reply: parts.iter().map(part).collect(), ..turn }
}

/// A ticket for the waiting message `a`, which arrived a minute ago, in an idle chat on AWS.
#[derive(Clone)]
struct Given {
    state: State,
    job: Job,
    cx: Context,
}

fn given() -> Given {
    let chat = Chat { version: Version(1), summarized: true, ..Chat::default() };
    let mut state = State::new(GroupId::of_chat("c"), chat, id("a"));
    state.add(vec![message("a", -60.0)]);
    state.trouble = Some(Default::default());
    let invocation = Some(Invocation { last_start: at(0.0), end: at(100.0) });
    let job = Job {
        by: Issuer::Ingress,
        holder: holder("t", "m").unwrap(),
        receipt: "r".into(),
        worker: US,
        wanted: true,
        wants_echoes: true,
        invocation,
    };
    let timing = Settings::read(&Source(&|_| None)).unwrap().timing;
    Given { state, job, cx: Context { now: at(0.0), timing, random: 0.0 } }
}

impl Given {
    fn and(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn chat(self, change: impl FnOnce(&mut Chat)) -> Self {
        self.and(|it| change(&mut it.state.chat))
    }

    fn with(self, record: Record) -> Self {
        self.and(|it| it.state.add(vec![record]))
    }

    fn fate(self, name: &str, fate: Fate) -> Self {
        let record = self.state.events.get(&id(name)).cloned().unwrap_or_else(|| message(name, -60.0));
        self.with(Record { fate, ..record })
    }

    fn having(self, turn: &StoredTurn) -> Self {
        let missing: Vec<_> =
            turn.events().filter(|id| !self.state.events.contains_key(id)).cloned().collect();
        missing.iter().fold(self, |it, id| it.with(message(id.as_str(), -60.0)))
    }

    fn running(self, turn: StoredTurn, worker: Version, lease: f64) -> Self {
        self.having(&turn).chat(|chat| chat.phase = Phase::Running { turn, lease_until: at(lease), worker })
    }

    fn backing_off(self, turn: StoredTurn, until: f64) -> Self {
        self.having(&turn)
            .chat(|chat| chat.phase = Phase::BackingOff { turn, until: at(until), receipt: "r".into() })
    }

    fn filed(self, turn: StoredTurn, standing: Standing) -> Self {
        let fate = match standing {
            Standing::Dead => Fate::Dead(turn.id.clone()),
            Standing::Done(_, expires_at) => Fate::Done { turn: Some(turn.id.clone()), expires_at },
            _ => Fate::Queued(turn.id.clone()),
        };
        let it = turn.events().fold(self, |it, id| it.fate(id.as_str(), fate.clone()));
        it.and(|it| it.state.filed = Some(Filed { turn, standing }))
    }

    fn ahead(self, has_message: bool, person_wrote_at: Option<f64>) -> Self {
        let ahead = Ahead { has_message, person_wrote_at: person_wrote_at.map(at), agent_state: None };
        self.and(|it| it.state.ahead = Some(ahead))
    }

    /// With a backlog of these turns, formed an hour ago and a second apart, and of these messages.
    fn stranded(self, stage: Stage, turns: &[&str], held: &[&str]) -> Self {
        let turns =
            turns.iter().zip(0..).map(|(name, place)| (at(f64::from(place) - 3600.0), id(name))).collect();
        let (service, failed_at, since, tried_at) = (Service::Agent, at(-50.0), at(-70.0), at(-50.0));
        let events: Vec<_> = held.iter().map(|name| id(name)).collect();
        self.chat(|chat| {
            chat.backlog = Some(Backlog { turns, stage, service, failed_at, since, tried_at });
            chat.burst = (!events.is_empty()).then_some(Burst { events, opened_at: at(-50.0) });
        })
    }

    fn paused(self) -> Self {
        self.chat(|chat| chat.pause(crate::model::PauseCause::Operator, at(-1.0), at(9.0)))
    }

    fn in_serve(self) -> Self {
        self.and(|it| it.job.invocation = None)
    }

    fn too_late(self) -> Self {
        self.and(|it| it.job.invocation = Some(Invocation { last_start: at(-0.001), end: at(80.0) }))
    }

    fn step(&self, input: Input) -> Step {
        decide(&self.state, &self.job, &input, &self.cx)
    }

    #[track_caller]
    fn gives(&self, input: Input, expected: &str) -> Changes {
        let Step { changes, action } = self.step(input);
        let action = match action {
            Action::End(verdict) => format!("{verdict:?}"),
            Action::Look { since } => format!("look since {}", seconds(since)),
            Action::Prepare(turn) => format!("prepare {}", describe_turn(&turn)),
            Action::Ask { attempt, until } => format!("ask {attempt} until {}", seconds(until)),
            Action::Send { index, throttled, until } => {
                format!("send {index} after {throttled:?} until {}", seconds(until))
            }
            Action::Read(Need::Ahead { since, message, person, agent_state }) => {
                let parts = [(message, " message"), (person, " person"), (agent_state, " state")];
                let parts: String = parts.iter().filter_map(|(is, name)| is.then_some(*name)).collect();
                format!("read{parts} since {}", seconds(since))
            }
            other => format!("{other:?}"),
        };
        assert_eq!([action, describe(&changes)].join("; ").trim_end_matches("; "), expected);
        changes
    }
}

const SENDING: Delivery = Delivery::Sending { again: false };
const SENT: Delivery = Delivery::Sent(Time(1));

fn prepared(turn: StoredTurn) -> Input {
    Input::Prepared { turn, transcript: None, agent_state: None }
}

fn ours(turn: StoredTurn) -> Given {
    given().running(turn, US, 100.0)
}

fn says(texts: &[&str]) -> Input {
    Input::Answered(Ok(Answer::Reply(Reply(texts.iter().map(|text| text.to_string()).collect()))))
}

fn fails(failure: Failure) -> Input {
    Input::Answered(Err(failure))
}

fn answers(reply: Reply) -> Input {
    Input::Answered(Ok(Answer::Reply(reply)))
}

fn describe_turn(turn: &StoredTurn) -> String {
    let events: Vec<_> = turn.events().map(EventId::as_str).collect();
    let parts = turn.reply.iter().map(|part| match &part.delivery {
        Delivery::Sending { again: true } => " resending".into(),
        other => format!(" {}", word(other)),
    });
    format!("{}#{}{}", events.join("+"), turn.used, parts.collect::<String>())
}

/// The name of a variant, in lower case.
fn word(value: &impl std::fmt::Debug) -> String {
    format!("{value:?}").split([' ', '(']).next().unwrap().to_lowercase()
}

fn describe(changes: &Changes) -> String {
    let chat = changes.chat.iter().map(|chat| match &chat.phase {
        Phase::Idle if chat.burst.is_some() => {
            format!("gathering {}", chat.gathered().iter().map(EventId::as_str).collect::<Vec<_>>().join("+"))
        }
        Phase::Idle => "idle".into(),
        Phase::Running { turn, lease_until, .. } => {
            format!("running {} to {}", describe_turn(turn), seconds(*lease_until))
        }
        Phase::BackingOff { turn, until, .. } => {
            format!("backing off {} to {}", describe_turn(turn), seconds(*until))
        }
    });
    let events = changes.events.iter().map(|record| format!("{} {}", record.id, word(&record.fate)));
    let turn = changes.turn.iter().map(|change| match change {
        TurnChange::Put(filed) => {
            let standing = filed
                .standing
                .outcome()
                .map_or_else(|| word(&filed.standing), |outcome| outcome.as_str().into());
            format!("{} is {standing}", describe_turn(&filed.turn))
        }
        TurnChange::Delete(_) => format!("{} is removed", change.id()),
    });
    let state = changes.agent_state.iter().map(|state| format!("state {}", state.value()));
    let notes = changes.notes.iter().map(|note: &Note| format!("log {}", word(note)));
    chat.chain(events).chain(turn).chain(state).chain(notes).collect::<Vec<_>>().join(", ")
}

/// The turn that the changes file.
fn filed(changes: &Changes) -> &Filed {
    match &changes.turn {
        Some(TurnChange::Put(filed)) => filed,
        other => panic!("no turn is filed, but {other:?}"),
    }
}

fn chat(changes: &Changes) -> &Chat {
    changes.chat.as_ref().unwrap()
}

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}
