//! Making a segment ready before the log reaches it.

use std::sync::Arc;

use super::segments::Segment;
use crate::disk::{Mapping, Medium, OpenFile, Volume};
use crate::error::{Error, Result};
use crate::format::page::PAGE_BYTES;
use crate::format::segment::{self, SegmentHeader};

/// Larger writes would make larger pages in the cache, each written whole by every later sync.
const ZEROING_WRITE_BYTES: u64 = 64 << 10;
/// Syncing more at once would hold up the log's own syncs.
const ZEROING_SYNC_BYTES: u64 = 1 << 20;

/// A segment file that the log no longer needs.
pub enum Retired {
    /// Left by compaction. A reader may still have it pinned.
    Compacted(Arc<Segment>),
    /// Found at the start, in any condition.
    Leftover(u64),
}

impl Retired {
    pub fn file_name(&self) -> String {
        segment::file_name(match self {
            Self::Compacted(segment) => segment.number,
            Self::Leftover(number) => *number,
        })
    }
}

/// A segment whose header and name are durable.
pub struct Spare {
    pub segment: Arc<Segment>,
    pub file: OpenFile,
}

pub struct Preparation {
    pub volume: Volume,
    pub header: SegmentHeader,
    pub reuse: Option<Retired>,
    /// Writers are waiting, so a new file is not zeroed, though that would make its syncs cheaper.
    pub urgent: bool,
}

impl Preparation {
    pub fn run(mut self) -> Result<Spare> {
        let name = segment::file_name(self.header.number);
        let prepared = self.prepare(&name);
        if let Err(error) = &prepared
            && !matches!(error, Error::Stopped(_))
        {
            self.volume.remove(&name)?;
        }
        prepared
    }

    fn prepare(&mut self, name: &str) -> Result<Spare> {
        let recycled = self.reuse.take().map(|retired| self.recycle(retired, name));
        let (file, mapping) = match recycled.transpose()?.flatten() {
            Some(recycled) => recycled,
            None => self.create(name)?,
        };
        file.write_at(0, &self.header.encode())?;
        file.sync_draft()?;
        self.volume.sync()?;
        let segment = Segment::new(&self.volume, self.header.number, mapping);
        Ok(Spare { segment, file })
    }

    /// Returns `None` if the file cannot be used again. Its old records stay in it, and fail
    /// their checksums at the new positions.
    fn recycle(&self, retired: Retired, name: &str) -> Result<Option<(OpenFile, Mapping)>> {
        self.volume.rename(&retired.file_name(), name)?;
        let file = self.volume.open(name)?;
        let mapping = match retired {
            Retired::Compacted(segment) => {
                Arc::into_inner(segment).map(|unpinned| unpinned.mapping)
            }
            Retired::Leftover(_) => Some(file.map()?),
        };
        let file_bytes = segment::file_bytes(self.header.geometry);
        let whole = mapping.filter(|mapping| mapping.len() as u64 == file_bytes);
        Ok(whole.map(|mapping| (file, mapping)))
    }

    fn create(&self, name: &str) -> Result<(OpenFile, Mapping)> {
        let file = self
            .volume
            .create(name, segment::file_bytes(self.header.geometry))?;
        if self.volume.medium() == Medium::InPlace && !self.urgent {
            let segment_bytes = self.header.geometry.segment_bytes();
            let zeros = vec![0; ZEROING_WRITE_BYTES.min(segment_bytes) as usize];
            for offset in (0..segment_bytes).step_by(zeros.len()) {
                if offset > 0 && offset.is_multiple_of(ZEROING_SYNC_BYTES) {
                    file.sync_draft()?;
                }
                file.write_at(PAGE_BYTES as u64 + offset, &zeros)?;
            }
        }
        let mapping = file.map()?;
        Ok((file, mapping))
    }
}
