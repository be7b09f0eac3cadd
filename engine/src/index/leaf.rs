//! A small hash table that keeps its entries in hash order.
//!
//! An entry's home slot rises with its hash. It sits there, or as little to the right as the
//! entries before it allow. The last slot is always empty, which ends every search.

use super::min_tree::MinTree;
use super::{Column, HashRange, Place, Row, UNSET};
use crate::prefetch::{Prefetch, prefetch};

/// Percentages of home slots in use.
const LOAD_MAX: usize = 87;
const LOAD_REBUILT: usize = 71;
const LOAD_MIN: usize = 58;
const HOMES_MIN: usize = 8;
/// Slots past the last home, for entries pushed beyond it.
const OVERFLOW_SLOTS: usize = 8;
/// Each floor sums up from this many slots to twice as many.
const SLOTS_PER_FLOOR: usize = 16;
const PREFETCH_ENTRIES: usize = 32;

#[derive(Debug, Clone, Copy, Default)]
#[repr(C, packed(4))]
struct Slot {
    hash: u32,
    place: Place,
}

impl Slot {
    #[inline]
    fn is_used(self) -> bool {
        self.place.0 != 0
    }
}

/// A number for each slot, and the least of them in each equal share of the leaf's hashes.
#[derive(Debug)]
struct Numbers {
    by_slot: Vec<u64>,
    floors: MinTree,
}

#[derive(Debug)]
pub struct Leaf {
    slots: Vec<Slot>,
    homes: usize,
    len: usize,
    pub range: HashRange,
    pub partition: u16,
    /// By [`Column`]. Made when first needed, so that plain maps do not pay for them.
    columns: [Option<Box<Numbers>>; 2],
}

