//! Which account at whasp a command talks to, and handing its key to a stack.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use whasp_inbox_api::Whasp;
use whasp_inbox_aws::Stack;
use whasp_inbox_core::Settings;
use whasp_inbox_core::settings::Source;

use crate::flags::{Api, Flags};
use crate::output;

/// The API that the flags name, else the stack's, else the environment's.
///
/// A `.env` may belong to another account, whose secret must not replace the stack's. Only
/// `register`, which asks first, moves a stack to the key in the environment.
pub async fn client(flags: &Flags<Api>, stack: Option<&Stack>, registering: bool) -> Result<Whasp> {
    let mut stacks = BTreeMap::new();
    if let Some(stack) = stack {
        stacks = stack.api_settings().await?;
    }
    if registering && Source::ENVIRONMENT.get("WHASP_API_KEY").is_some() {
        stacks.remove("WHASP_API_KEY");
    }
    let lookup = |name: &str| {
        flags.flag(name).or_else(|| stacks.get(name).cloned()).or_else(|| Source::ENVIRONMENT.get(name))
    };
    let source = Source(&lookup);
    for name in ["WHASP_API_URL", "WHASP_API_KEY"] {
        ensure!(source.get(name).is_some(), "{name} is not set; put it in the environment or in .env");
    }
    Ok(Whasp::new(&Settings::read(&source)?)?)
}

/// Gives the stack the API key that has just worked, and any other credential that it lacks.
pub async fn share(flags: &Flags<Api>, stack: &Stack) -> Result<()> {
    let mut stored = stack.credentials.settings().await?;
    let mut added = Vec::new();
    for name in ["WHASP_API_KEY", "AGENT_TOKEN", "LLM_API_KEY"] {
        if let Some(value) = flags.get(name)
            && stored.get(name).is_none_or(|old| name == "WHASP_API_KEY" && *old != value)
        {
            stored.insert(name.into(), value);
            added.push(name);
        }
    }
    if !added.is_empty() {
        stack.credentials.put(&serde_json::to_string(&stored)?.into()).await?;
        output::note(format_args!("Stored {} in the stack's credentials secret.", added.join(" and ")));
    }
    if stack.parameter("WhaspApiUrl").is_none() {
        output::note("The stack cannot send replies until it is deployed with the WhaspApiUrl parameter.");
    }
    Ok(())
}
