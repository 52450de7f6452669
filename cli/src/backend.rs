//! The inbox that a command acts on, and what differs between a file and a stack.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use secrecy::SecretString;
use whasp_inbox_aws::Stack;
use whasp_inbox_core::Settings;
use whasp_inbox_core::backend::{Fault, Inbox, Status, SystemClock, clear_dead_letters};
use whasp_inbox_core::settings::{Source, Timing};
use whasp_inbox_sqlite::{Database, Mailbox, OpenError};

use crate::file_secret;
use crate::setup::{Noted, Setup};
use crate::target::Common;

pub enum Backend {
    File(Arc<Database>),
    Stack(Box<Stack>),
}

pub fn cannot_use(path: &Path) -> String {
    format!("cannot use {}", path.display())
}

/// The settings that bear on the commands, as the template makes them from its parameters.
fn stack_settings(stack: &Stack) -> Result<Settings> {
    let setting = |name: &str| {
        let (parameter, unit) = match name {
            "AGENT_EVENTS" => ("AgentEvents", ""),
            "BURST_WINDOW" => ("BurstWindowSeconds", "s"),
            "BURST_MAX_WAIT" => ("BurstMaxWaitSeconds", "s"),
            "RETENTION" => ("RetentionDays", "d"),
            "RETRY_FOR" => ("RetryFor", ""),
            "PAUSE_FOR" => ("PauseFor", ""),
            _ => return None,
        };
        Some(format!("{}{unit}", stack.parameter(parameter)?))
    };
    Settings::read(&Source(&setting)).context("a parameter of the stack cannot be used")
}

impl Backend {
    /// The stack, or the file, which must exist.
    pub async fn open(common: &Common) -> Result<Self> {
        Self::find(common, Database::open).await
    }

    /// The stack, or the file, which is made if need be.
    pub async fn create(common: &Common) -> Result<Self> {
        Self::find(common, Database::create).await
    }

    /// Likewise, for a command that changes events.
    pub async fn open_to_change(common: &Common) -> Result<Self> {
        let backend = Self::open(common).await?;
        if let Self::File(db) = &backend {
            db.check_current().with_context(|| format!("cannot change {}", common.db().display()))?;
        }
        Ok(backend)
    }

    async fn find(common: &Common, open: fn(&Path) -> Result<Arc<Database>, OpenError>) -> Result<Self> {
        Ok(match &common.stack {
            Some(name) => Self::Stack(Box::new(Stack::find(name).await?)),
            None => Self::File(open(&common.db()).with_context(|| cannot_use(&common.db()))?),
        })
    }

    pub fn stack(&self) -> Option<&Stack> {
        match self {
            Self::File(_) => None,
            Self::Stack(stack) => Some(stack),
        }
    }

    /// Whether a worker is there for what is stored. A stack always has one.
    pub fn is_served(&self) -> bool {
        if let Self::File(db) = self { db.is_served() } else { true }
    }

    pub fn inbox(&self) -> Inbox {
        match self {
            Self::File(db) => Inbox {
                store: db.clone(),
                queue: Arc::new(Mailbox(db.clone())),
                clock: Arc::new(SystemClock),
            },
            Self::Stack(stack) => stack.inbox.clone(),
        }
    }

    /// How the worker is set up: by the stack's parameters, or by the last start of `serve`.
    pub async fn setup(&self) -> Result<Setup> {
        Ok(match self {
            Self::File(db) => Setup::read(db)?,
            Self::Stack(stack) => Setup {
                url: Some(stack.webhook_url.clone()),
                agent: stack.parameter("AgentUrl").is_some(),
                api_url: stack.parameter("WhaspApiUrl").is_some(),
                api_key: stack.credentials.credentials().await?.api_key.is_some(),
                max_concurrency: stack.parameter("MaxConcurrency").and_then(|number| number.parse().ok()),
                warnings: stack_settings(stack)?.warnings(),
                ..Setup::default()
            },
        })
    }

    /// The worker's settings, as far as they bear on the commands.
    pub fn timing(&self) -> Result<Timing> {
        let (setup, default) = match self {
            Self::File(db) => (Setup::read(db)?, Settings::read(&Source(&|_| None))?.timing),
            Self::Stack(stack) => return Ok(stack_settings(stack)?.timing),
        };
        Ok(Timing {
            retention: setup.retention.unwrap_or(default.retention),
            burst_max_wait: setup.burst_max_wait.unwrap_or(default.burst_max_wait),
            pause_for: setup.pause_for.unwrap_or(default.pause_for),
            retry_for: setup.retry_for.unwrap_or(default.retry_for),
            ..default
        })
    }

    /// Removes the dead letters of turns that are no longer dead. A file has none to remove.
    pub async fn clear_dead_letters(&self) -> Result<(), Fault> {
        let Self::Stack(stack) = self else { return Ok(()) };
        clear_dead_letters(&stack.inbox, &stack.dead_letters).await
    }

    /// A file has no dead-letter queue apart from its dead records.
    pub async fn dead_letters(&self) -> Result<u64> {
        Ok(match self {
            Self::File(_) => self.inbox().store.count(Status::Dead).await?.records,
            Self::Stack(stack) => stack.dead_letters.depth().await?,
        })
    }

    /// Proves that [`store_secret`](Self::store_secret) can work.
    pub async fn check_secret_writable(&self) -> Result<()> {
        match self {
            Self::File(db) => db.check_writable().await?,
            Self::Stack(stack) => stack.webhook_secret.check_writable().await?,
        }
        Ok(())
    }

    pub async fn store_secret(&self, secret: &SecretString, setting: Option<&str>) -> Result<()> {
        match self {
            Self::File(db) => file_secret::store(db, secret, setting).await,
            Self::Stack(stack) => Ok(stack.webhook_secret.put(secret).await?),
        }
    }

    /// The secret that deliveries are checked against. A stack knows nothing of `setting`.
    pub async fn secret(&self, setting: Option<&str>) -> Result<Option<SecretString>> {
        Ok(match self {
            Self::File(db) => file_secret::current(db, setting)?,
            Self::Stack(stack) => stack.webhook_secret.get().await?,
        })
    }
}
