//! What can go wrong, each with its cause and its remedy.

use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io};

/// The result of an engine call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call did nothing.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Flushes and chores must catch up first. [`Database`](crate::Database) never returns this.
    #[error("the disk is not keeping up with the writes; try again shortly")]
    Busy,

    /// The log cannot grow. Reads and deletes go on, and writes resume by themselves.
    #[error("no room for the write ({0}); free some disk space or delete keys")]
    Full(Arc<Error>),

    /// Stored bytes are not what was written.
    #[error("{0}; restore a copy of the directory, or see what `larder check` says")]
    Damaged(Box<Damage>),

    /// A key, value or name is over its limit.
    #[error("{what} of {bytes} bytes is over the limit of {bytes_max} bytes; send a smaller one")]
    TooLarge {
        /// The thing measured, such as "a key".
        what: &'static str,
        /// Its size.
        bytes: u64,
        /// The most that is allowed.
        bytes_max: u64,
    },

    /// Every map number is taken.
    #[error("a store holds at most 65,535 maps; use one that exists")]
    TooManyMaps,

    /// A [`Change`](crate::Change) is one that no store makes.
    #[error("a change from another copy {0}; check that all members run the same release")]
    BadChange(&'static str),

    /// A call to the file system failed.
    #[error("cannot {action} {}: {source}", path.display())]
    Io {
        /// What was tried, such as "create".
        action: &'static str,
        /// The file or directory.
        path: PathBuf,
        /// What the operating system said.
        source: Arc<io::Error>,
    },

    /// A write to the log or a sync failed, so the page cache can no longer be believed.
    /// Every later call fails the same way. Reopening recovers all that was acknowledged.
    #[error("stopped to protect the data ({0}); check the disk, then start again")]
    Stopped(Arc<Error>),

    /// The store was closed.
    #[error("the store is closed; open it again")]
    Closed,

    /// Another process has the directory open.
    #[error("{} is in use by another process; stop that one, or choose another directory", .0.display())]
    Locked(PathBuf),

    /// The directory holds somebody else's files.
    #[error("{} is not a Larder directory: it holds {file:?}; choose an empty or new one", path.display())]
    Foreign {
        /// The directory.
        path: PathBuf,
        /// One of the files in it.
        file: String,
    },

    /// The directory was expected to hold a store, and is empty.
    #[error("{} holds no data; name the directory that a member has used", .0.display())]
    NoStore(PathBuf),

    /// The directory was expected to be empty, and is not.
    #[error("{} is not empty; choose an empty or new directory", .0.display())]
    NotEmpty(PathBuf),

    /// A later release wrote the directory.
    #[error(
        "{} has format version {version}, and this release reads up to {}; run a newer Larder",
        path.display(),
        crate::format::VERSION
    )]
    Newer {
        /// The file that says so.
        path: PathBuf,
        /// Its format version.
        version: u32,
    },
}

/// Bytes that fail their checksum, or a file that is short or missing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Damage {
    /// The file at fault.
    pub path: PathBuf,
    /// Where in the file the trouble starts.
    pub offset: u64,
    /// What is wrong there.
    pub problem: String,
}

impl fmt::Display for Damage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path.display();
        write!(
            out,
            "{path} is damaged at byte {}: {}",
            self.offset, self.problem
        )
    }
}

impl From<Damage> for Error {
    fn from(damage: Damage) -> Self {
        Self::Damaged(Box::new(damage))
    }
}

impl Error {
    pub(crate) fn io(action: &'static str, path: PathBuf, source: io::Error) -> Self {
        let source = Arc::new(source);
        Self::Io {
            action,
            path,
            source,
        }
    }

    /// Fails with [`Error::TooLarge`] if `bytes` is over the limit.
    pub fn check_size(what: &'static str, bytes: u64, bytes_max: u64) -> Result<()> {
        if bytes > bytes_max {
            return Err(Self::TooLarge {
                what,
                bytes,
                bytes_max,
            });
        }
        Ok(())
    }

    pub(crate) fn is_storage_full(&self) -> bool {
        matches!(self, Self::Io { source, .. } if source.kind() == io::ErrorKind::StorageFull)
    }

    /// Makes the error one that stops the store.
    pub(crate) fn fatal(self) -> Self {
        match self {
            Self::Stopped(_) => self,
            other => Self::Stopped(Arc::new(other)),
        }
    }
}
