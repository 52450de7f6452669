//! `webhook`: the calls to whasp about where it delivers and how it signs.

mod credentials;
mod report;
mod secret;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use secrecy::ExposeSecret;
use serde_json::json;
use whasp_inbox_api::Whasp;
use whasp_inbox_core::backend::Keys;

use crate::backend::Backend;
use crate::flags::{Api, Flags, SECRET, Secret};
use crate::target::{Common, webhook_url};
use crate::{file_secret, output};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    secret: Flags<Secret>,
    #[command(flatten)]
    api: Flags<Api>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Tell whasp where to deliver, and store the signing secret that it issues
    Register {
        /// The public URL, ending in /whasp/webhook [default: the stack's]
        url: Option<String>,
        /// Do not ask first
        #[arg(long, short)]
        yes: bool,
    },
    /// Have whasp deliver a test event now
    Test,
    /// Get a new signing secret and store it. The receiver picks it up as it runs
    Rotate,
    /// List whasp's deliveries of the last seven days
    Deliveries,
    /// Print the signing secret in use, or store one that you got from whasp another way
    Secret {
        /// Store the secret in this file
        #[arg(long, value_name = "FILE")]
        from: Option<PathBuf>,
        /// Make the file and a secret for it, if there is none
        #[arg(long, conflicts_with_all = ["from", "stack"])]
        create: bool,
    },
}

pub async fn run(args: Args, common: &Common) -> Result<()> {
    let setting = args.secret.get(SECRET);
    let setting = setting.as_deref();
    match args.action {
        Action::Register { url, yes } => register(url, yes, &args.api, setting, common).await,
        Action::Rotate => rotate(&args.api, setting, common).await,
        Action::Test => report::test(&without_file(&args.api, common).await?, common.json).await,
        Action::Deliveries => report::deliveries(&without_file(&args.api, common).await?, common.json).await,
        Action::Secret { from: Some(path), .. } => store_secret(&path, setting, common).await,
        Action::Secret { from: None, create } => print_secret(create, setting, common).await,
    }
}

/// The client for a call that stores nothing.
async fn without_file(api: &Flags<Api>, common: &Common) -> Result<Whasp> {
    match common.stack {
        Some(_) => credentials::client(api, Backend::open(common).await?.stack(), false).await,
        None => credentials::client(api, None, false).await,
    }
}

async fn register(
    url: Option<String>,
    yes: bool,
    api: &Flags<Api>,
    setting: Option<&str>,
    common: &Common,
) -> Result<()> {
    let backend = Backend::create(common).await?;
    let url = url.or_else(|| Some(backend.stack()?.webhook_url.clone()));
    let url = url
        .context("give the URL at which whasp reaches `serve`, such as https://example.com/whasp/webhook")?;
    let url = webhook_url(&url)?.to_string();
    let whasp = credentials::client(api, backend.stack(), true).await?;
    warn_if_unused(&backend, common).await?;
    output::confirm(yes, format!("An account has one webhook URL. Replace it with {url}?"))?;
    secret::obtain(whasp.register(&url), &backend, setting).await?;
    if let Some(stack) = backend.stack() {
        credentials::share(api, stack)
            .await
            .context("the webhook is registered, but the stack has not got the API key")?;
    }
    output::outcome(
        common.json,
        &json!({"url": url}),
        format!("Registered {url}, and stored its signing secret in {common}."),
    )
}

/// A new secret in the wrong file cuts off the receiver that is running on the right one.
async fn warn_if_unused(backend: &Backend, common: &Common) -> Result<()> {
    if backend.stack().is_none() && backend.setup().await?.url.is_none() {
        output::note(format_args!(
            "No `serve` has used {common} yet. If your receiver runs on another file, name that with --db."
        ));
    }
    Ok(())
}

async fn rotate(api: &Flags<Api>, setting: Option<&str>, common: &Common) -> Result<()> {
    let backend = Backend::open(common).await?;
    let whasp = credentials::client(api, backend.stack(), false).await?;
    warn_if_unused(&backend, common).await?;
    secret::obtain(whasp.rotate(), &backend, setting).await?;
    output::outcome(
        common.json,
        &json!({"rotated": true}),
        format!("Stored the new signing secret in {common}. No restart is needed."),
    )
}

async fn store_secret(path: &Path, setting: Option<&str>, common: &Common) -> Result<()> {
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    let secret = text.trim_start_matches('\u{feff}').trim();
    secret.parse::<Keys>()?;
    Backend::create(common).await?.store_secret(&secret.into(), setting).await?;
    output::outcome(
        common.json,
        &json!({"stored": true}),
        format!("Stored the signing secret in {common}. No restart is needed."),
    )
}

async fn print_secret(create: bool, setting: Option<&str>, common: &Common) -> Result<()> {
    let backend = if create { Backend::create(common).await? } else { Backend::open(common).await? };
    let secret = match backend {
        Backend::File(db) if create => file_secret::current_or_new(&db, setting).await?,
        _ => backend
            .secret(setting)
            .await?
            .context("there is no signing secret; run `whasp-inbox webhook register`")?,
    };
    output::outcome(common.json, &json!({"secret": secret.expose_secret()}), secret.expose_secret())
}
