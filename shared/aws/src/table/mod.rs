//! The [`Store`] port on DynamoDB.

mod index;
mod item;

use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::operation::put_item::PutItemError;
use aws_sdk_dynamodb::operation::transact_write_items::TransactWriteItemsError;
use aws_sdk_dynamodb::types::AttributeValue::{self, N, S};
use aws_sdk_dynamodb::types::{
    KeysAndAttributes, Put, ReturnValuesOnConditionCheckFailure, TransactWriteItem,
};
use aws_types::SdkConfig;
use bytes::Bytes;
use whasp_inbox_core::ids::{EventId, Lane};
use whasp_inbox_core::ports::{Change, Count, Fault, Filter, Listed, PartKey, Recent, Store};
use whasp_inbox_core::record::{Record, Status};
use whasp_inbox_core::time::Time;

use self::item::Item;
use crate::fault::failed;

const SAME_STAMP: &str = "stamp = :stamp";
/// How many rounds in a row may leave every key of a batch unprocessed.
const MAX_IDLE_ROUNDS: u32 = 6;

/// The table that `template.yaml` defines.
#[derive(Clone, Debug)]
pub struct Table {
    client: Client,
    name: String,
}

impl Table {
    /// The table with this name.
    pub fn new(config: &SdkConfig, name: String) -> Self {
        Self { client: Client::new(config), name }
    }

    async fn get_item(&self, key: AttributeValue) -> Result<Option<Item>, Fault> {
        let request = self.client.get_item().table_name(&self.name).key("pk", key).consistent_read(true);
        Ok(request.send().await.map_err(failed("dynamodb:GetItem"))?.item.filter(|item| !item.is_empty()))
    }

    async fn get_items(&self, ids: &[EventId]) -> Result<Vec<Item>, Fault> {
        let mut keys: Vec<_> =
            ids.iter().map(|id| Item::from([("pk".into(), item::record_key(id))])).collect();
        let (mut items, mut idle_rounds) = (Vec::new(), 0);
        loop {
            let asked = keys.len();
            let wanted = KeysAndAttributes::builder()
                .set_keys(Some(keys))
                .consistent_read(true)
                .build()
                .expect("keys are set");
            let request = self.client.batch_get_item().request_items(&self.name, wanted);
            let answer = request.send().await.map_err(failed("dynamodb:BatchGetItem"))?;
            items.extend(answer.responses.into_iter().flat_map(|tables| tables.into_values().flatten()));
            // A throttled or oversized batch succeeds in part, and the SDK leaves the rest to us.
            keys = answer
                .unprocessed_keys
                .into_iter()
                .flat_map(|tables| tables.into_values().flat_map(|left| left.keys))
                .collect();
            if keys.is_empty() {
                return Ok(items);
            }
            idle_rounds = if keys.len() < asked { 0 } else { idle_rounds + 1 };
            if idle_rounds == MAX_IDLE_ROUNDS {
                return Err(Fault::unavailable("dynamodb:BatchGetItem failed: keys stayed unprocessed"));
            }
            tokio::time::sleep(Duration::from_millis(20 << idle_rounds)).await;
        }
    }

    /// A transaction costs twice a put, so one record alone is put.
    async fn put_change(&self, change: &Change) -> Result<(), Fault> {
        let request =
            self.client.put_item().table_name(&self.name).set_item(Some(item::from_record(&change.record)));
        let request = request
            .condition_expression(SAME_STAMP)
            .expression_attribute_values(":stamp", N(change.expected.0.to_string()));
        match request.send().await {
            Err(error)
                if error
                    .as_service_error()
                    .is_some_and(PutItemError::is_conditional_check_failed_exception) =>
            {
                Err(Fault::Conflict)
            }
            result => result.map(drop).map_err(failed("dynamodb:PutItem")),
        }
    }

