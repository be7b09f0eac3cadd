//! A name for one version of one entry, which is the same in every copy.

use xxhash_rust::xxh3::xxh3_64;

use crate::format::record::{Kind, Record, Source};
use crate::index::Place;
use crate::log::Log;
use crate::prefetch::Prefetch;

const UNREADABLE: u64 = 0;

/// Tells one row of a partition from any other, without its key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Stamp {
    /// The hash of its key.
    pub hash: u32,
    /// A hash of its key, revision, expiry and value. A large value counts by its checksum.
    pub fingerprint: u64,
}

impl Stamp {
    /// Whether the row's record is damaged or lost, so that only its hash is known.
    pub fn is_unreadable(self) -> bool {
        self.fingerprint == UNREADABLE
    }

    /// What the row adds to a digest, which is a wrapping sum.
    #[inline]
    pub fn weight(self) -> u64 {
        match self.fingerprint {
            UNREADABLE => xxh3_64(&self.hash.to_le_bytes()),
            fingerprint => fingerprint,
        }
    }

    /// The stamp of a row, given as much of its record as could be read.
    #[inline]
    pub(super) fn of(hash: u32, record: Option<&Record>) -> Self {
        let put = record.filter(|record| record.header.kind == Kind::Put);
        let fingerprint = put.map_or(UNREADABLE, |put| put.fingerprint().max(UNREADABLE + 1));
        Self { hash, fingerprint }
    }

    #[inline]
    pub(super) fn read(log: &Log, hash: u32, place: Place) -> Self {
        Self::of(hash, record_at(log, place).as_ref())
    }
}

/// A row's record. One that has never left memory is spared its checksum.
#[inline]
pub(super) fn record_at(log: &Log, place: Place) -> Option<Record<'_>> {
    match place.position(log.start()) {
        position if position >= log.written() => Record::read_unverified(log, position),
        position => Record::read(log, position),
    }
}

/// The stamps of some rows, read in groups so that their cache misses overlap.
pub(super) fn stamps_of(log: &Log, rows: &[(u32, Place)]) -> Vec<(Stamp, Place)> {
    const GROUP_ROWS: usize = 32;
    let mut stamps = Vec::with_capacity(rows.len());
    for group in rows.chunks(GROUP_ROWS) {
        Prefetch::together(|lines| {
            for &(_, place) in group {
                log.prefetch(place, log.start(), lines);
            }
        });
        let read = |&(hash, place)| (Stamp::read(log, hash, place), place);
        stamps.extend(group.iter().map(read));
    }
    stamps
}
