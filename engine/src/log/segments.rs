//! The segment files, seen as one stream of bytes.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::span::Part;
use crate::disk::{Mapping, Volume};
use crate::error::{Damage, Error, Result};
use crate::format::page::PAGE_BYTES;
use crate::format::record::{Record, Source};
use crate::format::segment;
use crate::options::Geometry;

#[derive(Debug)]
pub struct Segment {
    pub number: u64,
    pub path: PathBuf,
    pub mapping: Mapping,
}

impl Segment {
    pub fn new(volume: &Volume, number: u64, mapping: Mapping) -> Arc<Self> {
        let path = volume.path_of(&segment::file_name(number));
        Arc::new(Self {
            number,
            path,
            mapping,
        })
    }

    pub fn load(&self, range: Range<usize>) -> Result<()> {
        let loaded = self.mapping.load(range);
        loaded.map_err(|error| Error::io("read", self.path.clone(), error))
    }
}

/// Positions that the log leaves out. Each start opens a fresh segment, so that nothing trimmed
/// from the tail can ever be taken for part of the log.
pub type Gap = Range<u64>;

#[derive(Debug, Clone)]
pub struct Segments {
    pub volume: Volume,
    pub geometry: Geometry,
    pub seed: u64,
    first_number: u64,
    /// By number, with holes where a gap skips whole segments.
    list: VecDeque<Option<Arc<Segment>>>,
    pub gaps: VecDeque<Gap>,
}

impl Segments {
    pub fn new(volume: Volume, geometry: Geometry, seed: u64) -> Self {
        let (list, gaps) = Default::default();
        Self {
            volume,
            geometry,
            seed,
            first_number: 0,
            list,
            gaps,
        }
    }

    /// The number after the last segment's.
    pub fn next_number(&self) -> u64 {
        self.first_number + self.list.len() as u64
    }

    #[inline]
    pub fn get(&self, number: u64) -> Option<&Arc<Segment>> {
        self.list
            .get(number.wrapping_sub(self.first_number) as usize)?
            .as_ref()
    }

    pub fn push(&mut self, segment: Arc<Segment>) {
        if self.list.is_empty() {
            self.first_number = segment.number;
        }
        assert!(segment.number >= self.next_number());
        self.list
            .resize((segment.number - self.first_number) as usize, None);
        self.list.push_back(Some(segment));
    }

    /// Takes out the segments numbered `number` and above.
    pub fn split_off(&mut self, number: u64) -> Vec<Arc<Segment>> {
        let kept = self
            .list
            .len()
            .min(number.saturating_sub(self.first_number) as usize);
        self.list.drain(kept..).flatten().collect()
    }

    /// Takes out the segments that end at or before `position`.
    pub fn retire_before(&mut self, position: u64) -> Vec<Arc<Segment>> {
        let count = self
            .geometry
            .segment_of(position)
            .saturating_sub(self.first_number);
        self.first_number += count;
        self.gaps.retain(|gap| gap.end > position);
        self.list.drain(..count as usize).flatten().collect()
    }

    /// How much of the files a stretch of the log takes up.
    pub fn bytes_within(&self, range: Range<u64>) -> u64 {
        let fileless = self
            .gaps
            .iter()
            .filter(|gap| range.start <= gap.start && gap.end <= range.end)
            .map(|gap| gap.end - gap.start.next_multiple_of(self.geometry.segment_bytes()));
        range.end - range.start - fileless.sum::<u64>()
    }

    /// The log as far as `end`.
    #[inline]
    pub fn view(&self, end: u64) -> View<'_> {
        View {
            segments: self,
            end,
        }
    }

    /// Pins the bytes from `position` to `end`, or to the end of their segment if that is sooner.
    pub fn part(&self, position: u64, end: u64) -> Option<Part> {
        let (segment, range) = self.locate(position, end)?;
        let present = range.end <= segment.mapping.len();
        present.then(|| Part::Mapped(segment.clone(), range))
    }

    /// Brings the same bytes into memory, and returns the position after them.
    pub fn load(&self, position: u64, end: u64) -> Result<u64> {
        if let Some((segment, range)) = self.locate(position, end) {
            segment.load(range)?;
        }
        Ok(end.min(self.end_of_segment(position)))
    }

    #[inline]
    pub fn end_of_segment(&self, position: u64) -> u64 {
        self.geometry
            .start_of(self.geometry.segment_of(position) + 1)
    }

    pub fn damage(&self, position: u64, problem: impl Into<String>) -> Damage {
        let name = segment::file_name(self.geometry.segment_of(position));
        self.volume.damage(
            &name,
            segment::file_offset(self.geometry, position),
            problem,
        )
    }

    pub fn unreadable(&self, range: Range<u64>) -> Damage {
        let problem = format!("{} bytes fail their checksum", range.end - range.start);
        self.damage_within(range, problem)
    }

    /// The damage that a record of kind `Lost` stands in for.
    pub fn lost(&self, record: &Record) -> Damage {
        let problem = match record.lost_range().is_empty() {
            true => "the entry there was already unreadable in the copy that it came from",
            false => "the log has moved on from an entry that was unreadable there",
        };
        self.damage_within(record.lost_range(), problem.into())
    }

    /// The same log without its files, which can still say where a position lies.
    pub fn without_files(&self) -> Self {
        Self::new(self.volume.clone(), self.geometry, self.seed)
    }

    /// Names every file that the range touches, since a checksum cannot say which is at fault.
    fn damage_within(&self, range: Range<u64>, mut problem: String) -> Damage {
        let ends = [range.start, range.end.saturating_sub(1)];
        let [first, last] = ends.map(|at| self.geometry.segment_of(at));
        if last > first {
            problem += &format!(", running on into {}", segment::file_name(last));
        }
        self.damage(range.start, problem)
    }

    #[inline]
    fn locate(&self, position: u64, end: u64) -> Option<(&Arc<Segment>, Range<usize>)> {
        let segment = self.get(self.geometry.segment_of(position))?;
        let len = end
            .min(self.end_of_segment(position))
            .checked_sub(position)?;
        let offset = segment::file_offset(self.geometry, position);
        Some((segment, offset as usize..(offset + len) as usize))
    }
}

/// The part of the log that nobody is writing to.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub segments: &'a Segments,
    pub end: u64,
}

impl<'a> View<'a> {
    /// Whether loading all of `range` in order beats this many seeks within it.
    pub fn is_worth_reading_ahead(self, range: Range<u64>, seeks: u64) -> bool {
        seeks.saturating_mul(PAGE_BYTES as u64) > range.end - range.start
    }

    /// Only a hint: a bad sector that no key needs must not stop a start.
    pub fn read_ahead(self, mut range: Range<u64>) {
        while !range.is_empty()
            && let Ok(next) = self.segments.load(range.start, range.end)
        {
            range.start = next;
        }
    }

    #[inline]
    pub fn bytes(self, position: u64) -> &'a [u8] {
        match self.segments.locate(position, self.end) {
            Some((segment, range)) => segment.mapping.bytes(range),
            None => &[],
        }
    }
}

impl Source for View<'_> {
    #[inline]
    fn chunk(&self, position: u64) -> &[u8] {
        self.bytes(position)
    }

    #[inline]
    fn seed(&self) -> u64 {
        self.segments.seed
    }
}
