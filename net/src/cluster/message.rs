//! What members say to each other in a hello and on the control link. Variants are numbered in
//! order on the wire, so new ones go last.

use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::charter::Terms;
use super::state::{Applied, Entry, EntryId, Mark, Snapshot, Vote, are_sound};
use super::{Charter, Command, Incarnation, LinkNumber, MemberId, Purpose, Seat, Table};

/// The dialler's first frame.
#[derive(Debug, Serialize, Deserialize)]
pub struct Hello {
    /// The cluster's.
    pub name: String,
    pub life: u64,
    /// What the dialler has dialled, and its own peer port.
    pub dialled: String,
    pub port: u16,
    /// Where it can be reached, if it knows.
    pub address: Option<String>,
    pub errand: Errand,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Errand {
    Inquiry,
    Join(Seat),
    Link {
        cluster: u128,
        from: MemberId,
        to: MemberId,
        /// None on the control link.
        data: Option<(Purpose, LinkNumber)>,
    },
}

/// The answer to a hello.
#[derive(Debug, Serialize, Deserialize)]
pub struct Reply {
    /// Where the hello came from, unless the dialler has reached itself.
    pub seen_at: Option<IpAddr>,
    pub welcome: Result<Welcome, Refusal>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Welcome {
    Standing {
        life: u64,
        standing: Standing,
    },
    Admitted(Charter, Applied),
    /// The furthest that the dialler is known to have come.
    Control(Mark),
    Data(Incarnation),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Standing {
    Fresh {
        seat: Seat,
        terms: Terms,
    },
    /// It serves by itself, and founds a cluster when asked to admit somebody.
    Alone,
    /// It is saving its charter.
    Binding,
    Bound {
        cluster: u128,
        member: MemberId,
    },
    Recovering {
        cluster: u128,
        uid: u128,
        applied: Applied,
        objects_reached: Option<(u64, EntryId)>,
    },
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
    #[error("its cluster is named {theirs:?}, and this member's {ours:?}")]
    OtherName { theirs: String, ours: String },
    #[error("its cluster has removed this member")]
    Forgotten,
    #[error("a member of its cluster is still heard at this member's address")]
    AddressInUse,
    #[error("its cluster has the most members that it can")]
    Full,
    #[error("it has not committed the admission yet")]
    Busy,
    #[error("it is waiting for {0}")]
    Waiting(String),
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
    /// To an append, or to a passing of the leadership.
    Accepted,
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
        /// The leader that has asked it to campaign.
        heir_of: Option<Vote>,
    },
    Append {
        vote: Vote,
        previous: Option<EntryId>,
        entries: Vec<Entry>,
        committed: Option<EntryId>,
    },
    Snapshot {
        vote: Vote,
        snapshot: Snapshot,
    },
    PassLeadership {
        vote: Vote,
        heir: MemberId,
        last: Option<EntryId>,
    },
}

/// What a member says of itself.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub mark: Mark,
    /// The start of the mark's incarnation is committed.
    pub entered: bool,
    pub well: bool,
    pub stopping: bool,
    /// How many members it hears, itself included.
    pub reach: u8,
    pub hears_majority: bool,
    /// It hears a Raft leader, and so can relay a proposal.
    pub is_led: bool,
}

impl RaftRequest {
    /// For the group that holds the table.
    pub fn is_sound(&self, charter: &Charter) -> bool {
        self.is_sound_with(|snapshot| match snapshot {
            Snapshot::Table(applied) if applied.is_sound(charter) => Some(applied.through),
            Snapshot::Table(_) | Snapshot::Objects(_) => None,
        })
    }

    /// Whether it has the form that openraft asserts. `end_of` refuses a snapshot, or says how far
    /// it reaches.
    pub fn is_sound_with(&self, end_of: impl Fn(&Snapshot) -> Option<EntryId>) -> bool {
        match self {
            Self::Vote { vote, .. } => !vote.committed,
            Self::PassLeadership { vote, .. } => vote.committed,
            Self::Append {
                vote,
                previous,
                entries,
                ..
            } => {
                let last = entries.last().map(|entry| entry.id).or(*previous);
                vote.committed
                    && are_sound(*previous, entries)
                    && last.is_none_or(|last| last.term <= vote.term)
            }
            Self::Snapshot { vote, snapshot } => {
                vote.committed && end_of(snapshot).is_some_and(|end| end.term <= vote.term)
            }
        }
    }
}
