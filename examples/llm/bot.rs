//! A bot that asks a model: Anthropic's Messages API, or any that is compatible with OpenAI's.
//! Its settings are in `docs/agents.md`.

use anyhow::bail;
use serde_json::{Value, json};
use whasp_inbox::http::{self, reqwest::Client};
use whasp_inbox::{ExposeSecret, Failure, Handler, Next, Reply, Settings, Source, Speaker, Turn};

const SYSTEM: &str = "You answer a business's customers on WhatsApp. Be brief, and write Markdown. \
    If the customer's latest message asks for a person, say that a colleague will answer in this chat, \
    and end with [HANDOFF].";
/// A word in the answer works with any model behind either API, even one that cannot call tools.
const HANDOFF: &str = "[HANDOFF]";
/// For when the model writes nothing but that word.
const HANDING_OFF: &str = "A colleague will answer you here.";
/// Both APIs refuse empty content, and a photo or a voice note can come with no text.
const NO_TEXT: &str = "[a message with no text, such as a photo or a voice note]";
/// Anthropic's API needs a limit, and the model's thinking counts against it. Only what is used is
/// billed. OpenAI's is given none, so the model's own applies.
const MAX_TOKENS: u32 = 16_000;

enum Api {
    Anthropic,
    OpenAi,
}

pub struct Bot {
    client: Client,
    api: Api,
    url: String,
    model: String,
    settings: Settings,
}

impl Bot {
    pub fn new(settings: &Settings) -> anyhow::Result<Self> {
        let env = Source::ENVIRONMENT;
        let (api, vendor, path) = match env.get("LLM_API").unwrap_or_default().as_str() {
            "anthropic" => (Api::Anthropic, "https://api.anthropic.com/v1", "messages"),
            "openai" => (Api::OpenAi, "https://api.openai.com/v1", "chat/completions"),
            _ => bail!("set LLM_API to anthropic or openai, and set LLM_MODEL and LLM_API_KEY"),
        };
        let url = format!("{}/{path}", env.get("LLM_URL").as_deref().unwrap_or(vendor).trim_end_matches('/'));
        Ok(Self {
            client: http::client()?,
            api,
            url,
            model: env.require("LLM_MODEL")?,
            settings: settings.clone(),
        })
    }
}

impl Handler for Bot {
    /// Only customers' messages are of use to it.
    fn wants(&self, _kind: &str) -> bool {
        false
    }

    async fn handle(&self, turn: Turn) -> Result<Reply, Failure> {
        if !turn.is_message() {
            return Ok(Reply::none());
        }
        let credentials = self.settings.credentials().await?;
        // A model on your own machine may need no key.
        let key = credentials.llm_api_key.as_ref().map_or("none", ExposeSecret::expose_secret);
        let (request, mut messages) = (self.client.post(&self.url), messages(&turn));
        let request = match self.api {
            Api::Anthropic => (request.header("x-api-key", key).header("anthropic-version", "2023-06-01"))
                .json(
                    &json!({"model": self.model, "max_tokens": MAX_TOKENS, "system": SYSTEM, "messages": messages}),
                ),
            Api::OpenAi => {
                messages.insert(0, json!({"role": "system", "content": SYSTEM}));
                request.bearer_auth(key).json(&json!({"model": self.model, "messages": messages}))
            }
        };

        let answer = http::call(request, 1024 * 1024).await?;
        let is_key_refused = matches!(answer.status.as_u16(), 401 | 403);
        if is_key_refused {
            self.settings.credentials.invalidate().await;
        }
        if !answer.status.is_success() {
            // This carries the `Retry-After` of a 429 or a 529.
            let failure = answer.failure().class("model error");
            let is_final =
                answer.headers.get("x-should-retry").map_or(answer.is_final(), |hint| hint == "false");
            // The hint is about the same request, and the next attempt may have another key.
            return Err(if is_final && !is_key_refused {
                Failure { next: Next::GiveUp, ..failure }
            } else {
                failure
            });
        }
        let body = answer.json().unwrap_or_default();
        let read = match self.api {
            Api::Anthropic => anthropic_answer(&body),
            Api::OpenAi => openai_answer(&body),
        };
        let (text, stop) = read.ok_or_else(|| answer.failure().class("model's answer not understood"))?;
        reply(text, stop)
    }
}

/// The text without the thinking, and why the model stopped.
fn anthropic_answer(body: &Value) -> Option<(String, &str)> {
    let blocks = body["content"].as_array()?.iter().filter(|block| block["type"] == "text");
    Some((blocks.filter_map(|block| block["text"].as_str()).collect(), body["stop_reason"].as_str()?))
}

/// The text, or the model's own words of refusal, and why it stopped.
fn openai_answer(body: &Value) -> Option<(String, &str)> {
    let choice = &body["choices"][0];
    let mut texts = ["content", "refusal"].into_iter().filter_map(|field| choice["message"][field].as_str());
    let text = texts.find(|text| !text.trim().is_empty()).unwrap_or_default();
    Some((text.into(), choice["finish_reason"].as_str()?))
}

/// Only a finished answer is for the customer. A blank reply would end the turn with nobody told.
fn reply(text: String, stop: &str) -> Result<Reply, Failure> {
    let why = format!("the model stopped with `{stop}`");
    match stop {
        "end_turn" | "stop_sequence" | "stop" if text.trim().is_empty() => {
            Err(Failure::retry(why).class("model's answer blank"))
        }
        "end_turn" | "stop_sequence" | "stop" => {
            // Asking a model changes nothing, so the answer can be dropped if the customer writes again.
            // Once a tool has booked or paid for something, it is no draft.
            Ok(read_handoff(&text).markdown().draft())
        }
        // Asking again would meet the same filter, so a person has to look.
        "refusal" | "content_filter" => Err(Failure::give_up(why).class("model refused")),
        _ => Err(Failure::retry(why).class("model's answer unfinished")),
    }
}

fn read_handoff(text: &str) -> Reply {
    if !text.contains(HANDOFF) {
        return Reply::text(text);
    }
    let rest = text.replace(HANDOFF, "");
    Reply::text(if rest.trim().is_empty() { HANDING_OFF } else { rest.trim() }).handoff()
}

/// The conversation as both APIs want it: it starts and ends with the customer, the two sides take
/// turns, and nothing is empty.
fn messages(turn: &Turn) -> Vec<Value> {
    let history = turn.history.iter().map(|entry| (entry.role, entry.text.as_str()));
    let all = history.chain(turn.events.iter().map(|event| (Speaker::User, event.text())));
    let all: Vec<_> = all.skip_while(|(role, _)| *role != Speaker::User).collect();
    all.chunk_by(|a, b| a.0 == b.0)
        .map(|run| {
            let texts: Vec<_> =
                run.iter().map(|(_, text)| if text.trim().is_empty() { NO_TEXT } else { text }).collect();
            json!({"role": run[0].0, "content": texts.join("\n")})
        })
        .collect()
}

#[test]
fn the_prompt_starts_and_ends_with_the_customer() {
    use whasp_inbox::{By, HistoryEntry};

    let mut turn = Turn::example(["", "what is this?"]);
    let said = [(By::Bot, "cut off"), (By::Customer, "hi"), (By::Person, "hello")];
    turn.history = said.map(|(by, text)| HistoryEntry::new(by, text)).into();
    let expected = [
        json!({"role": "user", "content": "hi"}),
        json!({"role": "assistant", "content": "hello"}),
        json!({"role": "user", "content": format!("{NO_TEXT}\nwhat is this?")}),
    ];
    assert_eq!(messages(&turn), expected);
}
