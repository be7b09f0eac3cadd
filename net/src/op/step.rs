//! Adding to a counter that must stay within bounds.

use larder_engine::{Expiry, Lifetime, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Edit, Float, Refusal, parse_integer};

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Step {
    pub addition: Addition,
    /// A sum beyond a bound becomes that bound. Otherwise it leaves the entry alone.
    pub saturate: bool,
    pub expiry: NewExpiry,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Addition {
    Integer(Bounded<i64>),
    Float(Bounded<Float>),
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Bounded<N> {
    pub addend: N,
    pub min: N,
    pub max: N,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum NewExpiry {
    Unchanged,
    Never,
    At(Timestamp),
    /// Unless the entry already has one.
    FirstAt(Timestamp),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Stepped {
    /// Whether the value is to be stored.
    pub applied: bool,
    pub value: Number,
    pub change: Number,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Number {
    Integer(i64),
    /// In plain decimals.
    Float(String),
}

impl Step {
    /// The edit that reads and writes the same kind of number.
    pub(crate) fn unbounded(&self) -> Edit<'static> {
        match self.addition {
            Addition::Integer(Bounded { addend, .. }) => Edit::Add(addend),
            Addition::Float(Bounded { addend, .. }) => Edit::AddFloat(addend),
        }
    }

    pub(crate) fn apply(&self, old: Option<&[u8]>) -> Result<Stepped, Refusal> {
        let old = old.unwrap_or(b"0");
        match self.addition {
            Addition::Integer(Bounded { addend, min, max }) => {
                let old = parse_integer(old).ok_or(Refusal::NotAnInteger)?;
                let sum = i128::from(old) + i128::from(addend);
                let new = self.confine(sum, min.into(), max.into());
                let value = new.map_or(old, |new| new as i64);
                let change = value.checked_sub(old).ok_or(Refusal::ChangeOverflows)?;
                Ok(Stepped {
                    applied: new.is_some(),
                    value: Number::Integer(value),
                    change: Number::Integer(change),
                })
            }
            Addition::Float(Bounded { addend, min, max }) => {
                let old = Float::parse(old).ok_or(Refusal::NotAFloat)?;
                if !old.is_finite() {
                    return Err(Refusal::Infinite);
                }
                let new = self.confine(old.plus(addend), min, max);
                let value = new.unwrap_or(old);
                let number = |float: Float| float.to_text().ok_or(Refusal::ChangeNotFinite);
                Ok(Stepped {
                    applied: new.is_some(),
                    value: Number::Float(number(value)?),
                    change: Number::Float(number(value.minus(old))?),
                })
            }
        }
    }

    fn confine<N: PartialOrd>(&self, sum: N, min: N, max: N) -> Option<N> {
        if sum < min {
            self.saturate.then_some(min)
        } else if sum > max {
            self.saturate.then_some(max)
        } else {
            Some(sum)
        }
    }
}

impl NewExpiry {
    pub(crate) fn lifetime(self, old: Option<Expiry>) -> Lifetime {
        match self {
            Self::Unchanged => Lifetime::Keep,
            Self::Never => Lifetime::Exactly(Expiry {
                at: None,
                ..old.unwrap_or_default()
            }),
            Self::FirstAt(_) if old.is_some_and(|old| old.at.is_some()) => Lifetime::Keep,
            Self::At(at) | Self::FirstAt(at) => Lifetime::Until(at),
        }
    }
}

impl Number {
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        match self {
            Self::Integer(number) => itoa::Buffer::new().format(*number).into(),
            Self::Float(text) => text.as_str().into(),
        }
    }
}
