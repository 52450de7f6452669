//! Queries on the two indexes. Nothing scans the table.

use aws_sdk_dynamodb::operation::query::builders::QueryFluentBuilder;
use aws_sdk_dynamodb::types::AttributeValue::S;
use aws_sdk_dynamodb::types::Select;
use futures_util::future::try_join_all;
use whasp_inbox_core::Time;
use whasp_inbox_core::backend::{ChunkKey, Count, Fault, Filter, Listed, Status};

use super::Table;
use super::item::{self, Item};
use crate::fault::failed;

/// Counting reads the index, so done records are counted only this far in each shard.
const MAX_DONE_PER_SHARD: i32 = 1250;

impl Table {
    /// The entries of one partition of `by_chat` or `by_shard`, from `low` to `high` inclusive.
    fn range(&self, attribute: &str, partition: String, low: &str, high: &str) -> QueryFluentBuilder {
        self.client
            .query()
            .table_name(&self.name)
            .index_name(format!("by_{attribute}"))
            .key_condition_expression("#partition = :partition AND arrival BETWEEN :low AND :high")
            .expression_attribute_names("#partition", attribute)
            .expression_attribute_values(":partition", S(partition))
            .expression_attribute_values(":low", S(low.into()))
            .expression_attribute_values(":high", S(high.into()))
    }

    pub(super) async fn list_records(&self, filter: &Filter, limit: usize) -> Result<Vec<Listed>, Fault> {
        let mut low = item::instant(filter.since.unwrap_or_default());
        let mut high = item::instant(filter.until.unwrap_or(Time(i64::MAX)));
        let after = filter.after.as_ref();
        match after.map(|after| item::arrival(after.id.as_str(), after.received_at)) {
            Some(after) if filter.newest_first => high = high.min(after),
            Some(after) => low = low.max(after),
            None => {}
        }
        if low > high {
            return Ok(Vec::new());
        }
        let ranges = match &filter.chat {
            Some(chat) => vec![self.range("chat", chat.as_str().into(), &low, &high)],
            None => (Status::ALL
                .into_iter()
                .filter(|status| filter.status.is_none_or(|wanted| wanted == *status)))
            .flat_map(|status| item::shards(status.as_str()))
            .map(|shard| self.range("shard", shard, &low, &high))
            .collect(),
        };
        // One more than asked for, since the range includes `after` itself.
        let wanted = limit + usize::from(after.is_some());
        let queries = ranges
            .into_iter()
            .map(|range| items(range.scan_index_forward(!filter.newest_first).limit(wanted as i32), wanted));
        let mut entries: Vec<_> =
            try_join_all(queries).await?.iter_mut().flatten().map(item::to_listed).collect();
        entries.retain(|entry| Some(entry) != after);
        Ok(filter.merge(entries, limit, |entry| item::arrival(entry.id.as_str(), entry.received_at)))
    }

    pub(super) async fn list_chunk_keys(&self, before: Time) -> Result<Vec<ChunkKey>, Fault> {
        let range = self.range("shard", item::CHUNKS_SHARD.into(), "0", &item::instant(Time(before.0 - 1)));
        Ok(items(range, usize::MAX).await?.into_iter().filter_map(item::to_chunk_key).collect())
    }

    pub(super) async fn list_flagged(&self, flag: &str, limit: usize) -> Result<Vec<String>, Fault> {
        let query =
            |shard| items(self.range("shard", shard, "0", "1").set_limit(limit.try_into().ok()), limit);
        let found = try_join_all(item::shards(flag).map(query)).await?;
        Ok(found.into_iter().flatten().map(item::to_key).take(limit).collect())
    }

    pub(super) async fn count_records(&self, status: Status) -> Result<Count, Fault> {
        let count = |shard| async move {
            let limit = (status == Status::Done).then_some(MAX_DONE_PER_SHARD);
            let query = self
                .range("shard", shard, "0", &item::instant(Time(i64::MAX)))
                .select(Select::Count)
                .set_limit(limit);
            let (mut pages, mut count) = (query.into_paginator().send(), Count { records: 0, more: false });
            while let Some(page) = pages.try_next().await.map_err(failed("dynamodb:Query"))? {
                count.records += u64::from(page.count.unsigned_abs());
                if limit.is_some() {
                    count.more = page.last_evaluated_key.is_some_and(|key| !key.is_empty());
                    break;
                }
            }
            Ok::<_, Fault>(count)
        };
        let counts = try_join_all(item::shards(status.as_str()).map(count)).await?;
        Ok(Count {
            records: counts.iter().map(|count| count.records).sum(),
            more: counts.iter().any(|count| count.more),
        })
    }
}

/// At least `wanted` items, or all there are: a page can be short, or empty, without being the last.
async fn items(query: QueryFluentBuilder, wanted: usize) -> Result<Vec<Item>, Fault> {
    let (mut items, mut start) = (Vec::new(), None);
    loop {
        let page =
            query.clone().set_exclusive_start_key(start).send().await.map_err(failed("dynamodb:Query"))?;
        items.extend(page.items.unwrap_or_default());
        start = page.last_evaluated_key.filter(|key| !key.is_empty());
        if start.is_none() || items.len() >= wanted {
            return Ok(items);
        }
    }
}
