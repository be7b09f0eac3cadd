//! What the cluster knows of the Raft group of the shared objects. The group itself is in
//! `crate::cp`, and is founded only when an object is first used.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use larder_engine::disk::Disk;
use serde::{Deserialize, Serialize};

use super::roster::VOTERS_MAX;
use super::shared::Shared;
use super::state::{EntryId, Mark, State, Vote};
use super::{Charter, Cluster, ClusterError, Loss, MemberId, Partition, Roster, Seat};
use crate::encode;

/// The table's record of the group.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ObjectGroup {
    /// Counts recoveries. Each gives the group a new start.
    pub era: u64,
    /// The first voters of this era. None until an object is used.
    pub founders: BTreeSet<MemberId>,
    /// Everyone who votes in the group, or may be about to. None of them is forgotten.
    pub voters: BTreeSet<MemberId>,
    /// No change is under way, so all of `voters` vote.
    pub is_settled: bool,
    /// Of the group's leader that set `voters`. An earlier leader may not set them again.
    pub term: u64,
    /// Rises each time that they are set.
    pub version: u64,
}

impl ObjectGroup {
    /// The same before and after the member founds a cluster, where its id is 0.
    pub(crate) fn of_lone_member() -> Self {
        let mut group = Self::default();
        group.found(&[MemberId(0)].into());
        group
    }

    pub fn is_founded(&self) -> bool {
        !self.founders.is_empty()
    }

    /// Whether the loss of any minority of these would leave the group a majority.
    pub fn rests_on(&self, voters: &BTreeSet<MemberId>) -> bool {
        !self.is_founded() || self.is_settled && self.voters == *voters
    }

    /// Whether it is sure to vote, if there is a group.
    pub(super) fn has_voter(&self, member: MemberId) -> bool {
        !self.is_founded() || self.is_settled && self.voters.contains(&member)
    }

    pub(super) fn found(&mut self, voters: &BTreeSet<MemberId>) {
        if !self.is_founded() {
            (self.founders, self.voters) = (voters.clone(), voters.clone());
            self.is_settled = true;
        }
    }

    pub(super) fn reserve(
        &mut self,
        version: u64,
        term: u64,
        voters: &BTreeSet<MemberId>,
        is_settled: bool,
    ) {
        if version == self.version && term >= self.term && voters.len() <= 2 * VOTERS_MAX {
            (self.version, self.term) = (version.wrapping_add(1), term);
            (self.voters, self.is_settled) = (voters.clone(), is_settled);
        }
    }

    /// The `heir` has the longest log among the survivors. It begins alone, and fills the others.
    /// It may have heard of an `era` that no saved table shows.
    pub(super) fn recover(&mut self, heir: Option<MemberId>, era: Option<u64>) {
        if self.is_founded() || era.is_some() {
            *self = Self {
                era: self.era.max(era.unwrap_or(0)) + 1,
                ..Self::default()
            };
            self.found(&heir.into_iter().collect());
        }
    }

    pub(super) fn is_sound(&self) -> bool {
        self.founders.len() <= VOTERS_MAX && self.voters.len() <= 2 * VOTERS_MAX
    }
}

impl Cluster {
    /// Whether this member may run the group by itself, because it has no cluster. If so, any
    /// cluster that it founds takes the group over.
    pub(crate) fn keep_objects_alone(&self) -> bool {
        let state = self.shared.ledger.state();
        if state.charter.is_none() {
            self.shared.has_lone_objects.store(true, Relaxed);
        }
        state.charter.is_none()
    }

    /// Takes note of how many saves the group's files show at a start.
    pub(crate) fn recall_object_promises(&self, promises: u64) -> Result<(), ClusterError> {
        let mut state = self.shared.ledger.state();
        if promises < state.object_promises {
            let path = self.shared.path.clone();
            return Err(ClusterError::ObjectsLost { path });
        }
        state.object_promises = promises;
        self.shared.has_unread_objects.store(false, Relaxed);
        Ok(())
    }

    /// They are on disk. Heartbeats now carry them, so that an old copy is found out.
    pub(crate) fn count_object_promises(&self, promises: u64) {
        self.shared.ledger.state().object_promises = promises;
    }

