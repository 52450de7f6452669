//! The three functions' entry points: Lambda's events in, the rules' answers out.

mod config;

use std::sync::Arc;
use std::time::Duration;

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent, SqsMessage};
use bytes::Bytes;
use lambda_http::{Body, Request, Response};
use lambda_runtime::{LambdaEvent, service_fn};
use serde::de::IgnoredAny;
use tokio::time::timeout;
use whasp_inbox_core::backend::{
    CatchUp, GroupId, Inbox, Ingress, LogFormat, Monitor, Received, Receiver, Route, Sender, SystemClock,
    Unwanted, Worker, health, init_log, route,
};
use whasp_inbox_core::settings::{Cached, Source};
use whasp_inbox_core::{Failure, Handler, Settings, Time};

use self::config::Config;
use crate::{Secret, SqsQueue, Table};

/// What a function's `main` fails with.
pub type Error = lambda_runtime::Error;

const ENV: Source<'static> = Source::ENVIRONMENT;
/// However many requests fail to verify, a secret is fetched no more often than this.
const SECRET_GAP: Duration = Duration::from_secs(10);
/// Getting ready is optional, and must leave time for the request that is waiting.
const WARM_UP: Duration = Duration::from_secs(1);

/// A function that has read its environment.
///
/// ```no_run
/// # use whasp_inbox_core::{Failure, Reply, Turn, backend::Sender};
/// # async fn run(sender: impl Sender + 'static) -> Result<(), whasp_inbox_aws::Error> {
/// let bot = async |turn: Turn| Ok::<_, Failure>(Reply::text(turn.text));
/// whasp_inbox_aws::Lambda::start()?.run_worker(bot, sender).await
/// # }
/// ```
pub struct Lambda {
    config: Config,
    table_name: String,
    queue_url: String,
}

impl Lambda {
    /// Sets up logging, and reads where the table and the queue are.
    pub fn start() -> Result<Self, Error> {
        init_log(LogFormat::Json { stack: ENV.get("STACK_NAME").unwrap_or_else(|| "local".into()) });
        let config = Config::from_environment()?;
        Ok(Self { config, table_name: ENV.require("TABLE_NAME")?, queue_url: ENV.require("QUEUE_URL")? })
    }

    fn inbox(&self, has_shortcuts: bool) -> (Inbox, SqsQueue) {
        let Self { config, table_name, queue_url } = self;
        let [put, send] = [Table::PUT, SqsQueue::SEND].map(|it| has_shortcuts.then(|| config.shortcut(it)));
        let store = Arc::new(Table::with_shortcut(&config.for_service("dynamodb"), table_name.clone(), put));
        let queue = SqsQueue::with_shortcut(&config.for_service("sqs"), queue_url.clone(), send);
        (Inbox { store, queue: Arc::new(queue.clone()), clock: Arc::new(SystemClock) }, queue)
    }

    /// The settings in the environment, with credentials from the stack's secret.
    pub fn settings(&self) -> Result<Settings, Error> {
        let mut settings = Settings::read(&ENV)?;
        if let Some(arn) = ENV.get("CREDENTIALS_SECRET_ARN") {
            let secret = self.secret(arn);
            settings.credentials = Arc::new(Cached::new(SECRET_GAP, move || {
                let secret = secret.clone();
                async move { secret.credentials().await }
            }));
        }
        Ok(settings)
    }

    fn secret(&self, arn: String) -> Secret {
        Secret::new(&self.config.for_service("secretsmanager"), arn)
    }

    /// Lambda gives the init phase a whole core, whatever the memory size, so TLS is cheapest here.
    async fn warm_up(&self, services: &[&str]) {
        let endpoints = services.iter().map(|service| self.config.endpoint(service)).collect();
        let _ = timeout(WARM_UP, self.config.connector.open(endpoints)).await;
    }

