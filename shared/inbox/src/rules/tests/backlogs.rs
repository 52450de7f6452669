//! A chat that waits out an outage, and catches up.

use super::super::{backlog, orders};
use super::*;
use crate::model::{Erasure, Evidence};

fn dead() -> StoredTurn {
    StoredTurn { holder: holder("last", "m"), evidence: Evidence::Reached, ..turn("a", 6) }
}

/// With the monitor's ticket for the stranded turn `a`.
fn first(stage: Stage) -> Given {
    given()
        .filed(dead(), Standing::Dead)
        .stranded(stage, &["a"], &["b"])
        .and(|it| it.job.by = Issuer::Recovery)
}

fn next_up(changes: &Changes) -> Option<&str> {
    chat(changes).next_up().map(EventId::as_str)
}

#[test]
fn messages_wait_behind_a_stranded_turn_and_spend_nothing() {
    let waiting = |held: &[&str]| given().stranded(Stage::Waiting, &["x"], held);
    let long = "b".repeat(64 * 1024);
    let rows = [
        (waiting(&[]), "Delete; gathering a"),
        (waiting(&["b"]), "Delete; gathering b+a"),
        (waiting(&["a"]), "Delete"),
        (waiting(&[&long]), "Delete"),
        (waiting(&["b"]).with(event("a", "reaction.received", 0.0)), "prepare a#0"),
        (waiting(&["b"]).fate("a", Fate::Erased(at(9.0))), "Delete"),
        (given().stranded(Stage::Released, &[], &["b"]), "Delete; gathering b+a"),
        (given().filed(turn("a", 1), Standing::Queued).stranded(Stage::Released, &["x", "a"], &[]), "Delete"),
        // An operator has asked for this one.
        (waiting(&[]).filed(turn("a", 0), Standing::Queued), "prepare a#0"),
    ];
    for (given, expected) in rows {
        given.gives(Input::Ticket, expected);
    }
    assert_eq!(chat(&waiting(&[&long[1..]]).step(Input::Ticket).changes).gathered().len(), 2);
}

#[test]
fn a_say_waits_only_for_whasp() {
    let saying = |stage, turns: &[&str], service| {
        let given = given().with(Record { noted: true, ..event("a", "inbox.say", 0.0) }).stranded(
            stage,
            turns,
            &["b"],
        );
        given.chat(|chat| chat.backlog.iter_mut().for_each(|backlog| backlog.service = service))
    };
    saying(Stage::Waiting, &["x"], Service::Agent).gives(Input::Ticket, "prepare a#0");
    saying(Stage::Released, &[], Service::Whasp).gives(Input::Ticket, "prepare a#0");
    saying(Stage::Waiting, &["x"], Service::Whasp)
        .filed(turn("a", 0), Standing::Queued)
        .gives(Input::Ticket, "prepare a#0");
    for (before, after) in [(Stage::Waiting, Stage::Probing), (Stage::Released, Stage::Released)] {
        let changes = saying(before, &["x"], Service::Whasp)
            .gives(Input::Ticket, "Delete; gathering b, a queued, a#0 is queued");
        assert_eq!(chat(&changes).backlog.as_ref().map(|it| (it.stage, it.turns.len())), Some((after, 2)));
    }
}

#[test]
fn a_turn_that_has_begun_goes_behind_an_earlier_one() {
    let behind = |turn| given().backing_off(turn, 0.0).stranded(Stage::Waiting, &["x"], &[]);
    let changes = behind(turn("a", 2)).gives(Input::Ticket, "Restart; idle, a queued, a#2 is queued");
    assert_eq!(chat(&changes).backlog.as_ref().unwrap().turns().collect::<Vec<_>>(), [&id("x"), &id("a")]);
    behind(StoredTurn { at: at(-3600.0), ..turn("a", 2) }).gives(Input::Ticket, "prepare a#2");
    behind(StoredTurn { replayed_at: Some(at(0.0)), ..turn("a", 2) }).gives(Input::Ticket, "prepare a#2");
    behind(turn("a", 2)).with(event("a", "reaction.received", 0.0)).gives(Input::Ticket, "prepare a#2");
}

