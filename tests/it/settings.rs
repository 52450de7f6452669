//! Defaults, and values that are refused.

use std::time::Duration;

use whasp_inbox_core::Settings;
use whasp_inbox_core::settings::{BadSetting, Source};

fn with(name: &str, value: &str) -> Result<Settings, BadSetting> {
    Settings::read(&Source(&|wanted| (wanted == name).then(|| value.into())))
}

#[test]
fn the_defaults_are_the_documented_ones_and_blank_means_unset() {
    let Settings { timing, max_concurrency, api_url, .. } = with("RETRY_BASE", " ").unwrap();
    let all = [
        timing.burst_window,
        timing.burst_max_wait,
        timing.retry_base,
        timing.handler_timeout,
        timing.retention,
    ];
    assert_eq!(all.map(|duration| duration.as_secs()), [2, 10, 10, 60, 7 * 86_400]);
    assert_eq!((max_concurrency, api_url), (5000, None));
    for (text, millis) in [("50ms", 50), ("1.5s", 1500), ("2 minutes", 120_000)] {
        assert_eq!(with("RETRY_BASE", text).unwrap().timing.retry_base, Duration::from_millis(millis));
    }
}

#[test]
fn a_bad_value_is_refused_by_name_and_not_repeated() {
    let bad = [
        ("RETENTION", "23h"),
        ("RETRY_BASE", "77"),
        ("RETRY_BASE", "-3s"),
        ("BURST_WINDOW", "soon"),
        ("MAX_CONCURRENCY", "-7"),
        ("AGENT_URL", "localhost:8000/token"),
        ("WHASP_API_URL", "ftp://example.com"),
        ("WHASP_API_KEY", "line\nbreak"),
    ];
    for (name, value) in bad {
        let message = with(name, value).unwrap_err().to_string();
        assert!(message.starts_with(name) && !message.contains(value), "{message}");
    }
}

#[test]
fn settings_that_would_mislead_are_followed_or_draw_a_warning() {
    let long = with("BURST_WINDOW", "15s").unwrap();
    assert_eq!((long.timing.burst_max_wait.as_secs(), long.warnings().len()), (30, 0));
    assert!(with("BURST_MAX_WAIT", "1s").unwrap().warnings()[0].contains("ends every burst after 1s"));
    assert!(with("AGENT_EVENTS", "message.send").unwrap().warnings()[0].contains("names message.send,"));
    assert_eq!(with("AGENT_EVENTS", "message.sent, *").unwrap().warnings().len(), 0);
}
