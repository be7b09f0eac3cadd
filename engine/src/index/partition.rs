//! The index a partition at a time: counting, clearing and leading.
//!
//! Each leaf belongs to one partition. One that is not led reports no floors, so none of its
//! entries is ever the next to expire or to be evicted.

use super::{Column, Cursor, HashRange, Index, Leaf, Place};
use crate::map::grown;

#[derive(Debug, Default)]
pub(super) struct Partition {
    /// Leaf numbers, a power of two of them, or none before the first entry.
    pub directory: Vec<u32>,
    tally: Tally,
}

/// A number of entries, and the size of their records.
#[derive(Debug, Clone, Copy, Default)]
pub struct Tally {
    pub len: u64,
    pub bytes: u64,
}

impl Tally {
    #[inline]
    fn add(&mut self, len: i64, bytes: i64) {
        self.len = self.len.wrapping_add_signed(len);
        self.bytes = self.bytes.wrapping_add_signed(bytes);
    }
}

/// The partitions that are led.
#[derive(Debug, Default)]
pub(super) struct Leading {
    by_partition: Vec<bool>,
    partitions: u16,
    tally: Tally,
}

impl Leading {
    #[inline]
    fn includes(&self, partition: u16) -> bool {
        self.by_partition.get(usize::from(partition)) == Some(&true)
    }
}

impl Index {
    /// The entries of one partition, or of all.
    pub fn len_within(&self, only: Option<u16>) -> u64 {
        only.map_or(self.all, |partition| self.tally_of(partition))
            .len
    }

    /// The hash and the place of each entry in one range of a partition.
    pub fn places_within(&self, partition: u16, range: HashRange) -> Vec<(u32, Place)> {
        let (mut places, mut cursor) = (Vec::new(), Cursor::at(partition, range.first()));
        while cursor.0 <= Cursor::at(partition, range.last()).0
            && let Some(stretch) = self.stretch(cursor)
            && stretch.partition == partition
        {
            let rows = stretch.rows.take_while(|row| range.contains(row.hash));
            places.extend(rows.map(|row| (row.hash, row.place)));
            cursor = stretch.next;
        }
        places
    }

    /// Removes all entries. The same partitions stay led.
    pub fn clear(&mut self) {
        let leading = self.leading.take().map(|leading| Leading {
            tally: Tally::default(),
            ..leading
        });
        *self = Self {
            leading,
            ..Self::default()
        };
    }

    pub fn clear_partition(&mut self, partition: u16) {
        let Tally { len, bytes } = self.tally_of(partition);
        if len == self.len() {
            return self.clear();
        }
        for leaf in self.leaves_of(partition) {
            self.leaves[leaf] = Leaf::new(partition, HashRange::ALL, &[]);
            self.note_floors(leaf);
            self.vacant.push(leaf as u32);
        }
        grown(&mut self.partitions, partition).directory = Vec::new();
        self.count(partition, -(len as i64), -(bytes as i64));
    }

    /// Changes every deadline of a partition. `change` must leave an unset one as it is.
    pub fn change_deadlines(&mut self, partition: u16, change: impl Fn(u64) -> u64) {
        for leaf in self.leaves_of(partition) {
            self.leaves[leaf].change_all(Column::Deadline, &change);
            self.note_floors(leaf);
        }
    }

    #[inline]
    pub fn leads(&self, partition: u16) -> bool {
        let leading = self.leading.as_ref();
        leading.is_none_or(|leading| leading.includes(partition))
    }

    /// How many partitions are led, unless the index has never been told and leads them all.
    pub fn led_partitions(&self) -> Option<u16> {
        self.leading.as_ref().map(|leading| leading.partitions)
    }

    /// What the partitions that are led hold.
    #[inline]
    pub fn led(&self) -> Tally {
        let leading = self.leading.as_ref();
        leading.map_or(self.all, |leading| leading.tally)
    }

    /// From now on, a partition is led only once [`set_leading`](Self::set_leading) says so.
    pub fn lead_none(&mut self) {
        self.leading = Some(Leading::default());
        self.floors = Default::default();
    }

    pub fn set_leading(&mut self, partition: u16, leads: bool) {
        let Tally { len, bytes } = self.tally_of(partition);
        let Some(leading) = &mut self.leading else {
            return;
        };
        if std::mem::replace(grown(&mut leading.by_partition, partition), leads) == leads {
            return;
        }
        let sign = if leads { 1 } else { -1 };
        leading.partitions = leading.partitions.wrapping_add_signed(sign as i16);
        leading.tally.add(sign * len as i64, sign * bytes as i64);
        for leaf in self.leaves_of(partition) {
            self.note_floors(leaf);
        }
    }

    #[inline]
    pub(super) fn count(&mut self, partition: u16, len: i64, bytes: i64) {
        self.all.add(len, bytes);
        self.partitions[usize::from(partition)]
            .tally
            .add(len, bytes);
        if let Some(leading) = &mut self.leading
            && leading.includes(partition)
        {
            leading.tally.add(len, bytes);
        }
    }

    fn tally_of(&self, partition: u16) -> Tally {
        let partition = self.partitions.get(usize::from(partition));
        partition.map(|found| found.tally).unwrap_or_default()
    }

    fn leaves_of(&self, partition: u16) -> Vec<usize> {
        let partition = self.partitions.get(usize::from(partition));
        let directory = partition.map_or(&[][..], |found| &found.directory);
        let runs = directory.chunk_by(|one, next| one == next);
        runs.map(|run| run[0] as usize).collect()
    }
}
