//! What an HTTP agent's successful answer means.

use serde_json::Value;
use whasp_inbox_core::backend::{Answer, cut};
use whasp_inbox_core::{Failure, Reply};

const MAX_QUOTED_CHARS: usize = 200;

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
    match object.get_mut("reply").map(Value::take) {
        Some(Value::Null) => Ok(Answer::Reply(Reply::none())),
        Some(Value::String(text)) => Ok(Answer::Reply(Reply::text(text))),
        Some(other) => match serde_json::from_value(other) {
            Ok(texts) => Ok(Answer::Reply(Reply(texts))),
            Err(_) => unusable("`reply` must be a text, a list of texts or null"),
        },
        None if means_to_reply(&object) => unusable("it has text under `output`; name that field `reply`"),
        None if object.as_object().is_some_and(|fields| fields.is_empty()) => {
            Ok(Answer::Reply(Reply::none()))
        }
        None => Ok(Answer::Unrecognized(start)),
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
            Ok(Answer::Reply(reply)) => assert_eq!(reply.0.join("|"), expected, "{body}"),
            Ok(other) => {
                assert_eq!((other, expected), (Answer::Unrecognized(body.to_string()), "unrecognized"))
            }
            Err(failure) => {
                assert!(expected.len() > 3 && failure.detail.contains(expected), "{body}: {failure}")
            }
        }
    }
}