#[test]
fn the_first_turn_runs_when_it_is_probed_or_released() {
    let gone = "Restart; gathering b";
    let handoff = StoredTurn { hands_off: true, stranded_at: Some(at(-86_400.0)), ..dead() };
    let given_up = || first(Stage::Released).filed(handoff.clone(), Standing::Dead);
    let rows = [
        (first(Stage::Waiting), "Delete"),
        (first(Stage::Released), "Restart; gathering b, a queued, a#0 is queued, log returned"),
        (first(Stage::Released).filed(turn("a", 2), Standing::Queued), "prepare a#2"),
        (first(Stage::Released).and(|it| it.job.holder = dead().holder.unwrap()), "Bury"),
        (first(Stage::Released).and(|it| it.job.by = Issuer::Ingress), "Delete"),
        (first(Stage::Probing).chat(|chat| chat.answered_until = at(0.0)), gone),
        (
            first(Stage::Released)
                .filed(StoredTurn { stranded_at: Some(at(-86_400.0)), ..dead() }, Standing::Dead),
            gone,
        ),
        (first(Stage::Released).and(|it| it.state.filed = None), gone),
        (given_up(), "Restart; gathering b, log paused"),
        (given_up().chat(|chat| chat.answered_until = at(0.0)), gone),
    ];
    for (given, expected) in rows {
        given.gives(Input::Ticket, expected);
    }
    let Action::Prepare(probe) = first(Stage::Probing).step(Input::Ticket).action else { panic!() };
    assert_eq!((probe.is_probe, probe.used, probe.replayed_at), (true, 0, Some(at(0.0))));

    // Each that ends names the next.
    let begun =
        first(Stage::Released).filed(turn("a", 0), Standing::Queued).step(prepared(turn("a", 0))).changes;
    assert_eq!(next_up(&begun), None);
    let ended = given().chat(|it| *it = chat(&begun).clone()).step(says(&[])).changes;
    assert_eq!(next_up(&ended), Some("b"));
}

#[test]
fn the_messages_follow_as_bursts() {
    let sized = |name, bytes| Record { body: vec![b' '; bytes].into(), ..message(name, -30.0) };
    let held = || {
        given()
            .stranded(Stage::Released, &[], &["a", "b", "c"])
            .with(message("b", -40.0))
            .with(message("c", -30.0))
    };
    let rows = [
        (held(), "prepare a+b+c#0"),
        (held().and(|it| it.cx.timing.burst_window = secs(0)), "prepare a#0"),
        (held().with(sized("a", 1 << 19)).with(sized("b", 1 << 19)), "prepare a+b#0"),
        (held().with(sized("a", 1 << 21)), "prepare a#0"),
        (held().fate("b", Fate::Erased(at(9.0))), "Restart; gathering a+c"),
    ];
    for (given, expected) in rows {
        given.gives(Input::Ticket, expected);
    }
    let formed_at = |latest| match held().chat(|chat| chat.latest = at(latest)).step(Input::Ticket).action {
        Action::Prepare(turn) => turn.at,
        other => panic!("{other:?}"),
    };
    assert_eq!([formed_at(-99.0), formed_at(-9.0)], [at(-30.0), at(-9.0).next()]);
    assert_eq!(chat(&held().step(prepared(turn("a b c", 0))).changes).backlog, None);
}

#[test]
fn the_monitor_strands_probes_and_releases() {
    let cx = given().cx;
    let said = |changes: Option<Changes>| {
        let stage =
            |changes: &Changes| chat(changes).backlog.as_ref().map(|it| (it.stage, seconds(it.tried_at)));
        changes.map(|changes| (describe(&changes), stage(&changes).unwrap()))
    };
    let does = |what: &str, stage| Some((what.to_owned(), (stage, 0.0)));
    let died = |turn| given().filed(turn, Standing::Dead).state;
    assert_eq!(
        said(backlog::strand(&died(dead()), &cx)),
        does("idle, a dead, a#6 is dead, log stranded", Stage::Waiting)
    );
    for state in
        [died(turn("a", 6)), first(Stage::Waiting).state, given().filed(dead(), Standing::Queued).state]
    {
        assert_eq!(said(backlog::strand(&state, &cx)), None);
    }

    let [waiting, probing, released] =
        [Stage::Waiting, Stage::Probing, Stage::Released].map(|it| first(it).state);
    assert_eq!(said(backlog::probe(&waiting, &cx)), does("gathering b", Stage::Probing));
    assert_eq!(said(backlog::probe(&released, &cx)), None);
    assert_eq!(said(backlog::reminded(&probing, &cx)), does("gathering b", Stage::Probing));
    let back = "gathering b, a queued, a#0 is queued, log returned";
    assert_eq!(said(backlog::release(&waiting, &cx)), does(back, Stage::Released));
    assert_eq!(said(backlog::release(&released, &cx)), None);
    let in_probe = first(Stage::Probing).running(dead(), US, 9.0).state;
    assert_eq!(said(backlog::release(&in_probe, &cx)), does("running a#6 to 9", Stage::Released));
    let overtaken = first(Stage::Waiting).chat(|chat| chat.answered_until = at(0.0)).state;
    assert_eq!(said(backlog::release(&overtaken, &cx)), does("gathering b", Stage::Released));
}

#[test]
fn an_operator_who_deals_with_a_stranded_turn_lets_its_chat_go_on() {
    let Given { state, cx, .. } =
        first(Stage::Waiting).filed(StoredTurn { stranded_at: Some(at(0.0)), ..dead() }, Standing::Dead);
    let retried = orders::replay(&state, false, &cx).unwrap();
    assert_eq!((next_up(&retried), filed(&retried).turn.stranded_at), (Some("a"), None));
    assert_eq!(next_up(&orders::pause(&state, secs(9), &cx)), Some("a"));
    assert_eq!(next_up(&orders::dismiss(&state, &cx).unwrap()), Some("b"));
    assert_eq!(next_up(&orders::erase(&state, Erasure::default(), &cx).unwrap()), Some("b"));
}
