//! The settings as flags. `--agent-url` beats `AGENT_URL` in the environment.

use std::collections::BTreeMap;
use std::marker::PhantomData;

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};
use whasp_inbox_core::settings::Source;

/// Some settings, each with its name, the name of its value, and its help.
pub trait Set {
    const SETTINGS: &[[&str; 3]];
}

pub enum Secret {}
pub enum Api {}
pub enum Worker {}
pub enum Rehearsal {}

pub const SECRET: &str = "WHASP_WEBHOOK_SECRET";
const PAUSE_ON_SENT: &str = "PAUSE_ON_SENT";

impl Set for Secret {
    const SETTINGS: &[[&str; 3]] = &[[SECRET, "SECRET", "One or more signing secrets, separated by spaces"]];
}

impl Set for Api {
    const SETTINGS: &[[&str; 3]] = &[
        ["WHASP_API_URL", "URL", "Where whasp's API is"],
        ["WHASP_API_KEY", "KEY", "The key for whasp's API"],
    ];
}

const AGENT_TOKEN: [&str; 3] = ["AGENT_TOKEN", "TOKEN", "Sent to the agent as a bearer token"];
const HANDLER_TIMEOUT: [&str; 3] =
    ["HANDLER_TIMEOUT", "DURATION", "How long the handler may take [default: 60s]"];

impl Set for Rehearsal {
    const SETTINGS: &[[&str; 3]] = &[AGENT_TOKEN, HANDLER_TIMEOUT];
}

impl Set for Worker {
    const SETTINGS: &[[&str; 3]] = &[
        Api::SETTINGS[0],
        Api::SETTINGS[1],
        ["AGENT_URL", "URL", "Where each turn is POSTed"],
        AGENT_TOKEN,
        ["AGENT_EVENTS", "TYPES", "Types that the agent gets besides message.received, or *"],
        [
            "BURST_WINDOW",
            "DURATION",
            "How long a chat must be quiet before its turn; 0s for one turn per event [default: 2s]",
        ],
        ["BURST_MAX_WAIT", "DURATION", "The longest wait for a chat to go quiet [default: 10s]"],
        ["RETRY_BASE", "DURATION", "The wait after a first failed attempt [default: 10s]"],
        HANDLER_TIMEOUT,
        [
            "MAX_CONCURRENCY",
            "NUMBER",
            "The most turns at once. Fewer run if the agent has no room [default: 5000]",
        ],
        ["RETENTION", "DURATION", "How long a finished event is kept [default: 7d]"],
        [
            "RETRY_FOR",
            "DURATION",
            "How long a turn waits for an outage to end; 0s for not at all [default: 24h]",
        ],
        ["PAUSE_FOR", "DURATION", "How long a chat stays paused for a person [default: 12h]"],
        [
            PAUSE_ON_SENT,
            "true|false",
            "Pause a chat when someone else writes to its customer [default: false]",
        ],
        ["REPLY_LIMIT", "LIMITS", "How many turns of one chat are answered, or off [default: 30/5m 200/24h]"],
        [
            "STATE_RETENTION",
            "DURATION",
            "How long the agent's state outlives a chat's last turn [default: 90d]",
        ],
    ];
}

/// Whether a line of `.env` with this name is for us.
pub fn is_setting(name: &str) -> bool {
    Worker::SETTINGS.iter().any(|[setting, ..]| *setting == name)
        || ["WHASP_", "LLM_", "AWS_"].iter().any(|prefix| name.starts_with(prefix))
}

/// The values of a [`Set`], each with where it came from.
pub struct Flags<S>(BTreeMap<&'static str, (String, ValueSource)>, PhantomData<S>);

impl<S> Flags<S> {
    /// A setting, if it was given on the command line.
    pub fn flag(&self, name: &str) -> Option<String> {
        self.0
            .get(name)
            .filter(|(_, source)| *source == ValueSource::CommandLine)
            .map(|(value, _)| value.clone())
    }

    /// A setting of this set.
    pub fn own(&self, name: &str) -> Option<String> {
        self.0.get(name).map(|(value, _)| value.clone())
    }

    /// Reads settings from these, and those that have no flag from the environment.
    pub fn read<T>(&self, read: impl FnOnce(&Source<'_>) -> T) -> T {
        read(&Source(&|name| self.own(name).or_else(|| Source::ENVIRONMENT.get(name))))
    }

    pub fn get(&self, name: &str) -> Option<String> {
        self.read(|source| source.get(name))
    }
}

impl<S: Set> Args for Flags<S> {
    fn augment_args(command: Command) -> Command {
        command.args(S::SETTINGS.iter().map(|&[name, value, help]| {
            let arg = Arg::new(name).long(name.to_lowercase().replace('_', "-")).value_name(value).help(help);
            let arg = arg
                .env(name)
                .hide_env_values(true)
                .global(true)
                .help_heading("Settings (also read from .env)");
            match name {
                SECRET => arg.visible_alias("secret"),
                PAUSE_ON_SENT => arg.num_args(0..=1).default_missing_value("true"),
                _ => arg,
            }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<S: Set> FromArgMatches for Flags<S> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let value =
            |name| Some((name, (matches.get_one::<String>(name)?.clone(), matches.value_source(name)?)));
        Ok(Self(S::SETTINGS.iter().filter_map(|[name, ..]| value(*name)).collect(), PhantomData))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|updated| *self = updated)
    }
}