impl Leaf {
    /// `rows` must be in hash order.
    pub fn new(partition: u16, range: HashRange, rows: &[Row]) -> Self {
        let homes = (rows.len() * 100 / LOAD_REBUILT).max(HOMES_MIN);
        let slots = vec![Slot::default(); homes + OVERFLOW_SLOTS];
        let columns = [None, None];
        let mut leaf = Self {
            slots,
            homes,
            len: rows.len(),
            range,
            partition,
            columns,
        };
        let mut next = 0;
        for row in rows {
            let slot = leaf.home(row.hash).max(next);
            leaf.keep_last_empty(slot);
            leaf.slots[slot] = Slot {
                hash: row.hash,
                place: row.place,
            };
            for (column, number) in [(Column::Rank, row.rank), (Column::Deadline, row.deadline)] {
                if number != UNSET {
                    leaf.numbers(column).by_slot[slot] = number;
                }
            }
            next = slot + 1;
        }
        Column::ALL
            .into_iter()
            .for_each(|column| leaf.rebuild_floors(column));
        leaf
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_crowded(&self) -> bool {
        self.len * 100 >= self.homes * LOAD_MAX
    }

    pub fn is_sparse(&self) -> bool {
        self.homes > 4 * HOMES_MIN && self.len * 100 < self.homes * LOAD_MIN
    }

    #[inline]
    pub fn prefetch(&self, hash: u32, lines: &mut Prefetch) {
        let home = self.home(hash);
        for slot in [home, home + 5] {
            lines.add(self.slots.as_ptr().wrapping_add(slot));
        }
        for numbers in self.columns.iter().flatten() {
            for slot in [home, home + 8] {
                lines.add(numbers.by_slot.as_ptr().wrapping_add(slot));
            }
            lines.add(numbers.floors.address_of(self.share_of(hash)));
        }
    }

    /// The slots whose entries have this hash: nearly always one, or none.
    #[inline]
    pub fn matches(&self, hash: u32) -> impl Iterator<Item = (usize, Place)> {
        let first = self.seek(hash);
        (first..)
            .zip(&self.slots[first..])
            .take_while(move |(_, slot)| slot.is_used() && slot.hash == hash)
            .map(|(at, slot)| (at, slot.place))
    }

    #[inline]
    pub fn row(&self, slot: usize) -> Row {
        let Slot { hash, place } = self.slots[slot];
        let [rank, deadline] = Column::ALL.map(|column| self.get(slot, column));
        Row {
            hash,
            place,
            rank,
            deadline,
        }
    }

    /// The entries from `hash` on, in hash order.
    pub fn rows_from(&self, hash: u32) -> impl Iterator<Item = Row> {
        (self.seek(hash)..self.slots.len())
            .filter(|&slot| self.slots[slot].is_used())
            .map(|slot| self.row(slot))
    }

    pub fn rows(&self) -> Vec<Row> {
        let mut rows = Vec::with_capacity(self.len);
        rows.extend(self.rows_from(self.range.first()));
        rows
    }

    /// Adds an entry with its numbers unset, and returns its slot.
    #[inline]
    pub fn insert(&mut self, hash: u32, place: Place) -> usize {
        let slot = self.seek(hash);
        let run = self.slots[slot..].iter().take_while(|slot| slot.is_used());
        let gap = slot + run.count();
        self.keep_last_empty(gap);
        self.slots.copy_within(slot..gap, slot + 1);
        self.slots[slot] = Slot { hash, place };
        for numbers in self.columns.iter_mut().flatten() {
            numbers.by_slot.copy_within(slot..gap, slot + 1);
            numbers.by_slot[slot] = UNSET;
        }
        self.len += 1;
        slot
    }

    #[inline]
    pub fn replace(&mut self, slot: usize, place: Place) -> Place {
        let old = self.slots[slot].place;
        self.slots[slot].place = place;
        old
    }

    pub fn remove(&mut self, slot: usize) -> Place {
        Column::ALL
            .into_iter()
            .for_each(|column| self.set(slot, column, UNSET));
        let place = self.slots[slot].place;
        let mut last = slot;
        while self.slots[last + 1].is_used() && self.home(self.slots[last + 1].hash) <= last {
            last += 1;
        }
        self.slots.copy_within(slot + 1..=last, slot);
        self.slots[last] = Slot::default();
        for numbers in self.columns.iter_mut().flatten() {
            numbers.by_slot.copy_within(slot + 1..=last, slot);
            numbers.by_slot[last] = UNSET;
        }
        self.len -= 1;
        place
    }

    #[inline]
    pub fn get(&self, slot: usize, column: Column) -> u64 {
        let numbers = self.columns[column as usize].as_ref();
        numbers.map_or(UNSET, |numbers| numbers.by_slot[slot])
    }

    pub fn set(&mut self, slot: usize, column: Column, number: u64) {
        let old = self.get(slot, column);
        if old == number {
            return;
        }
        let share = self.share_of(self.slots[slot].hash);
        let numbers = self.numbers(column);
        numbers.by_slot[slot] = number;
        let floor = numbers.floors.get(share);
        if number < floor {
            numbers.floors.set(share, number);
        } else if old == floor {
            let least = self
                .slots_of(share)
                .map(|slot| self.get(slot, column))
                .min();
            self.numbers(column)
                .floors
                .set(share, least.unwrap_or(UNSET));
        }
    }

    #[inline]
    pub fn floor(&self, column: Column) -> u64 {
        let numbers = self.columns[column as usize].as_ref();
        numbers.map_or(UNSET, |numbers| numbers.floors.min())
    }

    /// The slot with the least number in a column.
    pub fn least(&self, column: Column) -> Option<usize> {
        let numbers = self.columns[column as usize].as_ref()?;
        let mut slots = self.slots_of(numbers.floors.least()?);
        slots.find(|&slot| numbers.by_slot[slot] == numbers.floors.min())
    }

    #[inline]
    fn home(&self, hash: u32) -> usize {
        self.range.scale(hash, self.homes)
    }

    /// The slot where an entry with this hash is, or would go.
    #[inline]
    fn seek(&self, hash: u32) -> usize {
        let mut slot = self.home(hash);
        prefetch(self.slots.as_ptr().wrapping_add(slot + 5));
        while self.slots[slot].is_used() && self.slots[slot].hash < hash {
            slot += 1;
        }
        slot
    }

    fn keep_last_empty(&mut self, about_to_fill: usize) {
        if about_to_fill + 1 < self.slots.len() {
            return;
        }
        self.slots.reserve_exact(OVERFLOW_SLOTS);
        self.slots.extend([Slot::default(); OVERFLOW_SLOTS]);
        for numbers in self.columns.iter_mut().flatten() {
            numbers.by_slot.reserve_exact(OVERFLOW_SLOTS);
            numbers.by_slot.extend([UNSET; OVERFLOW_SLOTS]);
        }
    }

    fn shares(&self) -> usize {
        1 << (self.homes / SLOTS_PER_FLOOR).max(1).ilog2()
    }

    fn share_of(&self, hash: u32) -> usize {
        self.range.scale(hash, self.shares())
    }

    /// The slots in use whose hashes fall in one share.
    fn slots_of(&self, share: usize) -> impl Iterator<Item = usize> {
        let share_bits = self.shares().ilog2();
        let first_home = (share * self.homes) >> share_bits;
        let last_home = ((share + 1) * self.homes) >> share_bits;
        (first_home..)
            .zip(&self.slots[first_home..])
            .take_while(move |&(at, slot)| at <= last_home || slot.is_used())
            .filter(|(_, slot)| slot.is_used())
            .map(move |(at, slot)| (at, self.range.scale(slot.hash, 1 << share_bits)))
            .take_while(move |&(_, found)| found <= share)
            .filter_map(move |(at, found)| (found == share).then_some(at))
    }

    fn numbers(&mut self, column: Column) -> &mut Numbers {
        let (slots, shares) = (self.slots.len(), self.shares());
        self.columns[column as usize].get_or_insert_with(|| {
            let floors = MinTree::new(&vec![UNSET; shares]);
            Box::new(Numbers {
                by_slot: vec![UNSET; slots],
                floors,
            })
        })
    }

    /// Leaves the floors to be rebuilt.
    pub fn rank_chosen(
        &mut self,
        chooses: impl Fn(Place) -> bool,
        prefetch: impl Fn(Place, &mut Prefetch),
        rank_of: impl Fn(Place) -> u64,
    ) {
        // Without a branch, since no processor can guess which slots are chosen.
        let (mut chosen, mut count) = (vec![0_u32; self.slots.len()], 0);
        for (at, slot) in (0..).zip(&self.slots) {
            chosen[count] = at;
            count += usize::from(slot.is_used() & chooses(slot.place));
        }
        for group in chosen[..count].chunks(PREFETCH_ENTRIES) {
            Prefetch::together(|lines| {
                group
                    .iter()
                    .for_each(|&at| prefetch(self.slots[at as usize].place, lines));
            });
            for &at in group {
                let rank = rank_of(self.slots[at as usize].place);
                self.numbers(Column::Rank).by_slot[at as usize] = rank;
            }
        }
    }

    /// Changes every number in a column. `change` must leave an unset one as it is.
    pub fn change_all(&mut self, column: Column, change: impl Fn(u64) -> u64) {
        if let Some(numbers) = &mut self.columns[column as usize] {
            for number in &mut numbers.by_slot {
                *number = change(*number);
            }
        }
        self.rebuild_floors(column);
    }

    pub fn rebuild_floors(&mut self, column: Column) {
        let shares = self.shares();
        let Some(numbers) = &mut self.columns[column as usize] else {
            return;
        };
        let mut floors = vec![UNSET; shares];
        for (slot, &number) in self.slots.iter().zip(&numbers.by_slot) {
            let floor = &mut floors[self.range.scale(slot.hash, shares)];
            *floor = number.min(*floor);
        }
        numbers.floors = MinTree::new(&floors);
    }
}
