//! What must stay true, and how a run says that it did not.

use std::fmt;

use larder_engine::Error;

/// A promise of the engine.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Invariant {
    /// A read gives the latest write.
    Latest,
    /// An acknowledged write survives.
    Durable,
    /// A key once seen deleted, expired or evicted does not come back.
    StaysGone,
    /// A crash leaves the state as it was at the end of some batch.
    WholeBatches,
    /// No revision is issued twice.
    FreshRevisions,
    /// Crashes alone never make the store refuse to open, or to read a key.
    Recovers,
    /// Damage gives the right answer, or an error that names the file.
    DamageNeverServed,
    /// A replicated store's digests are the sums of its rows, or it reports damage.
    Digests,
    /// The files stay within twice the live records, plus a constant.
    Bounded,
    /// Background work ends, refused calls succeed later, and a full disk serves reads and deletes.
    Live,
    NoPanic,
}

/// A broken promise.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Violation {
    pub invariant: Invariant,
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:?} is broken: {}", self.invariant, self.detail)
    }
}

/// Why a step did not finish.
pub(super) enum Interruption {
    /// A fault ended the process.
    Crashed,
    Failed(Error),
    Violated(Violation),
}

pub(super) type Step<T = ()> = Result<T, Interruption>;

impl From<Error> for Interruption {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Invariant {
    pub(super) fn broken<T>(self, detail: impl fmt::Display) -> Step<T> {
        Err(Interruption::Violated(Violation {
            invariant: self,
            detail: detail.to_string(),
        }))
    }
}
