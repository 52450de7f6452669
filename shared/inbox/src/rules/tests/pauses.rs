//! Pauses, handoffs, loops and `say`.

use super::super::orders::{self, LeftAlone};
use super::*;
use crate::model::{Erasure, Outcome, Pace, PauseCause, Report};
use crate::ports::Unsent;
use crate::transcript::Transcript;

const ASKS: &str = "ask 1 until 75; running a#1 to 100, log seen";
const HELD: &str = "Delete; idle, a done, a#0 is paused, log done";
const PAUSE_FOR: f64 = 12.0 * 3600.0;

fn pause(changes: &Changes) -> Option<(PauseCause, f64, f64)> {
    chat(changes).pause.as_ref().map(|pause| (pause.cause, seconds(pause.since), seconds(pause.until)))
}

fn was_paused(since: f64, until: f64) -> Given {
    given().chat(|chat| chat.pause(PauseCause::Operator, at(since), at(until)))
}

fn watchful(given: Given) -> Given {
    given.and(|it| it.cx.timing.pause_on_sent = true)
}

fn say() -> Record {
    Record { noted: true, ..event("a", "inbox.say", 0.0) }
}

#[test]
fn the_bot_starts_nothing_in_a_pause() {
    let replayed = StoredTurn { replayed_at: Some(at(0.0)), ..turn("a", 0) };
    let rows = [
        (given().paused(), turn("a", 0), HELD),
        (was_paused(-99.0, -60.0), turn("a", 0), ASKS),
        (was_paused(-9.0, -8.0), turn("a", 0), HELD),
        (was_paused(-60.0, -8.0), turn("a", 1), "ask 2 until 75; running a#2 to 100"),
        // What came in a pause is not answered afterwards, unless an operator asks for that.
        (was_paused(-61.0, -59.0), turn("a", 0), HELD),
        (
            was_paused(-61.0, -59.0).with(message("b", -1.0)),
            turn("a b", 0),
            "ask 1 until 75; running a+b#1 to 100, log seen",
        ),
        (was_paused(-61.0, -59.0), replayed, ASKS),
        (was_paused(-61.0, -59.0), turn("a", 1), "ask 2 until 75; running a#2 to 100"),
        (
            given().paused(),
            replying(turn("a", 1), &[SENT, Delivery::Unsent]),
            "Delete; idle, a done, a#1 sent unsent is paused, log done",
        ),
        (
            given().paused(),
            replying(turn("a", 1), &[SENT]),
            "Delete; idle, a done, a#2 sent is replied, log done",
        ),
        (given().paused().with(event("a", "reaction.received", 0.0)), turn("a", 0), ASKS),
        (given().paused().with(say()), turn("a", 0), "ask 1 until 75; running a#1 to 100"),
    ];
    for (given, turn, expected) in rows {
        given.gives(prepared(turn), expected);
    }

    let held = "Delete; idle, a done, a#1 unsent is paused, state 1, log done";
    let changes = ours(turn("a", 1)).paused().gives(answers(Reply::text("hi").state(1.into())), held);
    assert_eq!(chat(&changes).unanswered, Some(at(-60.0)));
    let slept = || Input::Slept { throttled: secs(1) };
    ours(replying(turn("a", 1), &[SENDING]))
        .paused()
        .gives(slept(), "Delete; idle, a done, a#1 unsent is paused, log done");
    let goes_on = "send 1 after 1s until 75; running a#1 sent sending to 100";
    ours(replying(turn("a", 1), &[SENT, SENDING])).paused().gives(slept(), goes_on);

    given().backing_off(turn("a", 1), 5.0).paused().gives(Input::Ticket, "prepare a#1");
    given().with(say()).backing_off(turn("a", 1), 5.0).paused().gives(Input::Ticket, "Wait(5s)");
}

