//! The disk as the engine uses it: errors name their file, and a failed sync is fatal.

use std::fmt;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Disk, File, Mapping, Medium};
use crate::error::{Damage, Error, Result};

#[derive(Clone)]
pub(crate) struct Volume(pub Arc<dyn Disk>);

impl fmt::Debug for Volume {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path().fmt(out)
    }
}

impl Volume {
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn path_of(&self, name: &str) -> PathBuf {
        self.path().join(name)
    }

    pub fn medium(&self) -> Medium {
        self.0.medium()
    }

    pub fn damage(&self, name: &str, offset: u64, problem: impl Into<String>) -> Damage {
        Damage {
            path: self.path_of(name),
            offset,
            problem: problem.into(),
        }
    }

    pub fn list(&self) -> Result<Vec<String>> {
        let listed = self.0.list();
        let mut names = listed.map_err(|error| Error::io("list", self.path().into(), error))?;
        names.sort();
        Ok(names)
    }

    /// Makes a file, in place of any that an earlier attempt left.
    pub fn create(&self, name: &str, bytes: u64) -> Result<OpenFile> {
        self.remove(name)?;
        self.opened("create", name, self.0.create(name, bytes))
    }

    pub fn open(&self, name: &str) -> Result<OpenFile> {
        self.opened("open", name, self.0.open(name))
    }

    pub fn rename(&self, from: &str, to: &str) -> Result<()> {
        let renamed = self.0.rename(from, to);
        renamed.map_err(|error| Error::io("rename", self.path_of(from), error))
    }

    /// Removes a file, if it is there.
    pub fn remove(&self, name: &str) -> Result<()> {
        match self.0.remove(name) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(Error::io("remove", self.path_of(name), error))
            }
            _ => Ok(()),
        }
    }

    pub fn sync(&self) -> Result<()> {
        if planted!(SkipDirectorySync) {
            return Ok(());
        }
        let synced = self.0.sync();
        synced.map_err(|error| Error::io("sync", self.path().into(), error).fatal())
    }

    fn opened(
        &self,
        action: &'static str,
        name: &str,
        file: io::Result<Arc<dyn File>>,
    ) -> Result<OpenFile> {
        let path = self.path_of(name);
        match file {
            Ok(file) => Ok(OpenFile {
                file,
                path: path.into(),
            }),
            Err(error) => Err(Error::io(action, path, error)),
        }
    }
}

#[derive(Clone)]
pub(crate) struct OpenFile {
    file: Arc<dyn File>,
    path: Arc<Path>,
}

impl OpenFile {
    pub fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.named("write", self.file.write_at(offset, bytes))
    }

    pub fn sync(&self) -> Result<()> {
        match self.file.sync() {
            Err(_) if planted!(RetryFailedSync) && self.file.sync().is_ok() => Ok(()),
            synced => self.named("sync", synced).map_err(Error::fatal),
        }
    }

    /// Syncs a file that nothing depends on yet. Some file systems only now find that they are
    /// full, and the caller can survive that by throwing the file away.
    pub fn sync_draft(&self) -> Result<()> {
        match self.file.sync() {
            Err(error) if error.kind() == ErrorKind::StorageFull => self.named("sync", Err(error)),
            other => self.named("sync", other).map_err(Error::fatal),
        }
    }

    pub fn map(&self) -> Result<Mapping> {
        self.named("map", self.file.map())
    }

    /// Makes the cache and the disk agree. An earlier process may have left writes unsynced, or
    /// left pages that a failed sync marked clean without writing them.
    pub fn settle(&self) -> Result<()> {
        self.sync()?;
        if planted!(TrustCacheAtStart) {
            return Ok(());
        }
        self.named("drop the cache of", self.file.forget_cache())
    }

    fn named<T>(&self, action: &'static str, result: io::Result<T>) -> Result<T> {
        result.map_err(|error| Error::io(action, self.path.to_path_buf(), error))
    }
}
