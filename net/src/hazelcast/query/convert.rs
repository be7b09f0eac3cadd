//! Converts a predicate's operand to the type of the attribute that it is compared with.

use num_bigint::BigInt;

use super::blob::type_id;
use super::calendar::{self, Date, Offset, Time};
use super::decimal::{self, Decimal};
use super::scalar::Scalar;
use super::{QueryError, Result, quoted};

/// How many ways there are to convert an operand.
pub const TARGETS: usize = 14;

/// Attributes with the same target need the same conversion.
pub fn target(attribute: &Scalar) -> usize {
    match attribute {
        Scalar::Boolean(_) => 0,
        Scalar::Char(_) => 1,
        Scalar::Integer(..) => 2,
        Scalar::Real(..) => 3,
        Scalar::BigInteger(_) => 4,
        Scalar::Decimal(_) => 5,
        Scalar::Text(_) => 6,
        Scalar::Json(_) => 7,
        Scalar::Uuid(..) => 8,
        Scalar::Instant(_) => 9,
        Scalar::Date(_) => 10,
        Scalar::Time(_) => 11,
        Scalar::DateTime(..) => 12,
        Scalar::OffsetDateTime(..) => 13,
    }
}

/// Numbers keep their type before a primitive number, so that 1 is below 1.5.
pub fn convert(operand: &Scalar<'static>, attribute: &Scalar) -> Result<Scalar<'static>> {
    let converted = match (operand, attribute) {
        _ if target(operand) == target(attribute) => Some(operand.clone()),
        (_, Scalar::Text(_)) => Some(Scalar::Text(operand.to_string().into())),
        (Scalar::Boolean(value), Scalar::BigInteger(_) | Scalar::Decimal(_)) => {
            from_number(&Scalar::long((*value).into()), attribute)
        }
        (Scalar::Char(_) | Scalar::Json(_), Scalar::BigInteger(_) | Scalar::Decimal(_)) => {
            from_text(&operand.to_string(), attribute)
        }
        (Scalar::Text(text), _) => from_text(text, attribute),
        _ => from_number(operand, attribute),
    };
    converted.ok_or_else(|| {
        QueryError::Argument(format!(
            "the operand {} cannot be converted to the attribute's type, {}; pass one of that type",
            quoted(&operand.to_string()),
            attribute.type_name()
        ))
    })
}

fn from_number(number: &Scalar<'static>, attribute: &Scalar) -> Option<Scalar<'static>> {
    let long = number.as_long()?;
    let utc = || calendar::from_millis(long);
    Some(match (attribute, number) {
        (Scalar::Boolean(_), _) => Scalar::Boolean(number.as_int()? != 0),
        (Scalar::Char(_), _) => Scalar::Char(number.as_int()? as u16),
        (Scalar::Integer(..) | Scalar::Real(..), _) => number.clone(),
        (Scalar::BigInteger(_), Scalar::Decimal(value)) => Scalar::BigInteger(value.whole()),
        (Scalar::BigInteger(_), _) => Scalar::BigInteger(long.into()),
        (Scalar::Decimal(_), Scalar::BigInteger(value)) => Scalar::Decimal(value.clone().into()),
        (Scalar::Decimal(_), Scalar::Real(value, _)) => {
            Scalar::Decimal(Decimal::parse(&Scalar::double(*value).to_string())?)
        }
        (Scalar::Decimal(_), _) => Scalar::Decimal(BigInt::from(long).into()),
        (Scalar::Instant(_), _) => Scalar::Instant(long),
        (Scalar::Date(_), _) => Scalar::Date(utc()?.0),
        (Scalar::Time(_), _) => Scalar::Time(utc()?.1),
        (Scalar::DateTime(..), _) => utc().map(|(date, time)| Scalar::DateTime(date, time))?,
        (Scalar::OffsetDateTime(..), _) => {
            utc().map(|(date, time)| Scalar::OffsetDateTime(date, time, Offset(0)))?
        }
        (Scalar::Text(_) | Scalar::Json(_) | Scalar::Uuid(..), _) => return None,
    })
}

fn from_text(text: &str, attribute: &Scalar) -> Option<Scalar<'static>> {
    Some(match attribute {
        Scalar::Boolean(_) => Scalar::Boolean(text.eq_ignore_ascii_case("true")),
        Scalar::Char(_) => {
            let mut units = text.encode_utf16();
            Scalar::Char(units.next().filter(|_| units.next().is_none())?)
        }
        Scalar::Integer(..) => match text.parse() {
            Ok(long) => Scalar::Integer(long, type_id::LONG),
            Err(_) => Scalar::double(parse_real(text)?),
        },
        Scalar::Real(..) => Scalar::double(parse_real(text)?),
        Scalar::BigInteger(_) => Scalar::BigInteger(decimal::parse_integer(text)?),
        Scalar::Decimal(_) => Scalar::Decimal(Decimal::parse(text)?),
        Scalar::Uuid(..) => parse_uuid(text)?,
        Scalar::Instant(_) => Scalar::Instant(calendar::parse_instant(text)?),
        Scalar::Date(_) => Scalar::Date(Date::parse(text)?),
        Scalar::Time(_) => Scalar::Time(Time::parse(text)?),
        Scalar::DateTime(..) => {
            let (date, time) = calendar::parse_date_time(text)?;
            Scalar::DateTime(date, time)
        }
        Scalar::OffsetDateTime(..) => {
            let (date, time, offset) = calendar::parse_offset_date_time(text)?;
            Scalar::OffsetDateTime(date, time, offset)
        }
        Scalar::Text(_) | Scalar::Json(_) => return None,
    })
}

/// Java allows blanks and a type suffix, and has one spelling for each special value.
fn parse_real(text: &str) -> Option<f64> {
    let text = text.trim_matches(|letter| letter <= ' ');
    if matches!(text.trim_start_matches(['+', '-']), "NaN" | "Infinity") {
        return text.parse().ok();
    }
    let digits = text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text);
    digits.parse().ok().filter(|_| !digits.contains(['n', 'N']))
}

/// Java lets each of the five groups drop its leading zeros.
fn parse_uuid(text: &str) -> Option<Scalar<'static>> {
    let mut groups = text.split('-');
    let mut bits = 0_u128;
    for width in [32, 16, 16, 16, 48] {
        let group = u128::from_str_radix(groups.next()?, 16).ok()?;
        bits = bits << width | group & ((1 << width) - 1);
    }
    let whole = text.len() <= 36 && groups.next().is_none();
    whole.then_some(Scalar::Uuid((bits >> 64) as i64, bits as i64))
}
