//! The queue ports on SQS FIFO.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_sqs::Client;
use aws_sdk_sqs::config::Builder;
use aws_sdk_sqs::operation::send_message::{SendMessage, SendMessageInput};
use aws_sdk_sqs::types::{Message, MessageSystemAttributeName, QueueAttributeName};
use aws_types::SdkConfig;
use whasp_inbox_core::backend::{Fault, GroupId, Queue, Received, Receiver, Ticket};

use crate::fault::failed;
use crate::shortcut::{Operation, Sdk, Shortcut};

/// One FIFO queue: the tickets, or the dead letters.
#[derive(Clone, Debug)]
pub struct SqsQueue {
    client: Arc<Sdk<Client>>,
    url: String,
}

impl SqsQueue {
    pub(crate) const SEND: Operation = Operation {
        service: "sqs",
        input: SendMessage::INPUT_SCHEMA,
        headers: &[("x-amz-target", "AmazonSQS.SendMessage"), ("x-amzn-query-mode", "true")],
    };

    /// The queue at `url`.
    pub fn new(config: &SdkConfig, url: String) -> Self {
        Self::with_shortcut(config, url, None)
    }

    /// The same, with any shortcut for [`SEND`](Self::SEND).
    pub(crate) fn with_shortcut(config: &SdkConfig, url: String, shortcut: Option<Shortcut>) -> Self {
        let (config, retries) = (config.clone(), shortcut.as_ref().map(Shortcut::retries));
        let make = move || {
            let mut config = Builder::from(&config);
            config.set_retry_partition(retries);
            Client::from_conf(config.build())
        };
        Self { client: Sdk::new(shortcut, make).into(), url }
    }

    async fn hide(&self, receipt: &str, wait: Duration) -> Result<(), Fault> {
        let request = self.client.change_message_visibility().queue_url(&self.url).receipt_handle(receipt);
        let request = request.visibility_timeout(wait.as_secs_f64().ceil() as i32);
        request.send().await.map(drop).map_err(failed("sqs:ChangeMessageVisibility"))
    }

    /// About how many messages it holds, those that are out included.
    pub async fn depth(&self) -> Result<u64, Fault> {
        let names = [
            QueueAttributeName::ApproximateNumberOfMessages,
            QueueAttributeName::ApproximateNumberOfMessagesNotVisible,
        ];
        let request =
            self.client.get_queue_attributes().queue_url(&self.url).set_attribute_names(Some(names.to_vec()));
        let counts =
            request.send().await.map_err(failed("sqs:GetQueueAttributes"))?.attributes.unwrap_or_default();
        Ok(names.iter().filter_map(|name| counts.get(name)?.parse::<u64>().ok()).sum())
    }
}

#[async_trait]
impl Queue for SqsQueue {
    async fn send(&self, group: &GroupId, ticket: &Ticket) -> Result<(), Fault> {
        let input = || {
            let input = SendMessageInput::builder().queue_url(&self.url).message_body(ticket.encode());
            input.message_group_id(group.as_str()).message_deduplication_id(ticket.deduplication_id())
        };
        let sent = self.client.call(|| input().build().ok(), |client| input().send_with(client));
        sent.await.map_err(failed("sqs:SendMessage"))
    }

    async fn wake(&self, receipt: &str) -> Result<(), Fault> {
        self.hide(receipt, Duration::ZERO).await
    }
}

#[async_trait]
impl Receiver for SqsQueue {
    async fn receive(&self, max: usize) -> Result<Vec<Received>, Fault> {
        let request =
            self.client.receive_message().queue_url(&self.url).max_number_of_messages(max.min(10) as i32);
        // A long poll asks all of SQS's servers; a short one can come back empty from a full queue.
        let request = request
            .wait_time_seconds(1)
            .message_system_attribute_names(MessageSystemAttributeName::MessageGroupId);
        let messages =
            request.send().await.map_err(failed("sqs:ReceiveMessage"))?.messages.unwrap_or_default();
        let received = |message: Message| Received {
            group: GroupId::from_stored(
                message
                    .attributes
                    .and_then(|mut all| all.remove(&MessageSystemAttributeName::MessageGroupId))
                    .unwrap_or_default(),
            ),
            body: message.body.unwrap_or_default(),
            message_id: message.message_id.unwrap_or_default(),
            receipt: message.receipt_handle.unwrap_or_default(),
        };
        Ok(messages.into_iter().map(received).collect())
    }

    async fn delete(&self, message: &Received) -> Result<(), Fault> {
        let request = self.client.delete_message().queue_url(&self.url).receipt_handle(&message.receipt);
        request.send().await.map(drop).map_err(failed("sqs:DeleteMessage"))
    }

    async fn postpone(&self, message: &Received, wait: Duration) -> Result<(), Fault> {
        self.hide(&message.receipt, wait).await
    }
}
