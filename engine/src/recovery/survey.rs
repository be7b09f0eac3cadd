//! Which files make up the log.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Mode, tail};
use crate::disk::{Mapping, Volume};
use crate::error::{Error, Result};
use crate::format::manifest::{self, Copies, Manifest};
use crate::format::page::PAGE_BYTES;
use crate::format::segment::{self, SegmentHeader};
use crate::log::{Segment, Segments};
use crate::store::Start;

/// No log has segment numbers further apart than this.
const NUMBERS_APART_MAX: u64 = 1 << 22;

pub struct Survey {
    pub manifest: Manifest,
    pub spare_copy: usize,
    pub segments: Segments,
    /// Where the last whole batch ends.
    pub end: u64,
    pub started: Start,
    /// The numbers of segment files outside the log, lowest first.
    pub leftovers: Vec<u64>,
    /// A number that no file has had, so that its positions are new too.
    pub fresh_number: u64,
}

/// A segment file as it was found.
struct Examined {
    segment: Option<Arc<Segment>>,
    header: Result<SegmentHeader, &'static str>,
}

struct Surveyor<'a> {
    volume: &'a Volume,
    numbers: BTreeSet<u64>,
    mode: &'a mut Mode,
}

impl Survey {
    pub fn take(volume: &Volume, mode: &mut Mode) -> Result<Self> {
        if mode.is_open() {
            // An earlier process may have died with names unsynced, which this one will rely on.
            volume.sync()?;
        }
        let names = volume.list()?;
        let numbers = names
            .iter()
            .filter_map(|name| segment::number_of(name))
            .collect();
        let mut surveyor = Surveyor {
            volume,
            numbers,
            mode,
        };
        let has_manifest = names.iter().any(|name| name == manifest::FILE_NAME);
        let Copies {
            newest: manifest,
            spare_copy,
            ..
        } = surveyor.manifest(has_manifest)?;

        let mut segments = surveyor.synced_segments(&manifest)?;
        let (end, started) = match manifest {
            Manifest { synced: 0, .. } => (0, Start::Fresh),
            Manifest { closed: true, .. } => (manifest.synced, Start::Clean),
            _ => surveyor.add_tail(&manifest, &mut segments)?,
        };
        segments.split_off(end.div_ceil(manifest.geometry.segment_bytes()));

        let last_needed = manifest.geometry.segment_of(end);
        let highest = surveyor
            .numbers
            .range(..last_needed + NUMBERS_APART_MAX)
            .next_back();
        let highest = highest.filter(|_| !planted!(ReuseTrimmedSegment));
        let fresh_number = highest.map_or(last_needed, |&number| number.max(last_needed)) + 1;
        let numbers = surveyor.numbers.into_iter();
        let leftovers = numbers
            .filter(|&number| segments.get(number).is_none())
            .filter(|&number| !planted!(ReuseTrimmedSegment) || number <= fresh_number)
            .collect();
        Ok(Self {
            manifest,
            spare_copy,
            segments,
            end,
            started,
            leftovers,
            fresh_number,
        })
    }
}

