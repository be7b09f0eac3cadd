//! Everything that a member remembers about its cluster.
//!
//! Raft's part is in types of our own, so that no release of openraft changes a format.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::seat::SEAT_BYTES_MAX;
use super::table::HOLDERS_PER_COPY_MAX;
use super::{
    Charter, ClusterError, Command, Incarnation, Loss, MEMBERS_MAX, MemberId, Roster, Seat, Table,
};

/// With its id, its mark and its place in a roster.
const MEMBER_BYTES_MAX: usize = SEAT_BYTES_MAX + 40;
const ID_BYTES_MAX: usize = 3;
/// Without their lists of members, and with counters at their longest.
const PARTITION_BYTES_MAX: usize = 30;
const EDIT_BYTES_MAX: usize = 16;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub uid: u128,
    pub charter: Option<Charter>,
    pub mark: Mark,
    /// This directory has been found to be an old copy.
    pub behind: bool,
    /// The cluster has removed this member.
    pub forgotten: bool,
    /// The lost cluster's id and its survivors, from a recovery until they have all met.
    pub recovering: Option<(u128, BTreeSet<MemberId>)>,
    pub loss: Loss,
    /// The highest mark in each peer's heartbeats.
    pub seen: BTreeMap<MemberId, Mark>,
    pub vote: Option<Vote>,
    pub applied: Applied,
    /// The entries that follow `applied`.
    pub log: VecDeque<Entry>,
    /// How many saves the group of the shared objects has made in its own files. On disk, the
    /// least that those files must show.
    pub object_promises: u64,
    /// Where their log ended at a recovery: its era, and its last entry.
    pub objects_reached: Option<(u64, EntryId)>,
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

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct EntryId {
    pub term: u64,
    pub index: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub id: EntryId,
    pub payload: Payload,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Payload {
    /// A leader's first.
    Blank,
    Command(Command),
    /// It is in force from when it is in the log.
    Roster(Roster),
    /// Calls on the shared objects, which only their group understands.
    Calls(Arc<ByteBuf>),
}

/// How far a group's state machine has come.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Milestone {
    pub through: EntryId,
    /// The entry that gave it its roster.
    pub roster_entry: EntryId,
    pub roster: Roster,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Snapshot {
    Table(Applied),
    Objects(Image),
}

/// The shared objects after an entry.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Image {
    pub milestone: Milestone,
    pub machine: Arc<ByteBuf>,
}

/// The table after an entry. The first table follows entry 0, which is never stored.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Applied {
    pub through: EntryId,
    /// The entry that gave the table its roster.
    pub roster_entry: EntryId,
    pub table: Arc<Table>,
}

impl State {
    pub fn fresh() -> Self {
        Self {
            uid: rand::random(),
            ..Self::default()
        }
    }

    /// The room that one copy needs at most, in whole pages.
    pub fn slot_bytes(&self) -> usize {
        let founded = self.charter.as_ref().map_or(0, |charter| {
            let ids = (1 + 2 * HOLDERS_PER_COPY_MAX) * (usize::from(charter.backups) + 1);
            MEMBERS_MAX * MEMBER_BYTES_MAX
                + usize::from(charter.partitions) * (PARTITION_BYTES_MAX + ids * ID_BYTES_MAX)
                + log_bytes_max(charter)
        });
        (4096 + founded).next_multiple_of(4096)
    }

    pub fn last_entry(&self) -> EntryId {
        self.log.back().map_or(self.applied.through, |it| it.id)
    }

    /// The newest roster that is not known to be committed.
    pub fn pending_roster(&self) -> Option<&Roster> {
        self.log.iter().rev().find_map(|it| match &it.payload {
            Payload::Roster(roster) => Some(roster),
            Payload::Blank | Payload::Command(_) | Payload::Calls(_) => None,
        })
    }

    /// Whether the directory at `path` may still take part.
    pub fn check_standing(&self, path: &Path) -> Result<(), ClusterError> {
        let is_unseated =
            self.charter.is_some() && self.applied.table.member_with(self.uid).is_none();
        if self.forgotten || is_unseated {
            Err(ClusterError::Forgotten { path: path.into() })
        } else if self.behind {
            Err(ClusterError::Behind { path: path.into() })
        } else {
            Ok(())
        }
    }

    /// Whether a state from the disk is one that a member could have saved.
    pub fn is_sound(&self) -> bool {
        self.charter.as_ref().is_none_or(|charter| {
            self.applied.is_sound(charter) && are_sound(Some(self.applied.through), &self.log)
        })
    }
}

impl Mark {
    /// Counting the other group's saves too.
    pub fn with(self, object_promises: u64) -> Self {
        Self {
            promises: self.promises.saturating_add(object_promises),
            ..self
        }
    }

    /// The least that a member can have, given its seat.
    pub fn of(seat: &Seat) -> Self {
        Self {
            incarnation: seat.incarnation,
            promises: 0,
        }
    }
}

impl Applied {
    pub fn apply(&mut self, entry: &Entry) {
        self.through = entry.id;
        match &entry.payload {
            Payload::Blank | Payload::Calls(_) => {}
            Payload::Command(command) => Arc::make_mut(&mut self.table).apply(command),
            Payload::Roster(roster) => {
                let table = Arc::make_mut(&mut self.table);
                table.version += 1;
                (table.roster, self.roster_entry) = (roster.clone(), entry.id);
            }
        }
    }

    pub fn milestone(&self) -> Milestone {
        Milestone {
            through: self.through,
            roster_entry: self.roster_entry,
            roster: self.table.roster.clone(),
        }
    }

    pub fn is_sound(&self, charter: &Charter) -> bool {
        charter.fits(&self.table) && self.milestone().is_sound()
    }
}

impl Milestone {
    pub fn is_sound(&self) -> bool {
        self.roster.is_sound()
            && self.roster_entry <= self.through
            && self.roster_entry.index <= self.through.index
    }
}

impl From<Table> for Applied {
    fn from(first: Table) -> Self {
        Self {
            table: first.into(),
            ..Self::default()
        }
    }
}

/// The most that a leader lets wait for a commit, and sends at once: two common edits of each
/// partition, and a few starts.
pub fn batch_bytes_max(charter: &Charter) -> usize {
    let edit_bytes = EDIT_BYTES_MAX + 2 * (usize::from(charter.backups) + 1) * ID_BYTES_MAX;
    4 * SEAT_BYTES_MAX + 2 * usize::from(charter.partitions) * edit_bytes
}

/// A leader may inherit a batch and add one, and a follower may be sent one more before it has
/// applied those.
pub fn log_bytes_max(charter: &Charter) -> usize {
    3 * batch_bytes_max(charter)
}

pub fn are_sound<'a>(
    mut last: Option<EntryId>,
    entries: impl IntoIterator<Item = &'a Entry>,
) -> bool {
    entries.into_iter().all(|entry| {
        last.replace(entry.id).is_some_and(|last| {
            last.term <= entry.id.term && last.index.checked_add(1) == Some(entry.id.index)
        }) && !matches!(&entry.payload, Payload::Roster(roster) if !roster.is_sound())
    })
}
