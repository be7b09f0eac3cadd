//! Why an op was not carried out.

use larder_engine::Error;
use serde::{Deserialize, Serialize, Serializer};

use crate::cluster::MemberId;

#[derive(Debug, Clone, thiserror::Error, Serialize, Deserialize)]
pub enum Refusal {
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
    #[error(
        "this member cannot reach a majority of its cluster; see `larder status`, or use another member"
    )]
    CutOff,
    #[error("the key's partition has no primary with enough copies; see `larder status`")]
    Unavailable,
    /// The one kind that does not promise that nothing was changed.
    #[error(
        "the write may or may not have been made, since its primary was lost; read the key to find out"
    )]
    Unknown,
    #[error("the keys lie in several partitions of a map that is spread; use one key at a time")]
    SeveralPartitions,
    #[error("no room for the write on member {0} ({1}); free some disk space there or delete keys")]
    CopyFull(MemberId, String),
    /// What another member's store said.
    #[error("{text}")]
    Remote { text: String, is_passing: bool },
    /// Last, since serde numbers the variants differently on each side of a skipped one.
    #[error(transparent)]
    #[serde(skip)]
    Store(#[from] Error),
}

impl Refusal {
    /// Whether the same request may well succeed in a moment.
    pub fn is_passing(&self) -> bool {
        match *self {
            Self::Remote { is_passing, .. } => is_passing,
            _ => matches!(self, Self::Stopping | Self::Store(Error::Busy)),
        }
    }

    /// Whether it is certain that nothing was changed.
    pub fn is_certain(&self) -> bool {
        !matches!(self, Self::Unknown)
    }

    pub(super) fn serialize_for_peer<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Store(error) => {
                let (text, is_passing) = (error.to_string(), self.is_passing());
                Self::Remote { text, is_passing }.serialize(out)
            }
            other => other.serialize(out),
        }
    }

    pub fn check_size(what: &'static str, bytes: usize, bytes_max: usize) -> Result<(), Self> {
        Ok(Error::check_size(what, bytes as u64, bytes_max as u64)?)
    }
}
