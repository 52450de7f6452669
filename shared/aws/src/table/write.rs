//! Conditional writes, one or several at once.

use aws_sdk_dynamodb::operation::put_item::PutItemError;
use aws_sdk_dynamodb::operation::transact_write_items::TransactWriteItemsError;
use aws_sdk_dynamodb::types::AttributeValue::{N, S};
use aws_sdk_dynamodb::types::{Delete, Put, TransactWriteItem};
use whasp_inbox_core::backend::{Fault, Version, Write};

use super::Table;
use super::item::{self, Item};
use crate::fault::failed;

/// The expression that an item has this version, and its values.
fn condition(expected: Option<Version>) -> (Option<String>, Option<Item>) {
    let (expression, value) = match expected {
        None => return (None, None),
        Some(Version::NONE) => {
            ("attribute_not_exists(stamp) OR NOT attribute_type(stamp, :stamp)", S("N".into()))
        }
        Some(version) => ("stamp = :stamp", N(version.0.to_string())),
    };
    (Some(expression.into()), Some(Item::from([(":stamp".into(), value)])))
}

impl Table {
    pub(super) async fn write(&self, writes: &[Write]) -> Result<(), Fault> {
        let mut items: Vec<_> = writes.iter().map(|write| self.transaction_item(write)).collect();
        // A transaction costs twice a put, so one item alone is put.
        match &mut items[..] {
            [TransactWriteItem { put: put @ Some(_), .. }] => {
                self.put(put.take().expect("it is a put")).await
            }
            _ => self.transact(items).await,
        }
    }

    fn transaction_item(&self, write: &Write) -> TransactWriteItem {
        const COMPLETE: &str = "the table and the item are set";
        let (expected, item) = match write {
            Write::Event(expected, row) => (Some(*expected), item::from_row(row)),
            Write::Put(expected, document) => (*expected, item::from_document(document)),
            Write::Delete(expected, key) => {
                let (expression, values) = condition(*expected);
                let delete = Delete::builder().table_name(&self.name).set_key(Some(item::key(key.clone())));
                let delete =
                    delete.set_condition_expression(expression).set_expression_attribute_values(values);
                return TransactWriteItem::builder().delete(delete.build().expect(COMPLETE)).build();
            }
        };
        let (expression, values) = condition(expected);
        let put = Put::builder().table_name(&self.name).set_item(Some(item));
        let put = put.set_condition_expression(expression).set_expression_attribute_values(values);
        TransactWriteItem::builder().put(put.build().expect(COMPLETE)).build()
    }

    async fn put(&self, put: Put) -> Result<(), Fault> {
        let request = (self.client.put_item().table_name(put.table_name).set_item(Some(put.item)))
            .set_condition_expression(put.condition_expression)
            .set_expression_attribute_values(put.expression_attribute_values);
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

    async fn transact(&self, items: Vec<TransactWriteItem>) -> Result<(), Fault> {
        let Err(error) = self.client.transact_write_items().set_transact_items(Some(items)).send().await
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
