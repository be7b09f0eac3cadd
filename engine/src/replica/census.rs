//! One walk through the log at a start, for the digests and each partition's latest revision.
//!
//! Reading records in the index's order would be a seek each if the log is larger than memory.

use std::ops::Range;

use super::{Replica, Stamp};
use crate::error::Result;
use crate::format::record::{Kind, Record, Target};
use crate::index::Place;
use crate::log::{Step, Walk};
use crate::map::{CATALOGUE, Key, MapState, prefetch_slots};
use crate::store::Store;

/// Records are taken in groups, so that their cache misses overlap.
const GROUP_RECORDS: usize = 64;

impl Store {
    pub(crate) fn begin_replica(&mut self) -> Result<()> {
        let Self {
            log, maps, replica, ..
        } = self;
        for map in &mut maps[usize::from(CATALOGUE) + 1..] {
            replica.enrol(map);
        }
        let view = log.segments().view(log.written());
        let mut walk = Walk::new(&view, log.start());
        let (mut group, mut damage) = (Vec::with_capacity(GROUP_RECORDS), Vec::new());
        while let Some(step) = walk.next()? {
            match step {
                Step::Unreadable(range) => damage.push(range),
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
        if !damage.is_empty() {
            for map in maps {
                replica.count_unreadable(map, &damage, log.start());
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

    /// Counts the rows that the walk never met. `damage` is in order, and `base` starts the log.
    #[cold]
    fn count_unreadable(&mut self, map: &mut MapState, damage: &[Range<u64>], base: u64) {
        let is_damaged = |position| {
            let next = damage.get(damage.partition_point(|range| range.end <= position));
            next.is_some_and(|range| range.contains(&position))
        };
        let rows = map.index.rows();
        let unreadable: Vec<_> = rows
            .filter(|(_, row)| is_damaged(row.place.position(base)))
            .collect();
        for (partition, row) in unreadable {
            self.count(map, partition, Stamp::of(row.hash, None), row.place);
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
