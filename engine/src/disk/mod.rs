//! The one seam between the engine and its files, so that tests can break the code that ships.

mod directory;
mod mapping;
mod memory;
mod volume;

use std::io;
use std::path::Path;
use std::sync::Arc;

pub use directory::Directory;
pub use mapping::Mapping;
pub use memory::Memory;
pub(crate) use volume::{OpenFile, Volume};

/// A flat directory of files. A power cut may undo any create, rename or removal until
/// [`sync`](Disk::sync) has returned.
pub trait Disk: Send + Sync {
    /// Where the files are, for messages.
    fn path(&self) -> &Path;
    /// What the files are kept on.
    fn medium(&self) -> Medium;
    /// The names of all files.
    fn list(&self) -> io::Result<Vec<String>>;
    /// Makes a file of zeros with its space set aside. The name must be free.
    fn create(&self, name: &str, bytes: u64) -> io::Result<Arc<dyn File>>;
    /// Opens a file that exists.
    fn open(&self, name: &str) -> io::Result<Arc<dyn File>>;
    /// Renames a file in one step, replacing any file called `to`.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// Removes a name. Mappings of the file stay readable.
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Makes the names durable.
    fn sync(&self) -> io::Result<()>;
}

/// An open file. A power cut may lose or tear any write until [`sync`](File::sync) has returned.
pub trait File: Send + Sync {
    /// Writes all of `bytes`, growing the file if need be. After an error, any part of them may
    /// have been written.
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    /// Makes the contents and the length durable.
    fn sync(&self) -> io::Result<()>;
    /// Maps the file at its present length. The mapping shows later writes unless the file grows.
    fn map(&self) -> io::Result<Mapping>;
    /// Drops clean cached pages, so that later reads show what the disk really holds.
    fn forget_cache(&self) -> io::Result<()>;
}

/// The kinds of storage that call for different ways of writing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Medium {
    /// Blocks are overwritten in place, so syncing one that was written before is cheap.
    InPlace,
    /// Every write goes to new blocks, so zeroing ahead would be wasted.
    CopyOnWrite,
    /// Nothing outlives the process, so nothing needs padding or checkpoints.
    Memory,
}
