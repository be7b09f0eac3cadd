//! Fractions for counters.
//!
//! Redis on x86 adds them as 80-bit numbers and prints 17 decimals, which is why 0.1 + 0.2 reads
//! 0.3 there. Doing the same in software gives every member the same answer on any processor.

use rustc_apfloat::ieee::X87DoubleExtended;
use rustc_apfloat::{Float as _, Round, Status};
use serde::{Deserialize, Serialize};

const DECIMALS: u32 = 17;
const LIMB: u64 = 1_000_000_000;

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(from = "u128", into = "u128")]
pub struct Float(X87DoubleExtended);

impl From<u128> for Float {
    fn from(bits: u128) -> Self {
        Self(X87DoubleExtended::from_bits(bits))
    }
}

impl From<Float> for u128 {
    fn from(float: Float) -> Self {
        float.0.to_bits()
    }
}

impl Float {
    /// Room for the digits of the greatest.
    pub const TEXT_BYTES_MAX: usize = 5 << 10;

    pub fn parse(text: &[u8]) -> Option<Self> {
        let text = str::from_utf8(text)
            .ok()
            .filter(|text| text.len() < Self::TEXT_BYTES_MAX)?;
        let mut text = text.to_ascii_lowercase();
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(&text);
        if unsigned == "inf" || unsigned == "infinity" {
            let infinity = Self(X87DoubleExtended::INFINITY);
            return Some(if text.starts_with('-') {
                infinity.negated()
            } else {
                infinity
            });
        }
        let digits = unsigned.strip_prefix("0x");
        let first_digit = digits.unwrap_or(unsigned).trim_start_matches('.');
        let is_hex = digits.is_some();
        if !first_digit.starts_with(|c: char| c.is_digit(if is_hex { 16 } else { 10 }))
            || text.ends_with(['+', '-'])
            || !is_hex && text.ends_with('e')
        {
            return None;
        }
        if is_hex && !text.contains('p') {
            text += "p0";
        }
        let parsed = X87DoubleExtended::from_str_r(&text, Round::NearestTiesToEven).ok()?;
        let vanished = parsed.status.contains(Status::UNDERFLOW) && parsed.value.is_zero();
        (parsed.value.is_finite() && !vanished).then_some(Self(parsed.value))
    }

    pub fn greatest() -> Self {
        Self(X87DoubleExtended::largest())
    }

    pub fn is_finite(self) -> bool {
        self.0.is_finite()
    }

    pub fn negated(self) -> Self {
        Self(-self.0)
    }

    pub fn minus(self, other: Self) -> Self {
        self.plus(other.negated())
    }

    pub fn plus(self, other: Self) -> Self {
        Self((self.0 + other.0).value)
    }

    /// Plain decimals without trailing zeros, or `None` if the number is not finite.
    pub fn to_text(self) -> Option<String> {
        if !self.0.is_finite() {
            return None;
        }
        let bits = self.0.to_bits();
        let (mantissa, exponent) = (bits as u64, (bits >> 64) as i32 & 0x7fff);
        let digits = match exponent - 16383 - 63 {
            doublings @ 0.. => whole_digits(mantissa, doublings as u32),
            halvings => fraction_digits(mantissa, halvings.unsigned_abs()),
        };
        let sign = if self.0.is_negative() && digits != "0" {
            "-"
        } else {
            ""
        };
        Some(format!("{sign}{digits}"))
    }
}

fn fraction_digits(mantissa: u64, halvings: u32) -> String {
    let unit = 10_u128.pow(DECIMALS);
    let (scaled, halvings) = (u128::from(mantissa) * unit, halvings.min(127));
    let (quotient, half) = (scaled >> halvings, 1 << (halvings - 1));
    let remainder = scaled - (quotient << halvings);
    let rounded = quotient + u128::from(remainder > half || remainder == half && quotient % 2 == 1);
    let text = format!("{}.{:017}", rounded / unit, rounded % unit);
    text.trim_end_matches('0').trim_end_matches('.').into()
}

fn whole_digits(mantissa: u64, mut doublings: u32) -> String {
    let mut limbs = vec![
        mantissa % LIMB,
        mantissa / LIMB % LIMB,
        mantissa / LIMB / LIMB,
    ];
    while doublings > 0 {
        let (step, mut carry) = (doublings.min(29), 0);
        for limb in &mut limbs {
            carry += *limb << step;
            (*limb, carry) = (carry % LIMB, carry / LIMB);
        }
        limbs.extend((carry > 0).then_some(carry));
        doublings -= step;
    }
    let text: String = limbs
        .iter()
        .rev()
        .map(|limb| format!("{limb:09}"))
        .collect();
    text.trim_start_matches('0').into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(one: &str, other: &str) -> Option<String> {
        Float::parse(one.as_bytes())?
            .plus(Float::parse(other.as_bytes())?)
            .to_text()
    }

    #[test]
    fn sums_read_as_people_expect() {
        assert_eq!(sum("0.1", "0.2").unwrap(), "0.3");
        assert_eq!(sum("5.0e3", "2.0E2").unwrap(), "5200");
        assert_eq!(sum("-1.5", "+1.5").unwrap(), "0");
        assert_eq!(sum("0x10", "-.25").unwrap(), "15.75");
        assert_eq!(sum("0x1p100", "0").unwrap(), (1_u128 << 100).to_string());
    }

    #[test]
    fn what_is_not_a_finite_number_is_refused() {
        for text in [
            "", " 1", "1 ", ".", "1e", "1e+", "nan", "--1", "1e5000", "1e-5000", "inf",
        ] {
            assert_eq!(sum(text, "1"), None, "{text:?}");
        }
    }
}
