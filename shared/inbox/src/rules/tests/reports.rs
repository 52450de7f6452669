//! `message.sent` and `message.failed`.

use super::*;
use crate::model::{Erasure, Line, Outcome, Report};
use crate::transcript::Transcript;

/// The turn `b`, answered with a part that whasp gave this id. The report is on the message `ma`.
fn answered(delivery: Delivery, message_id: Option<&str>, standing: Standing) -> Filed {
    let part =
        ReplyPart { text: "a".into(), delivery, id: message_id.map(Into::into), ..ReplyPart::default() };
    let lines = Some(Line::of_messages([&message("b", -70.0)]));
    Filed { turn: StoredTurn { reply: vec![part], lines, ..turn("b", 1) }, standing }
}

fn replied(message_id: Option<&str>) -> Filed {
    answered(Delivery::Sent(at(0.0)), message_id, Standing::Done(Outcome::Replied, at(9.0)))
}

#[track_caller]
fn check(kind: &str, wanted: bool, turns: Vec<Filed>, erasure: Erasure, expected: &str) -> Changes {
    let given = given().with(event("a", kind, 0.0)).and(|it| it.job.wanted = wanted);
    let answered_until =
        turns.iter().filter_map(|filed| filed.turn.answered_until()).max().unwrap_or_default();
    let turns = turns.into_iter().map(Into::into).collect();
    let (report, transcript) =
        (Report::of(given.state.event().unwrap()), Transcript { turns, ..Transcript::default() });
    let changes = given
        .chat(|chat| chat.answered_until = answered_until)
        .gives(Input::Report { report, transcript, erasure }, expected);
    assert!(changes.events.iter().all(|record| record.noted || record.is_erased()));
    changes
}

#[track_caller]
fn sent(turns: Vec<Filed>, expected: &str) -> Changes {
    check("message.sent", false, turns, Erasure::default(), expected)
}

#[test]
fn an_echo_is_known_by_its_id_or_else_by_its_text() {
    sent(vec![replied(Some("ma"))], "Delete; a done, log seen, log skipped");
    check(
        "message.sent",
        true,
        vec![replied(Some("ma"))],
        Erasure::default(),
        "Restart; a waiting, log seen",
    );
    let changes =
        sent(vec![replied(None)], "Delete; idle, a done, b#1 sent is replied, log seen, log skipped");
    assert_eq!(filed(&changes).turn.reply[0].id.as_deref(), Some("ma"));
    assert_eq!(filed(&changes).standing, replied(None).standing);

    let lost = answered(Delivery::Unconfirmed, None, Standing::Dead);
    let changes = sent(vec![lost], "Delete; idle, a done, b#1 sent is dead, log seen, log skipped");
    assert_eq!(chat(&changes).answered_until, at(-60.0));
}

#[test]
fn any_other_message_is_a_persons_and_answers_what_came_before() {
    let changes =
        sent(vec![replied(Some("other"))], "Delete; idle, a done, a#0 is silent, log seen, log skipped");
    assert_eq!(
        (chat(&changes).answered_until, &chat(&changes).recent[..]),
        (at(-60.0).next(), &[id("a")][..])
    );
    check(
        "message.sent",
        true,
        Vec::new(),
        Erasure::default(),
        "Restart; idle, a queued, a#0 is queued, log seen",
    );
}

#[test]
fn a_failure_takes_back_the_reply_and_all_that_it_had_answered() {
    let failed = |turn, expected| check("message.failed", false, vec![turn], Erasure::default(), expected);
    let changes = failed(
        replied(Some("ma")),
        "Delete; idle, a done, b#1 failed is undelivered, log seen, log skipped, log undelivered",
    );
    assert!(chat(&changes).may_be_waiting() && chat(&changes).answered_until == Time::default());

    // What was answered before it stays so, though the turn that answered it is no longer there.
    let mut later = replied(Some("ma"));
    later.turn.answered_before = at(-900.0);
    let changes = failed(
        later,
        "Delete; idle, a done, b#1 failed is undelivered, log seen, log skipped, log undelivered",
    );
    assert_eq!(chat(&changes).answered_until, at(-900.0));

    let dismissed =
        Filed { standing: Standing::Done(Outcome::Dismissed, Time::default()), ..replied(Some("ma")) };
    let changes = failed(dismissed, "Delete; idle, a done, b#1 failed is dismissed, log seen, log skipped");
    assert_eq!(filed(&changes).standing, Standing::Done(Outcome::Dismissed, at(WEEK)));
}

#[test]
fn a_report_on_an_erased_reply_is_erased() {
    let mut erasure = Erasure::default();
    erasure.add(&replied(Some("ma")).turn);
    check("message.sent", true, Vec::new(), erasure.clone(), "Delete; a erased");
    check("message.sent", false, vec![replied(Some("ma"))], erasure, "Delete; a done, log seen, log skipped");
}
