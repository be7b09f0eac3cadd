//! Time, and when an entry ends. The engine is handed the time and never asks for it.

use std::time::{Duration, SystemTime};

use crate::options::MapSettings;

/// Milliseconds since 1970.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Timestamp(pub u64);

impl Timestamp {
    /// Reads the system's clock.
    pub fn now() -> Self {
        Self(0).after(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
    }

    /// The moment `duration` later.
    pub fn after(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(millis(duration)))
    }

    /// Whether `interval` separates the two moments. A clock set back counts too, so that it
    /// cannot put off periodic work.
    pub(crate) fn is_apart(self, other: Self, interval: Duration) -> bool {
        self.0.abs_diff(other.0) >= millis(interval)
    }
}

pub(crate) fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

/// When a stored entry ends. The default is never.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Expiry {
    /// The entry is gone from this moment on.
    pub at: Option<Timestamp>,
    /// The entry is gone this long after its last hit or write. Hits are not logged, so opening
    /// the store counts as one.
    pub max_idle: Option<Duration>,
}

/// The expiry that a write asks for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Lifetime {
    /// The map's TTL and max-idle.
    #[default]
    OfMap,
    /// That of the entry being replaced, or the map's if there is none.
    Keep,
    /// Until this moment, with the map's max-idle.
    Until(Timestamp),
    /// This, whatever the map says.
    Exactly(Expiry),
}

impl Lifetime {
    pub(crate) fn resolve(self, map: &MapSettings, old: Option<Expiry>, now: Timestamp) -> Expiry {
        let max_idle = map.max_idle;
        match (self, old) {
            (Self::Exactly(expiry), _) | (Self::Keep, Some(expiry)) => expiry,
            (Self::Until(at), _) => Expiry {
                at: Some(at),
                max_idle,
            },
            (Self::OfMap, _) | (Self::Keep, None) => {
                let at = map.ttl.map(|ttl| now.after(ttl));
                Expiry { at, max_idle }
            }
        }
    }
}

/// An expiry as the index keeps it: the moment, shifted left, over a bit that says whether a hit
/// can move it. Earlier deadlines are smaller numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Deadline(pub u64);

impl Deadline {
    pub const NEVER: Self = Self(crate::index::UNSET);
    /// An idle clock that a restart forgot, or a backup never kept. It sorts as due, so the record is soon consulted.
    pub const FORGOTTEN: Self = Self(1);

    pub fn new(expiry: Expiry, last_hit: Timestamp) -> Self {
        let idle_end = expiry.max_idle.map(|idle| last_hit.after(idle));
        match expiry.at.into_iter().chain(idle_end).min() {
            Some(end) => Self(end.0.min(1 << 62) << 1 | u64::from(idle_end.is_some())),
            None => Self::NEVER,
        }
    }

    /// What is left of the deadline after a restart.
    pub fn stored(self) -> Self {
        if self != Self::NEVER && self.0 & 1 == 1 {
            Self::FORGOTTEN
        } else {
            self
        }
    }

    pub fn moment(self) -> Option<Timestamp> {
        (self != Self::NEVER).then_some(Timestamp(self.0 >> 1))
    }

    pub fn is_due(self, now: Timestamp) -> bool {
        self.moment().is_some_and(|moment| moment <= now)
    }
}