    /// Answers requests to the Function URL.
    pub async fn run_ingress(self) -> Result<(), Error> {
        let keys = if let Some(secrets) = ENV.get("WHASP_WEBHOOK_SECRET") {
            self.warm_up(&["dynamodb", "sqs"]).await;
            Cached::fixed(secrets.parse().map_err(|error| format!("WHASP_WEBHOOK_SECRET: {error}"))?)
        } else {
            self.warm_up(&["dynamodb", "sqs", "secretsmanager"]).await;
            let secret = self.secret(ENV.require("WHASP_SECRET_ARN")?);
            Cached::new(SECRET_GAP, move || {
                let secret = secret.clone();
                async move { secret.keys().await }
            })
        };
        let (inbox, _) = self.inbox(true);
        // The template sets it, and blank is not the same as unset.
        let unwanted = std::env::var("WANTED_EVENTS").map_or_default(|wanted| Unwanted::except(&wanted));
        let ingress = Arc::new(Ingress { inbox, keys, checks_erasures: false, unwanted });
        lambda_http::runtime(service_fn(move |request| answer(ingress.clone(), request))).run().await
    }

    /// Handles the queue's tickets with `handler`, and sends its replies through `sender`.
    pub async fn run_worker(self, handler: impl Handler, sender: impl Sender + 'static) -> Result<(), Error> {
        if cfg!(panic = "abort") {
            tracing::warn!(
                "this build aborts on a panic, so a handler's panic loses its message and holds up its chat \
                 for the visibility timeout; put `panic = \"unwind\"` under [profile.release] in Cargo.toml"
            );
        }
        self.warm_up(&["dynamodb"]).await;
        let settings = Settings::read(&ENV)?;
        settings.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        let (inbox, queue) = self.inbox(false);
        let worker = &Worker::new(inbox, Arc::new(handler), Arc::new(sender), settings.timing);
        let queue = &queue;
        lambda_runtime::run(service_fn(|event: LambdaEvent<SqsEvent>| async move {
            let end = Time((event.context.deadline as i64).saturating_mul(1000));
            let batch = event.payload.records.into_iter().map(received).collect();
            let mut response = SqsBatchResponse::default();
            for kept in worker.work_batch(batch, queue, end).await {
                response.add_failure(kept.message_id);
            }
            Ok::<_, Error>(response)
        }))
        .await
    }

    /// Runs the monitor on each invocation. `failed_deliveries` asks whasp, if it can be asked.
    pub async fn run_monitor(
        self,
        failed_deliveries: impl AsyncFn() -> Result<Option<usize>, Failure>,
    ) -> Result<(), Error> {
        let ((inbox, _), timing) = (&self.inbox(false), Settings::read(&ENV)?.timing);
        let (monitor, catch_up) = (Monitor { inbox: inbox.clone(), timing }, CatchUp { inbox, timing });
        let dead_letters =
            ENV.get("DEAD_LETTER_QUEUE_URL").map(|url| SqsQueue::new(&self.config.for_service("sqs"), url));
        let dead_letters = dead_letters.as_ref().map(|queue| queue as &dyn Receiver);
        lambda_runtime::run(service_fn(|_: LambdaEvent<IgnoredAny>| async {
            let (checked, caught_up) =
                tokio::join!(monitor.run(failed_deliveries()), catch_up.once(dead_letters));
            // As text, since the fault's source may quote a chat.
            checked.and(caught_up).map_err(|fault| fault.to_string())
        }))
        .await
    }
}

async fn answer(ingress: Arc<Ingress>, request: Request) -> Result<Response<String>, !> {
    let (head, body) = request.into_parts();
    match route(&head.method, head.uri.path(), &head.headers) {
        Route::Delivery => {}
        Route::Health => return Ok(health(Ok(()))),
        Route::Other(answer) => return Ok(answer),
    }
    let body = match body {
        Body::Text(text) => text.into(),
        Body::Binary(bytes) => bytes.into(),
        _ => Bytes::new(),
    };
    Ok(ingress.accept(&head.headers, body).await)
}

fn received(mut message: SqsMessage) -> Received {
    Received {
        body: message.body.unwrap_or_default(),
        group: GroupId::from_stored(message.attributes.remove("MessageGroupId").unwrap_or_default()),
        message_id: message.message_id.unwrap_or_default(),
        receipt: message.receipt_handle.unwrap_or_default(),
    }
}
