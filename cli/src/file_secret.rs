//! Which signing secret goes with a SQLite file.
//!
//! The newest wins. A secret that whasp issued replaces the `WHASP_WEBHOOK_SECRET` of that time,
//! so a rotation needs no restart and no edit; a different setting replaces it in turn.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use whasp_inbox_core::backend::{Fault, digest};
use whasp_inbox_sqlite::{Database, Note};

use crate::setup::{LOOK_AT_FILE, Noted, Setup};

#[derive(Default, Serialize, Deserialize)]
struct Issued {
    secret: String,
    /// The hashes of the settings that it replaces.
    replaces: Vec<String>,
}

fn issued(db: &Database) -> Result<Option<Issued>, Fault> {
    let read =
        |json: String| serde_json::from_str(&json).map_err(|_| Fault::Damaged("the stored signing secret"));
    db.note(Note::IssuedSecret)?.map(read).transpose()
}

/// The secret that whasp signs with, as far as we have been told.
pub fn from_whasp(db: &Database, setting: Option<&str>) -> Result<Option<SecretString>, Fault> {
    let issued =
        issued(db)?.filter(|issued| setting.is_none_or(|setting| issued.replaces.contains(&digest(setting))));
    Ok(issued.map(|issued| issued.secret.into()).or(setting.map(Into::into)))
}

/// That, or else the secret that the file has made for itself.
pub fn current(db: &Database, setting: Option<&str>) -> Result<Option<SecretString>, Fault> {
    match from_whasp(db, setting)? {
        None => Ok(db.note(Note::LocalSecret)?.map(Into::into)),
        secret => Ok(secret),
    }
}

/// The [`current`] secret, made now if there is none.
pub async fn current_or_new(db: &Database, setting: Option<&str>) -> Result<SecretString> {
    if let Some(secret) = current(db, setting)? {
        return Ok(secret);
    }
    let mut key = [0; 32];
    getrandom::fill(&mut key).map_err(anyhow::Error::msg)?;
    let secret = format!("whsec_{}", BASE64_STANDARD.encode(key));
    db.set_note(Note::LocalSecret, secret.clone()).await?;
    Ok(secret.into())
}

/// Stores a secret from whasp, in place of this command's `setting` and that of `serve`.
pub async fn store(db: &Database, secret: &SecretString, setting: Option<&str>) -> Result<()> {
    let mut issued = issued(db)?.unwrap_or_default();
    issued.secret = secret.expose_secret().into();
    issued.replaces.extend(setting.map(digest).into_iter().chain(Setup::read(db)?.secret_setting));
    issued.replaces.sort();
    issued.replaces.dedup();
    db.set_note(Note::IssuedSecret, serde_json::to_string(&issued)?).await?;
    // So that the next command finds a running `serve` on the new secret alone.
    tokio::time::sleep(LOOK_AT_FILE * 2).await;
    Ok(())
}
