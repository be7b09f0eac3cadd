//! openraft's types, and the way to them from ours and back.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use openraft::impls::leader_id_std::LeaderId;
use openraft::type_config::alias::{EntryOf, LogIdOf, SnapshotMetaOf, SnapshotOf, VoteOf};
use openraft::vote::leader_id_std::CommittedLeaderId;
use openraft::{EmptyNode, EntryPayload, LogId, Membership, Snapshot, StoredMembership};

use super::runtime::Tokio;
use crate::cluster::state::{Applied, Entry, EntryId, Payload, Vote};
use crate::cluster::{Command, MemberId, Roster, Table};

openraft::declare_raft_types!(
    /// A command's result is the version of the table that it made.
    pub Types:
        D = Command,
        R = u64,
        NodeId = u16,
        Node = EmptyNode,
        // The paper's rule of one leader per term, which is not openraft's default.
        LeaderId = LeaderId<u64, u16>,
        AsyncRuntime = Tokio,
);

pub type TableSnapshot = SnapshotOf<Types, Arc<Table>>;

impl fmt::Display for Command {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Start { member, .. } => write!(out, "the start of member {member}"),
            Self::Edit(edits) => write!(out, "{} edits", edits.len()),
            Self::Admit { member, .. } => write!(out, "the admission of member {member}"),
            Self::SetRole { member, to, .. } => write!(out, "the role {to} for member {member}"),
            Self::Forget(member) => write!(out, "the end of member {member}"),
        }
    }
}

impl Vote {
    pub(super) fn of(vote: &VoteOf<Types>) -> Self {
        Self {
            term: vote.leader_id.term,
            candidate: MemberId(vote.leader_id.voted_for),
            committed: vote.committed,
        }
    }

    pub(super) fn to_raft(self) -> VoteOf<Types> {
        match self.committed {
            true => openraft::Vote::new_committed(self.term, self.candidate.0),
            false => openraft::Vote::new(self.term, self.candidate.0),
        }
    }
}

impl EntryId {
    pub(super) fn of(id: LogIdOf<Types>) -> Self {
        Self {
            term: id.leader_id.term,
            index: id.index,
        }
    }

    pub(super) fn to_raft(self) -> LogIdOf<Types> {
        LogId::new(CommittedLeaderId::new(self.term), self.index)
    }
}

impl Entry {
    pub(super) fn of(entry: EntryOf<Types>) -> Self {
        Self {
            id: EntryId::of(entry.log_id),
            payload: match entry.payload {
                EntryPayload::Blank => Payload::Blank,
                EntryPayload::Normal(command) => Payload::Command(command),
                EntryPayload::Membership(membership) => Payload::Roster(Roster::of(&membership)),
            },
        }
    }

    pub(super) fn into_raft(self) -> EntryOf<Types> {
        openraft::Entry {
            log_id: self.id.to_raft(),
            payload: match self.payload {
                Payload::Blank => EntryPayload::Blank,
                Payload::Command(command) => EntryPayload::Normal(command),
                Payload::Roster(roster) => EntryPayload::Membership(roster.to_raft()),
            },
        }
    }
}

impl Roster {
    fn of(membership: &Membership<u16, EmptyNode>) -> Self {
        let sets = membership.get_joint_config().iter();
        let mut sets = sets.map(|set| set.iter().copied().map(MemberId).collect());
        Self {
            voters: sets.next_back().unwrap_or_default(),
            outgoing: sets.next_back(),
            listeners: membership.nodes().map(|(&id, _)| MemberId(id)).collect(),
        }
    }

    pub(super) fn to_raft(&self) -> Membership<u16, EmptyNode> {
        let ids = |set: &BTreeSet<MemberId>| set.iter().map(|it| it.0).collect::<BTreeSet<_>>();
        Membership::new_with_defaults(self.sets().map(ids).collect(), ids(&self.listeners))
    }
}

impl Applied {
    pub(super) fn of(meta: &SnapshotMetaOf<Types>, table: Arc<Table>) -> Self {
        Self {
            through: meta.last_log_id.map(EntryId::of).unwrap_or_default(),
            roster_entry: (meta.last_membership.log_id())
                .map_or_else(EntryId::default, EntryId::of),
            table,
        }
    }

    pub(super) fn to_raft(&self) -> TableSnapshot {
        let (entry, membership) = (self.roster_entry.to_raft(), self.table.roster.to_raft());
        Snapshot {
            meta: openraft::SnapshotMeta {
                last_log_id: Some(self.through.to_raft()),
                last_membership: StoredMembership::new(Some(entry), membership),
            },
            snapshot: self.table.clone(),
        }
    }
}
