//! `serve`: ingress, worker and monitor in one process, on one file.

mod background;
mod connections;
mod descriptors;
mod greeting;
mod metrics;
mod printer;
mod server;
mod signals;
mod stdout;
mod upload;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use secrecy::ExposeSecret;
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;
use whasp_inbox_api::Whasp;
use whasp_inbox_core::backend::{
    Capacity, Fault, Inbox, Ingress, Keys, LocalQueue, LogFormat, Monitor, Sender, Status, Store,
    SystemClock, WEBHOOK_PATH, Worker, digest, init_log_with,
};
use whasp_inbox_core::settings::Cached;
use whasp_inbox_core::{Handler, Settings};
use whasp_inbox_sqlite::Database;

use self::background::Background;
use self::metrics::Metrics;
use self::printer::Printer;
use self::server::Server;
use self::signals::Signals;
use self::stdout::Stdout;
use crate::backend::cannot_use;
use crate::file_secret;
use crate::flags::{self, Flags, SECRET, Secret};
use crate::setup::{Noted, Setup};
use crate::target::Common;

const DEFAULT_LISTEN: &str = "127.0.0.1:3000";

#[derive(clap::Args)]
pub struct Args {
    /// The address to listen on
    #[arg(long, default_value = DEFAULT_LISTEN, value_name = "ADDRESS")]
    listen: String,
    /// Print replies here, and count them as sent. Nothing reaches a customer
    #[arg(long)]
    print_replies: bool,
    /// Give Prometheus its figures at /metrics on this address, such as 127.0.0.1:9464
    #[arg(long, value_name = "ADDRESS")]
    metrics: Option<String>,
    #[command(flatten)]
    secret: Flags<Secret>,
    #[command(flatten)]
    flags: Flags<flags::Worker>,
}

pub async fn run<H: Handler>(
    args: Args,
    common: &Common,
    handler: impl FnOnce(&Settings) -> Result<H>,
) -> Result<()> {
    ensure!(common.stack.is_none(), "serve runs on a file; a stack serves itself");
    let stdout = Stdout::start()?;
    let (format, log) = (
        if common.json { LogFormat::Json { stack: "local".into() } } else { LogFormat::Text },
        stdout.clone(),
    );
    let metrics = args.metrics.as_ref().map(|_| Arc::new(Metrics::new()));
    let measured = metrics.clone();
    init_log_with(
        format,
        move |line| log.log(line),
        move |name, value| measured.iter().for_each(|it| it.measure(name, value)),
    );
    let ended = serve(args, common, handler, &stdout, metrics).await;
    if !stdout.flush().await {
        // Standard error is often the same pipe, where the error's message would wait for ever.
        std::process::exit(ended.is_err().into());
    }
    ended
}

