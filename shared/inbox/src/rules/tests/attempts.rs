//! Counting, asking, sending and failing.

use super::*;
use crate::model::Outcome;
use crate::ports::Unsent;
use crate::transcript::Transcript;

#[test]
fn an_attempt_is_counted_and_leased_before_anything_is_done() {
    let queued = |turn| given().filed(turn, Standing::Queued);
    let old = StoredTurn { begun_in_format_1: true, ..turn("a", 0) };
    let is_new = |chat: &mut Chat| chat.version = Version::NONE;
    let rows = [
        (given(), turn("a", 0), "ask 1 until 75; running a#1 to 100, log seen"),
        (given().in_serve(), turn("a", 0), "ask 1 until 75; running a#1 to 80, log seen"),
        (
            given().with(Record { noted: true, ..message("a", 0.0) }),
            turn("a", 0),
            "ask 1 until 75; running a#1 to 100",
        ),
        (given().too_late(), turn("a", 0), "Retry(0ns)"),
        (given().backing_off(turn("a", 2), 0.0), turn("a", 2), "ask 3 until 75; running a#3 to 100"),
        // Our own claim, whose answer was lost.
        (ours(turn("a", 2)).too_late(), turn("a", 2), "ask 2 until 75; running a#2 to 80"),
        // A chat that did not exist is no fence, and neither is any chat to an old worker.
        (
            given().with(message("b", 0.0)).chat(is_new),
            turn("a", 0),
            "ask 1 until 75; running a#1 to 100, a waiting, log seen",
        ),
        (queued(turn("a", 0)), turn("a", 0), "ask 1 until 75; running a#1 to 100"),
        (
            queued(turn("a", 0)).chat(is_new),
            turn("a", 0),
            "ask 1 until 75; running a#1 to 100, a queued, a#1 is queued",
        ),
        (queued(old.clone()), old.clone(), "ask 1 until 75; running a#1 to 100, a queued, a#1 is queued"),
        (queued(old.clone()), StoredTurn { id: id("b"), ..old }, "ask 1 until 75; running b#1 to 100"),
        (
            given(),
            replying(turn("a", 1), &[SENT, Delivery::Unconfirmed]),
            "send 1 after 0ns until 75; running a#2 sent resending to 100",
        ),
    ];
    rows.into_iter().for_each(|(given, turn, expected)| _ = given.gives(prepared(turn), expected));
}

#[test]
fn beginning_updates_the_chat_and_keeps_the_latest_attempts() {
    let given = given().chat(|chat| {
        (chat.burst, chat.recent) =
            (Some(Burst { events: vec![id("b")], opened_at: at(0.0) }), vec![id("expired")]);
    });
    let changes = given
        .step(Input::Prepared {
            turn: turn("b a", 0),
            transcript: Some(Transcript::default()),
            agent_state: None,
        })
        .changes;
    assert_eq!(
        (&chat(&changes).burst, chat(&changes).latest, chat(&changes).recent.len()),
        (&None, at(-60.0), 0)
    );

    let begun = |given: &Given, turn| chat(&given.step(prepared(turn)).changes).turn().unwrap().clone();
    assert_eq!([16, 17, 18].map(|used| begun(&given, turn("a", used)).attempts.len()), [17, 18, 18]);
    let erased = given.clone().fate("a", Fate::Erased(at(9.0)));
    let holders = [begun(&given, turn("b a", 0)), begun(&erased, turn("b", 0)), begun(&given, turn("b", 0))];
    assert_eq!(holders.map(|turn| turn.holder), [holder("t", "m"), holder("t", "m"), None]);
}

#[test]
fn an_answer_is_stored_before_it_is_sent_or_else_ends_the_turn() {
    let reaction = || ours(turn("a", 1)).with(event("a", "reaction.received", 0.0));
    let no_chat = ours(turn("a", 1)).and(|it| it.state.group = GroupId::of_event(&id("a")));
    let (dead, silent) =
        ("Bury; idle, a dead, a#1 is dead, log dead", "Delete; idle, a done, a#1 is silent, log done");
    let unrecognized = || Input::Answered(Ok(Answer::Unrecognized("OK".into())));
    let rows = [
        (
            ours(turn("a", 1)),
            says(&["1", "2"]),
            "send 0 after 0ns until 75; running a#1 sending unsent to 100",
        ),
        (ours(turn("a", 1)), says(&[" "]), silent),
        (ours(turn("a", 1)), says(&["x"; 33]), dead),
        (ours(turn("a", 1)), unrecognized(), "Delete; idle, a done, a#1 is unrecognized, log done"),
        (
            ours(turn("a", 1)),
            Input::Answered(Ok(Answer::NoAgent)),
            "Delete; idle, a done, a#1 is no_agent, log done",
        ),
        (ours(turn("b", 1)), says(&[]), "Wait(0ns); idle, b done, b#1 is silent, log done"),
        (reaction(), says(&["1"]), "Delete; idle, a done, a#1 is silent, log done, log replydropped"),
        (reaction(), says(&[]), silent),
        (reaction(), unrecognized(), silent),
        (reaction(), Input::Answered(Ok(Answer::NoAgent)), silent),
        (reaction(), fails(Failure::give_up("")), dead),
        (no_chat, says(&["1"]), dead),
        // Erased meanwhile, or taken over.
        (given().fate("a", Fate::Erased(at(9.0))), says(&["1"]), "Delete"),
        (given().running(turn("a", 2), Version(8), 5.0), says(&["1"]), "Wait(5s)"),
    ];
    rows.into_iter().for_each(|(given, input, expected)| _ = given.gives(input, expected));
    let changes = ours(StoredTurn { generation: 2, ..turn("a", 1) }).step(says(&["1"])).changes;
    assert_eq!(chat(&changes).turn().unwrap().reply[0].generation, 2);
}

