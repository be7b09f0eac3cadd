//! The index of one map. It holds no keys: an entry is 32 bits of hash and a place in the log.
//!
//! Each partition has a directory that leads from the first bits of a hash to a leaf. Leaves grow,
//! shrink and split one at a time, so no step costs more than a few thousand entries. Everything
//! is in hash order, so a hash is a cursor that survives all of that.

mod leaf;
mod min_tree;
mod partition;
mod place;
mod range;
#[cfg(test)]
mod tests;

use leaf::Leaf;
use min_tree::MinTree;
use partition::{Leading, Partition, Tally};
pub use place::Place;
pub use range::HashRange;

use crate::map::grown;
use crate::prefetch::Prefetch;

/// The number in a column that was never set.
pub const UNSET: u64 = u64::MAX;

const LEAF_ENTRIES_MAX: usize = if cfg!(any(test, madsim, fuzzing)) {
    48
} else {
    4096
};

/// A number that entries may have, of which the least is always at hand.
#[derive(Debug, Clone, Copy)]
pub enum Column {
    /// The least is evicted first.
    Rank,
    /// The least expires first.
    Deadline,
}

impl Column {
    const ALL: [Self; 2] = [Self::Rank, Self::Deadline];
}

/// All that the index knows of an entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Row {
    pub hash: u32,
    pub place: Place,
    pub rank: u64,
    pub deadline: u64,
}

impl Row {
    pub fn new(hash: u32, place: Place) -> Self {
        Self {
            hash,
            place,
            rank: UNSET,
            deadline: UNSET,
        }
    }
}

/// Where an entry sits, until the next insertion or removal.
#[derive(Debug, Clone, Copy)]
pub struct At {
    leaf: u32,
    slot: u32,
}

#[derive(Debug, Default)]
pub struct Index {
    partitions: Vec<Partition>,
    leaves: Vec<Leaf>,
    /// Leaves that no directory leads to, since their partition was cleared.
    vacant: Vec<u32>,
    /// By column: the least number in each leaf that is led.
    floors: [MinTree; 2],
    /// Absent if all partitions are led.
    leading: Option<Leading>,
    all: Tally,
}

impl Index {
    pub fn len(&self) -> u64 {
        self.all.len
    }

    /// The size of all the records that entries point to.
    pub fn bytes(&self) -> u64 {
        self.all.bytes
    }

    #[inline]
    pub fn prefetch(&self, partition: u16, hash: u32, lines: &mut Prefetch) {
        if let Some(leaf) = self.leaf_of(partition, hash) {
            self.leaves[leaf].prefetch(hash, lines);
        }
    }

    /// The first answer that `pick` gives for an entry with this hash.
    #[inline]
    pub fn find_map<T>(
        &self,
        partition: u16,
        hash: u32,
        mut pick: impl FnMut(At, Place) -> Option<T>,
    ) -> Option<T> {
        let leaf = self.leaf_of(partition, hash)?;
        for (slot, place) in self.leaves[leaf].matches(hash) {
            let picked = pick(
                At {
                    leaf: leaf as u32,
                    slot: slot as u32,
                },
                place,
            );
            if picked.is_some() {
                return picked;
            }
        }
        None
    }

    /// Where a key with this hash most likely is.
    #[inline]
    pub fn first_place(&self, partition: u16, hash: u32) -> Option<Place> {
        self.find_map(partition, hash, |_, place| Some(place))
    }

    /// The entry that points to a record, if that record is live.
    #[inline]
    pub fn pointing_to(&self, partition: u16, hash: u32, position: u64) -> Option<At> {
        self.find_map(partition, hash, |at, place| {
            place.is_at(position).then_some(at)
        })
    }

    pub fn row(&self, at: At) -> Row {
        self.leaves[at.leaf as usize].row(at.slot as usize)
    }

    #[inline]
    pub fn partition(&self, at: At) -> u16 {
        self.leaves[at.leaf as usize].partition
    }

    #[inline]
    pub fn insert(&mut self, partition: u16, hash: u32, place: Place) -> At {
        let mut leaf = self.leaf_for(partition, hash);
        if self.leaves[leaf].is_crowded() {
            self.make_room(leaf);
            leaf = self.leaf_for(partition, hash);
        }
        let slot = self.leaves[leaf].insert(hash, place);
        self.count(partition, 1, place.bytes() as i64);
        At {
            leaf: leaf as u32,
            slot: slot as u32,
        }
    }

