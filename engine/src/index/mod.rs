//! The index of one map. It holds no keys: an entry is 32 bits of hash and a place in the log.
//!
//! Each partition has a directory that leads from the first bits of a hash to a leaf. Leaves grow,
//! shrink and split one at a time, so no step costs more than a few thousand entries. Everything
//! is in hash order, so a hash is a cursor that survives all of that.

mod leaf;
mod min_tree;
mod place;
mod range;
#[cfg(test)]
mod tests;

use leaf::Leaf;
use min_tree::MinTree;
pub use place::Place;
pub use range::HashRange;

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
    /// By partition: leaf numbers, a power of two of them, or none before the first entry.
    directories: Vec<Vec<u32>>,
    leaves: Vec<Leaf>,
    /// By column: the least number in each leaf.
    floors: [MinTree; 2],
    len: u64,
    bytes: u64,
}

impl Index {
    pub fn len(&self) -> u64 {
        self.len
    }

    /// The size of all the records that entries point to.
    pub fn bytes(&self) -> u64 {
        self.bytes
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
        self.len += 1;
        self.bytes += place.bytes();
        At {
            leaf: leaf as u32,
            slot: slot as u32,
        }
    }

    /// Points an entry to another record. Its numbers stay.
    #[inline]
    pub fn replace(&mut self, at: At, place: Place) {
        let old = self.leaves[at.leaf as usize].replace(at.slot as usize, place);
        self.bytes = self.bytes - old.bytes() + place.bytes();
    }

    pub fn remove(&mut self, at: At) {
        let leaf = at.leaf as usize;
        self.bytes -= self.leaves[leaf].remove(at.slot as usize).bytes();
        self.len -= 1;
        if self.len == 0 && self.leaves.len() > self.directories.len() {
            *self = Self::default();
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
            let leaf = &mut self.leaves[at.leaf as usize];
            leaf.set(at.slot as usize, column, number);
            self.floors[column as usize].set(at.leaf as usize, leaf.floor(column));
        }
    }

    /// The least number in a column.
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
        let mut partitions = (from.0 >> 32) as usize..self.directories.len();
        let partition = partitions.find(|&number| !self.directories[number].is_empty())? as u16;
        let hash = if u64::from(partition) == from.0 >> 32 {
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
        self.len += rows.len() as u64;
        self.bytes += rows.iter().map(|row| row.place.bytes()).sum::<u64>();
        Some(())
    }

    #[inline]
    fn leaf_of(&self, partition: u16, hash: u32) -> Option<usize> {
        let directory = self.directories.get(usize::from(partition))?;
        Some(*directory.get(HashRange::ALL.scale(hash, directory.len()))? as usize)
    }

    /// Like `leaf_of`, but makes the partition's first leaf if need be.
    #[inline]
    fn leaf_for(&mut self, partition: u16, hash: u32) -> usize {
        self.leaf_of(partition, hash).unwrap_or_else(|| {
            let count = self.directories.len().max(usize::from(partition) + 1);
            self.directories.resize(count, Vec::new());
            self.directories[usize::from(partition)].push(self.leaves.len() as u32);
            self.leaves.push(Leaf::new(partition, HashRange::ALL, &[]));
            self.leaves.len() - 1
        })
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
        let added = self.leaves.len();
        self.leaves[leaf] = Leaf::new(partition, low, low_rows);
        self.leaves.push(Leaf::new(partition, high, high_rows));
        self.note_floors(leaf);
        self.note_floors(added);

        let directory = &mut self.directories[usize::from(partition)];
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
            self.floors[column as usize].set(leaf, self.leaves[leaf].floor(column));
        }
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
pub struct Cursor(pub u64);

impl Cursor {
    pub(crate) fn at(partition: u16, hash: u32) -> Self {
        Self(u64::from(partition) << 32 | u64::from(hash))
    }
}
