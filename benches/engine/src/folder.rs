//! A directory for one store's files.

use std::fs::{self, File};
use std::io::{ErrorKind, Result};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{Advice, fadvise};
use tempfile::TempDir;

/// Not the system's temporary directory, which is often in memory, where a sync is free.
const PARENT: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../../target/engine-benches/data"
);

/// Removed when dropped.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Result<Self> {
        fs::create_dir_all(PARENT)?;
        tempfile::tempdir_in(PARENT).map(Self)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// The size of the files. A store may be renaming and removing them meanwhile.
    pub fn bytes(&self) -> Result<u64> {
        fs::read_dir(self.path())?
            .map(|entry| match entry?.metadata() {
                Ok(file) => Ok(file.len().max(file.blocks() * 512)),
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(0),
                Err(error) => Err(error),
            })
            .sum()
    }

    pub fn drop_from_page_cache(&self) -> Result<()> {
        for entry in fs::read_dir(self.path())? {
            let file = File::open(entry?.path())?;
            // The advice passes over dirty pages.
            file.sync_data()?;
            fadvise(&file, 0, None, Advice::DontNeed)?;
        }
        Ok(())
    }
}
