//! Setting and reading when keys end.

use larder_engine::Timestamp;

use super::{Call, Keyword, Planned, integer};
use crate::op::{Action, Condition};
use crate::redis::frame::Error;
use crate::redis::reply::Plan;

#[derive(Debug, Clone, Copy)]
pub enum Unit {
    Seconds = 1000,
    Milliseconds = 1,
}

impl Unit {
    /// Commands and options in milliseconds start with a P.
    fn named(name: &[u8]) -> Self {
        if name.starts_with(b"p") {
            Self::Milliseconds
        } else {
            Self::Seconds
        }
    }

    pub fn round(self, millis: u64) -> i64 {
        ((millis + self as u64 / 2) / self as u64) as i64
    }
}

/// How an argument names a moment.
#[derive(Debug, Clone, Copy)]
pub struct Moment {
    pub unit: Unit,
    pub since_epoch: bool,
}

impl Moment {
    /// By a command or option, such as EXPIRE or PXAT.
    pub fn named(name: &[u8]) -> Self {
        Self {
            unit: Unit::named(name),
            since_epoch: name.ends_with(b"at"),
        }
    }

    pub fn positive(self, call: &mut Call, argument: &[u8]) -> Result<Timestamp, Error> {
        match integer(argument)? {
            amount @ 1.. => self.any(call, amount),
            _ => Err(invalid(call)),
        }
    }

    fn any(self, call: &mut Call, amount: i64) -> Result<Timestamp, Error> {
        let base = if self.since_epoch {
            0
        } else {
            call.now().0 as i64
        };
        let millis = amount
            .checked_mul(self.unit as i64)
            .and_then(|millis| millis.checked_add(base));
        millis
            .map(|millis| Timestamp(millis.max(0) as u64))
            .ok_or_else(|| invalid(call))
    }
}

fn invalid(call: &Call) -> Error {
    format!("ERR invalid expire time in '{}' command", call.name).into()
}

/// EXPIRE, PEXPIRE, EXPIREAT and PEXPIREAT.
pub fn expire<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    let [mut without, mut with, mut later, mut sooner] = [false; 4];
    for option in &call.arguments[2..] {
        match Keyword::new(option).get() {
            b"nx" => without = true,
            b"xx" => with = true,
            b"gt" => later = true,
            b"lt" => sooner = true,
            _ => return Err(Error::quoting("ERR Unsupported option ", option, "")),
        }
    }
    if without && (with || later || sooner) {
        return Err(Error::fixed(
            "ERR NX and XX, GT or LT options at the same time are not compatible",
        ));
    }
    if later && sooner {
        return Err(Error::fixed(
            "ERR GT and LT options at the same time are not compatible",
        ));
    }
    let moment = Moment::named(call.name.as_bytes());
    let at = moment.any(call, integer(call.arguments[1])?)?;
    let when = Condition::Expires {
        after: sooner.then_some(at),
        before: later.then_some(at),
        at_all: (with || without).then_some(with),
    };
    call.act(
        Action::Expire {
            at: Some(at),
            when,
            fetch: false,
        },
        Plan::CountApplied,
    )
}

pub fn persist<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    call.act(persisting(), Plan::CountApplied)
}

pub fn persisting() -> Action<'static> {
    let when = Condition::Expires {
        after: None,
        before: None,
        at_all: Some(true),
    };
    Action::Expire {
        at: None,
        when,
        fetch: false,
    }
}

/// TTL, PTTL, EXPIRETIME and PEXPIRETIME.
pub fn ttl<'a>(call: &mut Call<'a, '_, '_>) -> Planned<'a> {
    let (unit, since_epoch) = (
        Unit::named(call.name.as_bytes()),
        call.name.ends_with("time"),
    );
    call.act(Action::Peek, Plan::Expiry { unit, since_epoch })
}
