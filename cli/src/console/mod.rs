//! `console`: a page for reading and answering chats, on loopback.

mod actions;
mod api;
mod charts;
mod chat;
mod chats;
mod guard;

use anyhow::{Context, Result, ensure};
use http::{HeaderValue, Method, Request, StatusCode};
use hyper::body::Incoming;
use rust_embed::Embed;
use serde_json::json;
use tokio::net::{TcpListener, lookup_host};
use whasp_inbox_http::reqwest::Url;

use self::api::Api;
use self::guard::Guard;
use crate::backend::Backend;
use crate::output;
use crate::small_http::{self, Answer};
use crate::target::Common;

const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-resource-policy", "same-origin"),
    // The path is the secret. With `no-referrer`, a browser may also withhold the `Origin`.
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

#[derive(Embed)]
#[folder = "src/console/page"]
struct Page;

#[derive(clap::Args)]
pub struct Args {
    /// A loopback address to listen on. Port 0 is any that is free
    #[arg(long, default_value = "127.0.0.1:0", value_name = "ADDRESS")]
    listen: String,
}

pub async fn run(args: Args, common: &Common) -> Result<()> {
    let backend = Backend::open_to_change(common).await?;
    let listener = listen(&args.listen, &backend).await?;
    let guard = Guard::new()?;
    let url = guard.link(listener.local_addr()?);
    let text = format!(
        "The console for {common} is at the link below. Whoever has it can read and answer every chat."
    );
    if common.json {
        output::json(&json!({"url": url}))?
    } else {
        [&text, "", &format!("    {url}"), ""].iter().try_for_each(output::line)?
    }
    let api = Api::new(backend, common.to_string());
    small_http::serve(listener, |request| answer(request, &guard, &api)).await;
    Ok(())
}

async fn listen(address: &str, backend: &Backend) -> Result<TcpListener> {
    let refused = || format!("cannot listen on {address}; give --listen a free HOST:PORT");
    let addresses: Vec<_> = lookup_host(address).await.with_context(refused)?.collect();
    ensure!(
        addresses.iter().all(|address| address.ip().is_loopback()),
        "the console listens only on loopback, such as 127.0.0.1:3001; reach it from elsewhere through an SSH tunnel"
    );
    // A tunnel or proxy that was set up for whasp would lead there, even while `serve` is stopped.
    let webhook = match backend {
        Backend::File(_) => {
            backend.setup().await?.url.and_then(|url| Url::parse(&url).ok()?.port_or_known_default())
        }
        Backend::Stack(_) => None,
    };
    ensure!(
        addresses.iter().all(|address| Some(address.port()) != webhook),
        "that is the webhook's port; give --listen another"
    );
    TcpListener::bind(&addresses[..]).await.with_context(refused)
}

async fn answer(request: Request<Incoming>, guard: &Guard, api: &Api) -> Answer {
    let (head, body) = request.into_parts();
    let mut answer = match (guard.admit(&head), &head.method) {
        (Err(why), _) => small_http::text(StatusCode::FORBIDDEN, why),
        (Ok(path), &Method::POST) if path.starts_with("api/") => {
            api.answer(&path["api/".len()..], body).await
        }
        (Ok(path), &Method::GET | &Method::HEAD) => file(if path.is_empty() { "index.html" } else { path }),
        _ => small_http::text(StatusCode::METHOD_NOT_ALLOWED, "method not allowed"),
    };
    for (name, value) in HEADERS {
        answer.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    answer
}

fn file(name: &str) -> Answer {
    match Page::get(name) {
        Some(file) => small_http::answer(
            StatusCode::OK,
            &format!("{}; charset=utf-8", file.metadata.mimetype()),
            file.data.into_owned(),
        ),
        None => small_http::text(StatusCode::NOT_FOUND, "not found"),
    }
}