    /// Makes sure that the loss of the group's files would be noticed.
    pub(crate) async fn save_object_promises(&self) -> Result<(), ClusterError> {
        let is_alone = self.shared.ledger.state().charter.is_none();
        match is_alone {
            true => Ok(()),
            false => self.shared.save().await,
        }
    }

    pub(crate) fn is_founded(&self) -> bool {
        self.shared.founded.get().is_some()
    }

    /// Whether it is the last Raft leader that this member has known.
    pub(crate) fn is_leader(&self, member: MemberId) -> bool {
        self.shared.leader() == Some(member)
    }
}

/// Before anything else runs, since a founding and a check of the mark both depend on it.
pub(super) fn look_for(shared: &Shared, disk: &Arc<dyn Disk>) -> Result<(), ClusterError> {
    let found = crate::cp::has_files(disk).map_err(|error| ClusterError::Store(error.into()))?;
    if !found && shared.ledger.state().object_promises > 0 {
        let path = shared.path.clone();
        return Err(ClusterError::ObjectsLost { path });
    }
    shared.has_unread_objects.store(found, Relaxed);
    (shared.has_lone_objects).store(found && shared.began_alone, Relaxed);
    Ok(())
}

/// Reads version 1 of the `cluster` file, which lacks the fields for the shared objects.
pub(super) fn read_state_without(body: &[u8]) -> Option<State> {
    type Standing = (u128, Option<Charter>, Mark, bool, bool);
    type Notes = (Option<(u128, BTreeSet<MemberId>)>, Loss);
    type Raft = (BTreeMap<MemberId, Mark>, Option<Vote>, EntryId, EntryId);
    type Members = (BTreeMap<MemberId, Seat>, MemberId, Roster);
    type ThroughTable = (Standing, Notes, Raft, u64, u8, Members, Vec<Partition>);
    let (_, log) = postcard::take_from_bytes::<ThroughTable>(body).ok()?;
    let start = &body[..body.len() - log.len()];
    let (group, end) = (ObjectGroup::default(), (0_u64, None::<(u64, EntryId)>));
    postcard::from_bytes(&[start, &encode(&group), log, &encode(&end)].concat()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::state::{Entry, Payload};
    use crate::cluster::{Command, Role, Table};

    #[test]
    fn a_file_from_before_the_objects_is_read() {
        let (id, payload) = (EntryId { term: 1, index: 1 }, Payload::Blank);
        let it = State {
            applied: Table::new(3, 2, 1).into(),
            log: [Entry { id, payload }].into(),
            ..State::fresh()
        };
        let (applied, table) = (&it.applied, &it.applied.table);
        let body = encode(&(
            (it.uid, &it.charter, it.mark, it.behind, it.forgotten),
            (&it.recovering, it.loss, &it.seen, it.vote),
            (
                applied.through,
                applied.roster_entry,
                table.version,
                table.backups,
            ),
            (
                &table.members,
                table.next_member,
                &table.roster,
                &table.partitions,
            ),
            &it.log,
        ));
        assert_eq!(read_state_without(&body), Some(it));
    }

    #[test]
    fn a_voter_of_the_objects_is_forgotten_only_once_their_latest_leader_lets_it_go() {
        let (mut table, leaver) = (Table::new(3, 1, 0), MemberId(2));
        let rest = BTreeSet::from([0, 1].map(MemberId));
        table.apply(&Command::FoundObjects);
        table.roster = Roster::of_voters(rest.clone());
        table.members.get_mut(&leaver).unwrap().role = Role::Leaving;
        let all = table.objects.voters.clone();
        // A newer leader, a deposed one, a late repeat, and the newer leader again.
        for (version, term, voters) in [(0, 5, &all), (1, 4, &rest), (0, 5, &rest), (1, 5, &rest)] {
            assert!(!table.may_forget(leaver));
            table.apply(&Command::ReserveVoters {
                version,
                term,
                voters: voters.clone(),
                is_settled: true,
            });
        }
        assert!(table.may_forget(leaver));
    }
}
