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
    "aim a crash at an event of",
    "kill in a disk call",
    "cut the power in a disk call of",
    "take from a healthy cluster",
    "give up for good",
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
pub const PLANTED: &[Planted] = &[planted(Bug::ReplyWithoutWaiting, Invariant::Durable, 50)];
