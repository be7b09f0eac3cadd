//! Finding where two copies differ: by partition, then by range, then by row.
//!
//! Each `part` is a narrowed map. One that names no partition of this store reads as empty.

use super::stamp::{record_at, stamps_of};
use super::{Change, Digests, Stamp};
use crate::format::record::Source;
use crate::index::{HashRange, Place};
use crate::log::Span;
use crate::map::{Map, MapState};
use crate::store::Store;

impl Store {
    /// The rows of a partition, expired and unreadable ones included.
    pub fn held(&self, part: Map) -> u64 {
        self.resolve(part)
            .map_or(0, |(map, partition)| map.index.len_within(Some(partition)))
    }

    /// The sum of the [weights](Stamp::weight) of a partition's rows.
    pub fn digest(&self, part: Map) -> u64 {
        self.digests_of(part)
            .map_or(0, |(digests, partition)| digests.total(partition))
    }

    /// Whether any map is known to have an unreadable row in a partition.
    pub fn is_damaged(&self, partition: u16) -> bool {
        let mut digests = self.maps.iter().filter_map(|map| map.digests.as_ref());
        digests.any(|digests| digests.has_unreadable(partition))
    }

    /// The same sum for each of its [ranges](Map::ranges).
    pub fn range_digests(&self, part: Map) -> Vec<u64> {
        let mut sums = self
            .digests_of(part)
            .map_or(Vec::new(), |(digests, partition)| {
                digests.by_range(partition).into()
            });
        sums.resize(part.ranges() as usize, 0);
        sums
    }

    /// Adds the stamps of one range to `into`, in order. This reads their records, and corrects
    /// the range's digest if some have been damaged.
    pub fn stamps(&mut self, part: Map, range: u32, into: &mut Vec<Stamp>) {
        let range = HashRange::nth_of(part.ranges(), range);
        if let (Some((_, partition)), Some(range)) = (self.resolve(part), range) {
            let (first, rows) = (into.len(), self.read_range(part.number, partition, range));
            into.extend(rows.into_iter().map(|(stamp, _)| stamp));
            into[first..].sort_unstable();
        }
    }

    /// Adds the parts of the log that [`stamps`](Store::stamps) would read, so that they can be
    /// brought into memory without holding the store.
    pub fn spans_within(&self, part: Map, range: u32, spans: &mut Vec<Span>) {
        let range = HashRange::nth_of(part.ranges(), range);
        if let (Some((map, partition)), Some(range)) = (self.resolve(part), range) {
            let rows = map.index.places_within(partition, range).into_iter();
            spans.extend(rows.filter_map(|(_, place)| self.pin_head(place, 0)));
        }
    }

    /// Hands over each row with this hash, and the change that would make it in another copy.
    pub fn entries_with(&self, part: Map, hash: u32, mut each: impl FnMut(Stamp, Change<'_>)) {
        let Some((map, partition)) = self.resolve(part) else {
            return;
        };
        map.index.find_map(partition, hash, |_, place| {
            let record = record_at(&self.log, place);
            let change = Change::making(&self.log, hash, record.as_ref());
            each(Stamp::of(hash, record.as_ref()), change);
            None::<()>
        });
    }

    /// Reads the rows of a range, and makes its digest their sum.
    pub(super) fn read_range(
        &mut self,
        map: u16,
        partition: u16,
        range: HashRange,
    ) -> Vec<(Stamp, Place)> {
        let map = &mut self.maps[usize::from(map)];
        let rows = stamps_of(&self.log, &map.index.places_within(partition, range));
        if let Some(digests) = &mut map.digests
            && digests.replace(partition, range, &rows)
        {
            self.replica.damaged.insert(partition);
        }
        rows
    }

    fn digests_of(&self, part: Map) -> Option<(&Digests, u16)> {
        let (map, partition) = self.resolve(part)?;
        Some((map.digests.as_ref()?, partition))
    }

    pub(super) fn resolve(&self, part: Map) -> Option<(&MapState, u16)> {
        let (map, partition) = (self.maps.get(usize::from(part.number))?, part.only?);
        // The catalogue counts no partitions.
        let is_ours = map.partitions == part.partitions && part.seed == self.log.seed();
        (is_ours && partition < map.partitions).then_some((map, partition))
    }
}
