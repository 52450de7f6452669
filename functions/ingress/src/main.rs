//! The function behind the webhook URL: verify, store, ticket, 204.

use whasp_inbox_aws::{Error, Lambda};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    Lambda::start()?.run_ingress().await
}
