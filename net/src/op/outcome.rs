//! What became of each op.

use std::ops::Range;
use std::time::Duration;

use larder_engine::{Cursor, Found, LargeValue, Page, Revision, Timestamp, Value};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{Refusal, Stepped, Watch};
use crate::replication::Needs;

/// The outcomes of some ops, in their order. Kept by a connection and reused, so that a request
/// costs no allocation.
#[derive(Debug, Default)]
pub struct Outcomes {
    pub list: Vec<Outcome>,
    /// The small values fetched, one after another.
    copies: Vec<u8>,
    /// Nobody may learn of these outcomes until this is safe.
    pub needs: Needs,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Outcome {
    Key(Report),
    Number(i64),
    Stepped(Box<Stepped>),
    Watching(Watch),
    Keys(KeyPage),
    /// For a group or an author: no requirement failed, and no lock was in the way.
    Done,
    /// For those: one did, or was. For an op of theirs: it was not tried.
    Skipped,
    /// Nothing was changed.
    Refused(#[serde(serialize_with = "Refusal::serialize_for_peer")] Box<Refusal>),
    /// Still pinned. The member turns it into `Keys` after letting go of its lock.
    #[serde(skip)]
    Page(Page),
}

/// The outcome of an action on a key.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// The entry as it was before.
    pub found: Option<Seen>,
    /// Its value, if that was asked for.
    pub value: Option<Fetched>,
    /// The condition held, and the action did something.
    pub applied: bool,
    /// Only for a [look](super::Action::Look) at an entry that has a max-idle. Boxed, to keep every
    /// other report small.
    pub idleness: Option<Box<Idleness>>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Idleness {
    pub max: Duration,
    /// When the entry ends, for this reason or the other.
    pub deadline: Timestamp,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Seen {
    pub revision: Revision,
    pub expires_at: Option<Timestamp>,
    pub value_bytes: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Fetched {
    /// A range of the copies in [`Outcomes`].
    Copied(Range<usize>),
    #[serde(skip)]
    Large(LargeValue),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct KeyPage {
    pub keys: Vec<Vec<u8>>,
    /// One for each key, if they were asked for.
    pub values: Vec<ByteBuf>,
    pub next: Option<Cursor>,
}

impl From<&Found> for Seen {
    #[inline]
    fn from(found: &Found) -> Self {
        Self {
            revision: found.revision,
            expires_at: found.expiry.at,
            value_bytes: found.value_bytes,
        }
    }
}

impl Outcome {
    /// The report of an action on a key.
    #[inline]
    pub fn report(&self) -> Result<&Report, Refusal> {
        match self {
            Self::Key(report) => Ok(report),
            other => Err(other.expect_refusal()),
        }
    }

    pub(crate) fn fetched(&self) -> Option<&Fetched> {
        match self {
            Self::Key(report) => report.value.as_ref(),
            _ => None,
        }
    }

    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Refused(refusal) => Some(refusal),
            _ => None,
        }
    }

    pub fn number(&self) -> Result<i64, Refusal> {
        match self {
            Self::Number(number) => Ok(*number),
            other => Err(other.expect_refusal()),
        }
    }

    pub fn stepped(&self) -> Result<&Stepped, Refusal> {
        match self {
            Self::Stepped(stepped) => Ok(stepped),
            other => Err(other.expect_refusal()),
        }
    }

    pub fn keys(&self) -> Result<&KeyPage, Refusal> {
        match self {
            Self::Keys(page) => Ok(page),
            other => Err(other.expect_refusal()),
        }
    }

    /// Whether a group ran to its end.
    pub fn is_done(&self) -> Result<bool, Refusal> {
        match self {
            Self::Done => Ok(true),
            Self::Skipped => Ok(false),
            other => Err(other.expect_refusal()),
        }
    }

    #[cold]
    fn expect_refusal(&self) -> Refusal {
        match self {
            Self::Refused(refusal) => (**refusal).clone(),
            other => panic!("the op cannot have had the outcome {other:?}"),
        }
    }
}

impl Outcomes {
    const KEPT_BYTES_MAX: usize = 256 << 10;
    const KEPT_OUTCOMES_MAX: usize = 1024;

    #[inline]
    pub fn copied(&self, range: &Range<usize>) -> &[u8] {
        &self.copies[range.clone()]
    }

    pub(crate) fn new(list: Vec<Outcome>, copies: Vec<u8>) -> Self {
        let needs = Needs::default();
        Self {
            list,
            copies,
            needs,
        }
    }

    #[inline]
    pub(crate) fn copies(&self) -> &[u8] {
        &self.copies
    }

    /// As much of the copies as the first `count` outcomes refer to.
    pub(crate) fn copies_of_first(&self, count: usize) -> &[u8] {
        let ends = self.list[..count]
            .iter()
            .map(|outcome| match outcome.fetched() {
                Some(Fetched::Copied(range)) => range.end,
                _ => 0,
            });
        &self.copies[..ends.max().unwrap_or(0)]
    }

    /// Gives the next `ops` ops the same refusal.
    pub(crate) fn refuse(&mut self, ops: usize, refusal: Refusal) {
        let refused = std::iter::repeat_with(|| Outcome::Refused(refusal.clone().into()));
        self.list.extend(refused.take(ops));
    }

    pub(crate) fn append(&mut self, other: Self) {
        let list = self.absorb(other);
        self.list.extend(list);
    }

    /// Takes over the values and the needs of other outcomes, and returns their list.
    pub(crate) fn absorb(&mut self, mut other: Self) -> Vec<Outcome> {
        let offset = self.copies.len();
        for outcome in &mut other.list {
            if let Outcome::Key(report) = outcome
                && let Some(Fetched::Copied(range)) = &mut report.value
            {
                *range = range.start + offset..range.end + offset;
            }
        }
        self.copies.append(&mut other.copies);
        self.needs.merge(other.needs);
        other.list
    }

    #[inline]
    pub(crate) fn copy(&mut self, bytes: &[u8]) -> Fetched {
        let start = self.copies.len();
        self.copies.extend_from_slice(bytes);
        Fetched::Copied(start..self.copies.len())
    }

    #[inline]
    pub(crate) fn keep(&mut self, value: Value) -> Fetched {
        match value {
            Value::Small(bytes) => self.copy(&bytes),
            Value::Large(large) => Fetched::Large(large),
        }
    }

    /// Unpins large values, and gives back the memory of an unusual request.
    pub fn clear(&mut self) {
        self.list.clear();
        self.list.shrink_to(Self::KEPT_OUTCOMES_MAX);
        self.copies.clear();
        self.copies.shrink_to(Self::KEPT_BYTES_MAX);
    }
}