    /// Points an entry to another record. Its numbers stay. Returns the old place.
    #[inline]
    pub fn replace(&mut self, at: At, place: Place) -> Place {
        let old = self.leaves[at.leaf as usize].replace(at.slot as usize, place);
        self.count(
            self.partition(at),
            0,
            place.bytes() as i64 - old.bytes() as i64,
        );
        old
    }

    pub fn remove(&mut self, at: At) {
        let leaf = at.leaf as usize;
        let place = self.leaves[leaf].remove(at.slot as usize);
        self.count(self.partition(at), -1, -(place.bytes() as i64));
        if self.len() == 0 && self.leaves.len() > self.partitions.len() {
            self.clear();
        } else if self.leaves[leaf].is_sparse() {
            self.rebuild(leaf, &self.leaves[leaf].rows());
        } else {
            self.note_floors(leaf);
        }
    }

    #[inline]
    pub fn get(&self, at: At, column: Column) -> u64 {
        self.leaves[at.leaf as usize].get(at.slot as usize, column)
    }

    #[inline]
    pub fn set(&mut self, at: At, column: Column, number: u64) {
        if self.get(at, column) != number {
            self.leaves[at.leaf as usize].set(at.slot as usize, column, number);
            self.note_floor(at.leaf as usize, column);
        }
    }

    /// The least number in a column, among the partitions that are led.
    #[inline]
    pub fn floor(&self, column: Column) -> u64 {
        self.floors[column as usize].min()
    }

    /// The entry that has it.
    pub fn least(&self, column: Column) -> Option<At> {
        let leaf = self.floors[column as usize].least()?;
        let slot = self.leaves[leaf]
            .least(column)
            .expect("a floor is some entry's number");
        Some(At {
            leaf: leaf as u32,
            slot: slot as u32,
        })
    }

    /// Ranks all entries, in each turn those whose places it chooses.
    pub fn rank_in_turns(
        &mut self,
        turns: impl Iterator<Item = impl Fn(Place) -> bool>,
        prefetch: impl Fn(Place, &mut Prefetch),
        rank_of: impl Fn(Place) -> u64,
    ) {
        for chooses in turns {
            for leaf in &mut self.leaves {
                leaf.rank_chosen(&chooses, &prefetch, &rank_of);
            }
        }
        for leaf in 0..self.leaves.len() {
            self.leaves[leaf].rebuild_floors(Column::Rank);
            self.note_floors(leaf);
        }
    }

    /// Changes every rank. This walks the whole index.
    pub fn rerank(&mut self, change: impl Fn(u64) -> u64) {
        for leaf in 0..self.leaves.len() {
            let mut rows = self.leaves[leaf].rows();
            rows.iter_mut().for_each(|row| row.rank = change(row.rank));
            self.rebuild(leaf, &rows);
        }
    }

    /// The first leaf at or after a cursor, and its entries from the cursor on.
    pub fn stretch(&self, from: Cursor) -> Option<Stretch<impl Iterator<Item = Row>>> {
        let mut partitions = from.partition() as usize..self.partitions.len();
        let partition =
            partitions.find(|&number| !self.partitions[number].directory.is_empty())? as u16;
        let hash = if u64::from(partition) == from.partition() {
            from.0 as u32
        } else {
            0
        };
        let leaf = &self.leaves[self.leaf_of(partition, hash)?];
        Some(Stretch {
            partition,
            range: leaf.range,
            rows: leaf.rows_from(hash),
            next: Cursor(Cursor::at(partition, leaf.range.last()).0 + 1),
        })
    }

    /// Every entry, with its partition.
    pub fn rows(&self) -> impl Iterator<Item = (u16, Row)> {
        let leaves = self.leaves.iter();
        leaves.flat_map(|leaf| leaf.rows().into_iter().map(|row| (leaf.partition, row)))
    }

