//! The digests of one map: for each range of hashes, the sum of its rows' weights.
//!
//! A sum follows each write with one addition and one subtraction. But damage hides what a row
//! once added, so its range must then be added up again.

use std::collections::BTreeSet;

use super::Stamp;
use crate::index::{HashRange, Place};
use crate::map::grown;

pub(crate) struct Digests {
    /// In each partition.
    ranges: u32,
    partitions: Vec<Sums>,
}

#[derive(Default)]
struct Sums {
    total: u64,
    /// Empty before the first row.
    by_range: Vec<u64>,
    /// The hash and the place of each row that is counted as unreadable.
    unreadable: BTreeSet<(u32, u64)>,
}

impl Digests {
    pub fn new(ranges: u32) -> Self {
        let partitions = Vec::new();
        Self { ranges, partitions }
    }

    pub fn total(&self, partition: u16) -> u64 {
        self.sums(partition).map_or(0, |sums| sums.total)
    }

    pub fn has_unreadable(&self, partition: u16) -> bool {
        self.sums(partition)
            .is_some_and(|sums| !sums.unreadable.is_empty())
    }

    /// Empty if all would be zero.
    pub fn by_range(&self, partition: u16) -> &[u64] {
        self.sums(partition).map_or(&[], |sums| &sums.by_range)
    }

    pub fn range_of(&self, hash: u32) -> HashRange {
        let range = HashRange::nth_of(self.ranges, self.number_of(hash) as u32);
        range.expect("every hash is in a range")
    }

    #[inline]
    pub fn counts_as_unreadable(&self, partition: u16, hash: u32, place: Place) -> bool {
        self.sums(partition)
            .is_some_and(|sums| sums.unreadable.contains(&(hash, place.0)))
    }

    #[inline]
    pub fn add(&mut self, partition: u16, stamp: Stamp, place: Place) {
        let sums = self.shift(partition, stamp.hash, stamp.weight());
        if stamp.is_unreadable() {
            sums.unreadable.insert((stamp.hash, place.0));
        }
    }

    /// Takes back what a row added. Returns false, and does nothing, if new damage hides that.
    #[inline]
    pub fn subtract(&mut self, partition: u16, stamp: Stamp, place: Place) -> bool {
        let unreadable = &mut grown(&mut self.partitions, partition).unreadable;
        // A page that failed once may read well again.
        let counted = match unreadable.remove(&(stamp.hash, place.0)) {
            true => Stamp::of(stamp.hash, None),
            false if stamp.is_unreadable() => return false,
            false => stamp,
        };
        self.shift(partition, stamp.hash, counted.weight().wrapping_neg());
        true
    }

    /// Makes a range the sum of `rows`. Says whether any of them is newly unreadable.
    pub fn replace(&mut self, partition: u16, range: HashRange, rows: &[(Stamp, Place)]) -> bool {
        let has_new_damage = rows.iter().any(|&(stamp, place)| {
            stamp.is_unreadable() && !self.counts_as_unreadable(partition, stamp.hash, place)
        });
        if let Some(&sum) = self.by_range(partition).get(self.number_of(range.first())) {
            let sums = self.shift(partition, range.first(), sum.wrapping_neg());
            let within = sums
                .unreadable
                .range((range.first(), 0)..=(range.last(), u64::MAX));
            for row in within.copied().collect::<Vec<_>>() {
                sums.unreadable.remove(&row);
            }
        }
        for &(stamp, place) in rows {
            self.add(partition, stamp, place);
        }
        has_new_damage
    }

    pub fn clear(&mut self, partition: u16) {
        *grown(&mut self.partitions, partition) = Sums::default();
    }

    #[inline]
    fn shift(&mut self, partition: u16, hash: u32, weight: u64) -> &mut Sums {
        let number = self.number_of(hash);
        let sums = grown(&mut self.partitions, partition);
        if sums.by_range.is_empty() {
            sums.by_range = vec![0; self.ranges as usize];
        }
        sums.by_range[number] = sums.by_range[number].wrapping_add(weight);
        sums.total = sums.total.wrapping_add(weight);
        sums
    }

    #[inline]
    fn number_of(&self, hash: u32) -> usize {
        HashRange::ALL.scale(hash, self.ranges as usize)
    }

    #[inline]
    fn sums(&self, partition: u16) -> Option<&Sums> {
        self.partitions.get(usize::from(partition))
    }
}
