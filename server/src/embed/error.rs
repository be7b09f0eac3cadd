//! Why a call on an embedded member fails.

use std::fmt::Display;

use larder_net::cp::Failure;
use larder_net::op::Refusal;

/// What matters to a caller is whether the call may have had an effect. The text names the cause
/// and the remedy.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The call had no effect.
    #[error("{0}")]
    Refused(String),
    /// The call may have had its effect, or may have it yet.
    #[error("{0}")]
    Unknown(String),
    /// A lock or permits were taken back, because their session expired or an operator ended it.
    /// Somebody else may have held them since.
    #[error("the session has ended, and what it held was freed; acquire it again")]
    SessionEnded,
    /// The member could not start, or has stopped by itself.
    #[error("the member cannot run: {0}")]
    Failed(String),
}

impl Error {
    pub(super) fn failed(cause: impl Display) -> Self {
        Self::Failed(format!("{cause:#}"))
    }
}

#[doc(hidden)]
impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Unknown => Self::Unknown(failure.to_string()),
            Failure::SessionEnded => Self::SessionEnded,
            _ => Self::Refused(failure.to_string()),
        }
    }
}

#[doc(hidden)]
impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Unknown => Self::Unknown(refusal.to_string()),
            _ => Self::Refused(refusal.to_string()),
        }
    }
}
