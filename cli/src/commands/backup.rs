//! `backup`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use crate::backend::Backend;
use crate::output;
use crate::target::Common;

#[derive(clap::Args)]
pub struct Args {
    /// Where the copy goes. It must not exist
    file: PathBuf,
}

pub async fn run(Args { file }: Args, common: &Common) -> Result<()> {
    let Backend::File(db) = Backend::open(common).await? else {
        bail!("backup copies a file; a stack's table has point-in-time recovery");
    };
    let name = file.display();
    ensure!(
        file.symlink_metadata().is_err(),
        "{name} exists, and a backup replaces nothing; name a new file"
    );
    db.back_up(&file).with_context(|| format!("cannot write {name}"))?;
    let bytes = file.metadata()?.len();
    output::outcome(
        common.json,
        &json!({"file": name.to_string(), "bytes": bytes}),
        format!("Copied {common} to {name}, {bytes} bytes."),
    )
}