async fn serve<H: Handler>(
    args: Args,
    common: &Common,
    handler: impl FnOnce(&Settings) -> Result<H>,
    stdout: &Stdout,
    metrics: Option<Arc<Metrics>>,
) -> Result<()> {
    let settings = args.flags.read(Settings::read)?;
    settings.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
    let shares = descriptors::share(settings.max_concurrency);
    let secret = args.secret.get(SECRET);
    secret.as_deref().map(str::parse::<Keys>).transpose().context("WHASP_WEBHOOK_SECRET")?;
    let handler = Arc::new(handler(&settings)?);
    let may_block = handler.may_block();

    let db = Database::create(&common.db()).with_context(|| cannot_use(&common.db()))?;
    let _lock = db.lock_for_serving().with_context(|| cannot_use(&common.db()))?;
    let listener = listen(&args.listen).await;
    let listener = listener
        .with_context(|| format!("cannot listen on {}; give --listen a free HOST:PORT", args.listen))?;
    let address = listener.local_addr()?;
    let metrics = match metrics.zip(args.metrics) {
        Some((metrics, address)) => {
            let refused = || format!("cannot listen on {address}; give --metrics a free HOST:PORT");
            Some((metrics, listen(&address).await.with_context(refused)?))
        }
        None => None,
    };
    if file_secret::from_whasp(&db, secret.as_deref())?.is_none() {
        ensure!(
            address.ip().is_loopback(),
            "listening on {address} needs whasp's signing secret: set WHASP_WEBHOOK_SECRET, or run `whasp-inbox webhook register URL`"
        );
        file_secret::current_or_new(&db, None).await?;
    }
    let setup = Setup {
        url: Some(local_url(address)),
        secret_setting: secret.as_ref().map(digest),
        agent: settings.agent_url.is_some(),
        api_url: settings.api_url.is_some(),
        api_key: settings.credentials.get().await?.api_key.is_some(),
        print_replies: args.print_replies,
        max_concurrency: Some(shares.turns),
        retention: Some(settings.timing.retention),
        burst_max_wait: Some(settings.timing.burst_max_wait),
        pause_for: Some(settings.timing.pause_for),
        retry_for: Some(settings.timing.retry_for),
        warnings: settings.warnings(),
    };
    let before = Setup::read(&db)?;
    ensure!(
        !(args.print_replies
            && before.api_key
            && !before.print_replies
            && db.count(Status::Pending).await?.records > 0),
        "{common} has customers waiting, whose replies --print-replies would use up; try it on another file with --db"
    );
    setup.write(&db).await?;

    let queue = Arc::new(LocalQueue::default());
    let inbox = Inbox { store: db.clone(), queue: queue.clone(), clock: Arc::new(SystemClock) };

    let whasp = Arc::new(Whasp::new(&settings)?);
    let sender: Arc<dyn Sender> = if args.print_replies {
        Arc::new(Printer { stdout: stdout.clone(), json: common.json })
    } else {
        whasp.clone()
    };
    let worker = Arc::new(Worker::new(inbox.clone(), handler, sender, settings.timing));
    let ingress = Arc::new(Ingress {
        inbox: inbox.clone(),
        keys: keys(db.clone(), secret),
        checks_erasures: true,
        unwanted: Default::default(),
    });
    let observed = Arc::default();
    let server = Server::new(ingress.clone(), db.clone(), Arc::clone(&observed));
    let monitor = Monitor { inbox, timing: settings.timing };
    let capacity = Capacity::new(shares.turns, settings.timing.handler_timeout);
    let scraped = monitor.clone();
    let background = Background { worker, monitor, ingress, queue, db, whasp, observed, capacity };

    let mut signals = Signals::listen()?;
    greeting::print(stdout, &setup, common, args.secret.flag(SECRET).is_some());
    // Turns get threads of their own, so that a handler which blocks cannot delay a 204.
    let threads = worker_threads(may_block)?;
    if let Some((metrics, listener)) = metrics {
        let runtime = threads.handle().clone();
        threads.spawn_blocking(move || runtime.block_on(metrics.serve(listener, &scraped)));
    }
    let (stop, stopping) = watch::channel(false);
    // whasp waits 30 s after a refusal, so deliveries are stored until the last turn has ended.
    let drained = server.run(listener, shares.connections, threads.spawn(background.run(stopping)));
    let interrupted = async {
        signals.next().await;
        tracing::info!("stopping: running turns may finish; signal again to stop at once");
        stop.send_replace(true);
        signals.next().await;
    };
    let ended = tokio::select! {
        drained = drained => drained.context("the worker failed"),
        () = interrupted => Err(anyhow::anyhow!("stopped at once; turns that were running are retried at the next start")),
    };
    threads.shutdown_background();
    ended
}

fn worker_threads(may_block: bool) -> std::io::Result<Runtime> {
    let mut threads = Builder::new_multi_thread();
    if !may_block {
        // Deliveries and the file keep a core busy, and a thread more would only take turns with them.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        threads.worker_threads((cores - 1).max(1));
    }
    threads.thread_name("worker").enable_all().build()
}

/// The default backlog of 128 would make a rush of clients wait a second for their SYN to be resent.
async fn listen(address: &str) -> std::io::Result<TcpListener> {
    let mut refusal = std::io::ErrorKind::AddrNotAvailable.into();
    for address in tokio::net::lookup_host(address).await? {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() };
        let bound = socket.and_then(|socket| {
            socket.set_reuseaddr(cfg!(unix))?;
            socket.bind(address)?;
            socket.listen(4096)
        });
        match bound {
            Ok(listener) => return Ok(listener),
            Err(error) => refusal = error,
        }
    }
    Err(refusal)
}

/// The URL by which this machine reaches the listener.
fn local_url(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    format!("http://{address}{WEBHOOK_PATH}")
}

/// Reading the file is cheap, so the keys are read again whenever they are invalidated.
fn keys(db: Arc<Database>, setting: Option<String>) -> Cached<Keys> {
    let read = move || {
        let secret = file_secret::current(&db, setting.as_deref())?.unwrap_or_default();
        secret.expose_secret().parse().map_err(|_| Fault::Damaged("the stored signing secret"))
    };
    Cached::new(Duration::ZERO, move || std::future::ready(read()))
}
