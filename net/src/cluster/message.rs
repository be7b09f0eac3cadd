//! What members say to each other in a hello and on the control link. Variants are numbered in
//! order on the wire, so new ones go last.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::charter::Terms;
use super::state::{Applied, Entry, EntryId, Mark, Vote, are_in_order};
use super::{Charter, Command, Incarnation, LinkNumber, MemberId, Purpose, Table};

/// The dialler's first frame.
#[derive(Debug, Serialize, Deserialize)]
pub enum Hello {
    /// From a founder that has no charter yet.
    Inquiry,
    Member {
        cluster: u128,
        from: MemberId,
        to: MemberId,
        /// None on the control link.
        data: Option<(Purpose, LinkNumber)>,
    },
}

/// The answer to a hello.
#[derive(Debug, Serialize, Deserialize)]
pub enum Welcome {
    Standing(Standing),
    Control {
        life: u64,
        /// The furthest that the dialler is known to have come.
        remembered: Mark,
    },
    Data(Incarnation),
    Refused(Refusal),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Standing {
    Fresh { uid: u128, terms: Terms },
    Bound(Charter),
}

#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
pub enum Refusal {
    #[error("it belongs to no cluster yet")]
    Unfounded,
    #[error("it belongs to another cluster")]
    OtherCluster,
    #[error("another member answers at its address")]
    OtherMember,
    #[error("it is still starting")]
    Starting,
}

/// From the dialler of a control link, after a number that the response repeats.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    Heartbeat { table_version: u64 },
    Propose(Command),
    Raft(RaftRequest),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Response {
    /// It cannot do that now, or does not know whether it did.
    Declined,
    Heartbeat {
        report: Report,
        /// Lets a member that cannot reach the leader keep up through one that can.
        newer_table: Option<Arc<Table>>,
    },
    Committed {
        table_version: u64,
    },
    Voted {
        vote: Vote,
        granted: bool,
        last: Option<EntryId>,
    },
    Appended,
    Conflict,
    /// The responder's vote, after a snapshot or in place of an append.
    Vote(Vote),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum RaftRequest {
    Vote {
        vote: Vote,
        last: Option<EntryId>,
        is_trial: bool,
    },
    Append {
        vote: Vote,
        previous: Option<EntryId>,
        entries: Vec<Entry>,
        committed: Option<EntryId>,
    },
    Snapshot {
        vote: Vote,
        applied: Applied,
    },
}

/// What a member says of itself.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub mark: Mark,
    /// The start of the mark's incarnation is committed.
    pub entered: bool,
    pub well: bool,
    /// A bit for each member that it hears, itself included.
    pub hears: u32,
    /// It hears a Raft leader, and so can relay a proposal.
    pub is_led: bool,
}

impl RaftRequest {
    /// Whether it has the form that openraft asserts.
    pub fn is_sound(&self, charter: &Charter) -> bool {
        let is_leader = |vote: &Vote| vote.committed && charter.has(vote.candidate);
        match self {
            Self::Vote { vote, .. } => !vote.committed && charter.has(vote.candidate),
            Self::Append {
                vote,
                previous,
                entries,
                ..
            } => {
                let last = entries.last().map(|entry| entry.id).or(*previous);
                is_leader(vote)
                    && are_in_order(*previous, entries)
                    && last.is_none_or(|last| last.term <= vote.term)
            }
            Self::Snapshot { vote, applied } => {
                is_leader(vote) && applied.through.term <= vote.term && charter.fits(&applied.table)
            }
        }
    }
}
