//! Everything that a member remembers about its cluster.
//!
//! Raft's part is in types of our own, so that no release of openraft changes a format.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::charter::ADDRESS_BYTES_MAX;
use super::{Charter, Command, Incarnation, Loss, MemberId, Table};

/// With seven copies, and counters at their longest.
const PARTITION_BYTES_MAX: usize = 48;
const EDIT_BYTES_MAX: usize = 32;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub uid: u128,
    pub charter: Option<Charter>,
    pub mark: Mark,
    /// This directory has been found to be an old copy.
    pub behind: bool,
    pub loss: Loss,
    /// The highest mark in each peer's heartbeats.
    pub seen: BTreeMap<MemberId, Mark>,
    pub vote: Option<Vote>,
    pub applied: Applied,
    /// The entries that follow `applied`.
    pub log: VecDeque<Entry>,
}

/// How far a directory has come. It rises only once peers have vouched for the directory, so
/// starting an old copy again and again never makes it look new.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mark {
    /// The last one claimed, whether or not its start was committed.
    pub incarnation: Incarnation,
    /// Counts the votes, entries and snapshots saved.
    pub promises: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vote {
    pub term: u64,
    pub candidate: MemberId,
    /// The candidate is known to have won.
    pub committed: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EntryId {
    pub term: u64,
    pub index: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub id: EntryId,
    /// A leader's first entry has none.
    pub command: Option<Command>,
}

/// The table after an entry. The first table follows entry 0, which is never stored.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Applied {
    pub through: EntryId,
    pub table: Arc<Table>,
}

impl State {
    /// The room that one copy needs at most, in whole pages.
    pub fn slot_bytes(&self) -> usize {
        let founded = self.charter.as_ref().map_or(0, |charter| {
            charter.founders.len() * (ADDRESS_BYTES_MAX + 100)
                + usize::from(charter.partitions) * PARTITION_BYTES_MAX
                + log_bytes_max(charter)
        });
        (4096 + founded).next_multiple_of(4096)
    }

    pub fn last_entry(&self) -> EntryId {
        self.log.back().map_or(self.applied.through, |it| it.id)
    }

    /// Whether a state from the disk is one that a member could have saved.
    pub fn is_sound(&self) -> bool {
        self.charter.as_ref().is_none_or(|charter| {
            charter.is_sound()
                && charter.member_with(self.uid).is_some()
                && charter.fits(&self.applied.table)
                && self.vote.is_none_or(|vote| charter.has(vote.candidate))
                && are_in_order(Some(self.applied.through), &self.log)
        })
    }
}

/// The most that a leader lets wait for a commit, and sends at once: two edits of each partition.
pub fn batch_bytes_max(charter: &Charter) -> usize {
    2048 + 2 * usize::from(charter.partitions) * EDIT_BYTES_MAX
}

/// A leader may inherit a batch and add one, and a follower may be sent one more before it has
/// applied those.
pub fn log_bytes_max(charter: &Charter) -> usize {
    3 * batch_bytes_max(charter)
}

pub fn are_in_order<'a>(
    mut last: Option<EntryId>,
    entries: impl IntoIterator<Item = &'a Entry>,
) -> bool {
    entries.into_iter().all(|entry| {
        last.replace(entry.id).is_some_and(|last| {
            last.term <= entry.id.term && last.index.checked_add(1) == Some(entry.id.index)
        })
    })
}
