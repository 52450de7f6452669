//! A consistent copy of the file.

use std::fs::File;
use std::io;
use std::path::Path;

use crate::database::connect;
use crate::{Database, OpenError};

impl Database {
    /// Copies the file as it is at one moment, while others go on writing to it. The copy is
    /// readable by its owner alone, appears whole or not at all, and replaces nothing.
    pub fn back_up(&self, to: &Path) -> Result<(), OpenError> {
        let to = std::path::absolute(to)?;
        let folder =
            to.parent().filter(|_| !to.exists()).ok_or(io::Error::from(io::ErrorKind::AlreadyExists))?;
        let partial = tempfile::Builder::new().prefix(".partial-backup-").tempfile_in(folder)?;
        let name = partial.path().to_str().ok_or(io::Error::from(io::ErrorKind::InvalidFilename))?;
        connect(&self.path)?.execute("VACUUM INTO ?1", [name])?;
        partial.as_file().sync_all()?;
        partial.persist_noclobber(&to).map_err(|refused| refused.error)?;
        if cfg!(unix) {
            File::open(folder)?.sync_all()?;
        }
        Ok(())
    }
}
