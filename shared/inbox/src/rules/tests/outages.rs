//! Which deaths are an outage's, and what a probe's result means.

use super::*;
use crate::model::{Evidence, Trouble};
use crate::ports::Unsent;

const DEAD: &str = "Bury; idle, a dead, a#6 is dead, log dead";
const STRANDED: &str = "Bury; idle, a dead, a#6 is dead, log dead, log stranded";
const DAY: f64 = 86_400.0;

/// In its sixth attempt. The others began at -50, -40 and so on.
fn last(evidence: Evidence) -> StoredTurn {
    let attempts = (-5..=0).map(|tens| Attempt { at: at(f64::from(tens) * 10.0), error: None }).collect();
    StoredTurn { evidence, attempts, ..turn("a", 6) }
}

fn returned(evidence: Evidence) -> StoredTurn {
    StoredTurn { stranded_at: Some(at(-99.0)), ..last(evidence) }
}

fn group(name: &str) -> GroupId {
    GroupId::of_chat(name)
}

impl Given {
    fn trouble(self, change: impl FnOnce(&mut Trouble)) -> Self {
        self.and(|it| change(it.state.trouble.as_mut().unwrap()))
    }

    fn after_deaths(self, chats: &[&str], when: f64) -> Self {
        self.trouble(|it| {
            chats.iter().for_each(|chat| _ = it.died(&id(chat), Some(&group(chat)), at(when), Time(0)))
        })
    }

    fn after_failures(self, chats: &[&str], when: f64) -> Self {
        self.trouble(|it| {
            chats.iter().for_each(|chat| it.failed(Service::Agent, Some(&group(chat)), at(when)))
        })
    }

    fn after_success(self, when: f64) -> Self {
        self.after_failures(&["x"], when).trouble(|it| it.worked(Service::Agent, at(when)))
    }
}

#[test]
fn a_turn_that_nothing_has_looked_at_is_stranded() {
    let unreached = || ours(last(Evidence::Unreached));
    let rows = [
        (unreached(), STRANDED),
        (unreached().after_success(-1.0), STRANDED),
        (ours(last(Evidence::None)), STRANDED),
        (ours(last(Evidence::Reached)), DEAD),
        (unreached().and(|it| it.cx.timing.retry_for = secs(0)), DEAD),
        (unreached().chat(|chat| chat.answered_until = at(-59.0)), DEAD),
        (unreached().paused(), DEAD),
        (unreached().with(event("a", "reaction.received", 0.0)), DEAD),
        (unreached().and(|it| it.state.group = GroupId::of_event(&id("a"))), DEAD),
        (unreached().and(|it| it.state.trouble = None), "Read(Trouble)"),
        // One that has come back is poison if others have succeeded since its second attempt.
        (ours(returned(Evidence::Unreached)).after_success(-40.0), STRANDED),
        (ours(returned(Evidence::Unreached)).after_success(-39.0), DEAD),
        (ours(StoredTurn { stranded_at: Some(at(-DAY)), ..last(Evidence::Unreached) }), DEAD),
    ];
    for (given, expected) in rows {
        let changes = given.gives(fails(Failure::unavailable("down")), expected);
        assert_eq!(changes.trouble.is_some_and(|it| it.stranded_at.is_some()), expected == STRANDED);
    }
    unreached().gives(fails(Failure::retry("500")), DEAD);
    assert!(unreached().gives(fails(Failure::give_up("no")), DEAD).trouble.is_none());
    // Crashes alone are the turn's own doing.
    let crashed = |evidence| given().running(last(evidence), Version(9), 0.0);
    crashed(Evidence::None).gives(Input::Ticket, &DEAD.replace("Bury", "Restart"));
    crashed(Evidence::Unreached).gives(Input::Ticket, &STRANDED.replace("Bury", "Restart"));

    let unsent =
        Input::Sent { index: 0, throttled: secs(0), result: Err(Unsent::Refused(Failure::retry("401"))) };
    let changes = ours(replying(last(Evidence::Reached), &[SENDING]))
        .gives(unsent, &STRANDED.replace("a#6", "a#6 unsent"));
    let Backlog { turns, stage, service, failed_at, since, .. } = chat(&changes).backlog.clone().unwrap();
    assert_eq!((turns, stage, service), (vec![(at(-60.0), id("a"))], Stage::Waiting, Service::Whasp));
    assert_eq!([failed_at, since, filed(&changes).turn.stranded_at.unwrap()], [at(0.0); 3]);

    let behind = |turns| {
        unreached().stranded(Stage::Released, turns, &["b"]).step(fails(Failure::unavailable(""))).changes
    };
    let since_and_turns =
        |turns| chat(&behind(turns)).backlog.as_ref().map(|it| (seconds(it.since), it.turns.len()));
    assert_eq!([since_and_turns(&["x"]), since_and_turns(&[])], [Some((-70.0, 2)), Some((0.0, 1))]);
    let late = unreached().stranded(Stage::Released, &["x"], &[]).and(|it| it.cx.timing.retry_for = secs(70));
    let changes = late.step(fails(Failure::unavailable(""))).changes;
    assert_eq!(
        (chat(&changes).backlog.as_ref().unwrap().since, filed(&changes).turn.strandings),
        (at(0.0), 1)
    );
}

