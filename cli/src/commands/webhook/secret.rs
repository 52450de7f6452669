//! Getting a signing secret from whasp, which hands out each one once.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use secrecy::{ExposeSecret, SecretString};
use whasp_inbox_api::Issued;
use whasp_inbox_core::Failure;

use crate::backend::Backend;

/// Awaits `request` only once its secret can be stored, and stores that in a private file if all
/// else fails.
pub async fn obtain(
    request: impl Future<Output = Result<Issued, Failure>>,
    backend: &Backend,
    setting: Option<&str>,
) -> Result<()> {
    backend
        .check_secret_writable()
        .await
        .context("a new secret could not be stored, so whasp was not asked for one")?;
    let issued = request.await.map_err(|failure| {
        anyhow!("{failure}. If whasp got the request, the secret may have changed even so: `whasp-inbox webhook test` tells")
    })?;
    let (text, problem) = match issued {
        Issued::Secret(secret) => match backend.store_secret(&secret, setting).await {
            Ok(()) => return Ok(()),
            Err(error) => (secret, error.context("whasp issued a secret that could not be stored")),
        },
        Issued::Unrecognised(answer) => {
            (answer, anyhow!("whasp's answer holds no secret where one was expected"))
        }
    };
    let saved = [PathBuf::from("."), std::env::temp_dir()]
        .into_iter()
        .find_map(|folder| save_privately(folder, &text).ok());
    match saved {
        Some(path) => bail!(
            "{problem:#}. It is saved in {}. With the secret alone in that file, run `whasp-inbox webhook secret --from FILE`",
            path.display()
        ),
        None => bail!(
            "{problem:#}. No file could be written either; fix that, and run `whasp-inbox webhook rotate`"
        ),
    }
}

fn save_privately(folder: PathBuf, text: &SecretString) -> Result<PathBuf> {
    // A temporary file is made with mode 0600.
    let mut file = tempfile::Builder::new().prefix("whasp-secret-").suffix(".txt").tempfile_in(folder)?;
    file.write_all(text.expose_secret().as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file.keep()?.1)
}
