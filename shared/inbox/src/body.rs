//! Bodies too large for a record, which DynamoDB ends at 400 KB and bills whole on every update.
//!
//! Parts have no expiry of their own. The monitor removes those that no record names, so a part
//! can never be gone before its record.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::try_join_all;

use crate::Inbox;
use crate::event::Event;
use crate::ids::digest;
use crate::inbox::PAGE;
use crate::ports::{Fault, PartKey};
use crate::record::{Parts, Record};
use crate::time::Time;
use crate::worker::history::excerpt;

/// The largest body that is kept on the record itself.
pub const MAX_INLINE_BYTES: usize = 64 * 1024;
const PART_BYTES: usize = 350 * 1024;
/// Far longer than ingress takes between a body's parts and its record.
const ORPHAN_AGE: Duration = Duration::from_secs(60 * 60);

fn keys(record: &Record) -> Vec<PartKey> {
    let Some(parts) = &record.detail.parts else { return Vec::new() };
    let key = |index| PartKey { id: record.id.clone(), digest: parts.digest.clone(), index };
    (0..).take(parts.bytes.div_ceil(PART_BYTES)).map(key).collect()
}

impl Inbox {
    /// Adds a new record, parts first. Returns the record that already has its id, if any.
    pub(crate) async fn insert(
        &self,
        record: &mut Record,
        event: Option<&Event>,
    ) -> Result<Option<Record>, Fault> {
        if record.body.len() > MAX_INLINE_BYTES {
            // Writing the parts again would bring back the text of an erased event.
            if let Some(existing) = self.record(&record.id).await? {
                return Ok(Some(existing));
            }
            let body = std::mem::take(&mut record.body);
            record.detail.parts = Some(Parts {
                digest: digest(&body),
                bytes: body.len(),
                json_bytes: event.map(|event| event.json().len()),
                excerpt: excerpt(event.map_or("", Event::text)),
                created_at: event.and_then(|event| event.created_at),
            });
            let keys = keys(record);
            let pieces = keys.iter().zip(body.chunks(PART_BYTES));
            try_join_all(
                pieces
                    .map(|(key, piece)| self.store.put_part(key, body.slice_ref(piece), record.received_at)),
            )
            .await?;
        }
        // DynamoDB refuses a put while a worker's transaction holds the item, and its SDK does not retry.
        let record = &*record;
        self.patiently(self.now() + Duration::from_millis(500), || self.store.insert(record)).await
    }

    /// The bytes that whasp signed, or nothing if a part of them has been deleted.
    pub async fn body(&self, record: &Record) -> Result<Option<Bytes>, Fault> {
        if record.detail.parts.is_none() {
            return Ok(Some(record.body.clone()));
        }
        let keys = keys(record);
        let pieces = try_join_all(keys.iter().map(|key| self.store.get_part(key))).await?;
        Ok(pieces.into_iter().collect::<Option<Vec<_>>>().map(|pieces| pieces.concat().into()))
    }

    pub(crate) async fn delete_parts(&self, record: &Record) -> Result<(), Fault> {
        let keys = keys(record);
        try_join_all(keys.iter().map(|key| self.store.delete_part(key, Time(i64::MAX)))).await?;
        Ok(())
    }

    /// Removes the parts whose record has expired, or was never written.
    pub(crate) async fn delete_orphan_parts(&self) -> Result<(), Fault> {
        let before = self.now() - ORPHAN_AGE;
        let mut stored = self.store.list_parts(before).await?;
        stored.sort();
        for page in stored.chunks(PAGE) {
            let mut ids: Vec<_> = page.iter().map(|key| key.id.clone()).collect();
            ids.dedup();
            let named: Vec<_> = self.records(&ids).await?.iter().flat_map(keys).collect();
            for orphan in page.iter().filter(|key| !named.contains(key)) {
                // The time guards against a redelivery that has just written the part again.
                self.store.delete_part(orphan, before).await?;
            }
        }
        Ok(())
    }
}
