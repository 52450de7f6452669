//! `send`: play whasp's part.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use whasp_inbox_core::backend::{
    Clock, ID_HEADER, Keys, MAX_BODY_BYTES, SIGNATURE_HEADER, SystemClock, TIMESTAMP_HEADER, WEBHOOK_PATH,
};
use whasp_inbox_core::{Event, Time};
use whasp_inbox_http::reqwest::Url;

use crate::backend::Backend;
use crate::flags::{Flags, SECRET, Secret};
use crate::output;
use crate::setup::{Noted, Setup};
use crate::target::{Common, webhook_url};

#[derive(clap::Args)]
pub struct Args {
    /// An event as JSON, such as one in events/, or - for standard input [default: a text message]
    file: Option<PathBuf>,
    /// The message's text. Repeat it to send several messages in quick succession
    #[arg(long, allow_hyphen_values = true)]
    text: Vec<String>,
    /// The chat
    #[arg(long, allow_hyphen_values = true)]
    chat: Option<String>,
    /// Use this event id and not a fresh one, to rehearse a repeated delivery
    #[arg(long)]
    id: Option<String>,
    /// Where to deliver it [default: the `serve` that is running on the file, or the stack's URL]
    #[arg(long)]
    url: Option<String>,
    /// Print the signed request as a Lambda event for `cargo lambda invoke`, and send nothing
    #[arg(long)]
    print_lambda: bool,
    #[command(flatten)]
    secret: Flags<Secret>,
}

struct Delivery {
    id: String,
    headers: [(&'static str, String); 4],
    body: String,
}

pub async fn run(args: Args, common: &Common) -> Result<()> {
    ensure!(
        args.text.len() <= 1 || (args.id.is_none() && !args.print_lambda),
        "--id and --print-lambda take one --text"
    );
    let event = match &args.file {
        Some(path) => read(path).with_context(|| format!("cannot send {}", path.display()))?,
        None => {
            json!({"type": "message.received", "data": {"message": {"chat": "+15555550111", "text": "Hello", "media": null}}})
        }
    };
    let (keys, url) = destination(&args, common).await?;
    let texts: Vec<_> = if args.text.is_empty() { vec![None] } else { args.text.iter().map(Some).collect() };
    for text in texts {
        let now = SystemClock.now();
        let id = args.id.clone().unwrap_or_else(|| fresh_id("evt"));
        let body = refresh(event.clone(), &id, now, text, args.chat.as_ref())?.to_string();
        let headers = [
            ("content-type", "application/json".into()),
            (ID_HEADER, id.clone()),
            (TIMESTAMP_HEADER, now.seconds().to_string()),
            (SIGNATURE_HEADER, keys.sign(&id, now.seconds(), body.as_bytes())),
        ];
        let delivery = Delivery { id, headers, body };
        if args.print_lambda {
            output::json(&lambda_event(&delivery, now))?
        } else {
            let nowhere =
                || format!("no `serve` is running on {common}; start one, or name a receiver with --url");
            post(delivery, url.as_ref().with_context(nowhere)?, common.json).await?
        }
    }
    Ok(())
}

fn read(path: &Path) -> Result<Value> {
    use std::io::{self, Read};
    let source: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(MAX_BODY_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_BODY_BYTES, "it is over 4 MiB");
    str::from_utf8(&bytes).context("it is not UTF-8 text; save it as UTF-8")?;
    Ok(serde_json::from_str(Event::parse(&bytes)?.json())?)
}

async fn destination(args: &Args, common: &Common) -> Result<(Keys, Option<Url>)> {
    let setting = args.secret.get(SECRET);
    let (mut secret, mut url) = (setting.clone().map(Into::into), None);
    if common.stack.is_some() || common.db().exists() {
        let backend = Backend::open(common).await?;
        // A flag is meant for this one command, so it beats whatever is stored.
        if args.secret.flag(SECRET).is_none() {
            secret = backend.secret(setting.as_deref()).await?;
        }
        url = match backend {
            // A copy of the file names the address of the original, whose bot writes to real customers.
            Backend::File(db) => Setup::read(&db)?.url.filter(|_| db.is_served()),
            Backend::Stack(stack) => Some(stack.webhook_url),
        };
    }
    let secret = secret.context(match common.stack {
        Some(_) => "the stack has no signing secret; run `whasp-inbox webhook register` first",
        None => "no signing secret: start `whasp-inbox serve` in this folder, name its file with --db, or set WHASP_WEBHOOK_SECRET",
    })?;
    let url = args.url.clone().or(url);
    Ok((secret.expose_secret().parse()?, url.as_deref().map(webhook_url).transpose()?))
}

fn fresh_id(prefix: &str) -> String {
    format!("{prefix}_{:024x}", fastrand::u128(..1 << 96))
}

/// Gives the event new ids and times, so that neither we nor whasp take it for a repeat.
fn refresh(
    mut event: Value,
    id: &str,
    now: Time,
    text: Option<&String>,
    chat: Option<&String>,
) -> Result<Value> {
    (event["id"], event["created_at"]) = (id.into(), now.to_string().into());
    if let Some(Value::Object(message)) = event.pointer_mut("/data/message") {
        let fresh = [("id", fresh_id("msg")), ("created_at", now.to_string())];
        let given = [("text", text), ("chat", chat)]
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?.clone())));
        message.extend(fresh.into_iter().chain(given).map(|(name, value)| (name.into(), value.into())));
    } else {
        ensure!(text.is_none(), "--text needs an event that has a data.message");
        if let Some(chat) = chat {
            let data = event
                .get_mut("data")
                .and_then(Value::as_object_mut)
                .context("--chat needs an event that has a data object")?;
            data.insert("chat".into(), chat.as_str().into());
        }
    }
    Ok(event)
}

async fn post(Delivery { id, headers, body }: Delivery, url: &Url, json: bool) -> Result<()> {
    let request = whasp_inbox_http::client()?.post(url.clone()).timeout(Duration::from_secs(10)).body(body);
    let request = headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
    let host = url.origin().ascii_serialization();
    let answer = whasp_inbox_http::call(request, 1024).await;
    let answer = answer.map_err(|failure| {
        anyhow!("cannot reach {host}; is `whasp-inbox serve` running? ({})", failure.detail)
    })?;
    match answer.status.as_u16() {
        status @ 200..300 => {
            let url = format!("{host}{}", url.path());
            let text = format!("{id} {} from {url}", answer.status);
            output::outcome(json, &json!({"id": id, "status": status, "url": url}), text)
        }
        401 => bail!(
            "{host} answered 401: {}. It must have the same WHASP_WEBHOOK_SECRET, or the same --db",
            answer.body
        ),
        _ => bail!("{host} answered {}", answer.failure().detail),
    }
}

/// The request as a Function URL hands it to a function.
fn lambda_event(delivery: &Delivery, now: Time) -> Value {
    let mut headers: Value = delivery.headers.iter().cloned().collect();
    headers["host"] = "localhost".into();
    json!({
        "version": "2.0", "routeKey": "$default", "rawPath": WEBHOOK_PATH, "rawQueryString": "", "headers": headers,
        "requestContext": {
            "routeKey": "$default", "stage": "$default", "requestId": delivery.id, "timeEpoch": now.0 / 1000,
            "http": {"method": "POST", "path": WEBHOOK_PATH, "protocol": "HTTP/1.1", "sourceIp": "127.0.0.1", "userAgent": "whasp-inbox"},
        },
        "body": delivery.body, "isBase64Encoded": false,
    })
}
