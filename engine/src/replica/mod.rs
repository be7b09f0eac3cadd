//! What a store needs to be one copy among several. It knows nothing of members or networks.
//!
//! The store that *leads* a partition decides what expires and what is evicted there, and keeps a
//! [`journal`] of its changes. The other copies [`apply`] them. All keep [`digests`], which they
//! [`compare`] to find where they differ, and which [`damage`] changes like any write. None of
//! this is on disk: a [`census`] of the log rebuilds it at each start.

mod apply;
mod census;
mod compare;
mod conversion;
mod damage;
mod digests;
mod journal;
mod stamp;

use std::collections::BTreeSet;

pub(crate) use digests::Digests;
pub use journal::Change;
pub use stamp::Stamp;

use crate::expiry::{Deadline, Timestamp};
use crate::format::NUMBER_LIMIT;
use crate::index::{At, Index, Place};
use crate::map::{CATALOGUE, Key, MapState, grown, ranges_for};
use crate::store::{Revision, Store};

/// The highest revision taken from another store. It leaves the counter room to go on.
const REVISION_MAX: u64 = NUMBER_LIMIT / 2;

/// What concerns all maps. It stays empty unless the store is replicated.
#[derive(Default)]
pub(crate) struct Replica {
    partitions: Vec<PartitionState>,
    journal: Vec<journal::Noted>,
    /// Partitions with damage that the caller has yet to hear of.
    damaged: BTreeSet<u16>,
    conversion: conversion::Conversion,
}

#[derive(Default)]
struct PartitionState {
    is_led: bool,
    latest: u64,
    promoted_at: Option<Timestamp>,
}

/// Where in the indexes a row belongs. Nearly always it is the only one there.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Home {
    pub map: u16,
    pub partition: u16,
    pub hash: u32,
}

impl Home {
    /// The home of a row, and the place of its record.
    pub fn of(map: u16, index: &Index, at: At) -> (Self, Place) {
        let (partition, row) = (index.partition(at), index.row(at));
        let hash = row.hash;
        (
            Self {
                map,
                partition,
                hash,
            },
            row.place,
        )
    }
}

impl From<&Key<'_>> for Home {
    #[inline]
    fn from(key: &Key) -> Self {
        Self {
            map: key.map,
            partition: key.partition,
            hash: key.hash,
        }
    }
}

impl Replica {
    /// Gives a map empty digests, and has it lead what the others do.
    pub fn enrol(&self, map: &mut MapState) {
        map.digests = Some(Digests::new(ranges_for(map.partitions)));
        map.index.lead_none();
        for (partition, state) in (0..map.partitions).zip(&self.partitions) {
            map.index.set_leading(partition, state.is_led);
        }
        map.share_limits();
    }

    pub fn forget_last_change(&mut self) {
        self.journal.pop();
    }

    pub fn promoted_at(&self, partition: u16) -> Option<Timestamp> {
        self.partitions.get(usize::from(partition))?.promoted_at
    }

    #[inline]
    fn note_revision(&mut self, partition: u16, revision: u64) {
        let state = grown(&mut self.partitions, partition);
        state.latest = state.latest.max(revision);
    }
}

impl Store {
    /// Says whether this store decides expiry and eviction in a partition, of all maps and of
    /// later ones. A limit is shared out evenly among a map's partitions, and those that are led
    /// pool their shares. A store that is not replicated leads everything, whatever it is told.
    pub fn set_leading(&mut self, partition: u16, leading: bool) {
        grown(&mut self.replica.partitions, partition).is_led = leading;
        for map in self.named_maps().filter(|map| partition < map.partitions) {
            map.index.set_leading(partition, leading);
            map.share_limits();
        }
    }

    /// Counts `now` as a hit for each max-idle in a partition, since a backup sees no hits.
    pub fn restart_idle_clocks(&mut self, partition: u16, now: Timestamp) {
        grown(&mut self.replica.partitions, partition).promoted_at = Some(now);
        for map in self.named_maps() {
            let forget = |deadline| Deadline(deadline).stored().0;
            map.index.change_deadlines(partition, forget);
        }
    }

    /// The highest revision in any record of a partition, or zero. A start forgets the removals
    /// that compaction has dropped.
    pub fn latest(&self, partition: u16) -> Revision {
        let state = self.replica.partitions.get(usize::from(partition));
        Revision(state.map_or(0, |state| state.latest))
    }

    /// The highest revision that the store has issued or been told of.
    pub fn revision(&self) -> Revision {
        Revision(self.revision)
    }

    /// Makes later writes get revisions above `to`.
    pub fn raise_revision(&mut self, to: Revision) {
        self.revision = self.revision.max(to.0.min(REVISION_MAX));
    }

    fn named_maps(&mut self) -> impl Iterator<Item = &mut MapState> {
        self.maps.iter_mut().skip(usize::from(CATALOGUE) + 1)
    }
}