#[test]
fn three_chats_that_fail_with_no_success_between_are_an_outage() {
    let dying = || ours(last(Evidence::Reached));
    let again = |strandings| ours(StoredTurn { strandings, ..returned(Evidence::Reached) });
    let rows = [
        (dying().after_deaths(&["x", "y"], -9.0), STRANDED, 2),
        (dying().after_deaths(&["x", "c"], -9.0), DEAD, 0),
        (dying().after_deaths(&["x", "y"], -DAY), DEAD, 0),
        (dying().after_deaths(&["x", "y"], -9.0).after_success(-8.0), DEAD, 0),
        (dying().after_failures(&["x", "y"], -40.0).after_deaths(&["x"], -9.0), STRANDED, 1),
        (dying().after_failures(&["x", "y"], -39.0), DEAD, 0),
        (dying().after_failures(&["x"], -40.0), DEAD, 0),
        (again(2).after_success(-40.0).after_deaths(&["x", "y"], -9.0), STRANDED, 2),
        (again(2).after_success(-39.0).after_deaths(&["x", "y"], -9.0), DEAD, 0),
        (again(3).after_deaths(&["x", "y"], -9.0), DEAD, 0),
        (
            again(1).stranded(Stage::Released, &[], &["b"]).after_deaths(&["x", "y"], -9.0),
            &DEAD.replace("idle", "gathering b"),
            0,
        ),
        (ours(returned(Evidence::Reached)).after_failures(&["x", "y", "z"], -40.0), DEAD, 0),
        (ours(returned(Evidence::Reached)).after_deaths(&["x", "y", "z"], -9.0), STRANDED, 2),
    ];
    for (given, expected, earlier) in rows {
        assert_eq!(
            given.gives(fails(Failure::retry("500")), expected).trouble.unwrap().to_strand.len(),
            earlier
        );
    }
}

#[test]
fn the_record_is_written_only_when_it_changes() {
    let worked = |given: Given, input, service| {
        given.step(input).changes.trouble.map(|it| it.health(service).worked_at)
    };
    let failing = || ours(turn("a", 1)).after_failures(&["c"], -9.0);
    assert_eq!(worked(failing(), says(&[]), Service::Agent), Some(at(0.0)));
    assert_eq!(worked(ours(turn("a", 1)), says(&["hi"]), Service::Agent), None);
    assert_eq!(worked(failing(), fails(Failure::retry("")), Service::Agent), None);
    assert_eq!(worked(failing(), Input::Answered(Ok(Answer::NoAgent)), Service::Agent), None);
    assert_eq!(worked(failing(), answers(Reply::text("hi").draft()), Service::Agent), None);
    let say = ours(StoredTurn { answers_until: Some(at(0.0)), ..turn("a", 1) }).after_failures(&["c"], -9.0);
    assert_eq!(worked(say, says(&["hi"]), Service::Agent), None);

    let sent = |index| Input::Sent { index, throttled: secs(0), result: Ok(None) };
    let sending = |is_probe, parts| ours(StoredTurn { is_probe, ..replying(turn("a", 1), parts) });
    let down = |it: &mut Trouble| it.failed(Service::Whasp, None, at(-9.0));
    assert_eq!(worked(sending(false, &[SENDING]).trouble(down), sent(0), Service::Whasp), Some(at(0.0)));
    assert_eq!(worked(sending(true, &[SENDING]), sent(0), Service::Whasp), Some(at(0.0)));
}

#[test]
fn a_probe_is_one_attempt_at_a_turn_that_stays_dead_unless_it_succeeds() {
    let probe = StoredTurn { is_probe: true, holder: holder("first", "m"), ..last(Evidence::Unreached) };
    let probed = |stage| {
        given()
            .filed(probe.clone(), Standing::Dead)
            .stranded(stage, &["a", "next"], &[])
            .chat(|chat| chat.dead = 2)
    };
    let changes = probed(Stage::Probing)
        .chat(|chat| chat.version = Version::NONE)
        .gives(prepared(StoredTurn { used: 0, ..probe.clone() }), "ask 1 until 75; running a#1 to 100");
    assert_eq!(
        (&chat(&changes).turn().unwrap().holder, chat(&changes).backlog.as_ref().unwrap().turns.len()),
        (&probe.holder, 2)
    );

    let running = |stage, parts| {
        probed(stage).running(replying(StoredTurn { used: 1, ..probe.clone() }, parts), US, 100.0)
    };
    let failed = "Wait(0ns); idle, a dead, a#6 is dead, log probefailed";
    let unsent =
        Input::Sent { index: 0, throttled: secs(0), result: Err(Unsent::Refused(Failure::retry(""))) };
    let rows = [
        (running(Stage::Probing, &[]), fails(Failure::retry("")), failed, (Stage::Waiting, 2, 2, -50.0)),
        (running(Stage::Released, &[]), fails(Failure::retry("")), failed, (Stage::Released, 2, 2, -50.0)),
        (running(Stage::Probing, &[]), fails(Failure::give_up("")), failed, (Stage::Released, 1, 2, -50.0)),
        (
            running(Stage::Probing, &[SENDING]),
            unsent,
            &failed.replace("a#6", "a#6 unsent"),
            (Stage::Waiting, 2, 2, 0.0),
        ),
        (
            running(Stage::Probing, &[]),
            says(&[]),
            "Delete; idle, a done, a#1 is silent, log done",
            (Stage::Released, 1, 1, -50.0),
        ),
    ];
    for (given, input, expected, after) in rows {
        let changes = given.gives(input, expected);
        let backlog = chat(&changes).backlog.as_ref().unwrap();
        assert_eq!(
            (backlog.stage, backlog.turns.len(), chat(&changes).dead, seconds(backlog.failed_at)),
            after
        );
        assert!(!filed(&changes).turn.is_probe);
    }
}
