//! What must happen somewhere in a large batch. If it does not, the simulation has gone blunt.

use larder_engine::planted::Bug;

use super::violation::Invariant;

/// As the simulator, its network and its disks count them.
pub const FAULTS: &[&str] = &[
    "isolate",
    "cut the link",
    "cut one way",
    "flap the link",
    "stall in turn",
    "reset the link",
    "a connection broke in mid-frame",
    "a packet was lost",
    "a frame was split",
    "a writer waited for room",
    "a client stopped reading",
    "a client gave up",
    "kill",
    "cut the power of",
    "stop",
    "pause",
    "slow down",
    "aim a fault at",
    "kill in a disk call",
    "cut the power in a disk call of",
    "take from a healthy cluster",
    "give up for good",
    "give up for good the link",
    "replace the disk of",
    "freeze",
    "depose the living primary",
    "interrupt a mending by",
    "orphan a write on",
    "flood",
    "put forward the clock of",
    "put back the clock of",
    "skew the clock of",
    "disk full",
    "fail a disk call of",
    "failed sync",
    "short write",
    "write lost",
    "write torn",
    "stall the disk of",
    "slow the disk of",
    "flip a bit on",
    "remove a file of",
    "spoil a file of",
    "damage every copy on",
];

/// As members log them, up to the first colon or semicolon.
pub const BRANCHES: &[&str] = &[
    "the store was not closed",
    "the log cannot grow",
    "there is room for the log again",
    "skipping a checkpoint",
    "the last stop was not clean, so this copy may lack writes",
    "starting with an empty store, which the other members will fill",
    "mending a copy in the cluster file",
    "found the directory to be an old copy",
    "a member is silent",
    "lost a control link",
    "refused a peer",
    "became Raft leader",
    "declined a pre-vote that crossed its own",
    "allowing for a slow disk in an election",
    "dropped entries that were never committed",
    "installed a snapshot",
    "appointed primaries",
    "the disk has stalled, so other members will lead",
    "ceased to lead",
    "refused an old epoch",
    "a copy stopped following",
    "deferred to a later copy",
    "mended a copy in one batch",
    "a copy is too different to mend in one batch",
    "met damage",
    "replaced damaged entries from a copy",
    "a link ended",
    "gave up a link",
    "a call's answer was lost",
    "answered a resend from its receipt",
    "gave up on a call that may have been carried out",
    "dropped a client",
    "damage was refused",
];

/// A bug, what must catch it, and within how many seeds.
pub struct Planted {
    pub bug: Bug,
    pub invariant: Invariant,
    pub seeds_max: u64,
}

const fn planted(bug: Bug, invariant: Invariant, seeds_max: u64) -> Planted {
    Planted {
        bug,
        invariant,
        seeds_max,
    }
}

/// The store's own simulation answers for the rest of `Bug`.
pub const PLANTED: &[Planted] = &[
    planted(Bug::ReplyWithoutWaiting, Invariant::Durable, 300),
    planted(Bug::ReplyBeforeSync, Invariant::Durable, 300),
    planted(Bug::ReplyBeforeCopies, Invariant::Durable, 300),
    planted(Bug::AcknowledgeBeforeSync, Invariant::Durable, 300),
    planted(Bug::SkipChecksum, Invariant::DamageNeverServed, 300),
    planted(Bug::ForgetVote, Invariant::Raft, 300),
    planted(Bug::AcknowledgeEntriesUnsaved, Invariant::Raft, 300),
    planted(Bug::NoPreVote, Invariant::Live, 300),
    planted(Bug::TrustOldDirectory, Invariant::DamageNeverServed, 300),
    planted(Bug::AppointOutOfSync, Invariant::Durable, 300),
    planted(Bug::ReadWithoutLease, Invariant::Linearizable, 300),
    planted(Bug::LeadBeforeLeaseEnds, Invariant::Linearizable, 300),
    planted(Bug::CountRefusedWrites, Invariant::Durable, 300),
    planted(Bug::ServeBeforeCopiesAreEqual, Invariant::Durable, 300),
    planted(Bug::WriteAfterHandOver, Invariant::OneOwner, 300),
    planted(Bug::LeadFromBehind, Invariant::Durable, 300),
    planted(Bug::StayInSyncAfterLoss, Invariant::Durable, 300),
    planted(Bug::RepairInPieces, Invariant::Durable, 300),
    planted(Bug::GrantRoomBlindly, Invariant::Live, 300),
    planted(Bug::UnboundedStream, Invariant::Bounded, 300),
    planted(Bug::ResendWithoutReceipt, Invariant::RepliesMatch, 300),
    planted(Bug::CallUnknownARefusal, Invariant::Linearizable, 300),
    planted(Bug::ExpireByLocalClock, Invariant::ReplicasAgree, 300),
    planted(Bug::DropErrorReply, Invariant::RepliesMatch, 300),
];
