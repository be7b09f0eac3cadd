//! A real directory.

use std::fs::{self, DirBuilder, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memmap2::{Advice, MmapOptions};

use super::{Disk, File, Mapping, Medium};
use crate::error::{Error, Result};

/// A directory on the file system, locked against other processes for as long as this lives.
#[derive(Debug)]
pub struct Directory {
    path: PathBuf,
    handle: fs::File,
    medium: Medium,
    writable: bool,
}

impl Directory {
    /// Opens a directory to read and write, creating it if need be.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        create_durably(path).map_err(|error| Error::io("create", path.into(), error))?;
        Self::lock(path, true)
    }

    /// Opens a directory that exists, only to read it.
    pub fn read_only(path: impl AsRef<Path>) -> Result<Self> {
        Self::lock(path.as_ref(), false)
    }

    fn lock(path: &Path, writable: bool) -> Result<Self> {
        let failed = |action| move |error| Error::io(action, path.into(), error);
        let handle = fs::File::open(path).map_err(failed("open"))?;
        handle.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::Locked(path.into()),
            TryLockError::Error(error) => failed("lock")(error),
        })?;
        let medium = medium_of(&handle).map_err(failed("examine"))?;
        Ok(Self {
            path: path.into(),
            handle,
            medium,
            writable,
        })
    }
}

/// A power cut could take a new directory away, and all that was synced inside it.
fn create_durably(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing = path
        .ancestors()
        .take_while(|folder| !folder.exists())
        .count();
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&path)?;
    let mut parents = path.ancestors().skip(1).take(missing);
    parents.try_for_each(|parent| fs::File::open(parent)?.sync_all())
}

#[cfg(target_os = "linux")]
fn medium_of(directory: &fs::File) -> io::Result<Medium> {
    const BTRFS: u32 = 0x9123_683e;
    const ZFS: u32 = 0x2fc1_2fc1;
    const BCACHEFS: u32 = 0xca45_1a4e;
    Ok(match rustix::fs::fstatfs(directory)?.f_type as u32 {
        BTRFS | ZFS | BCACHEFS => Medium::CopyOnWrite,
        _ => Medium::InPlace,
    })
}

#[cfg(not(target_os = "linux"))]
fn medium_of(_: &fs::File) -> io::Result<Medium> {
    Ok(Medium::CopyOnWrite)
}

impl Disk for Directory {
    fn path(&self) -> &Path {
        &self.path
    }

    fn medium(&self) -> Medium {
        self.medium
    }

    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.path)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect()
    }

    fn create(&self, name: &str, bytes: u64) -> io::Result<Arc<dyn File>> {
        let file = OpenOptions::new()
            .read(true)
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(self.path.join(name))?;
        match self.medium {
            Medium::InPlace => {
                rustix::fs::fallocate(&file, rustix::fs::FallocateFlags::empty(), 0, bytes)?;
            }
            _ => file.set_len(bytes)?,
        }
        Ok(Arc::new(file))
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn File>> {
        let path = self.path.join(name);
        let file = OpenOptions::new()
            .read(true)
            .write(self.writable)
            .open(path)?;
        Ok(Arc::new(file))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn sync(&self) -> io::Result<()> {
        self.handle.sync_all()
    }
}

impl File for fs::File {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn map(&self) -> io::Result<Mapping> {
        let raw = MmapOptions::new().map_raw_read_only(self)?;
        // Reading around one cold key would push hot pages out. Walks ask for their own range.
        raw.advise(Advice::Random)?;
        let len = raw.len();
        Ok(Mapping::new(Arc::new(raw), len))
    }

    fn forget_cache(&self) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        rustix::fs::fadvise(self, 0, None, rustix::fs::Advice::DontNeed)?;
        Ok(())
    }
}
