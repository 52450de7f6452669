//! One suite for every implementation of the ports.

mod queue;
mod store;

use std::sync::Arc;
use std::time::Duration;

use whasp_inbox_aws::{SqsQueue, Table};
use whasp_inbox_core::backend::LocalQueue;
use whasp_inbox_sim::{MemoryQueue, MemoryStore};
use whasp_inbox_sqlite::Database;

#[tokio::test]
async fn sqlite_conforms() {
    let folder = tempfile::tempdir().unwrap();
    store::check(&*Database::create(&folder.path().join("inbox.db")).unwrap()).await;
    queue::check(&LocalQueue::default()).await;
}

#[tokio::test(start_paused = true)]
async fn the_simulation_conforms() {
    store::check(&MemoryStore::default()).await;
    let visibility = Duration::from_secs(125);
    let dead_letters = Arc::new(MemoryQueue::new(Duration::ZERO, visibility, None));
    let tickets = MemoryQueue::new(Duration::ZERO, visibility, Some(dead_letters.clone()));
    queue::check(&tickets).await;
    queue::check_as_sqs(&tickets, &*dead_letters).await;
}

#[tokio::test]
#[ignore = "needs ministack, which `make test` starts"]
async fn dynamodb_and_sqs_conform() {
    let setting = |name| std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run `make test`"));
    assert!(setting("AWS_ENDPOINT_URL").starts_with("http://127.0.0.1:"));
    let config = whasp_inbox_aws::operator_config().await.unwrap();
    store::check(&Table::new(&config, setting("TABLE_NAME"))).await;
    let tickets = SqsQueue::new(&config, setting("QUEUE_URL"));
    queue::check(&tickets).await;
    queue::check_as_sqs(&tickets, &SqsQueue::new(&config, setting("DEAD_LETTER_QUEUE_URL"))).await;
}
