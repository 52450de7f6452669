//! A reply's parts fit, and differ from it only in white space and marks.
#![no_main]

use whasp_inbox_core::Reply;
use whasp_inbox_core::backend::{MAX_PART_UNITS, split};

libfuzzer_sys::fuzz_target!(|piece: &str| {
    // Markdown can make a reply too long, and nothing else can go wrong with it.
    let _ = Reply::text(piece).markdown().parts();
    let text = piece.repeat(20_000 / (piece.len() + 1) + 1);
    let parts: Vec<_> = split(&text).collect();
    assert!(
        parts.iter().all(|part| !part.trim().is_empty() && part.encode_utf16().count() <= MAX_PART_UNITS)
    );
    let squeezed = |text: &str| text.replace(|c: char| c.is_whitespace() || "*_~`>".contains(c), "");
    assert_eq!(squeezed(&parts.concat()), squeezed(&text));
});