#[test]
fn a_handoff_pauses_once_its_turn_has_ended() {
    let changes = ours(turn("a", 1))
        .gives(answers(Reply::none().handoff()), "Delete; idle, a done, a#1 is silent, log done, log paused");
    assert_eq!(
        (pause(&changes), chat(&changes).handoff),
        (Some((PauseCause::Handoff, 0.0, PAUSE_FOR)), Some(at(-60.0)))
    );
    let changes = ours(turn("a", 1)).step(answers(Reply::text("hi").handoff())).changes;
    assert_eq!(pause(&changes), None);

    let sending = StoredTurn { hands_off: true, ..replying(turn("a", 1), &[SENDING]) };
    let sent = |result| Input::Sent { index: 0, throttled: secs(0), result };
    assert!(pause(&ours(sending.clone()).step(sent(Ok(None))).changes).is_some());
    assert!(
        pause(&ours(sending.clone()).step(sent(Err(Unsent::Refused(Failure::give_up(""))))).changes)
            .is_some()
    );
    assert!(
        pause(&ours(StoredTurn { generation: 1, ..sending.clone() }).step(sent(Ok(None))).changes).is_none()
    );

    let probe = ours(StoredTurn { is_probe: true, ..sending.clone() });
    let refused = |failure| pause(&probe.step(sent(Err(Unsent::Refused(failure)))).changes).is_some();
    assert_eq!([refused(Failure::give_up("")), refused(Failure::retry(""))], [true, false]);

    // What a person said before it does not answer it.
    let late = |latest| {
        ours(sending.clone()).chat(|chat| (chat.latest, chat.answered_until) = (at(latest), at(-9.0)))
    };
    assert_eq!(filed(&late(-60.0).step(sent(Ok(None))).changes).turn.at, at(-9.0));
    assert_eq!(filed(&late(-30.0).step(sent(Ok(None))).changes).turn.at, at(-60.0));
    let nowhere = ours(turn("a", 1)).and(|it| it.state.group = GroupId::of_event(&id("a")));
    nowhere.gives(answers(Reply::none().handoff()), "Bury; idle, a dead, a#1 is dead, log dead");
    nowhere.gives(answers(Reply::none()), "Delete; idle, a done, a#1 is silent, log done");
}

#[test]
fn a_loop_is_too_many_answers_or_one_text_again_and_again() {
    let text = Pace::mark(["twenty characters ok"].into_iter());
    assert_eq!((text.is_some(), Pace::mark(["nineteen characters"].into_iter())), (true, None));
    let answered = |times, text: &Option<String>, when| {
        given().and(|it| {
            (0..times)
                .for_each(|_| it.state.chat.pace.count(it.cx.timing.reply_limit, text.clone(), at(when)))
        })
    };
    let stopped = format!("{HELD}, log paused");
    let rows = [
        (answered(29, &None, -9.0), ASKS),
        (answered(30, &None, -9.0), &stopped),
        (answered(199, &None, -301.0), ASKS),
        (answered(200, &None, -301.0), &stopped),
        (answered(4, &text, -9.0), ASKS),
        (answered(5, &text, -9.0), &stopped),
        (answered(5, &Some("other".into()), -9.0), ASKS),
        (answered(200, &text, -9.0).and(|it| it.cx.timing.reply_limit = "off".parse().unwrap()), ASKS),
        (answered(200, &text, -9.0).chat(|chat| chat.resume(at(-1.0))), ASKS),
        (answered(200, &text, -9.0).paused(), HELD),
    ];
    for (given, expected) in rows {
        let changes = given.gives(prepared(StoredTurn { text_mark: text.clone(), ..turn("a", 0) }), expected);
        assert_eq!(pause(&changes) == Some((PauseCause::Loop, 0.0, PAUSE_FOR)), expected == stopped);
    }

    // Only a customer's turn that has sent something counts.
    let sent = Input::Sent { index: 0, throttled: secs(0), result: Ok(None) };
    let sending = || ours(replying(turn("a", 1), &[SENDING]));
    assert_eq!(chat(&sending().step(sent.clone()).changes).pace, answered(1, &None, 0.0).state.chat.pace);
    let second = Input::Sent { index: 1, throttled: secs(0), result: Ok(None) };
    assert_eq!(
        chat(&ours(replying(turn("a", 1), &[SENT, SENDING])).step(second).changes).pace,
        Pace::default()
    );
    assert_eq!(chat(&sending().with(say()).step(sent).changes).pace, Pace::default());
    assert_eq!(chat(&ours(turn("a", 1)).step(says(&[])).changes).pace, Pace::default());
}

