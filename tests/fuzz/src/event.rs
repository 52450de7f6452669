//! Whatever a strict parser reads as an event, ours reads the same.
#![no_main]

use serde_json::Value;
use whasp_inbox_core::Event;

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let event = Event::parse(body);
    if let Ok(event) = &event {
        assert_eq!(Event::parse(event.json().as_bytes()).unwrap().payload, event.payload);
    }
    let Ok(strict) = serde_json::from_slice::<Value>(body) else { return };
    let Some(kind) = strict["type"].as_str().filter(|kind| !kind.is_empty()) else { return };
    let event = event.unwrap();
    assert_eq!(event.kind, kind);
    assert_eq!(serde_json::from_str::<Value>(event.json()).unwrap(), strict);
    if let (Some(_), Some(text)) = (event.message(), strict["data"]["message"]["text"].as_str()) {
        assert_eq!(event.text(), text);
    }
});
