//! The order in which a map with a limit gives up its entries: the least rank goes first.
//!
//! Ranks live only in memory. After a restart an entry's rank is its revision, so order falls
//! back to age; LRU and LFU put all entries touched since then above those.
//!
//! Plain LFU stops admitting new keys once every old one has a hit. Two rules prevent that here.
//! Hits are counted from the level of the last victim, so old counts fade as that level rises.
//! And the newest writes, an eighth of the map, are spared while they collect their first hits.
//!
//! Entries of partitions that are not led are ranked too, but never evicted. So they can fall
//! below the level of the last victim, until they are promoted and either hit or evicted.

use std::collections::VecDeque;

use crate::index::{Column, Index, UNSET};
use crate::map::Key;
use crate::options::Eviction;

/// Under LFU a rank is these two bits, a level, and a sequence number that breaks ties by age.
const YOUNG: u64 = 1 << 63;
const TOUCHED: u64 = 1 << 62;
const SEQUENCE_BITS: u32 = 43;
const SEQUENCE_MASK: u64 = (1 << SEQUENCE_BITS) - 1;
const LEVEL_MASK: u64 = (TOUCHED - 1) >> SEQUENCE_BITS;

/// Hits beyond this are not counted, which bounds how long a key once hot can linger.
const HITS_MAX: u64 = 255;
const YOUNG_SHARE: u64 = 8;
/// Above one, so that the young shrink when their map does.
const GRADUATIONS_PER_WRITE: usize = 4;
/// Levels are counted from zero again before they can overflow.
const LEVEL_MAX: u64 = if cfg!(any(test, madsim, fuzzing)) {
    16
} else {
    LEVEL_MASK / 2
};

#[derive(Debug)]
pub struct Ranking {
    policy: Eviction,
    sequence: u64,
    /// The level of the last victim.
    level: u64,
    /// The latest writes, oldest first. Some have been overwritten or removed since.
    young: VecDeque<Young>,
}

#[derive(Debug)]
struct Young {
    partition: u16,
    hash: u32,
    sequence: u32,
}

impl Ranking {
    pub fn new(policy: Eviction) -> Self {
        Self {
            policy,
            sequence: 0,
            level: 0,
            young: VecDeque::new(),
        }
    }

    /// Ends the protection of the entries that a write pushes out of the newest eighth.
    pub fn before_write(&mut self, index: &mut Index) {
        let surplus = self
            .young
            .len()
            .saturating_sub((index.len() / YOUNG_SHARE) as usize);
        for young in self.young.drain(..surplus.min(GRADUATIONS_PER_WRITE)) {
            let found = index.find_map(young.partition, young.hash, |at, _| {
                let rank = index.get(at, Column::Rank);
                let same = rank != UNSET && rank & YOUNG != 0 && rank as u32 == young.sequence;
                same.then_some((at, rank))
            });
            if let Some((at, rank)) = found {
                let level = self.level + 1 + level_of(rank);
                index.set(at, Column::Rank, compose(TOUCHED, level, rank));
            }
        }
    }

    pub fn rank_of_write(&mut self, key: &Key, revision: u64) -> u64 {
        match self.policy {
            Eviction::Fifo => revision,
            Eviction::Lru => TOUCHED | self.next_sequence(),
            Eviction::Lfu => {
                let rank = compose(YOUNG, 0, self.next_sequence());
                let Key {
                    partition, hash, ..
                } = *key;
                self.young.push_back(Young {
                    partition,
                    hash,
                    sequence: rank as u32,
                });
                rank
            }
        }
    }

    pub fn rank_after_hit(&mut self, rank: u64) -> u64 {
        let level = level_of(rank) + 1;
        match self.policy {
            Eviction::Fifo => rank,
            Eviction::Lru => TOUCHED | self.next_sequence(),
            Eviction::Lfu if rank & YOUNG != 0 => compose(YOUNG, level.min(HITS_MAX), rank),
            Eviction::Lfu if rank & TOUCHED != 0 => {
                let least = self.level + 1;
                compose(TOUCHED, level.clamp(least, least + HITS_MAX), rank)
            }
            Eviction::Lfu => compose(TOUCHED, self.level + 2, self.next_sequence()),
        }
    }

    pub fn after_eviction(&mut self, index: &mut Index, victim_rank: u64) {
        if self.policy != Eviction::Lfu || !is_mature(victim_rank) {
            return;
        }
        self.level = self.level.max(level_of(victim_rank));
        if self.level > LEVEL_MAX {
            let lowering = std::mem::take(&mut self.level);
            index.rerank(|rank| {
                if is_mature(rank) {
                    compose(TOUCHED, level_of(rank).saturating_sub(lowering), rank)
                } else {
                    rank
                }
            });
        }
    }

    fn next_sequence(&mut self) -> u64 {
        self.sequence += 1;
        self.sequence
    }
}

fn compose(band: u64, level: u64, sequence: u64) -> u64 {
    band | level << SEQUENCE_BITS | sequence & SEQUENCE_MASK
}

fn level_of(rank: u64) -> u64 {
    rank >> SEQUENCE_BITS & LEVEL_MASK
}

fn is_mature(rank: u64) -> bool {
    rank & (YOUNG | TOUCHED) == TOUCHED
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::index::Place;

    #[test]
    fn counting_levels_from_zero_keeps_the_order_of_entries_below_the_victim() {
        let (mut index, mut ranking) = (Index::default(), Ranking::new(Eviction::Lfu));
        let victim_level = LEVEL_MAX + 1;
        for (hash, level) in [(1, 2), (2, victim_level), (3, victim_level + 5)] {
            let at = index.insert(0, hash, Place::new(hash.into(), 30));
            index.set(at, Column::Rank, compose(TOUCHED, level, hash.into()));
        }
        ranking.after_eviction(&mut index, compose(TOUCHED, victim_level, 0));
        let ranks: Vec<_> = index.rows().map(|(_, row)| row.rank).collect();
        let expected = [(0, 1), (0, 2), (5, 3)].map(|(level, age)| compose(TOUCHED, level, age));
        assert_eq!(ranks, expected);
    }
}