#[test]
fn someone_elses_message_pauses_only_if_that_is_set() {
    let thinking = || watchful(ours(turn("a", 1)));
    let (sends, resumed) =
        ("send 0 after 0ns until 75; running a#1 sending to 100", |chat: &mut Chat| chat.resume(at(-2.0)));
    let long_paused = |chat: &mut Chat| chat.pause(PauseCause::Operator, at(-99.0), at(9.0));
    let held = "Delete; idle, a done, a#1 unsent is paused, log done, log paused";
    let rows = [
        (thinking(), "read person since -60"),
        (thinking().ahead(true, None), sends),
        (thinking().ahead(false, Some(-2.0)), held),
        (thinking().ahead(false, Some(-PAUSE_FOR)), sends),
        (thinking().ahead(false, Some(-2.0)).chat(long_paused).chat(resumed), sends),
        (thinking().ahead(false, Some(-1.9)).chat(long_paused).chat(resumed), held),
        (
            thinking()
                .ahead(false, Some(-2.0))
                .chat(|chat| chat.pause(PauseCause::Loop, at(-99.0), at(-1.0))),
            held,
        ),
    ];
    for (given, expected) in rows {
        given.gives(answers(Reply::text("hi")), expected);
    }

    let reported = |given: Given, kind| {
        let given = given.with(event("a", kind, -2.0));
        let report = Report::of(given.state.event().unwrap());
        pause(
            &given
                .step(Input::Report {
                    report,
                    transcript: Transcript::default(),
                    erasure: Erasure::default(),
                })
                .changes,
        )
    };
    assert_eq!(reported(watchful(given()), "message.sent"), Some((PauseCause::Sent, -2.0, PAUSE_FOR - 2.0)));
    assert_eq!(
        reported(watchful(was_paused(-9.0, 9.0)), "message.sent"),
        Some((PauseCause::Operator, -9.0, PAUSE_FOR - 2.0))
    );
    assert_eq!(
        [reported(watchful(given()), "message.failed"), reported(given(), "message.sent")],
        [None, None]
    );
}

#[test]
fn a_trial_ends_with_its_first_failure() {
    let trial = ours(turn("a", 1))
        .and(|it| (it.state.group, it.state.trouble) = (GroupId::of_chat("1@trial.invalid"), None));
    let changes =
        trial.gives(fails(Failure::unavailable("down")), "Delete; idle, a done, a#1 is dismissed, log done");
    assert_eq!(filed(&changes).turn.attempts[0].error.as_deref(), Some("handler error: down"));
}

#[test]
fn an_operator_pauses_resumes_and_speaks() {
    let Given { state, cx, .. } = was_paused(-9.0, 99.0);
    assert_eq!(pause(&orders::pause(&state, secs(5), &cx)), Some((PauseCause::Operator, -9.0, 5.0)));
    assert_eq!(chat(&orders::resume(&state, &cx).unwrap()).pause_at(at(-1.0)), None);
    assert!(orders::resume(&given().state, &cx).is_none());
    let Given { state, .. } = given().paused().filed(turn("a", 6), Standing::Dead);
    assert_eq!(orders::replay(&state, false, &cx).err(), Some(LeftAlone::Paused));
    let forgotten = orders::forget(state.chat);
    assert_eq!((describe(&forgotten), pause(&forgotten)), ("idle, state null".into(), None));

    let handed_off = given()
        .filed(StoredTurn { hands_off: true, ..turn("a", 1) }, Standing::Done(Outcome::Replied, at(9.0)));
    assert_eq!(describe(&orders::dismiss(&handed_off.state, &cx).unwrap()), "idle, a done, a#1 is dismissed");

    let Action::Prepare(turn) = given().with(say()).step(Input::Ticket).action else { panic!() };
    assert_eq!(turn.answers_until, Some(at(0.0)));
    let sending = ours(replying(StoredTurn { used: 1, ..*turn }, &[SENDING])).with(say());
    let changes = sending.step(Input::Sent { index: 0, throttled: secs(0), result: Ok(None) }).changes;
    assert_eq!((chat(&changes).answered_until, &chat(&changes).recent[..]), (at(0.0), &[id("a")][..]));
}

#[test]
fn a_persons_message_whose_pause_would_be_over_begins_none() {
    let Given { state, cx, .. } = watchful(given());
    let pauses = |at| super::super::quiet::person_wrote(&mut state.chat.clone(), at, &cx).is_some();
    let limit = cx.now - cx.timing.pause_for;
    assert_eq!((pauses(limit), pauses(limit.next())), (false, true));
}
