//! What an HTTP agent's successful answer means.

use serde_json::{Map, Value};
use whasp_inbox_core::backend::{Answer, cut};
use whasp_inbox_core::{Failure, Reply};

const MAX_QUOTED_CHARS: usize = 200;
/// The fields of an answer besides `reply`. The first three mean something without it.
const OPTIONS: [&str; 4] = ["draft", "handoff", "state", "format"];

/// An answer that plainly meant to reply and cannot be used is a failure. The agent has done its
/// work, so it is not asked again.
pub(crate) fn read_answer(body: &str, json: Option<Value>) -> Result<Answer, Failure> {
    let body = body.trim_start_matches('\u{feff}').trim();
    let start = cut(body, MAX_QUOTED_CHARS);
    let unusable =
        |why: &str| Err(Failure::give_up(format!("{why}: {start}")).class("agent's answer unusable"));
    let means_to_reply = |item: &Value| item.get("reply").is_some() || item["output"].is_string();

    // n8n wraps the answer in an array.
    let mut object = match json {
        None if body.is_empty() => return Ok(Answer::Reply(Reply::none())),
        None if body.starts_with('<') => {
            return unusable("it is a page, and not JSON; check AGENT_URL and its sign-in");
        }
        None if body.starts_with(['{', '[']) => {
            return unusable("it is not one JSON value, and may be cut off");
        }
        Some(Value::Array(mut items)) if items.len() == 1 => items.remove(0),
        Some(Value::Array(items)) if items.iter().any(means_to_reply) => {
            return unusable("it has several items; give one, with a list as its `reply`");
        }
        other => other.unwrap_or_default(),
    };
    if object.get("reply").is_none() && means_to_reply(&object) {
        return unusable("it has text under `output`; name that field `reply`");
    }
    match object.as_object_mut().filter(|fields| is_answer(fields)).map(read_fields) {
        Some(Ok(reply)) => Ok(Answer::Reply(reply)),
        Some(Err(why)) => unusable(why),
        None => Ok(Answer::Unrecognized(start)),
    }
}

/// An agent that gives back its request has a `state` among other fields, and has meant nothing by it.
fn is_answer(fields: &Map<String, Value>) -> bool {
    let is_set = |name: &&str| fields.get(*name).is_some_and(|value| !value.is_null() && *value != false);
    let is_request = fields.contains_key("history") && fields.contains_key("events");
    fields.contains_key("reply")
        || fields.keys().all(|name| OPTIONS.contains(&name.as_str()))
        || (OPTIONS[..3].iter().any(is_set) && !is_request)
}

fn read_fields(fields: &mut Map<String, Value>) -> Result<Reply, &'static str> {
    let state = fields.remove("state");
    let mut take = |name| fields.remove(name).unwrap_or_default();
    let messages = match take("reply") {
        Value::Null => Vec::new(),
        Value::Array(items) => items,
        one => vec![one],
    };
    let mut reply = messages.into_iter().try_fold(Reply::none(), |reply, message| match message {
        Value::String(text) => Ok(reply.and_text(text)),
        Value::Object(_) => Ok(reply.and_object(message)),
        _ => Err("`reply` must be a text, an object, a list of those, or null"),
    })?;
    let mut is_on = |name, why| {
        serde_json::from_value::<Option<bool>>(take(name)).map(|it| it == Some(true)).map_err(|_| why)
    };
    if is_on("draft", "`draft` must be true or false")? {
        reply = reply.draft();
    }
    if is_on("handoff", "`handoff` must be true or false")? {
        reply = reply.handoff();
    }
    match take("format") {
        format if format == "markdown" => reply = reply.markdown(),
        format if format == "text" || format.is_null() => {}
        _ => return Err(r#"`format` must be "markdown" or "text""#),
    }
    Ok(state.into_iter().fold(reply, Reply::state))
}

#[test]
fn each_field_of_an_answer_is_read() {
    use serde_json::json;

    let cases = [
        (json!({"handoff": true}), Reply::none().handoff()),
        (json!({"draft": true, "debug": 1}), Reply::none().draft()),
        (
            json!({"state": null, "draft": false, "handoff": null, "format": "text"}),
            Reply::none().state(Value::Null),
        ),
        (
            json!({"reply": "a", "format": "markdown", "state": [1]}),
            Reply::text("a").markdown().state(json!([1])),
        ),
        (json!({"reply": {"image": "u"}}), Reply::object(json!({"image": "u"}))),
        (json!({"reply": ["a", {"image": "u"}]}), Reply::text("a").and_object(json!({"image": "u"}))),
    ];
    for (json, reply) in cases {
        assert_eq!(read_answer(&json.to_string(), Some(json)), Ok(Answer::Reply(reply)));
    }
    for (field, wrong) in [("draft", json!("yes")), ("handoff", json!(1)), ("format", json!("html"))] {
        let failure = read_answer("{}", Some(json!({"reply": "a", field: wrong}))).unwrap_err();
        assert!(failure.detail.starts_with(&format!("`{field}` must be")), "{failure}");
    }
}

#[test]
fn every_kind_of_answer_has_its_meaning() {
    let cases: [(&str, &[&str]); 9] = [
        ("", &["", " \n", "{}", "[{}]", r#"{"reply": null, "output": "a"}"#, r#"{"reply": []}"#]),
        ("a", &[r#"{"reply": "a"}"#, r#"[{"reply": "a"}]"#, r#"{"reply": ["a"], "other": 1}"#]),
        (
            "unrecognized",
            &[
                "OK",
                "\"text\"",
                "1",
                "null",
                "[]",
                r#"{"message": "x"}"#,
                r#"["hi", null]"#,
                r#"{"output": 1}"#,
                r#"{"text": "hi", "events": [], "history": [], "state": 1}"#,
            ],
        ),
        ("`reply` must be", &[r#"{"reply": 1}"#, r#"{"reply": ["hi", null]}"#, r#"[{"reply": true}]"#]),
        ("under `output`", &[r#"{"output": "Yes."}"#, r#"[{"output": "Yes."}]"#]),
        ("several items", &[r#"[{"reply": "a"}, {"reply": "b"}]"#, r#"[{"output": "a"}, {}]"#]),
        ("cut off", &[r#"{"reply": "Ye"#, "[1", "{} {}"]),
        ("a page", &["<!doctype html>", "\u{feff}\n<html>"]),
        ("a|b", &[r#"{"reply": ["a", "b"]}"#]),
    ];
    for (expected, body) in
        cases.iter().flat_map(|(expected, bodies)| bodies.iter().map(move |body| (*expected, body)))
    {
        match read_answer(body, serde_json::from_str(body).ok()) {
            Ok(Answer::Reply(reply)) => {
                let texts: Vec<_> = reply.parts().unwrap().into_iter().map(|part| part.text).collect();
                assert_eq!(texts.join("|"), expected, "{body}")
            }
            Ok(other) => {
                assert_eq!((other, expected), (Answer::Unrecognized(body.to_string()), "unrecognized"))
            }
            Err(failure) => {
                assert!(expected.len() > 3 && failure.detail.contains(expected), "{body}: {failure}")
            }
        }
    }
}
