//! Locks on keys. A map's locks are the entries of a [second map](crate::Member::locks_of), under
//! the same keys and in the same partitions. So they are as durable as data, and a lease is an
//! expiry.

use larder_engine::{Expiry, Lifetime, Timestamp};
use serde::{Deserialize, Serialize};

/// For whom the [next op](super::Op::By) is made.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Author {
    pub barred_by: Barrier,
    pub manner: Manner,
}

/// Whose locks keep an op out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Barrier {
    Nothing,
    OthersThan(Owner),
    Anyone,
}

/// How listeners are told of a write.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Manner {
    Plain,
    /// Without the value that was there, so that every put seems to add.
    Blind,
    Eviction,
    /// Only as a [change](crate::event::Kind::Changed).
    Quiet,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    pub client: [u8; 16],
    pub thread: i64,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Locking {
    pub owner: Owner,
    /// A call that repeats the owner's last one succeeds, and changes nothing. Zero never repeats.
    pub reference: i64,
    pub change: Hold,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Hold {
    /// All holds end at this moment.
    Take(Option<Timestamp>),
    Release,
}

/// The value of an entry in a map of locks.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Lock {
    pub owner: Owner,
    holds: u64,
    reference: i64,
}

/// What a [`Locking`] does to its entry.
pub(crate) enum Verdict {
    Refuse,
    Repeat,
    Keep(Lock, Lifetime),
    Free,
}

impl Lock {
    /// The most that one takes when it is stored.
    pub(crate) const BYTES_MAX: usize = 48;

    pub fn decode(value: &[u8]) -> Option<Self> {
        postcard::from_bytes(value).ok()
    }
}

impl Locking {
    pub(crate) fn judge(&self, held: Option<Lock>) -> Verdict {
        let holds = match held {
            Some(lock) if lock.owner != self.owner => return Verdict::Refuse,
            Some(lock) if lock.reference == self.reference && self.reference != 0 => {
                return Verdict::Repeat;
            }
            Some(lock) => lock.holds,
            None => 0,
        };
        let with = |holds| Lock {
            owner: self.owner,
            holds,
            reference: self.reference,
        };
        match (self.change, holds) {
            (Hold::Take(at), _) => {
                let lease = Expiry { at, max_idle: None };
                Verdict::Keep(with(holds.saturating_add(1)), Lifetime::Exactly(lease))
            }
            (Hold::Release, 0) => Verdict::Refuse,
            (Hold::Release, 1) => Verdict::Free,
            (Hold::Release, _) => Verdict::Keep(with(holds - 1), Lifetime::Keep),
        }
    }
}
