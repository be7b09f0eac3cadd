//! Why a request fails. A client goes by the code alone: it picks the exception, and whether the
//! request is sent again.

use larder_engine::Error;

use super::query::QueryError;
use crate::member::Unknown;
use crate::op::Refusal;

#[derive(Debug, Clone)]
pub struct Fault {
    pub code: Code,
    pub message: Box<str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Code {
    Authentication = 3,
    ObjectDestroyed = 14,
    Hazelcast = 18,
    Overload = 20,
    /// For code that only a JVM could run. Spring Session falls back on exactly this one.
    Serialization = 21,
    IllegalArgument = 23,
    IllegalMonitorState = 26,
    IllegalState = 27,
    InvalidConfiguration = 32,
    Query = 40,
    ResultTooLarge = 41,
    SplitBrainProtection = 42,
    /// Clients send any request again after this, so it must have had no effect.
    Retryable = 46,
    /// The outcome is unknown. Clients send again only what is safe to repeat.
    TargetDisconnected = 52,
    Unsupported = 61,
    Indeterminate = 80,
    SessionExpired = 85,
    WaitCancelled = 86,
}

impl Fault {
    #[cold]
    pub fn new(code: Code, message: impl ToString) -> Self {
        let message = message.to_string().into();
        Self { code, message }
    }

    /// For a step that does no harm if it is made twice, and that comes before any other.
    pub fn repeatable(self) -> Self {
        match self.code {
            Code::Indeterminate | Code::TargetDisconnected => Self {
                code: Code::Retryable,
                ..self
            },
            _ => self,
        }
    }

    /// For a request of several ops, of which others may have been carried out.
    pub fn in_part(self) -> Self {
        match self.code {
            Code::Retryable | Code::SplitBrainProtection => Self {
                code: Code::Indeterminate,
                ..self
            },
            _ => self,
        }
    }
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        let code = match refusal {
            _ if refusal.is_passing() => Code::Retryable,
            Refusal::Unavailable => Code::Retryable,
            Refusal::CutOff => Code::SplitBrainProtection,
            Refusal::Unknown => Code::Indeterminate,
            Refusal::CopyFull(..) | Refusal::Store(Error::Full(_)) => Code::Overload,
            Refusal::Store(Error::TooLarge { .. }) => Code::IllegalArgument,
            _ => Code::Hazelcast,
        };
        Self::new(code, refusal)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Refusal::from(error).into()
    }
}

impl From<Unknown> for Fault {
    fn from(unknown: Unknown) -> Self {
        let message = format!("the outcome is unknown: {unknown}");
        Self::new(Code::TargetDisconnected, message)
    }
}

impl From<QueryError> for Fault {
    fn from(error: QueryError) -> Self {
        let code = match error {
            QueryError::NeedsJvm(_) | QueryError::Malformed(_) | QueryError::UnknownSchema(_) => {
                Code::Serialization
            }
            QueryError::Argument(_) => Code::IllegalArgument,
            _ => Code::Query,
        };
        Self::new(code, error)
    }
}
