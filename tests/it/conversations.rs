//! P11, P12 and `erase`, in the corners that take many turns to reach.

use serde_json::json;
use whasp_inbox_core::EventId;
use whasp_inbox_core::backend::{
    Eraser, Fate, GroupId, Retriable, Retrier, Row, Store, Unanswered, Write, whole_transcript,
};

use crate::harness::{Harness, MINUTE, message};

impl Harness {
    async fn say(&self, id: &str, text: &str) {
        self.post(id, message("a", text)).await;
        self.work().await;
    }

    async fn report(&self, id: &str, kind: &str, message_id: Option<&str>, text: &str) {
        let message = json!({"chat": "a", "id": message_id, "text": text});
        self.post(id, json!({"type": kind, "data": {"message": message}}).to_string()).await;
        self.work().await;
    }

    fn history(&self) -> Vec<String> {
        self.outside.turns.lock().last().unwrap().history.iter().map(|entry| entry.text.clone()).collect()
    }

    async fn transcript(&self) -> Vec<String> {
        let said = whole_transcript(&self.inbox, &GroupId::of_chat("a")).await.unwrap();
        said.into_iter().map(|said| said.entry.text).collect()
    }

    async fn unanswered(&self) -> Vec<String> {
        Unanswered(&self.inbox).turns(None).await.unwrap().concat().iter().map(EventId::to_string).collect()
    }

    fn eraser(&self) -> Eraser<'_> {
        Eraser { inbox: &self.inbox, timing: self.timing, progress: &|_| {} }
    }

    async fn is_erased(&self, id: &str) -> bool {
        self.record(id).await.unwrap().is_erased()
    }
}

#[tokio::test]
async fn a_failure_does_not_undo_an_answer_that_has_expired() {
    let it = Harness::new("0s");
    it.say("dead", "give up").await;
    it.say("answered", "cancel that").await;
    it.pass(it.timing.retention + MINUTE);
    it.db.remove_expired(it.inbox.now()).await.unwrap();
    it.say("later", "hello").await;
    it.report("failed", "message.failed", None, "hello").await;
    assert_eq!(it.unanswered().await, ["later"]);
}

#[tokio::test]
async fn replays_of_old_turns_hide_no_unanswered_one() {
    let it = Harness::new("0s");
    let ids: Vec<_> = (0..30).map(|number| format!("evt{number}")).collect();
    for id in &ids {
        it.say(id, id).await;
        it.report(&format!("failure of {id}"), "message.failed", None, id).await;
    }
    let retrier = Retrier { inbox: &it.inbox, timing: it.timing, dry_run: false, observer: &|_, _| {} };
    retrier
        .run(Retriable::Named { ids: ids[..2].iter().map(EventId::new).collect(), rerun: false })
        .await
        .unwrap();
    it.work().await;
    assert_eq!(it.unanswered().await, ids[2..]);
}

#[tokio::test]
async fn a_persons_message_with_no_id_can_fail_in_either_order() {
    let it = Harness::new("0s");
    it.say("dead", "give up").await;
    for (number, (kind, text)) in
        [("sent", "one"), ("failed", "one"), ("failed", "two"), ("sent", "two")].into_iter().enumerate()
    {
        it.report(&number.to_string(), &format!("message.{kind}"), None, text).await;
    }
    assert_eq!((it.transcript().await, it.unanswered().await), (vec!["give up".into()], vec!["dead".into()]));
}

#[tokio::test]
async fn a_report_that_an_old_worker_finished_is_in_history() {
    let it = Harness::new("0s");
    it.say("first", "hello").await;
    it.post(
        "report",
        json!({"type": "message.sent", "data": {"message": {"chat": "a", "text": "Reply YES"}}}).to_string(),
    )
    .await;
    it.tickets();
    let waiting = Row::from(&it.record("report").await.unwrap());
    let (detail, expires_at) =
        (r#"{"role":{"leader":{"used":1}}}"#.into(), Some(it.inbox.now() + MINUTE * 600));
    let done = Row { status: "done".parse().unwrap(), detail, expires_at, ..waiting.clone() };
    it.db.commit(vec![Write::Event(waiting.version, done)]).await.unwrap();
    for id in ["second", "third"] {
        it.pass(MINUTE);
        it.say(id, "YES").await;
        assert_eq!(it.outside.turns.lock().last().unwrap().history[2].text, "Reply YES");
    }
}

#[tokio::test]
async fn an_erasure_remembers_the_newest_replies_and_spares_a_new_one_with_the_same_words() {
    let it = Harness::new("0s");
    for number in 0..410 {
        it.say(&format!("evt{number}"), &format!("text {number}")).await;
    }
    it.eraser().chat(&GroupId::of_chat("a")).await.unwrap();
    it.report("late", "message.failed", Some("m1"), "text 409").await;
    assert!(it.is_erased("late").await);

    it.say("again", "text 409").await;
    it.report("new", "message.failed", Some("m2"), "text 409").await;
    assert_eq!((it.is_erased("new").await, it.unanswered().await), (false, vec!["again".into()]));
}

#[tokio::test]
async fn an_echo_with_no_id_goes_with_the_reply_that_has_one() {
    let it = Harness::new("0s");
    it.say("kept", "hello").await;
    it.say("evt", "secret").await;
    it.report("gives the id", "message.sent", Some("m1"), "secret").await;
    it.eraser().named(&[EventId::new("evt")]).await.unwrap();
    it.report("late", "message.sent", None, "secret").await;
    assert!(it.is_erased("gives the id").await && it.is_erased("late").await);
    assert_eq!(it.transcript().await, ["hello", "hello"]);
}

#[tokio::test]
async fn erasing_a_chat_takes_a_turn_whose_event_expired_first() {
    let it = Harness::new("0s");
    it.say("evt", "secret").await;
    let mut record = it.record("evt").await.unwrap();
    record.fate = Fate::Done { turn: Some(record.id.clone()), expires_at: it.inbox.now() };
    it.db.commit(vec![Write::Event(record.version, Row::from(&record))]).await.unwrap();
    it.db.remove_expired(it.inbox.now()).await.unwrap();
    assert_eq!(it.transcript().await.len(), 2);
    it.eraser().chat(&GroupId::of_chat("a")).await.unwrap();
    assert_eq!(it.db.documents(&["chat#a".into(), "turn#evt".into()]).await.unwrap(), []);
}

#[tokio::test]
async fn a_worker_recalls_a_chats_turns_until_anyone_else_changes_the_chat() {
    let it = Harness::new("0s");
    it.say("m1", "one").await;
    it.say("m2", "two").await;
    // Nothing of ours removes a turn without its chat, so only a read would notice.
    it.db.commit(vec![Write::Delete(None, "turn#m1".into())]).await.unwrap();
    it.say("m3", "three").await;
    assert_eq!(it.history(), ["one", "one", "two", "two"]);

    let eraser = Eraser { inbox: &it.inbox, timing: it.timing, progress: &|_| {} };
    eraser.named(&[EventId::new("m2")]).await.unwrap();
    it.say("m4", "four").await;
    assert_eq!(it.history(), ["three", "three"]);
}