impl Surveyor<'_> {
    fn manifest(&mut self, is_present: bool) -> Result<Copies> {
        let read = if is_present {
            if self.mode.is_open() {
                self.volume.open(manifest::FILE_NAME)?.settle()?;
            }
            Manifest::read(self.volume)
        } else {
            Err(self
                .volume
                .damage(manifest::FILE_NAME, 0, "the file is missing")
                .into())
        };
        match read {
            Ok(copies) => {
                if !copies.spare_is_readable {
                    let offset = (copies.spare_copy * PAGE_BYTES) as u64;
                    let problem = "one of its two copies is unreadable";
                    self.mode.report_harmless(self.volume.damage(
                        manifest::FILE_NAME,
                        offset,
                        problem,
                    ));
                }
                Ok(copies)
            }
            Err(Error::Damaged(damage)) => {
                self.mode.report((*damage).clone())?;
                let newest = self.guess_manifest()?.ok_or(Error::Damaged(damage))?;
                Ok(Copies {
                    newest,
                    spare_copy: 0,
                    spare_is_readable: false,
                })
            }
            Err(other) => Err(other),
        }
    }

    /// Takes the log to be the highest segment and all that lead up to it without a break.
    fn guess_manifest(&mut self) -> Result<Option<Manifest>> {
        let mut chain: Vec<SegmentHeader> = Vec::new();
        for number in self.numbers.clone().into_iter().rev() {
            let expected = chain.last().map(|later| {
                let end = later
                    .follows
                    .unwrap_or(later.geometry.start_of(later.number));
                later.geometry.segment_of(end.saturating_sub(1))
            });
            if expected.is_none_or(|expected| expected == number) {
                chain.extend(self.examine(number, false)?.header.ok());
            }
        }
        let Some(oldest) = chain.last() else {
            return Ok(None);
        };
        let SegmentHeader { seed, geometry, .. } = *oldest;
        let latest_start = chain
            .iter()
            .find(|header| header.follows.is_some())
            .unwrap_or(oldest);
        Ok(Some(Manifest {
            start: geometry.start_of(oldest.number),
            // Each start opens with a batch of one block.
            synced: geometry.start_of(latest_start.number) + geometry.block_bytes(),
            closed: false,
            ..Manifest::new(seed, geometry)
        }))
    }

    /// The segments that the manifest vouches for, found by going backwards from its last.
    fn synced_segments(&mut self, manifest: &Manifest) -> Result<Segments> {
        let geometry = manifest.geometry;
        let mut segments = Segments::new(self.volume.clone(), geometry, manifest.seed);
        if geometry.segment_of(manifest.synced - manifest.start) >= NUMBERS_APART_MAX {
            return Err(self
                .volume
                .damage(manifest::FILE_NAME, 0, "it names too long a log")
                .into());
        }
        let (mut backwards, mut end) = (Vec::new(), manifest.synced);
        while end > manifest.start.min(manifest.synced.saturating_sub(1)) {
            let number = geometry.segment_of(end - 1);
            let found = self.examine(number, end == manifest.synced && !manifest.closed)?;
            backwards.extend(found.segment.clone());
            end = geometry.start_of(number);
            match found.header_for(manifest) {
                Ok(SegmentHeader {
                    follows: Some(earlier_end),
                    ..
                }) if end > manifest.start => {
                    segments.gaps.push_front(earlier_end..end);
                    end = earlier_end;
                }
                Ok(_) => {}
                Err(problem) => {
                    self.report(number, problem)?;
                    // Millions more may be missing. Replay reports the whole stretch at once.
                    let present = self.numbers.range(..number).next_back();
                    end = present.map_or(0, |&present| geometry.start_of(present + 1));
                }
            }
        }
        backwards
            .into_iter()
            .rev()
            .for_each(|segment| segments.push(segment));
        Ok(segments)
    }

    /// Adds the segments that may have been written after the manifest, and finds the end.
    fn add_tail(&mut self, manifest: &Manifest, segments: &mut Segments) -> Result<(u64, Start)> {
        let first = manifest.synced.div_ceil(manifest.geometry.segment_bytes());
        let mut found = Vec::new();
        let numbers = self.numbers.range(first..first + NUMBERS_APART_MAX);
        for number in numbers.copied().collect::<Vec<_>>() {
            found.push((number, self.examine(number, true)?));
        }
        // Above the spares there may be a torn one, or the segment of a start that did not finish.
        let is_spare = |examined: &Examined| {
            examined
                .header_for(manifest)
                .is_ok_and(|header| header.follows.is_none())
        };
        found.truncate(
            found
                .iter()
                .rposition(|(_, file)| is_spare(file))
                .map_or(0, |last| last + 1),
        );
        // Spares are made and removed one by one, so any break below the last was made later.
        let hole = (first..)
            .zip(&found)
            .find(|(due, (number, file))| due != number || !is_spare(file));
        let hole = hole
            .map(|(due, _)| due)
            .filter(|_| !planted!(ReuseTrimmedSegment));
        found
            .into_iter()
            .filter_map(|(_, file)| file.segment)
            .for_each(|file| segments.push(file));

        let tail = tail::find(segments, manifest.synced, self.mode)?;
        if let Some(number) = hole.filter(|&hole| manifest.geometry.start_of(hole) < tail.reach) {
            self.report(
                number,
                "the file is missing or broken, and the log runs into it",
            )?;
        }
        Ok((
            tail.end,
            Start::Unclean {
                trimmed_bytes: tail.trimmed_bytes,
            },
        ))
    }

    /// `unsettled` says that the last process may have been writing to the file.
    fn examine(&mut self, number: u64, unsettled: bool) -> Result<Examined> {
        if !self.numbers.contains(&number) {
            return Ok(Examined {
                segment: None,
                header: Err("the file is missing"),
            });
        }
        let name = segment::file_name(number);
        let file = self.volume.open(&name)?;
        if unsettled && self.mode.is_open() {
            file.settle()?;
        }
        let mut mapping = file.map()?;
        if !self.mode.is_open() && mapping.load(0..mapping.len()).is_err() {
            mapping = self.rescue(&name, &mapping)?;
        }
        let segment = Segment::new(self.volume, number, mapping);
        segment.load(0..PAGE_BYTES)?;
        let header = match SegmentHeader::decode(segment.mapping.bytes(0..PAGE_BYTES)) {
            None => Err("its header is unreadable"),
            Some(header) if header.number != number => Err("it has another segment's header"),
            Some(header)
                if (segment.mapping.len() as u64) < segment::file_bytes(header.geometry) =>
            {
                Err("the file has been cut short")
            }
            Some(header) => Ok(header),
        };
        Ok(Examined {
            segment: Some(segment),
            header,
        })
    }

    /// Lets an inspection read around bad sectors, as it does around other damage.
    fn rescue(&mut self, name: &str, mapping: &Mapping) -> Result<Mapping> {
        let failed = |error| Error::io("read", self.volume.path_of(name), error);
        let (copy, first_bad) = mapping.rescue().map_err(failed)?;
        if let Some(offset) = first_bad {
            self.mode.report(
                self.volume
                    .damage(name, offset as u64, "the disk cannot read it"),
            )?;
        }
        Ok(copy)
    }

    fn report(&mut self, number: u64, problem: &str) -> Result<()> {
        self.mode
            .report(self.volume.damage(&segment::file_name(number), 0, problem))
    }
}

impl Examined {
    fn header_for(&self, manifest: &Manifest) -> Result<SegmentHeader, &'static str> {
        let header = self.header?;
        let ours = (header.seed, header.geometry) == (manifest.seed, manifest.geometry);
        ours.then_some(header)
            .ok_or("the file belongs to another store")
    }
}
