//! The log: one stream of records, cut into segment files without regard to where records end.
//!
//! ```text
//!   start        synced     sealed    written         end        capacity
//!     |  on disk   |  with the system   |  in memory   |   spares   |
//! ```
//!
//! Appending only fills memory. A [`Flush`] takes all of it to the files as one batch.

mod flush;
mod segments;
mod span;
mod spare;
mod walk;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use bytes::BytesMut;

pub(crate) use flush::Ending;
pub use flush::{Flush, Flushed};
pub(crate) use segments::{Segment, Segments, View};
use span::Part;
pub use span::Span;
pub(crate) use spare::{Preparation, Retired, Spare};
pub(crate) use walk::{Step, Walk};

use crate::disk::{Medium, OpenFile};
use crate::error::Result;
use crate::format::record::{Body, Draft, HEADER_BYTES, Kind, Record, Source};
use crate::index::Place;
use crate::options::Geometry;

const MARK_BYTES: u64 = HEADER_BYTES as u64 + 8;
const BUFFER_BYTES: usize = 256 << 10;
static PADDING: [u8; 4096] = [0; 4096];

/// A point in a store's log. Later writes have greater positions.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Position(pub u64);

#[derive(Clone)]
struct Piece {
    start: u64,
    part: Part,
}

pub(crate) struct Log {
    /// Shared with a compaction step while it runs.
    segments: Arc<Segments>,
    /// The last segments: each one that is not wholly synced.
    files: VecDeque<OpenFile>,
    /// The bytes from `written` to `buffer_start`.
    pieces: VecDeque<Piece>,
    buffer: BytesMut,
    buffer_start: u64,
    flushing: bool,
    start: u64,
    synced: u64,
    sealed: u64,
    written: u64,
}

impl Log {
    /// Goes on in `fresh`, after the recovered `records`.
    pub fn resume(mut segments: Segments, records: Range<u64>, fresh: Spare) -> Self {
        let end = segments.geometry.start_of(fresh.segment.number);
        let start = if records.is_empty() {
            end
        } else {
            records.start
        };
        segments
            .gaps
            .extend((!records.is_empty()).then_some(records.end..end));
        segments.push(fresh.segment);
        Self {
            segments: Arc::new(segments),
            files: [fresh.file].into(),
            pieces: VecDeque::new(),
            buffer: BytesMut::new(),
            buffer_start: end,
            flushing: false,
            start,
            synced: end,
            sealed: end,
            written: end,
        }
    }

    #[inline]
    pub fn segments(&self) -> &Arc<Segments> {
        &self.segments
    }

    #[inline]
    pub fn geometry(&self) -> Geometry {
        self.segments.geometry
    }

    #[inline]
    pub fn start(&self) -> u64 {
        self.start
    }

    pub fn synced(&self) -> u64 {
        self.synced
    }

    pub fn sealed(&self) -> u64 {
        self.sealed
    }

    pub fn written(&self) -> u64 {
        self.written
    }

    #[inline]
    pub fn end(&self) -> u64 {
        self.buffer_start + self.buffer.len() as u64
    }

    /// The bytes that can still be appended and flushed without another spare.
    pub fn room(&self) -> u64 {
        self.capacity().saturating_sub(self.end() + MARK_BYTES)
    }

    pub fn capacity(&self) -> u64 {
        self.geometry().start_of(self.segments.next_number())
    }

    pub fn is_flushing(&self) -> bool {
        self.flushing
    }

    /// `large` holds the value if the draft's body does not.
    #[inline]
    pub fn append(&mut self, draft: &Draft, large: Option<&Span>) -> Place {
        let position = self.make_room(draft.header().head_bytes());
        draft.encode(&mut self.buffer, self.segments.seed, position);
        self.end_record(position, large)
    }

    /// Appends a copy of a record that lies earlier in the log.
    pub fn append_copy(&mut self, record: &Record) -> Place {
        let large = record
            .header
            .is_large()
            .then(|| self.pin(record.position + record.head.len() as u64..record.end()));
        let position = self.make_room(record.head.len());
        record.encode_moved(&mut self.buffer, self.segments.seed, position);
        self.end_record(position, large.as_ref())
    }

    /// Pins as much of `range` as the log holds.
    pub fn pin(&self, range: Range<u64>) -> Span {
        let (mut parts, mut position) = (Vec::new(), range.start);
        let end = range.end.min(self.end());
        while position < end {
            let part = if position < self.written {
                self.segments.part(position, end.min(self.written))
            } else if position < self.buffer_start {
                let (part, offset) = self.piece_at(position);
                Some(part.slice(offset..part.len().min(offset + (end - position) as usize)))
            } else {
                let bytes = &self.chunk(position)[..(end - position) as usize];
                Some(Part::Memory(bytes.to_vec().into()))
            };
            let Some(part) = part else { break };
            position += part.len() as u64;
            parts.push(part);
        }
        Span { parts }
    }

