//! The business numbers that whasp rates as critical. Its events about them are too rare to search for.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::event::{Event, Payload};
use crate::inbox::Inbox;
use crate::model::Record;
use crate::ports::{Fault, Version, Write};
use crate::stored::{self, NUMBERS_KEY};
use crate::text::cut;
use crate::time::Time;

const MAX_NUMBERS: usize = 500;

/// The latest word on a number. Events come in any order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Rating {
    at: Time,
    is_critical: bool,
}

async fn read(inbox: &Inbox, retention: Duration) -> Result<(Version, BTreeMap<String, Rating>), Fault> {
    let found = inbox.store.documents(&[NUMBERS_KEY.into()]).await?.pop();
    let mut ratings: BTreeMap<_, Rating> = found.as_ref().and_then(stored::content).unwrap_or_default();
    ratings.retain(|_, rating| inbox.now() < rating.at + retention);
    Ok((found.map_or(Version::NONE, |document| document.version), ratings))
}

/// The numbers whose latest rating, within the retention, is critical.
pub async fn critical_numbers(inbox: &Inbox, retention: Duration) -> Result<Vec<String>, Fault> {
    Ok(read(inbox, retention)
        .await?
        .1
        .into_iter()
        .filter(|(_, it)| it.is_critical)
        .map(|(number, _)| number)
        .collect())
}

/// Takes in an event, if it rates a number. Doing so twice changes nothing.
pub(crate) async fn note(inbox: &Inbox, record: &Record, retention: Duration) -> Result<(), Fault> {
    let Some(event) = record.kind.starts_with("number.").then(|| Event::parse(&record.body).ok()).flatten()
    else {
        return Ok(());
    };
    let (number, is_critical) = match event.payload {
        Payload::NumberStatusChanged(number) => (number.number, number.health.as_deref() == Some("critical")),
        Payload::NumberReplaced { old_number, .. } => (old_number, false),
        _ => return Ok(()),
    };
    let rating = Rating {
        at: event.created_at.map_or(record.received_at, |at| at.min(record.received_at)),
        is_critical,
    };
    let (version, mut ratings) = read(inbox, retention).await?;
    let latest = ratings.entry(cut(&number.unwrap_or_default(), 64)).or_insert(rating);
    *latest = rating.max(*latest);
    if ratings.len() > MAX_NUMBERS {
        ratings = ratings.into_iter().filter(|(_, it)| it.is_critical).take(MAX_NUMBERS).collect();
    }
    let document = stored::document(NUMBERS_KEY.into(), &ratings, Some(inbox.now() + retention));
    inbox.store.commit(vec![Write::Put(Some(version), document)]).await
}
