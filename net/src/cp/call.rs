//! What can be asked of the shared objects, and what comes back. Variants are numbered in order in
//! the log, so new ones go last.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_bytes::{ByteBuf, Bytes};

pub const NAME_BYTES_MAX: usize = 1024;
/// Every member keeps every reference in memory.
pub const VALUE_BYTES_MAX: usize = 1 << 20;
pub const TOTAL_BYTES_MAX: usize = 64 << 20;

/// One request. An object appears when it is first used, and each kind has its own names.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Call<'a> {
    Counter(&'a str, CounterCall),
    Reference(&'a str, #[serde(borrow)] ReferenceCall<'a>),
    Lock(&'a str, LockCall),
    Semaphore(&'a str, SemaphoreCall),
    Latch(&'a str, LatchCall),
    /// For ever: the name cannot be used again.
    Destroy(Kind, &'a str),
    /// Gives the session's id as a number. `owner` is only for an operator to read.
    OpenSession {
        owner: &'a str,
        lifetime: Duration,
    },
    /// Starts the session's lifetime again, as any call that names it does.
    Heartbeat(SessionId),
    /// Frees what it holds. The flag says whether it was open.
    CloseSession(SessionId),
    /// Gives a number that nobody else is given.
    NewThread,
    /// Its answer means that this member has applied everything that ended before it.
    CatchUp,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum CounterCall {
    Get,
    /// Gives the old value, and wraps.
    GetAndAdd(i64),
    AddAndGet(i64),
    GetAndSet(i64),
    CompareAndSet {
        expected: i64,
        new: i64,
    },
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum ReferenceCall<'a> {
    Get,
    Contains(#[serde(borrow)] Option<&'a Bytes>),
    Set(Option<&'a Bytes>),
    GetAndSet(Option<&'a Bytes>),
    CompareAndSet {
        expected: Option<&'a Bytes>,
        new: Option<&'a Bytes>,
    },
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum LockCall {
    /// Gives the fence, or 0 if the patience ran out. `None` waits for ever.
    Acquire(Caller, Option<Duration>),
    /// The flag says whether the caller still holds the lock.
    Release(Caller),
    Holder,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum SemaphoreCall {
    /// Works once, and only while there are no permits.
    Init(u32),
    Acquire(Caller, u32, Option<Duration>),
    Release(Caller, u32),
    /// Takes all that are available, and says how many.
    Drain(Caller),
    /// Makes or unmakes permits, which may leave fewer than none available.
    Change(Caller, i32),
    Available,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum LatchCall {
    /// Works only at zero, and begins a new round.
    TrySetCount(u32),
    /// Counts once for each `uid`, and only in this round.
    CountDown {
        round: u32,
        uid: u128,
    },
    /// The flag says whether it reached zero in time.
    Await {
        uid: u128,
        patience: Option<Duration>,
    },
    Count,
    Round,
}

/// Who asks. A thread has one call under way, so a new one ends its wait.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    /// What it acquires is freed when this ends. A lock needs one.
    pub session: Option<SessionId>,
    pub thread: i64,
    /// The same on a resend, which then gets the first result, and otherwise never.
    pub uid: u128,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SessionId(pub i64);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Counter,
    Reference,
    Lock,
    Semaphore,
    Latch,
}

pub type Answer = Result<Outcome, Failure>;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Done,
    Flag(bool),
    Number(i64),
    Value(Option<Arc<ByteBuf>>),
    Holder(Option<Hold>),
}

/// A lock that is held.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    pub session: SessionId,
    pub thread: i64,
    /// Above that of every earlier holder.
    pub fence: i64,
    /// How often it has been acquired, and not released.
    pub count: u32,
}

/// Only after [`Unknown`](Self::Unknown) may the call have had an effect.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum Failure {
    #[error("no majority of the members can be reached, or this one is stopping; try again")]
    Unavailable,
    #[error("no majority of the members confirmed the call, so it may or may not have been made")]
    Unknown,
    #[error("too many calls wait on this member; make fewer at once")]
    Overloaded,
    #[error("a name may have at most {NAME_BYTES_MAX} bytes; choose a shorter one")]
    NameTooLong,
    #[error("a reference holds at most {VALUE_BYTES_MAX} bytes; keep larger values in a map")]
    ValueTooLarge,
    #[error("the object has been destroyed; use another name")]
    Destroyed,
    #[error("the session has expired or was closed, and holds nothing; open another")]
    SessionEnded,
    #[error("the wait was ended by a later call from the same thread")]
    WaitCancelled,
    #[error("the lock is not held by this thread")]
    NotHolder,
    #[error("the session does not hold that many permits")]
    PermitsNotHeld,
    #[error("the count is out of range; give one above zero that keeps the total within 32 bits")]
    BadCount,
    #[error("the latch has not reached that round; ask for its round again")]
    FutureRound,
    #[error("the objects take over {TOTAL_BYTES_MAX} bytes; destroy some, and keep data in maps")]
    Full,
}

impl Caller {
    /// Those who await a latch have neither a session nor a thread.
    pub(super) fn awaiting_latch(uid: u128) -> Self {
        Self {
            session: None,
            thread: 0,
            uid,
        }
    }
}

impl<'a> Call<'a> {
    pub fn object(&self) -> Option<(Kind, &'a str)> {
        Some(match *self {
            Self::Counter(name, _) => (Kind::Counter, name),
            Self::Reference(name, _) => (Kind::Reference, name),
            Self::Lock(name, _) => (Kind::Lock, name),
            Self::Semaphore(name, _) => (Kind::Semaphore, name),
            Self::Latch(name, _) => (Kind::Latch, name),
            Self::Destroy(kind, name) => (kind, name),
            _ => return None,
        })
    }

    /// Who makes it, if it is one that may wait.
    pub(super) fn waiter(&self) -> Option<Caller> {
        match *self {
            Self::Lock(_, LockCall::Acquire(caller, _))
            | Self::Semaphore(_, SemaphoreCall::Acquire(caller, ..)) => Some(caller),
            Self::Latch(_, LatchCall::Await { uid, .. }) => Some(Caller::awaiting_latch(uid)),
            _ => None,
        }
    }

    /// Whether making it again, after [`Failure::Unknown`], does no harm and gives a true answer.
    pub fn is_repeatable(&self) -> bool {
        match self {
            Self::Counter(_, call) => matches!(call, CounterCall::Get),
            Self::Reference(_, call) => {
                matches!(call, ReferenceCall::Get | ReferenceCall::Contains(_))
            }
            Self::Semaphore(_, SemaphoreCall::Init(_))
            | Self::Latch(_, LatchCall::TrySetCount(_)) => false,
            _ => true,
        }
    }

    pub(super) fn check_sizes(&self) -> Result<(), Failure> {
        let (name, values) = match *self {
            Self::OpenSession { owner, .. } => (owner, [None; 2]),
            Self::Reference(name, call) => match call {
                ReferenceCall::Get => (name, [None; 2]),
                ReferenceCall::Contains(value)
                | ReferenceCall::Set(value)
                | ReferenceCall::GetAndSet(value) => (name, [value, None]),
                ReferenceCall::CompareAndSet { expected, new } => (name, [expected, new]),
            },
            _ => (self.object().map_or("", |it| it.1), [None; 2]),
        };
        if name.len() > NAME_BYTES_MAX {
            Err(Failure::NameTooLong)
        } else if values.iter().flatten().any(|it| it.len() > VALUE_BYTES_MAX) {
            Err(Failure::ValueTooLarge)
        } else {
            Ok(())
        }
    }
}

/// Each call has one kind of outcome, so asking for another is a mistake in the program.
impl Outcome {
    pub fn flag(self) -> bool {
        match self {
            Self::Flag(flag) => flag,
            other => panic!("{other:?} is no flag"),
        }
    }

    pub fn number(self) -> i64 {
        match self {
            Self::Number(number) => number,
            other => panic!("{other:?} is no number"),
        }
    }

    pub fn value(self) -> Option<Vec<u8>> {
        match self {
            Self::Value(value) => value.map(|it| it.to_vec()),
            other => panic!("{other:?} is no value"),
        }
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Counter => "counter",
            Self::Reference => "reference",
            Self::Lock => "lock",
            Self::Semaphore => "semaphore",
            Self::Latch => "latch",
        })
    }
}
