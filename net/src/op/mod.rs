//! What every protocol asks of a member, and what it gets back.

mod edit;
mod extent;
mod float;
mod lock;
mod outcome;
mod refusal;
mod step;

use larder_engine::{Cursor, Key, Lifetime, Map, Revision, Timestamp, Value};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

pub use edit::{Edit, Edited, parse_integer};
pub(crate) use extent::{Demand, Reach, units};
pub use float::Float;
pub(crate) use lock::Verdict;
pub use lock::{Author, Barrier, Hold, Lock, Locking, Manner, Owner};
pub use outcome::{Fetched, Idleness, KeyPage, Outcome, Outcomes, Report, Seen};
pub use refusal::Refusal;
pub use step::{Addition, Bounded, NewExpiry, Number, Step, Stepped};

use crate::cluster::{Epoch, MemberId};
use crate::event;

/// One request. It borrows its bytes from the connection's input, and has one [`Outcome`].
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Op<'a> {
    Key(#[serde(borrow)] Key<'a>, #[serde(borrow)] Action<'a>),
    Count(Map),
    Clear(Map),
    /// About `limit` keys, from `cursor` on.
    Scan {
        map: Map,
        cursor: Cursor,
        limit: usize,
        /// With their values, and fewer if those are large.
        values: bool,
    },
    Publish {
        #[serde(with = "serde_bytes")]
        topic: &'a [u8],
        #[serde(with = "serde_bytes")]
        payload: &'a [u8],
    },
    /// The next `len` ops happen at one moment, and survive a crash together. Groups may nest.
    Group {
        len: usize,
    },
    /// The next op, on a key or clearing a partition, is skipped if another has a lock on what it
    /// would change. Never in a group.
    By(Author),
    /// Tells a map's listeners something of the whole map.
    Notice(Map, event::Kind),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Action<'a> {
    /// Counts as a hit, and fetches the value.
    Get,
    /// Counts as a hit.
    Touch,
    /// Does not.
    Peek,
    /// Does not, and fetches the value.
    Look,
    /// Counts as a hit if the key is there and the condition fails.
    Put {
        #[serde(borrow)]
        value: Value<'a>,
        when: Condition<'a>,
        lifetime: Lifetime,
        fetch: bool,
    },
    Delete {
        when: Condition<'a>,
        fetch: bool,
    },
    /// Changes when the entry ends. `None` is never, and a moment that has passed deletes it.
    Expire {
        at: Option<Timestamp>,
        when: Condition<'a>,
        fetch: bool,
    },
    /// Writes the same value again, with another lifetime.
    Renew(Lifetime),
    /// Changes the value, and keeps the expiry.
    Edit(Edit<'a>),
    /// Boxed, to keep every other op small.
    Step(Box<Step>),
    /// Gives another key this one's value and expiry.
    Copy {
        to: Key<'a>,
        replace: bool,
        keep_source: bool,
    },
    /// On a key of a map of locks. It applies unless the lock is another's, or is not there to
    /// be released.
    Lock(Locking),
    /// Starts a [`Watch`], which must later be [released](crate::Member::release).
    Watch,
    /// Unless the condition holds, the rest of the innermost group is skipped.
    Require(Condition<'a>),
}

/// What must be true of a key for an action to apply.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Condition<'a> {
    Always,
    Absent,
    Present,
    Revision(Revision),
    /// Nothing has changed the key since.
    Unchanged(Watch),
    /// With `equal`, the key has this value; without, it has another or none.
    Value {
        #[serde(with = "serde_bytes")]
        bytes: &'a [u8],
        equal: bool,
    },
    /// The same, by the XXH3 hash of the value.
    Digest {
        hash: u64,
        equal: bool,
    },
    /// The key is there, and its expiry is within these bounds. Never is later than any moment.
    Expires {
        after: Option<Timestamp>,
        before: Option<Timestamp>,
        at_all: Option<bool>,
    },
}

/// The state in which a key was watched.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Watch {
    pub(crate) revision: Option<Revision>,
    /// A key that was absent and is absent again has no revision to show the writes between.
    pub(crate) mark: u64,
    /// In a cluster, the primary that gave the mark. No other can vouch for it.
    pub(crate) keeper: Option<(MemberId, Epoch)>,
}

impl Condition<'_> {
    pub(crate) fn holds_of_value(&self, value: Option<&[u8]>) -> bool {
        match *self {
            Self::Value { bytes, equal } => equal == (value == Some(bytes)),
            Self::Digest { hash, equal } => equal == (value.map(xxh3_64) == Some(hash)),
            _ => unreachable!("the condition is not about the value"),
        }
    }
}

impl<'a> Action<'a> {
    /// A write with the map's lifetime, that does not fetch what it replaces.
    pub fn put(value: &'a [u8], when: Condition<'a>) -> Self {
        Self::Put {
            value: value.into(),
            when,
            lifetime: Lifetime::OfMap,
            fetch: false,
        }
    }

    pub fn delete() -> Self {
        Self::Delete {
            when: Condition::Always,
            fetch: false,
        }
    }

    pub(crate) fn writes(&self) -> bool {
        !matches!(
            self,
            Self::Get | Self::Touch | Self::Peek | Self::Look | Self::Watch | Self::Require(_)
        )
    }

    pub(crate) fn fetches(&self) -> bool {
        match *self {
            Self::Put { fetch, .. } | Self::Delete { fetch, .. } | Self::Expire { fetch, .. } => {
                fetch
            }
            _ => matches!(self, Self::Get | Self::Look),
        }
    }

    /// The same action, also fetching the value that was there.
    pub fn fetching(mut self) -> Self {
        if let Self::Put { fetch, .. } | Self::Delete { fetch, .. } | Self::Expire { fetch, .. } =
            &mut self
        {
            *fetch = true;
        }
        self
    }
}

impl<'a> Op<'a> {
    #[inline]
    pub(crate) fn key(&self) -> Option<&Key<'a>> {
        match self {
            Self::Key(key, _) => Some(key),
            _ => None,
        }
    }

    /// The key whose stored value the op may write again.
    #[inline]
    pub(crate) fn rewritten_key(&self) -> Option<&Key<'a>> {
        match self {
            Self::Key(
                key,
                Action::Edit(_) | Action::Expire { .. } | Action::Renew(_) | Action::Copy { .. },
            ) => Some(key),
            _ => None,
        }
    }

    pub(crate) fn action(&self) -> Option<&Action<'a>> {
        match self {
            Self::Key(_, action) => Some(action),
            _ => None,
        }
    }

    /// How many ops this one stands for, itself included.
    pub(crate) fn extent(&self) -> usize {
        match self {
            Self::Group { len } => 1 + len,
            Self::By(_) => 2,
            _ => 1,
        }
    }
}
