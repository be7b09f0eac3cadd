//! What must stay true of a cluster, and how a run says that it did not.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A promise of the cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Invariant {
    /// Each key's history fits a plain map.
    Linearizable,
    /// Acknowledged writes survive, and transactions are whole or absent.
    Durable,
    /// One leader and one vote in a term, and one table for each version.
    Raft,
    /// Once all is quiet, the copies of a partition are equal.
    ReplicasAgree,
    /// A partition takes writes under one primary at a time.
    OneOwner,
    /// A lock has one holder, fences rise, permits are conserved, and a session lasts its time.
    Exclusive,
    /// Damage is repaired or reported.
    DamageNeverServed,
    /// Each request is applied at most once, and answered once, in its place and in time.
    RepliesMatch,
    /// A near cache is told to forget whatever has changed.
    NoStaleCache,
    /// Queues, connections and files stay within their limits, and nothing panics.
    Bounded,
    /// A quorum serves by a deadline, and a healed cluster converges.
    Live,
    /// One seed gives one trace.
    Repeatable,
}

/// A broken promise.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Violation {
    pub invariant: Invariant,
    pub detail: String,
}

impl Invariant {
    pub fn broken(self, detail: impl fmt::Display) -> Violation {
        Violation {
            invariant: self,
            detail: detail.to_string(),
        }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:?} is broken: {}", self.invariant, self.detail)
    }
}
