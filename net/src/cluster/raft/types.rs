//! openraft's types, and the way to them from ours and back.

use std::collections::BTreeSet;
use std::fmt;

use openraft::impls::leader_id_std::LeaderId;
use openraft::type_config::alias::{EntryOf, LogIdOf, SnapshotMetaOf, SnapshotOf, VoteOf};
use openraft::vote::leader_id_std::CommittedLeaderId;
use openraft::{EmptyNode, EntryPayload, LogId, Membership, StoredMembership};

use super::runtime::Tokio;
use crate::cluster::state::{Entry, EntryId, Milestone, Payload, Snapshot, Vote};
use crate::cluster::{MemberId, Roster};

openraft::declare_raft_types!(
    /// One set for both groups, so that openraft is compiled once.
    pub Types:
        D = Payload,
        R = u64,
        NodeId = u16,
        Node = EmptyNode,
        // The paper's rule of one leader per term, which is not openraft's default.
        LeaderId = LeaderId<u64, u16>,
        AsyncRuntime = Tokio,
);

pub type RaftSnapshot = SnapshotOf<Types, Snapshot>;

impl fmt::Display for Payload {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Blank => "nothing",
            Self::Command(_) => "a command",
            Self::Roster(_) => "a roster",
            Self::Calls(_) => "calls",
        })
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
                EntryPayload::Normal(payload) => payload,
                EntryPayload::Membership(membership) => Payload::Roster(Roster::of(&membership)),
            },
        }
    }

    pub(super) fn into_raft(self) -> EntryOf<Types> {
        openraft::Entry {
            log_id: self.id.to_raft(),
            payload: match self.payload {
                Payload::Blank => EntryPayload::Blank,
                Payload::Roster(roster) => EntryPayload::Membership(roster.to_raft()),
                payload @ (Payload::Command(_) | Payload::Calls(_)) => {
                    EntryPayload::Normal(payload)
                }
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

impl Milestone {
    pub(super) fn to_raft(&self) -> SnapshotMetaOf<Types> {
        let (entry, membership) = (self.roster_entry.to_raft(), self.roster.to_raft());
        openraft::SnapshotMeta {
            last_log_id: Some(self.through.to_raft()),
            last_membership: StoredMembership::new(Some(entry), membership),
        }
    }
}

impl Snapshot {
    pub(super) fn into_raft(self) -> RaftSnapshot {
        let meta = match &self {
            Self::Table(applied) => applied.milestone().to_raft(),
            Self::Objects(image) => image.milestone.to_raft(),
        };
        openraft::Snapshot {
            meta,
            snapshot: self,
        }
    }
}
