//! One batch on its way to the disk.

use super::Piece;
use crate::disk::OpenFile;
use crate::error::{Error, Result};
use crate::format::segment;
use crate::options::Geometry;

/// Everything written since the last flush. [Run](Flush::run) it without holding the store.
#[must_use]
pub struct Flush {
    pub(super) geometry: Geometry,
    pub(super) pieces: Vec<Piece>,
    /// The segments that the batch touches, in order.
    pub(super) files: Vec<OpenFile>,
    pub(super) ending: Ending,
    pub(super) end: u64,
}

/// How a batch ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    /// Anywhere in a block. The next batch goes on in the same one, so this is no place to sync.
    Open,
    /// Padded to a whole block, which is never written again: a later tear cannot harm it.
    Sealed,
    /// Sealed, and synced.
    Synced,
}

/// What became of a [`Flush`]. Hand it to [`Store::finish_flush`](crate::Store::finish_flush).
#[must_use]
pub struct Flushed {
    pub(super) ending: Ending,
    pub(super) end: u64,
    pub(super) result: Result<()>,
}

impl Flush {
    /// The size of the batch.
    pub fn bytes(&self) -> u64 {
        self.end - self.pieces[0].start
    }

    /// Writes the batch and, unless durability is relaxed, waits for the disk.
    pub fn run(self) -> Flushed {
        let result = self.write().map_err(Error::fatal);
        Flushed {
            ending: self.ending,
            end: self.end,
            result,
        }
    }

    fn write(&self) -> Result<()> {
        let geometry = self.geometry;
        let first_number = geometry.segment_of(self.pieces[0].start);
        for piece in &self.pieces {
            let (mut position, mut rest) = (piece.start, piece.part.as_ref());
            while !rest.is_empty() {
                let room = geometry.segment_bytes() - geometry.offset_of(position);
                let (bytes, later) = rest.split_at(rest.len().min(room as usize));
                let file = &self.files[(geometry.segment_of(position) - first_number) as usize];
                file.write_at(segment::file_offset(geometry, position), bytes)?;
                position += bytes.len() as u64;
                rest = later;
            }
        }
        if self.ending == Ending::Synced {
            self.files.iter().try_for_each(OpenFile::sync)?;
        }
        Ok(())
    }
}
