//! What became of each op.

use std::ops::Range;

use larder_engine::{Cursor, Found, LargeValue, Page, Position, Revision, Timestamp, Value};

use super::{Stepped, Watch};

/// The outcomes of some ops, in their order. Kept by a connection and reused, so that a request
/// costs no allocation.
#[derive(Debug, Default)]
pub struct Outcomes {
    pub list: Vec<Outcome>,
    /// The small values fetched, one after another.
    copies: Vec<u8>,
    /// Nobody may learn of these outcomes until the log is safe this far.
    pub observed: Position,
}

#[derive(Debug)]
pub enum Outcome {
    Key(Report),
    Number(i64),
    Stepped(Box<Stepped>),
    Watching(Watch),
    /// Still pinned. The member turns it into `Keys` after letting go of its lock.
    Page(Page),
    Keys(KeyPage),
    /// For a group: no requirement failed.
    Done,
    /// For a group: one did. For an op inside it: it was not tried.
    Skipped,
    /// Nothing was changed.
    Refused(Box<Refusal>),
}

/// The outcome of an action on a key.
#[derive(Debug, Default)]
pub struct Report {
    /// The entry as it was before.
    pub found: Option<Seen>,
    /// Its value, if that was asked for.
    pub value: Option<Fetched>,
    /// The condition held, and the action did something.
    pub applied: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Seen {
    pub revision: Revision,
    pub expires_at: Option<Timestamp>,
    pub value_bytes: usize,
}

#[derive(Debug)]
pub enum Fetched {
    /// A range of the copies in [`Outcomes`].
    Copied(Range<usize>),
    Large(LargeValue),
}

#[derive(Debug)]
pub struct KeyPage {
    pub keys: Vec<Vec<u8>>,
    pub next: Option<Cursor>,
}

/// Why an op was not carried out.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    Store(#[from] larder_engine::Error),
    #[error("the member is stopping; connect again when it is back")]
    Stopping,
    #[error("a transaction may list at most {0} keys; list them outside it")]
    TooManyListed(u64),
    #[error("value is not an integer or out of range")]
    NotAnInteger,
    #[error("increment or decrement would overflow")]
    Overflow,
    #[error("value is not a valid float")]
    NotAFloat,
    #[error("increment would produce NaN or Infinity")]
    NotFinite,
    #[error("value cannot be Infinity")]
    Infinite,
    #[error("applied increment would overflow")]
    ChangeOverflows,
    #[error("applied increment would be Infinity")]
    ChangeNotFinite,
    #[error("string exceeds maximum allowed size (proto-max-bulk-len)")]
    GrownTooLong,
}

impl Refusal {
    pub(crate) fn check_size(
        what: &'static str,
        bytes: usize,
        bytes_max: usize,
    ) -> Result<(), Self> {
        Ok(larder_engine::Error::check_size(
            what,
            bytes as u64,
            bytes_max as u64,
        )?)
    }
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

    pub(crate) fn copied_bytes(&self) -> usize {
        self.copies.len()
    }

    #[inline]
    pub(crate) fn keep(&mut self, value: Value) -> Fetched {
        match value {
            Value::Small(bytes) => {
                let start = self.copies.len();
                self.copies.extend_from_slice(&bytes);
                Fetched::Copied(start..self.copies.len())
            }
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
