//! The manifest: which part of the log is live, and how far it is known to be synced.
//!
//! The file holds the same page twice. An update writes and syncs one copy and then the other, so
//! a torn write or a flipped bit always leaves a copy that nothing has contradicted.

use super::NUMBER_LIMIT;
use super::page::{self, Flaw, Magic, PAGE_BYTES};
use crate::disk::{OpenFile, Volume};
use crate::error::{Error, Result};
use crate::options::Geometry;

pub const FILE_NAME: &str = "manifest";
pub const DRAFT_NAME: &str = "manifest.draft";
const MAGIC: &Magic = b"LarderMf";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Manifest {
    pub seed: u64,
    pub geometry: Geometry,
    /// Counts updates, to tell the newer copy.
    pub generation: u64,
    /// The oldest record that recovery needs.
    pub start: u64,
    /// The end of a batch that is on disk. A bad record before it is damage.
    pub synced: u64,
    /// No revision before `synced` is higher, even if compaction has dropped its record.
    pub revision: u64,
    /// The store was closed, and the log ends at `synced`.
    pub closed: bool,
}

/// What the manifest file was found to hold.
pub struct Copies {
    pub newest: Manifest,
    /// The copy to overwrite first, because it is older or unreadable.
    pub spare_copy: usize,
    pub spare_is_readable: bool,
}

/// Whether the file is a manifest, however damaged, and not some other program's of that name.
pub fn is_ours(volume: &Volume) -> Result<bool> {
    let mapping = volume.open(FILE_NAME)?.map()?;
    let has_magic = |offset| mapping.bytes(offset..offset + MAGIC.len()) == MAGIC;
    Ok(has_magic(0) || has_magic(PAGE_BYTES))
}

impl Manifest {
    pub fn new(seed: u64, geometry: Geometry) -> Self {
        Self {
            seed,
            geometry,
            generation: 0,
            start: 0,
            synced: 0,
            // A client that outlives a wiped store must not meet its old revisions again.
            revision: seed >> 16,
            closed: true,
        }
    }

    /// The update that follows this one, in a store that is open.
    pub fn next(&self, start: u64, synced: u64, revision: u64) -> Self {
        Self {
            generation: self.generation + 1,
            start,
            synced,
            revision,
            closed: false,
            ..*self
        }
    }

    /// Makes the file appear whole or not at all.
    pub fn create(&self, volume: &Volume) -> Result<()> {
        let file = volume.create(DRAFT_NAME, 2 * PAGE_BYTES as u64)?;
        file.write_at(0, &self.encode().repeat(2))?;
        file.sync()?;
        volume.rename(DRAFT_NAME, FILE_NAME)?;
        volume.sync()
    }

    pub fn write(&self, file: &OpenFile, first_copy: usize) -> Result<()> {
        let page = self.encode();
        for copy in [first_copy, 1 - first_copy] {
            file.write_at((copy * PAGE_BYTES) as u64, &page)?;
            file.sync()?;
        }
        Ok(())
    }

    pub fn read(volume: &Volume) -> Result<Copies> {
        let mapping = volume.open(FILE_NAME)?.map()?;
        let copies = [0, PAGE_BYTES]
            .map(|offset| Self::decode(mapping.bytes_if_readable(offset..offset + PAGE_BYTES)));
        let (newest, spare_copy) = match copies {
            [Err(Flaw::Newer(version)), _] | [_, Err(Flaw::Newer(version))] => {
                return Err(Error::Newer {
                    path: volume.path_of(FILE_NAME),
                    version,
                });
            }
            [Ok(first), Ok(second)] if first.generation > second.generation => (first, 1),
            [_, Ok(second)] => (second, 0),
            [Ok(first), Err(Flaw::Damaged)] => (first, 1),
            [Err(Flaw::Damaged), Err(Flaw::Damaged)] => {
                return Err(volume
                    .damage(FILE_NAME, 0, "neither copy is readable")
                    .into());
            }
        };
        let spare_is_readable = copies[spare_copy].is_ok();
        Ok(Copies {
            newest,
            spare_copy,
            spare_is_readable,
        })
    }

    fn encode(&self) -> Vec<u8> {
        let fields = [
            self.seed,
            self.geometry.segment_bytes(),
            self.geometry.block_bytes(),
            self.generation,
            self.start,
            self.synced,
            self.revision,
            self.closed.into(),
        ];
        page::encode(MAGIC, &fields)
    }

    fn decode(page: &[u8]) -> Result<Self, Flaw> {
        let [seed, segment_bytes, block_bytes, numbers @ .., closed] =
            page::decode::<8>(MAGIC, page)?;
        let [generation, start, synced, revision] = numbers;
        let geometry = Geometry::new(segment_bytes, block_bytes).ok_or(Flaw::Damaged)?;
        if start > synced || numbers.iter().any(|&number| number >= NUMBER_LIMIT) {
            return Err(Flaw::Damaged);
        }
        let closed = closed == 1;
        Ok(Self {
            seed,
            geometry,
            generation,
            start,
            synced,
            revision,
            closed,
        })
    }
}
