//! Lenient reading of JSON that we may not refuse.
//!
//! Nothing here builds a tree, so neither depth nor width costs memory beyond the text itself.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

/// A piece of valid JSON, or nothing where a field is absent.
#[derive(Clone, Copy, Default)]
pub(super) struct Json<'a>(pub Option<&'a RawValue>);

impl<'a> Json<'a> {
    /// The named fields of an object. Anything but an object has none; of a repeated name, the
    /// last counts.
    pub fn fields<const N: usize>(self, names: [&'static str; N]) -> [Json<'a>; N] {
        self.0
            .and_then(|raw| serde_json::Deserializer::from_str(raw.get()).deserialize_map(Fields(names)).ok())
            .unwrap_or([Json(None); N])
    }

    /// A string's text, or a number as it was written.
    pub fn text(self) -> Option<String> {
        let raw = self.0?.get();
        match raw.as_bytes().first()? {
            b'"' => serde_json::from_str(raw).ok(),
            b'-' | b'0'..=b'9' => Some(raw.to_owned()),
            _ => None,
        }
    }

    /// Like [`text`](Self::text), but an empty name is no name.
    pub fn name(self) -> Option<String> {
        self.text().filter(|name| !name.is_empty())
    }

    /// Any value but null: a string's text, or else its JSON.
    pub fn any(self) -> Option<String> {
        self.text().or_else(|| self.0.map(RawValue::get).filter(|raw| *raw != "null").map(Into::into))
    }
}

struct Fields<const N: usize>([&'static str; N]);

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a, const N: usize> Visitor<'a> for Fields<N> {
    type Value = [Json<'a>; N];

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        let mut found = [Json(None); N];
        while let Some(Name(name)) = map.next_key()? {
            match self.0.iter().position(|wanted| *wanted == name) {
                Some(index) => found[index] = Json(Some(map.next_value()?)),
                None => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(found)
    }
}

/// `json` with each escape that is half a surrogate pair replaced by U+FFFD.
///
/// JavaScript writes these when it cuts a text inside an emoji, and Rust strings cannot hold them.
pub fn repair_surrogates(json: &str) -> Cow<'_, str> {
    let unit_at = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix("\\u")?;
        u16::from_str_radix(digits, 16).ok()
    };
    let mut repaired = Cow::Borrowed(json);
    let mut next = 0;
    for (at, _) in json.match_indices('\\') {
        if at < next {
            continue;
        }
        next = match (unit_at(at), unit_at(at + 6)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => at + 12,
            (Some(0xD800..=0xDFFF), _) => {
                repaired.to_mut().replace_range(at..at + 6, "\\ufffd");
                at + 6
            }
            _ => at + 2,
        };
    }
    repaired
}
