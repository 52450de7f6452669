//! The [`Store`] port on DynamoDB.

mod index;
mod item;
mod write;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::config::Builder;
use aws_sdk_dynamodb::operation::put_item::{PutItem, PutItemError, PutItemInput};
use aws_sdk_dynamodb::types::AttributeValue::S;
use aws_sdk_dynamodb::types::{KeysAndAttributes, ReturnValuesOnConditionCheckFailure};
use aws_types::SdkConfig;
use bytes::Bytes;
use whasp_inbox_core::backend::{
    ChunkKey, Count, Document, Fault, Filter, Listed, Row, Status, Store, Write,
};
use whasp_inbox_core::{EventId, Time};

use self::item::Item;
use crate::fault::failed;
use crate::shortcut::{Operation, Sdk, Shortcut};

/// How many rounds in a row may leave every key of a batch unprocessed.
const MAX_IDLE_ROUNDS: u32 = 6;

/// The table that `template.yaml` defines.
#[derive(Clone, Debug)]
pub struct Table {
    client: Arc<Sdk<Client>>,
    name: String,
}

impl Table {
    pub(crate) const PUT: Operation = Operation {
        service: "dynamodb",
        input: PutItem::INPUT_SCHEMA,
        headers: &[("x-amz-target", "DynamoDB_20120810.PutItem")],
    };

    /// The table with this name.
    pub fn new(config: &SdkConfig, name: String) -> Self {
        Self::with_shortcut(config, name, None)
    }

    /// The same, with any shortcut for [`PUT`](Self::PUT).
    pub(crate) fn with_shortcut(config: &SdkConfig, name: String, shortcut: Option<Shortcut>) -> Self {
        let (config, retries) = (config.clone(), shortcut.as_ref().map(Shortcut::retries));
        let make = move || {
            let mut config = Builder::from(&config);
            config.set_retry_partition(retries);
            Client::from_conf(config.build())
        };
        Self { client: Sdk::new(shortcut, make).into(), name }
    }

    /// Those of the items that exist, read consistently.
    async fn get(&self, keys: Vec<String>) -> Result<Vec<Item>, Fault> {
        let mut keys: Vec<_> = keys.into_iter().map(item::key).collect();
        if keys.len() > 1 {
            return self.get_batch(keys).await;
        }
        let Some(key) = keys.pop() else { return Ok(Vec::new()) };
        let request = self.client.get_item().table_name(&self.name).set_key(Some(key)).consistent_read(true);
        let found = request.send().await.map_err(failed("dynamodb:GetItem"))?.item;
        Ok(found.into_iter().filter(|item| !item.is_empty()).collect())
    }

    async fn get_batch(&self, mut keys: Vec<Item>) -> Result<Vec<Item>, Fault> {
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
}

#[async_trait]
impl Store for Table {
    async fn insert(&self, row: &Row) -> Result<Option<Row>, Fault> {
        let input = || {
            (PutItemInput::builder().table_name(&self.name).set_item(Some(item::from_row(row))))
                .condition_expression("attribute_not_exists(pk)")
                .return_values_on_condition_check_failure(ReturnValuesOnConditionCheckFailure::AllOld)
        };
        let put = self.client.call(|| input().build().ok(), |client| input().send_with(client));
        let Err(error) = put.await else { return Ok(None) };
        if let Some(PutItemError::ConditionalCheckFailedException(taken)) = error.as_service_error()
            && let Some(existing) = &taken.item
        {
            return item::to_row(existing.clone()).map(Some);
        }
        Err(failed("dynamodb:PutItem")(error))
    }

    async fn events(&self, ids: &[EventId]) -> Result<Vec<Row>, Fault> {
        self.get(ids.iter().map(item::event_key).collect()).await?.into_iter().map(item::to_row).collect()
    }

    async fn documents(&self, keys: &[String]) -> Result<Vec<Document>, Fault> {
        self.get(keys.to_vec()).await?.into_iter().map(item::to_document).collect()
    }

    async fn commit(&self, writes: Vec<Write>) -> Result<(), Fault> {
        self.write(&writes).await
    }

    async fn list(&self, filter: &Filter, limit: usize) -> Result<Vec<Listed>, Fault> {
        self.list_records(filter, limit).await
    }

    async fn count(&self, status: Status) -> Result<Count, Fault> {
        self.count_records(status).await
    }

    async fn flagged(&self, flag: &str, limit: usize) -> Result<Vec<String>, Fault> {
        self.list_flagged(flag, limit).await
    }

    async fn put_chunk(&self, key: &ChunkKey, bytes: Bytes, written_at: Time) -> Result<(), Fault> {
        let request = self
            .client
            .put_item()
            .table_name(&self.name)
            .set_item(Some(item::from_chunk(key, bytes, written_at)));
        request.send().await.map(drop).map_err(failed("dynamodb:PutItem"))
    }

    async fn get_chunk(&self, key: &ChunkKey) -> Result<Option<Bytes>, Fault> {
        self.get(vec![item::chunk_key(key)]).await?.pop().map_or(Ok(None), item::to_chunk)
    }

    async fn list_chunks(&self, before: Time) -> Result<Vec<ChunkKey>, Fault> {
        self.list_chunk_keys(before).await
    }

    async fn delete_chunk(&self, key: &ChunkKey, before: Time) -> Result<(), Fault> {
        let request = (self.client.delete_item().table_name(&self.name).key("pk", S(item::chunk_key(key))))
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