    /// Ends the batch with a commit mark. Returns `None` while another flush runs, or if the
    /// batch reaches past the last spare.
    pub fn begin_flush(&mut self, ending: Ending, revision: u64) -> Option<Flush> {
        if self.flushing || self.end() + MARK_BYTES > self.capacity() {
            return None;
        }
        let mark_end = self.end() + MARK_BYTES;
        let padded = ending != Ending::Open && self.segments.volume.medium() != Medium::Memory;
        let block_bytes = if padded {
            self.geometry().block_bytes()
        } else {
            1
        };
        let padding = &PADDING[..(mark_end.next_multiple_of(block_bytes) - mark_end) as usize];
        let synced = self.synced.to_le_bytes();
        let mark = Draft::bare(Kind::Commit, 0, 0, revision, &synced);
        self.append(
            &Draft {
                body: Body::Small(padding),
                ..mark
            },
            None,
        );
        self.freeze_buffer();
        self.flushing = true;
        Some(Flush {
            geometry: self.geometry(),
            pieces: self.pieces.iter().cloned().collect(),
            files: self.files_of(self.written..self.end()),
            ending,
            end: self.end(),
        })
    }

    pub fn finish_flush(&mut self, flushed: Flushed) -> Result<()> {
        self.flushing = false;
        flushed.result?;
        self.written = flushed.end;
        while self
            .pieces
            .front()
            .is_some_and(|piece| piece.start < self.written)
        {
            self.pieces.pop_front();
        }
        if flushed.ending != Ending::Open {
            self.sealed = flushed.end;
        }
        if flushed.ending == Ending::Synced {
            self.note_synced(flushed.end);
        }
        Ok(())
    }

    /// The files that hold a stretch of the log that is not yet synced.
    pub fn files_of(&self, range: Range<u64>) -> Vec<OpenFile> {
        let [first, last] = [range.start, range.end - 1]
            .map(|position| (self.geometry().segment_of(position) - self.first_open()) as usize);
        self.files.range(first..=last).cloned().collect()
    }

    pub fn note_synced(&mut self, position: u64) {
        assert!((self.synced..=self.sealed).contains(&position));
        self.synced = position;
        let finished = self.geometry().segment_of(position) - self.first_open();
        self.files.drain(..finished as usize);
    }

    pub fn add_spare(&mut self, spare: Spare) {
        assert_eq!(spare.segment.number, self.segments.next_number());
        Arc::make_mut(&mut self.segments).push(spare.segment);
        self.files.push_back(spare.file);
    }

    pub fn take_last_spare(&mut self) -> Arc<Segment> {
        assert!(self.room() > self.geometry().segment_bytes());
        let last = self.segments.next_number() - 1;
        self.files.pop_back();
        Arc::make_mut(&mut self.segments).split_off(last).remove(0)
    }

    /// Moves the start of the log to where the manifest now has it, and returns the segments
    /// that this frees. Recovery always opens the one that holds the last synced byte.
    pub fn retire(&mut self, start: u64, synced: u64) -> Vec<Arc<Segment>> {
        self.start = start;
        Arc::make_mut(&mut self.segments).retire_before(start.min(synced - 1))
    }

    fn first_open(&self) -> u64 {
        self.segments.next_number() - self.files.len() as u64
    }

    /// Starts another buffer when one is full, because growing it would copy it.
    #[inline]
    fn make_room(&mut self, head_bytes: usize) -> u64 {
        if self.buffer.capacity() - self.buffer.len() < head_bytes {
            self.freeze_buffer();
            self.buffer.reserve(head_bytes.max(BUFFER_BYTES));
        }
        self.end()
    }

    #[inline]
    fn end_record(&mut self, position: u64, large: Option<&Span>) -> Place {
        if let Some(value) = large {
            self.freeze_buffer();
            value
                .parts
                .iter()
                .for_each(|part| self.push_piece(part.clone()));
        }
        Place::new(position, self.end() - position)
    }

    fn freeze_buffer(&mut self) {
        if !self.buffer.is_empty() {
            let bytes = self.buffer.split().freeze();
            self.push_piece(Part::Memory(bytes));
        }
    }

    fn push_piece(&mut self, part: Part) {
        let start = self.buffer_start;
        self.buffer_start += part.len() as u64;
        self.pieces.push_back(Piece { start, part });
    }

    fn piece_at(&self, position: u64) -> (&Part, usize) {
        let piece = &self.pieces[self.pieces.partition_point(|piece| piece.start <= position) - 1];
        (&piece.part, (position - piece.start) as usize)
    }
}

impl Source for Log {
    #[inline]
    fn chunk(&self, position: u64) -> &[u8] {
        if position < self.written {
            self.segments.view(self.written).bytes(position)
        } else if position < self.buffer_start {
            let (part, offset) = self.piece_at(position);
            &part.as_ref()[offset..]
        } else {
            self.buffer
                .get((position - self.buffer_start) as usize..)
                .unwrap_or_default()
        }
    }

    #[inline]
    fn seed(&self) -> u64 {
        self.segments.seed
    }
}
