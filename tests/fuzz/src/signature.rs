//! No headers verify unless they hold the right timestamp and signature.
#![no_main]

use http::{HeaderMap, HeaderValue};
use whasp_inbox_core::Time;
use whasp_inbox_core::backend::{Claim, Keys};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = text.parse::<Keys>();
    let (signature, timestamp) = text.split_once('|').unwrap_or((text, "1614265330"));
    let mut headers = HeaderMap::new();
    let given = [
        ("webhook-id", "msg_p5jXN8AQM9LWM0D4loKWxJek"),
        ("webhook-timestamp", timestamp),
        ("webhook-signature", signature),
    ];
    for (name, value) in given {
        let Ok(value) = HeaderValue::from_str(value) else { return };
        headers.insert(name, value);
    }
    let keys: Keys = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw".parse().unwrap();
    let claim = Claim::read(&headers, Time(1_614_265_330_000_000));
    if claim.and_then(|claim| keys.verify(&claim, br#"{"test": 2432232314}"#)).is_ok() {
        assert!(
            timestamp == "1614265330" && signature.contains("g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE")
        );
    }
});