    async fn transact(&self, changes: &[Change], recent: Option<&Recent>) -> Result<(), Fault> {
        let put = |item| Put::builder().table_name(&self.name).set_item(Some(item));
        let conditional = |change: &Change| {
            let put = put(item::from_record(&change.record)).condition_expression(SAME_STAMP);
            put.expression_attribute_values(":stamp", N(change.expected.0.to_string()))
        };
        let puts = changes.iter().map(conditional).chain(recent.map(item::from_recent).map(put));
        let writes = puts.map(|put| {
            TransactWriteItem::builder().put(put.build().expect("table and item are set")).build()
        });
        let Err(error) =
            self.client.transact_write_items().set_transact_items(Some(writes.collect())).send().await
        else {
            return Ok(());
        };
        // A transaction is also cancelled by throttling, or by another one in its way.
        match error.as_service_error() {
            Some(TransactWriteItemsError::TransactionCanceledException(cancelled))
                if cancelled
                    .cancellation_reasons()
                    .iter()
                    .any(|reason| reason.code() == Some("ConditionalCheckFailed")) =>
            {
                Err(Fault::Conflict)
            }
            _ => Err(failed("dynamodb:TransactWriteItems")(error)),
        }
    }
}

#[async_trait]
impl Store for Table {
    async fn insert(&self, record: &Record) -> Result<Option<Record>, Fault> {
        let request =
            (self.client.put_item().table_name(&self.name).set_item(Some(item::from_record(record))))
                .condition_expression("attribute_not_exists(pk)")
                .return_values_on_condition_check_failure(ReturnValuesOnConditionCheckFailure::AllOld);
        let Err(error) = request.send().await else { return Ok(None) };
        if let Some(PutItemError::ConditionalCheckFailedException(taken)) = error.as_service_error()
            && let Some(existing) = &taken.item
        {
            return item::to_record(existing.clone()).map(Some);
        }
        Err(failed("dynamodb:PutItem")(error))
    }

    async fn get(&self, ids: &[EventId]) -> Result<Vec<Record>, Fault> {
        let items = match ids {
            [] => Vec::new(),
            [id] => self.get_item(item::record_key(id)).await?.into_iter().collect(),
            ids => self.get_items(ids).await?,
        };
        items.into_iter().map(item::to_record).collect()
    }

    async fn update(&self, changes: &[Change], recent: Option<&Recent>) -> Result<(), Fault> {
        match (changes, recent) {
            ([change], None) => self.put_change(change).await,
            _ => self.transact(changes, recent).await,
        }
    }

    async fn list(&self, filter: &Filter, limit: usize) -> Result<Vec<Listed>, Fault> {
        self.list_records(filter, limit).await
    }

    async fn count(&self, status: Status) -> Result<Count, Fault> {
        self.count_records(status).await
    }

    async fn recent(&self, chat: &Lane) -> Result<Vec<EventId>, Fault> {
        self.get_item(item::recent_key(chat)).await?.map_or(Ok(Vec::new()), item::to_recent)
    }

    async fn forget_recent(&self, chat: &Lane) -> Result<(), Fault> {
        let request = self.client.delete_item().table_name(&self.name).key("pk", item::recent_key(chat));
        request.send().await.map(drop).map_err(failed("dynamodb:DeleteItem"))
    }

    async fn put_part(&self, key: &PartKey, bytes: Bytes, written_at: Time) -> Result<(), Fault> {
        let request = self
            .client
            .put_item()
            .table_name(&self.name)
            .set_item(Some(item::from_part(key, &bytes, written_at)));
        request.send().await.map(drop).map_err(failed("dynamodb:PutItem"))
    }

    async fn get_part(&self, key: &PartKey) -> Result<Option<Bytes>, Fault> {
        self.get_item(item::part_key(key)).await?.map(item::to_body).transpose()
    }

    async fn list_parts(&self, before: Time) -> Result<Vec<PartKey>, Fault> {
        self.list_part_keys(before).await
    }

    async fn delete_part(&self, key: &PartKey, before: Time) -> Result<(), Fault> {
        let request = (self.client.delete_item().table_name(&self.name).key("pk", item::part_key(key)))
            .condition_expression("arrival < :before")
            .expression_attribute_values(":before", S(item::instant(before)));
        match request.send().await {
            Err(error)
                if error
                    .as_service_error()
                    .is_some_and(|error| error.is_conditional_check_failed_exception()) =>
            {
                Ok(())
            }
            result => result.map(drop).map_err(failed("dynamodb:DeleteItem")),
        }
    }
}
