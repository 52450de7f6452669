//! `retry`, `dismiss`, `erase`, and the monitor's orders.

use bytes::Bytes;

use super::super::orders::{self, LeftAlone};
use super::*;
use crate::model::{Erasure, Fold, Outcome, Swept};

fn done(turn: StoredTurn, outcome: Outcome) -> Given {
    given().filed(turn, Standing::Done(outcome, at(9.0)))
}

fn dead(turn: StoredTurn) -> Given {
    given().filed(turn, Standing::Dead).chat(|chat| chat.dead = 2)
}

fn damaged(given: Given) -> Given {
    given.fate("a", Fate::Damaged { detail: String::new(), pending: false })
}

fn skipped(turn: Option<EventId>) -> Given {
    given().fate("a", Fate::Done { turn, expires_at: at(9.0) })
}

fn undelivered() -> Given {
    let mut turn = replying(turn("a", 1), &[SENT, Delivery::Failed("no".into())]);
    turn.reply[1].id = Some("m2".into());
    done(turn, Outcome::Undelivered("no".into()))
}

fn said(result: Result<Changes, LeftAlone>) -> String {
    result.map_or_else(|why| word(&why), |changes| describe(&changes))
}

#[test]
fn a_replay_never_gives_a_second_answer() {
    let (queued, afresh) = ("idle, a queued, a#0 is queued, log replayed", "idle, a waiting");
    let rows = [
        // Without --rerun, and with it.
        (given(), "pending", "pending"),
        (damaged(given().running(turn("a", 1), US, 9.0)), "pending", "pending"),
        (given().fate("a", Fate::Erased(at(9.0))), "gone", "gone"),
        (
            dead(turn("a", 6)).running(turn("b", 1), US, 9.0),
            "running b#1 to 9, a queued, a#0 is queued, log replayed",
            "",
        ),
        (
            dead(replying(turn("a", 6), &[Delivery::Unsent])),
            "idle, a queued, a#0 unsent is queued, log replayed",
            queued,
        ),
        (
            dead(replying(turn("a", 6), &[Delivery::Unconfirmed])),
            "idle, a queued, a#0 unconfirmed is queued, log replayed",
            "sent",
        ),
        (done(turn("a", 1), Outcome::Silent), "done", queued),
        (
            done(turn("a b", 1), Outcome::Silent).and(|it| _ = it.state.events.remove(&id("b"))),
            "done",
            "gone",
        ),
        (undelivered(), "idle, a queued, a#0 sent unsent is queued, log replayed", "sent"),
        (damaged(done(turn("a", 1), Outcome::Silent)), queued, queued),
        (damaged(given()), afresh, afresh),
        (damaged(given().with(Record { body: Bytes::new(), ..message("a", 0.0) })), "gone", "gone"),
        (skipped(None), "done", afresh),
        (skipped(Some(id("expired"))), "done", "gone"),
    ];
    for (Given { state, cx, .. }, plain, rerun) in rows {
        assert_eq!(said(orders::replay(&state, false, &cx)), plain);
        assert_eq!(said(orders::replay(&state, true, &cx)), if rerun.is_empty() { plain } else { rerun });
    }
}

#[test]
fn a_part_that_failed_is_sent_again_under_a_new_key() {
    let replay = |Given { state, cx, .. }| orders::replay(&state, false, &cx).unwrap();
    let changes = replay(undelivered().chat(|chat| chat.dead = 2));
    let again = &filed(&changes).turn;
    assert_eq!(
        (again.reply[0].generation, again.reply[1].generation, again.replayed_at),
        (0, 1, Some(at(0.0)))
    );
    assert_eq!((&again.failed_ids[..], chat(&changes).dead), (&["m2".to_owned()][..], 2));
    let changes = replay(dead(turn("a", 6)));
    assert_eq!((filed(&changes).turn.generation, chat(&changes).dead), (0, 1));
}

#[test]
fn a_retry_that_names_no_event_leaves_what_is_overtaken_or_damaged() {
    let answered = |until| dead(turn("a", 6)).chat(|chat| chat.answered_until = at(until));
    let rows = [
        (answered(-60.0), Ok(())),
        (answered(-59.0), Err(LeftAlone::Overtaken)),
        (answered(0.0).with(Record { fate: Fate::Dead(id("a")), ..event("a", "other", 0.0) }), Ok(())),
        (damaged(dead(turn("a", 6))), Err(LeftAlone::Damaged)),
    ];
    rows.into_iter().for_each(|(given, expected)| assert_eq!(orders::check_unnamed(&given.state), expected));
}

