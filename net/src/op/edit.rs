//! Changes that compute a new value from the old one.

use serde::{Deserialize, Serialize};

use super::{Float, Refusal};

const INTEGER_BYTES_MAX: usize = 20;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Edit<'a> {
    /// Adds to a decimal integer, and answers with the sum.
    Add(i64),
    /// Adds to a decimal fraction, and answers with the new value.
    AddFloat(Float),
    /// Answers with the new length.
    Append(#[serde(with = "serde_bytes")] &'a [u8]),
    /// Writes over part of the value, padding it with zeros. Answers with the new length.
    Overwrite {
        offset: usize,
        #[serde(with = "serde_bytes")]
        bytes: &'a [u8],
    },
}

pub struct Edited {
    pub value: Vec<u8>,
    /// The answer, unless that is the value itself.
    pub number: Option<i64>,
}

impl Edit<'_> {
    /// Refuses an edit of a value too long to be a number, before it is read.
    pub(crate) fn check_length(&self, old_bytes: usize) -> Result<(), Refusal> {
        match self {
            Self::Add(_) if old_bytes > INTEGER_BYTES_MAX => Err(Refusal::NotAnInteger),
            Self::AddFloat(_) if old_bytes > Float::TEXT_BYTES_MAX => Err(Refusal::NotAFloat),
            _ => Ok(()),
        }
    }

    /// The most that the new value can take.
    pub(crate) fn result_bytes_max(&self, old_bytes: usize) -> usize {
        match *self {
            Self::Add(_) => INTEGER_BYTES_MAX,
            Self::AddFloat(_) => Float::TEXT_BYTES_MAX,
            Self::Append(bytes) => old_bytes + bytes.len(),
            Self::Overwrite { offset, bytes } => old_bytes.max(offset.saturating_add(bytes.len())),
        }
    }

    pub(crate) fn apply(&self, old: Option<&[u8]>) -> Result<Edited, Refusal> {
        let with_length = |value: Vec<u8>| Edited {
            number: Some(value.len() as i64),
            value,
        };
        Ok(match *self {
            Self::Add(addend) => {
                let old = old
                    .map_or(Some(0), parse_integer)
                    .ok_or(Refusal::NotAnInteger)?;
                let sum = old.checked_add(addend).ok_or(Refusal::Overflow)?;
                Edited {
                    value: itoa::Buffer::new().format(sum).into(),
                    number: Some(sum),
                }
            }
            Self::AddFloat(addend) => {
                let old = Float::parse(old.unwrap_or(b"0")).ok_or(Refusal::NotAFloat)?;
                let sum = old.plus(addend).to_text().ok_or(Refusal::NotFinite)?;
                Edited {
                    value: sum.into(),
                    number: None,
                }
            }
            Self::Append(bytes) => with_length([old.unwrap_or_default(), bytes].concat()),
            Self::Overwrite { offset, bytes } => {
                let mut value = old.unwrap_or_default().to_vec();
                value.resize(self.result_bytes_max(value.len()), 0);
                value[offset..][..bytes.len()].copy_from_slice(bytes);
                with_length(value)
            }
        })
    }
}

/// Accepts only the way that an integer is printed: no plus sign, leading zero or space.
pub fn parse_integer(text: &[u8]) -> Option<i64> {
    match text {
        b"0" => Some(0),
        [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..] => str::from_utf8(text).ok()?.parse().ok(),
        _ => None,
    }
}
