//! P1: the published vector, known ways of getting it wrong, and a second implementation.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderMap;
use proptest::prelude::*;
use standardwebhooks::Webhook;
use whasp_inbox_core::Time;
use whasp_inbox_core::backend::{BadSecret, Claim, Clock, Keys, SystemClock, Unsigned};

use crate::harness::{SECRET, headers, keys};

const ID: &str = "msg_p5jXN8AQM9LWM0D4loKWxJek";
const AT: i64 = 1_614_265_330;
const BODY: &[u8] = br#"{"test": 2432232314}"#;
const SIGNATURE: &str = "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=";

/// The same cases on every run, and no files written.
pub fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn verify(keys: &Keys, headers: &HeaderMap, body: &[u8], now: i64) -> Result<(), Unsigned> {
    keys.verify(&Claim::read(headers, Time(now * 1_000_000))?, body)
}

fn vector_with(signature: &str) -> Result<(), Unsigned> {
    verify(&keys(), &headers(ID, &AT.to_string(), signature), BODY, AT)
}

#[test]
fn the_published_vector_holds_for_300_seconds_either_way() {
    assert_eq!(keys().sign(ID, AT, BODY), SIGNATURE);
    let at = |offset| verify(&keys(), &headers(ID, &AT.to_string(), SIGNATURE), BODY, AT + offset);
    assert_eq!(
        [-301, -300, 0, 300, 301].map(at),
        [Err(Unsigned::BadTimestamp), Ok(()), Ok(()), Ok(()), Err(Unsigned::BadTimestamp)]
    );
}

#[test]
fn part_of_a_signature_is_none() {
    for signature in
        ["", "v1", "v1,", &SIGNATURE[..8], &SIGNATURE[..43], &SIGNATURE[3..], &SIGNATURE.replace("v1", "v1a")]
    {
        assert_eq!(vector_with(signature), Err(Unsigned::BadSignature), "{signature}");
    }
}

#[test]
fn a_timestamp_is_an_integer() {
    for timestamp in
        ["123abc", "1.5", "1614265330.0", "1614265330abc", &i64::MIN.to_string(), &"9".repeat(30)]
    {
        assert_eq!(
            verify(&keys(), &headers(ID, timestamp, SIGNATURE), BODY, AT),
            Err(Unsigned::BadTimestamp)
        );
    }
}

#[test]
fn an_empty_secret_is_no_key() {
    for secret in ["", " ", "whsec_", &format!("{SECRET} whsec_")] {
        assert_eq!(secret.parse::<Keys>().unwrap_err(), BadSecret::Empty);
    }
    assert_eq!(SECRET[..26].parse::<Keys>().unwrap_err(), BadSecret::TooShort);
    assert_eq!("(not-set)".parse::<Keys>().unwrap_err(), BadSecret::NotBase64);
}

#[test]
fn any_of_several_secrets_verifies_however_it_is_written() {
    let signed = headers(
        ID,
        &AT.to_string(),
        &"whsec_YWJjZGVmZ2hpamtsbW5vcA==".parse::<Keys>().unwrap().sign(ID, AT, BODY),
    );
    for secrets in [
        "YWJjZGVmZ2hpamtsbW5vcA==",
        "whsec_YWJjZGVmZ2hpamtsbW5vcA",
        &format!("{SECRET}  whsec_YWJjZGVmZ2hpamtsbW5vcA==\n"),
    ] {
        assert_eq!(verify(&secrets.parse().unwrap(), &signed, BODY, AT), Ok(()));
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn one_right_entry_among_junk_verifies_and_junk_alone_does_not(
        junk in prop::collection::vec("v1,[A-Za-z0-9+/]{43}=|v1,|v2,[a-z]{4}|v1|[ -~]{0,12}", 0..6),
        place: prop::sample::Index,
        separator in " |,|, ",
    ) {
        prop_assert_eq!(vector_with(&junk.join(&separator)), Err(Unsigned::BadSignature));
        let mut entries = junk;
        entries.insert(place.index(entries.len() + 1), SIGNATURE.into());
        prop_assert_eq!(vector_with(&entries.join(&separator)), Ok(()));
    }

    #[test]
    fn we_agree_with_the_standardwebhooks_library(
        key in prop::collection::vec(any::<u8>(), 16..100),
        id in "[!-~]{1,40}",
        body in ".{0,200}",
        age in prop_oneof![-250..250i64, 400..9000i64, -9000..-400i64],
        tampering in 0..6u8,
    ) {
        let secret = format!("whsec_{}", BASE64_STANDARD.encode(key));
        let (ours, theirs, now) = (secret.parse::<Keys>().unwrap(), Webhook::new(&secret).unwrap(), SystemClock.now().seconds());
        let signature = theirs.sign(&id, now - age, body.as_bytes()).unwrap();
        prop_assert_eq!(&ours.sign(&id, now - age, body.as_bytes()), &signature);

        let mut fields = [id, (now - age).to_string(), signature, body];
        if let Some(field) = fields.get_mut(usize::from(tampering)) {
            field.push('1');
        }
        let (headers, body) = (headers(&fields[0], &fields[1], &fields[2]), fields[3].as_bytes());
        let verified = verify(&ours, &headers, body, now).is_ok();
        prop_assert_eq!(verified, theirs.verify(body, &headers).is_ok());
        prop_assert_eq!(verified, tampering >= 4 && age.abs() < 300);
    }
}