#[test]
fn only_what_is_dead_or_unanswered_is_dismissed() {
    let dismissed = "idle, a done, a#1 is dismissed";
    let rows = [
        (dead(StoredTurn { holder: holder("t", "m"), ..turn("a", 1) }), dismissed),
        (done(turn("a", 1), Outcome::NoAgent), dismissed),
        (damaged(done(turn("a", 1), Outcome::Replied)), dismissed),
        (given().fate("a", Fate::Dead(id("lost"))), "idle, a done, a#0 is dismissed"),
        (done(turn("a", 1), Outcome::Silent), "done"),
        (skipped(None), "done"),
        (given(), "pending"),
    ];
    for (Given { state, cx, .. }, expected) in rows {
        let result = orders::dismiss(&state, &cx);
        assert!(result.iter().all(|changes| filed(changes).turn.holder.is_none() && chat(changes).dead < 2));
        assert_eq!(said(result), expected);
    }
}

#[test]
fn erasing_takes_the_whole_turn_and_nothing_else() {
    let erase = |Given { state, cx, .. }| orders::erase(&state, Erasure::default(), &cx);
    let gathering =
        |chat: &mut Chat| chat.burst = Some(Burst { events: vec![id("a"), id("b")], opened_at: at(0.0) });
    let rows = [
        (given().backing_off(turn("b a", 1), 9.0), "idle, b erased, a erased, b is removed"),
        (given().backing_off(turn("b", 1), 9.0), "backing off b#1 to 9, a erased, a is removed"),
        (given().chat(gathering), "gathering b, a erased, a is removed"),
        (given().fate("a", Fate::Dead(id("lost"))), "idle, a erased, lost is removed"),
    ];
    rows.into_iter().for_each(|(given, expected)| assert_eq!(describe(&erase(given).unwrap()), expected));
    assert!(erase(given().fate("a", Fate::Erased(at(9.0)))).is_none());

    let changes = erase(dead(turn("a", 6)).chat(|chat| chat.recent = vec![id("b"), id("a")])).unwrap();
    assert_eq!(
        (chat(&changes).dead, &chat(&changes).recent[..], &changes.erasure),
        (1, &[id("b")][..], &None)
    );
    assert!(erase(undelivered()).unwrap().erasure.is_some());
}

#[test]
fn the_monitor_buries_only_a_last_attempt_whose_lease_is_over() {
    let buried = Some("idle, a dead, a#6 is dead, log dead");
    let rows = [
        (given().running(turn("a", 6), US, 0.0), buried),
        (given().filed(turn("a", 6), Standing::Begun { until: at(0.0), running: true }), buried),
        (given().running(turn("a", 6), US, 1.0), None),
        (given().running(turn("a", 5), US, 0.0), None),
    ];
    for (Given { state, cx, .. }, expected) in rows {
        assert_eq!(orders::bury(&state, &cx).as_ref().map(describe).as_deref(), expected);
    }
}

#[test]
fn a_sweep_is_counted_on_the_event() {
    let swept = |Given { state, cx, .. }| {
        orders::swept(&state, &cx).map(|it| (describe(&it), it.events[0].swept.unwrap()))
    };
    let twice = given().with(Record { swept: Some(Swept { times: 2, at: at(-9.0) }), ..message("a", 0.0) });
    assert_eq!(swept(twice), Some(("a waiting".into(), Swept { times: 3, at: at(0.0) })));
    let queued = given().filed(turn("a", 0), Standing::Queued);
    assert_eq!(
        swept(queued),
        Some(("idle, a queued, a#0 is queued".into(), Swept { times: 1, at: at(0.0) }))
    );
    assert_eq!(swept(dead(turn("a", 6))), None);
}

#[test]
fn the_last_folded_turn_can_be_dismissed_and_then_leads_no_other() {
    let folded = |last: &str| {
        let fold = Fold { turn: id(last), events: vec![id(last)], times: 1, arrived_at: at(-60.0) };
        done(turn("a", 1), Outcome::Folded).chat(|chat| chat.fold = Some(fold))
    };
    let Given { state, cx, .. } = folded("a");
    assert_eq!(chat(&orders::dismiss(&state, &cx).unwrap()).fold, None);
    let Given { state, cx, .. } = folded("b");
    assert_eq!(said(orders::dismiss(&state, &cx)), "done");
    assert_eq!(chat(&orders::replay(&state, true, &cx).unwrap()).fold, state.chat.fold);

    let mut before = state.chat;
    before.pace.count(cx.timing.reply_limit, None, cx.now);
    let forgotten = orders::forget(before);
    assert_eq!((&chat(&forgotten).fold, &chat(&forgotten).pace), (&None, &Default::default()));
}

#[test]
fn a_dismissed_draft_keeps_no_earlier_state() {
    let Given { state, cx, .. } = dead(StoredTurn { state_before: Some(AgentState::none()), ..turn("a", 6) });
    assert_eq!(filed(&orders::dismiss(&state, &cx).unwrap()).turn.state_before, None);
}
