//! One walk through the log at a start, for the digests and each partition's latest revision.
//!
//! Reading records in the index's order would be a seek each if the log is larger than memory.

use std::ops::Range;

use super::{Replica, Stamp};
use crate::error::Result;
use crate::format::record::{Kind, Record, Target};
use crate::index::Place;
use crate::log::{Log, Step, Walk};
use crate::map::{CATALOGUE, Key, MapState, prefetch_slots};
use crate::store::Store;

/// Records are taken in groups, so that their cache misses overlap.
const GROUP_RECORDS: usize = 64;

impl Store {
    pub(crate) fn take_census(&mut self) -> Result<()> {
        let Self {
            log, maps, replica, ..
        } = self;
        for map in &mut maps[usize::from(CATALOGUE) + 1..] {
            replica.enrol(map);
        }
        let view = log.segments().view(log.written());
        let mut walk = Walk::new(&view, log.start());
        let (mut group, mut unwalked) = (Vec::with_capacity(GROUP_RECORDS), Vec::new());
        while let Some(step) = walk.next()? {
            match step {
                Step::Unreadable(range) => unwalked.push(range),
                // Commit marks are among these.
                Step::Record(record) if record.header.map == CATALOGUE => {}
                Step::Record(record) => {
                    replica.note_revision(record.header.partition, record.header.revision);
                    group.extend(row_hash(&record, view.segments.seed).map(|hash| (record, hash)));
                }
            }
            if group.len() == GROUP_RECORDS {
                replica.count_live(maps, &mut group);
            }
        }
        replica.count_live(maps, &mut group);
        unwalked.extend((log.written() < log.end()).then(|| log.written()..log.end()));
        if !unwalked.is_empty() {
            for map in maps {
                replica.count_unwalked(map, &unwalked, log);
            }
        }
        Ok(())
    }
}

/// The hash of the row that points to a record, if it is of a kind that rows point to.
#[inline]
fn row_hash(record: &Record, seed: u64) -> Option<u32> {
    match record.header.kind {
        Kind::Put => Some(Key::of(record, seed).hash),
        Kind::Lost => Some(Target::decode(record.key()).hash),
        Kind::Delete | Kind::Discard | Kind::Clear | Kind::ClearPartition | Kind::Commit => None,
    }
}

impl Replica {
    /// Empties `group`.
    fn count_live(&mut self, maps: &mut [MapState], group: &mut Vec<(Record, u32)>) {
        let homes = group
            .iter()
            .map(|(Record { header, .. }, hash)| (header.map, header.partition, *hash));
        prefetch_slots(maps, homes);
        for (record, hash) in group.drain(..) {
            let partition = record.header.partition;
            if let Some(map) = maps.get_mut(usize::from(record.header.map))
                && let Some(at) = map.index.pointing_to(partition, hash, record.position)
            {
                let place = map.index.row(at).place;
                self.count(map, partition, Stamp::of(hash, Some(&record)), place);
            }
        }
    }

    /// Counts the rows that the walk never met: the damaged, and those that are only in memory so
    /// far. `unwalked` is in order.
    #[cold]
    fn count_unwalked(&mut self, map: &mut MapState, unwalked: &[Range<u64>], log: &Log) {
        let is_unwalked = |position| {
            let next = unwalked.get(unwalked.partition_point(|range| range.end <= position));
            next.is_some_and(|range| range.contains(&position))
        };
        let rows = map.index.rows();
        let missed: Vec<_> = rows
            .filter(|(_, row)| is_unwalked(row.place.position(log.start())))
            .collect();
        for (partition, row) in missed {
            // Touching a sector that the walk could not read would end the process.
            let stamp = match row.place.position(log.start()) < log.written() {
                true => Stamp::of(row.hash, None),
                false => Stamp::read(log, row.hash, row.place),
            };
            self.count(map, partition, stamp, row.place);
        }
    }

    #[inline]
    fn count(&mut self, map: &mut MapState, partition: u16, stamp: Stamp, place: Place) {
        if let Some(digests) = &mut map.digests {
            digests.add(partition, stamp, place);
            if stamp.is_unreadable() {
                self.damaged.insert(partition);
            }
        }
    }
}