    /// Fills a whole leaf at once, with `rows` in hash order. Returns `None` if entries are
    /// already in its range.
    pub fn install(&mut self, partition: u16, range: HashRange, rows: &[Row]) -> Option<()> {
        let mut leaf = self.leaf_for(partition, range.first());
        while self.leaves[leaf].range.depth() < range.depth() {
            self.split(leaf);
            leaf = self.leaf_for(partition, range.first());
        }
        if self.leaves[leaf].range != range || self.leaves[leaf].len() > 0 {
            return None;
        }
        self.rebuild(leaf, rows);
        let bytes = rows.iter().map(|row| row.place.bytes() as i64).sum();
        self.count(partition, rows.len() as i64, bytes);
        Some(())
    }

    #[inline]
    fn leaf_of(&self, partition: u16, hash: u32) -> Option<usize> {
        let directory = &self.partitions.get(usize::from(partition))?.directory;
        Some(*directory.get(HashRange::ALL.scale(hash, directory.len()))? as usize)
    }

    /// Like `leaf_of`, but makes the partition's first leaf if need be.
    #[inline]
    fn leaf_for(&mut self, partition: u16, hash: u32) -> usize {
        self.leaf_of(partition, hash).unwrap_or_else(|| {
            let leaf = self.add_leaf(Leaf::new(partition, HashRange::ALL, &[]));
            grown(&mut self.partitions, partition)
                .directory
                .push(leaf as u32);
            leaf
        })
    }

    fn add_leaf(&mut self, leaf: Leaf) -> usize {
        let Some(vacant) = self.vacant.pop() else {
            self.leaves.push(leaf);
            return self.leaves.len() - 1;
        };
        self.leaves[vacant as usize] = leaf;
        vacant as usize
    }

    #[cold]
    fn make_room(&mut self, leaf: usize) {
        let crowded = &self.leaves[leaf];
        if crowded.len() >= LEAF_ENTRIES_MAX && crowded.range.depth() < HashRange::DEPTH_MAX {
            self.split(leaf);
        } else {
            self.rebuild(leaf, &crowded.rows());
        }
    }

    fn split(&mut self, leaf: usize) {
        let (partition, rows) = (self.leaves[leaf].partition, self.leaves[leaf].rows());
        let [low, high] = self.leaves[leaf].range.halves();
        let (low_rows, high_rows) =
            rows.split_at(rows.partition_point(|row| low.contains(row.hash)));
        self.leaves[leaf] = Leaf::new(partition, low, low_rows);
        let added = self.add_leaf(Leaf::new(partition, high, high_rows));
        self.note_floors(leaf);
        self.note_floors(added);

        let directory = &mut self.partitions[usize::from(partition)].directory;
        if directory.len() < 1 << high.depth() {
            *directory = directory.iter().flat_map(|&leaf| [leaf, leaf]).collect();
        }
        let [first, last] =
            [high.first(), high.last()].map(|hash| HashRange::ALL.scale(hash, directory.len()));
        directory[first..=last].fill(added as u32);
    }

    fn rebuild(&mut self, leaf: usize, rows: &[Row]) {
        let old = &self.leaves[leaf];
        self.leaves[leaf] = Leaf::new(old.partition, old.range, rows);
        self.note_floors(leaf);
    }

    fn note_floors(&mut self, leaf: usize) {
        for column in Column::ALL {
            self.note_floor(leaf, column);
        }
    }

    fn note_floor(&mut self, leaf: usize, column: Column) {
        let floor = match &self.leaves[leaf] {
            leaf if self.leads(leaf.partition) => leaf.floor(column),
            _ => UNSET,
        };
        self.floors[column as usize].set(leaf, floor);
    }
}

/// One leaf's part of a walk through an index.
pub struct Stretch<Rows> {
    pub partition: u16,
    pub range: HashRange,
    pub rows: Rows,
    pub next: Cursor,
}

/// How far a scan has come. Any number is valid, and the default is the beginning.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Cursor(pub u64);

impl Cursor {
    /// The beginning of a partition.
    pub fn start_of(partition: u16) -> Self {
        Self::at(partition, 0)
    }

    /// The partition that it points into, which the map may not have.
    pub fn partition(self) -> u64 {
        self.0 >> 32
    }

    pub(crate) fn at(partition: u16, hash: u32) -> Self {
        Self(u64::from(partition) << 32 | u64::from(hash))
    }
}
