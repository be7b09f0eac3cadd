//! Java's `BigDecimal`, in which 1.0 and 1.00 sort together but are not equal.

use std::cmp::Ordering;
use std::fmt;

use num_bigint::{BigInt, Sign};

use super::blob::{self, Reader};
use super::{QueryError, Result};

/// Arithmetic costs the square of the digits, and a few bytes of scale can stand for billions.
const DIGITS_MAX: usize = 4096;
/// As many as that many digits can need.
const BYTES_MAX: usize = DIGITS_MAX / 2;

/// `unscaled` divided by ten to the power of `scale`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Decimal {
    unscaled: BigInt,
    scale: i32,
}

impl Decimal {
    fn new(unscaled: BigInt, scale: i64) -> Result<Self> {
        if scale.unsigned_abs() > DIGITS_MAX as u64 {
            return Err(QueryError::past_limit(
                "a decimal's scale",
                DIGITS_MAX,
                "digits",
            ));
        }
        let scale = scale as i32;
        Ok(Self { unscaled, scale })
    }

    pub fn read(reader: &mut Reader) -> Result<Self> {
        Self::new(read_integer(reader)?, reader.i32()?.into())
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        write_integer(&self.unscaled, out);
        out.extend(self.scale.to_be_bytes());
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        if fraction.starts_with(['+', '-']) {
            return None;
        }
        let scale = fraction.len() as i64 - i64::from(exponent.parse::<i32>().ok()?);
        Self::new(parse_integer(&format!("{whole}{fraction}"))?, scale).ok()
    }

    /// The digits at another scale, rounded towards zero.
    fn at_scale(&self, scale: i32) -> BigInt {
        let factor = BigInt::from(10).pow(scale.abs_diff(self.scale));
        match scale >= self.scale {
            true => &self.unscaled * factor,
            false => &self.unscaled / factor,
        }
    }

    pub fn whole(&self) -> BigInt {
        self.at_scale(0)
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        if self.scale == other.scale {
            return self.unscaled.cmp(&other.unscaled);
        }
        let scale = self.scale.max(other.scale);
        self.at_scale(scale).cmp(&other.at_scale(scale))
    }

    pub fn plus(&self, other: &Self) -> Self {
        let scale = self.scale.max(other.scale);
        let unscaled = self.at_scale(scale) + other.at_scale(scale);
        Self { unscaled, scale }
    }

    /// `None` if the quotient's digits never end.
    pub fn divided_by(&self, divisor: u64) -> Option<Self> {
        // Each further digit cancels one factor of 2 and one of 5.
        (self.scale..=self.scale + u64::BITS as i32).find_map(|scale| {
            let dividend = self.at_scale(scale);
            ((&dividend % divisor).sign() == Sign::NoSign).then(|| Self {
                unscaled: dividend / divisor,
                scale,
            })
        })
    }
}

impl From<BigInt> for Decimal {
    fn from(unscaled: BigInt) -> Self {
        Self { unscaled, scale: 0 }
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.unscaled.sign() == Sign::Minus {
            out.write_str("-")?;
        }
        let digits = self.unscaled.magnitude().to_string();
        let exponent = digits.len() as i32 - 1 - self.scale;
        if self.scale < 0 || exponent < -6 {
            let (first, rest) = digits.split_at(1);
            let point = if rest.is_empty() { "" } else { "." };
            return write!(out, "{first}{point}{rest}E{exponent:+}");
        }
        let scale = self.scale as usize;
        let padded = format!("{digits:0>width$}", width = scale + 1);
        match padded.split_at(padded.len() - scale) {
            (whole, "") => out.write_str(whole),
            (whole, fraction) => write!(out, "{whole}.{fraction}"),
        }
    }
}

pub fn read_integer(reader: &mut Reader) -> Result<BigInt> {
    let length = reader.size()?;
    if length > BYTES_MAX {
        return Err(QueryError::past_limit("a big number", BYTES_MAX, "bytes"));
    }
    reader.take(length).map(BigInt::from_signed_bytes_be)
}

pub fn write_integer(integer: &BigInt, out: &mut Vec<u8>) {
    blob::write_sized(&integer.to_signed_bytes_be(), out);
}

pub fn parse_integer(text: &str) -> Option<BigInt> {
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    let plain = digits.len() <= DIGITS_MAX && digits.bytes().all(|byte| byte.is_ascii_digit());
    plain.then(|| text.parse().ok())?
}

/// The low 64 bits, which is how Java narrows.
pub fn wrap(integer: &BigInt) -> i64 {
    let low = integer.iter_u64_digits().next().unwrap_or(0) as i64;
    match integer.sign() {
        Sign::Minus => low.wrapping_neg(),
        _ => low,
    }
}