#[test]
fn waits_double_and_the_sixth_failure_is_death() {
    let lucky = |random| ours(turn("a", 1)).and(|it| it.cx.random = random);
    let rows = [
        (ours(turn("a", 1)), Failure::retry(""), "Retry(10s); backing off a#1 to 10, log failed"),
        (
            ours(turn("a", 5)),
            Failure::retry_after(secs(9), ""),
            "Retry(160s); backing off a#5 to 160, log failed",
        ),
        (
            ours(turn("a", 1)),
            Failure::retry_after(secs(99), ""),
            "Retry(99s); backing off a#1 to 99, log failed",
        ),
        (lucky(0.5), Failure::retry(""), "Retry(11s); backing off a#1 to 11, log failed"),
        (
            lucky(1.0),
            Failure::retry_after(Duration::MAX, ""),
            "Retry(900s); backing off a#1 to 900, log failed",
        ),
        (ours(turn("b a", 6)), Failure::retry(""), "Bury; idle, b dead, a dead, b+a#6 is dead, log dead"),
        (ours(turn("b", 6)), Failure::retry(""), "Wait(0ns); idle, b dead, b#6 is dead, log dead"),
    ];
    rows.into_iter().for_each(|(given, failure, expected)| _ = given.gives(fails(failure), expected));
}

#[test]
fn each_send_is_recorded_as_far_as_it_is_known() {
    let sending = |parts: &[Delivery]| ours(replying(turn("a", 1), parts));
    let sent = |throttled, result| Input::Sent { index: 0, throttled: secs(throttled), result };
    let throttle = |wait| Err(Unsent::Throttled(Failure::retry_after(secs(wait), "")));
    let at_second = |second| sending(&[SENDING]).and(|it| it.cx.now = at(second));
    let (refused, unsent) =
        (Err(Unsent::Refused(Failure::retry(""))), "Retry(10s); backing off a#1 unsent to 10, log failed");
    let unconfirmed = "Retry(10s); backing off a#1 unconfirmed to 10, log failed";
    let rows = [
        (
            sending(&[SENDING, Delivery::Unsent]),
            sent(9, Ok(None)),
            "send 1 after 0ns until 75; running a#1 sent sending to 100, log partsent",
        ),
        (
            sending(&[SENDING]),
            sent(0, Ok(None)),
            "Delete; idle, a done, a#1 sent is replied, log partsent, log done",
        ),
        (
            sending(&[SENDING, Delivery::Failed("no".into())]),
            sent(0, Ok(None)),
            "Delete; idle, a done, a#1 sent failed is undelivered, log partsent, log done",
        ),
        (sending(&[SENDING]), sent(0, refused.clone()), unsent),
        (sending(&[Delivery::Sending { again: true }]), sent(0, refused), unconfirmed),
        (sending(&[SENDING]), sent(0, Err(Unsent::Unconfirmed(Failure::retry("")))), unconfirmed),
        (sending(&[SENDING]), sent(0, throttle(0)), "Sleep { wait: 1s, throttled: 1s }"),
        (sending(&[SENDING]), sent(7, throttle(3)), "Sleep { wait: 3s, throttled: 10s }"),
        (sending(&[SENDING]), sent(8, throttle(3)), unsent),
        (at_second(67.0), sent(0, throttle(3)), "Sleep { wait: 3s, throttled: 3s }"),
        (at_second(68.0), sent(0, throttle(3)), "Retry(10s); backing off a#1 unsent to 78, log failed"),
        (
            sending(&[SENDING]),
            Input::Slept { throttled: secs(3) },
            "send 0 after 3s until 75; running a#1 sending to 100",
        ),
    ];
    rows.into_iter().for_each(|(given, input, expected)| _ = given.gives(input, expected));
    let changes = sending(&[SENDING]).step(sent(0, Ok(Some("m1".into())))).changes;
    let Filed { turn, standing } = filed(&changes);
    assert_eq!(
        (turn.reply[0].id.as_deref(), standing),
        (Some("m1"), &Standing::Done(Outcome::Replied, at(WEEK)))
    );
    assert_eq!((chat(&changes).answered_until, chat(&changes).unanswered), (at(-60.0), None));
}

#[test]
fn an_unreadable_event_dies_at_once_and_alone_if_it_can() {
    let unreadable = |turn| Input::Unreadable { turn, event: id("b"), failure: Failure::give_up("") };
    let given = given().having(&turn("b", 0));
    given.gives(unreadable(turn("a b", 0)), "Restart; idle, b dead, b#1 is dead, log dead");
    given.gives(unreadable(turn("a b", 1)), "Restart; idle, a dead, b dead, a+b#2 is dead, log dead");
}

#[test]
fn filing_keeps_the_chats_summary_in_step() {
    let die = |given: Given| given.step(fails(Failure::give_up("why"))).changes;
    let changes = die(ours(turn("a", 1)).chat(|chat| (chat.dead, chat.recent) = (2, vec![id("b"), id("a")])));
    let (summary, turn_filed) = (chat(&changes), &filed(&changes).turn);
    assert_eq!(
        (summary.dead, summary.unanswered, &summary.recent[..]),
        (3, Some(at(-60.0)), &[id("a"), id("b")][..])
    );
    assert_eq!(
        (turn_filed.was_dead, turn_filed.attempts[0].error.as_deref()),
        (true, Some("handler error: why"))
    );

    let changes = die(ours(turn("a", 1)).with(event("a", "reaction.received", 0.0)));
    assert_eq!((chat(&changes).dead, chat(&changes).unanswered, chat(&changes).recent.len()), (0, None, 0));

    let remembered = |count: usize, has_more| {
        let recent = (0..count).map(|number| id(&number.to_string())).collect();
        let changes = die(ours(turn("a", 1)).chat(|chat| (chat.recent, chat.has_more) = (recent, has_more)));
        (chat(&changes).recent.len(), chat(&changes).has_more)
    };
    assert_eq!(
        [remembered(39, false), remembered(40, false), remembered(40, true)],
        [(40, false), (40, true), (40, true)]
    );
}

#[test]
fn a_turn_keeps_its_lines_unless_they_are_large() {
    let lines = |count: usize| {
        let body =
            json!({"type": MESSAGE_RECEIVED, "data": {"message": {"chat": "c", "text": "x".repeat(2000)}}})
                .to_string();
        let turn = turn(&["a", "b", "c", "d", "e"][..count].join(" "), 1);
        let given = ours(turn)
            .and(|it| it.state.events.values_mut().for_each(|record| record.body = body.clone().into()));
        filed(&given.step(says(&[])).changes).turn.lines.as_ref().map(Vec::len)
    };
    assert_eq!([lines(3), lines(5)], [Some(3), None]);
}

#[test]
fn a_chat_expects_the_echoes_of_its_latest_reply_unless_the_handler_wants_them() {
    let echoes = |wants_echoes, id: Option<&str>| {
        let given = ours(replying(turn("a", 1), &[SENDING])).and(|it| it.job.wants_echoes = wants_echoes);
        let sent = Input::Sent { index: 0, throttled: Duration::ZERO, result: Ok(id.map(Into::into)) };
        chat(&given.step(sent).changes).echoes.clone()
    };
    let expected = echoes(false, Some("m1")).unwrap();
    assert_eq!((&expected.ids[..], expected.kept_for), (&[crate::ids::mark("m1")][..], WEEK as u64));
    assert_eq!((echoes(true, Some("m1")), echoes(false, None)), (None, None));
    let next = given().chat(|chat| chat.echoes = Some(expected)).step(prepared(turn("a", 0)));
    assert_eq!(chat(&next.changes).echoes, None);
}

#[test]
fn a_spare_ticket_of_another_event_holds_a_turn_only_if_none_does() {
    let held_by = |before, events| {
        let turn = StoredTurn { holder: before, ..turn(events, 1) };
        let given = given().fate("a", Fate::Done { turn: None, expires_at: at(9.0) }).having(&turn);
        chat(&given.step(prepared(turn)).changes).turn().unwrap().holder.clone()
    };
    assert_eq!(held_by(None, "b"), holder("t", "m"));
    assert_eq!(held_by(holder("own", "m"), "b"), holder("own", "m"));
    assert_eq!(held_by(holder("own", "m"), "b a"), holder("t", "m"));
}
