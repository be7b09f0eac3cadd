//! The built-in types that can be compared, with Java's order and equality.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;

use num_bigint::BigInt;

use super::blob::{self, Reader, type_id};
use super::calendar::{self, Date, Offset, Time};
use super::decimal::{self, Decimal};
use super::{QueryError, Result};

#[derive(Clone, Debug)]
pub enum Scalar<'a> {
    Boolean(bool),
    Char(u16),
    /// A byte, short, int or long, with its type id.
    Integer(i64, i32),
    /// A float or a double, with its type id.
    Real(f64, i32),
    BigInteger(BigInt),
    Decimal(Decimal),
    Text(Cow<'a, str>),
    /// A whole document, which sorts as its text.
    Json(Cow<'a, str>),
    Uuid(i64, i64),
    /// A `java.util.Date`, in milliseconds.
    Instant(i64),
    Date(Date),
    Time(Time),
    DateTime(Date, Time),
    OffsetDateTime(Date, Time, Offset),
}

impl<'a> Scalar<'a> {
    pub fn long(value: i64) -> Self {
        Self::Integer(value, type_id::LONG)
    }

    pub fn double(value: f64) -> Self {
        Self::Real(value, type_id::DOUBLE)
    }

    /// `None`, with nothing read, if `id` is not a scalar's type.
    pub fn read(id: i32, reader: &mut Reader<'a>) -> Result<Option<Self>> {
        Ok(Some(match id {
            type_id::BOOLEAN => Self::Boolean(reader.bool()?),
            type_id::CHAR => Self::Char(u16::from_be_bytes(reader.array()?)),
            type_id::BYTE => Self::Integer(i8::from_be_bytes(reader.array()?).into(), id),
            type_id::SHORT => Self::Integer(i16::from_be_bytes(reader.array()?).into(), id),
            type_id::INT => Self::Integer(reader.i32()?.into(), id),
            type_id::LONG => Self::Integer(reader.i64()?, id),
            type_id::FLOAT => Self::Real(f32::from_be_bytes(reader.array()?).into(), id),
            type_id::DOUBLE => Self::Real(f64::from_be_bytes(reader.array()?), id),
            type_id::BIG_INTEGER => Self::BigInteger(decimal::read_integer(reader)?),
            type_id::DECIMAL => Self::Decimal(Decimal::read(reader)?),
            type_id::STRING => Self::Text(reader.text()?),
            type_id::JSON => Self::Json(reader.text()?),
            type_id::UUID => Self::Uuid(reader.i64()?, reader.i64()?),
            type_id::INSTANT => Self::Instant(reader.i64()?),
            type_id::TIME => Self::Time(Time::read(reader)?),
            type_id::DATE | type_id::DATE_TIME | type_id::OFFSET_DATE_TIME => {
                Self::read_dated(id, reader.i32()?, reader)?
            }
            _ => return Ok(None),
        }))
    }

    /// Reads the rest of one of the three types that start with a year.
    pub fn read_dated(id: i32, year: i32, reader: &mut Reader) -> Result<Self> {
        let date = Date::read(year, reader)?;
        Ok(match id {
            type_id::DATE => Self::Date(date),
            type_id::DATE_TIME => Self::DateTime(date, Time::read(reader)?),
            _ => Self::OffsetDateTime(date, Time::read(reader)?, Offset(reader.i32()?)),
        })
    }

    pub fn type_id(&self) -> i32 {
        match self {
            Self::Boolean(_) => type_id::BOOLEAN,
            Self::Char(_) => type_id::CHAR,
            Self::Integer(_, id) | Self::Real(_, id) => *id,
            Self::BigInteger(_) => type_id::BIG_INTEGER,
            Self::Decimal(_) => type_id::DECIMAL,
            Self::Text(_) => type_id::STRING,
            Self::Json(_) => type_id::JSON,
            Self::Uuid(..) => type_id::UUID,
            Self::Instant(_) => type_id::INSTANT,
            Self::Date(_) => type_id::DATE,
            Self::Time(_) => type_id::TIME,
            Self::DateTime(..) => type_id::DATE_TIME,
            Self::OffsetDateTime(..) => type_id::OFFSET_DATE_TIME,
        }
    }

    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Boolean(_) => "Boolean",
            Self::Char(_) => "Character",
            Self::Integer(_, type_id::BYTE) => "Byte",
            Self::Integer(_, type_id::SHORT) => "Short",
            Self::Integer(_, type_id::INT) => "Integer",
            Self::Integer(..) => "Long",
            Self::Real(_, type_id::FLOAT) => "Float",
            Self::Real(..) => "Double",
            Self::BigInteger(_) => "BigInteger",
            Self::Decimal(_) => "BigDecimal",
            Self::Text(_) => "String",
            Self::Json(_) => "HazelcastJsonValue",
            Self::Uuid(..) => "UUID",
            Self::Instant(_) => "Date",
            Self::Date(_) => "LocalDate",
            Self::Time(_) => "LocalTime",
            Self::DateTime(..) => "LocalDateTime",
            Self::OffsetDateTime(..) => "OffsetDateTime",
        }
    }

    pub fn write_payload(&self, out: &mut Vec<u8>) {
        match self {
            Self::Boolean(value) => out.push(u8::from(*value)),
            Self::Char(unit) => out.extend(unit.to_be_bytes()),
            Self::Integer(value, id) => {
                out.extend(&value.to_be_bytes()[8 - type_id::width(*id).unwrap_or(8)..]);
            }
            Self::Real(value, type_id::FLOAT) => out.extend((*value as f32).to_be_bytes()),
            Self::Real(value, _) => out.extend(value.to_be_bytes()),
            Self::BigInteger(value) => decimal::write_integer(value, out),
            Self::Decimal(value) => value.write(out),
            Self::Text(text) | Self::Json(text) => blob::write_sized(text.as_bytes(), out),
            Self::Uuid(high, low) => {
                out.extend([high.to_be_bytes(), low.to_be_bytes()].as_flattened())
            }
            Self::Instant(millis) => out.extend(millis.to_be_bytes()),
            Self::Date(date) => date.write(out),
            Self::Time(time) => time.write(out),
            Self::DateTime(date, time) => {
                date.write(out);
                time.write(out);
            }
            Self::OffsetDateTime(date, time, offset) => {
                Self::DateTime(*date, *time).write_payload(out);
                out.extend(offset.0.to_be_bytes());
            }
        }
    }

    pub fn to_blob(&self) -> Vec<u8> {
        let mut blob = blob::start();
        blob.extend(self.type_id().to_be_bytes());
        self.write_payload(&mut blob);
        blob
    }

    pub fn into_owned(self) -> Scalar<'static> {
        match self {
            Self::Boolean(value) => Scalar::Boolean(value),
            Self::Char(unit) => Scalar::Char(unit),
            Self::Integer(value, id) => Scalar::Integer(value, id),
            Self::Real(value, id) => Scalar::Real(value, id),
            Self::BigInteger(value) => Scalar::BigInteger(value),
            Self::Decimal(value) => Scalar::Decimal(value),
            Self::Text(text) => Scalar::Text(text.into_owned().into()),
            Self::Json(text) => Scalar::Json(text.into_owned().into()),
            Self::Uuid(high, low) => Scalar::Uuid(high, low),
            Self::Instant(millis) => Scalar::Instant(millis),
            Self::Date(date) => Scalar::Date(date),
            Self::Time(time) => Scalar::Time(time),
            Self::DateTime(date, time) => Scalar::DateTime(date, time),
            Self::OffsetDateTime(date, time, offset) => Scalar::OffsetDateTime(date, time, offset),
        }
    }

    /// Only the six primitive numbers have an order across types.
    pub fn order(&self, other: &Scalar) -> Option<Ordering> {
        use Scalar::*;
        Some(match (self, other) {
            (Boolean(a), Boolean(b)) => a.cmp(b),
            (Char(a), Char(b)) => a.cmp(b),
            (Integer(a, _), Integer(b, _)) | (Instant(a), Instant(b)) => a.cmp(b),
            (Integer(a, _), Real(b, _)) => order_mixed(*a, *b),
            (Real(a, _), Integer(b, _)) => order_mixed(*b, *a).reverse(),
            (Real(a, _), Real(b, _)) => order_reals(*a, *b),
            (BigInteger(a), BigInteger(b)) => a.cmp(b),
            (Decimal(a), Decimal(b)) => a.compare(b),
            (Text(a), Text(b)) | (Json(a), Json(b)) => order_texts(a, b),
            (Uuid(a, c), Uuid(b, d)) => (a, c).cmp(&(b, d)),
            (Date(a), Date(b)) => a.cmp(b),
            (Time(a), Time(b)) => a.cmp(b),
            (DateTime(a, c), DateTime(b, d)) => (a, c).cmp(&(b, d)),
            (OffsetDateTime(a, c, e), OffsetDateTime(b, d, f)) => {
                calendar::sort_key(*a, *c, *e).cmp(&calendar::sort_key(*b, *d, *f))
            }
            _ => return None,
        })
    }

    pub fn compare(&self, other: &Scalar) -> Result<Ordering> {
        self.order(other).ok_or_else(|| self.mismatch(other))
    }

    pub fn mismatch(&self, other: &Scalar) -> QueryError {
        QueryError::Invalid(format!(
            "the types {} and {} cannot be compared; use one of them throughout",
            self.type_name(),
            other.type_name()
        ))
    }

    pub fn equals(&self, other: &Scalar) -> bool {
        match (self, other) {
            (Self::Decimal(a), Scalar::Decimal(b)) => a == b,
            _ => self.order(other) == Some(Ordering::Equal),
        }
    }

    /// Java's `longValue`, if this is a number.
    pub fn as_long(&self) -> Option<i64> {
        match self {
            Self::Integer(value, _) => Some(*value),
            Self::Real(value, _) => Some(*value as i64),
            Self::BigInteger(value) => Some(decimal::wrap(value)),
            Self::Decimal(value) => Some(decimal::wrap(&value.whole())),
            _ => None,
        }
    }

    /// Java's `intValue`, if this is a number.
    pub fn as_int(&self) -> Option<i32> {
        match self {
            Self::Real(value, _) => Some(*value as i32),
            _ => self.as_long().map(|value| value as i32),
        }
    }

    /// Java's `doubleValue`, if this is a number.
    pub fn as_double(&self) -> Option<f64> {
        match self {
            Self::Integer(value, _) => Some(*value as f64),
            Self::Real(value, _) => Some(*value),
            Self::BigInteger(_) | Self::Decimal(_) => self.to_string().parse().ok(),
            _ => None,
        }
    }

    /// The long that a primitive number converts to and back from without change.
    pub fn as_exact_long(&self) -> Option<i64> {
        match *self {
            Self::Integer(value, _) => Some(value),
            Self::Real(value, _) => {
                let long = value as i64;
                order_reals(value, long as f64).is_eq().then_some(long)
            }
            _ => None,
        }
    }
}

/// As in Java, negative zero is below zero, and every NaN is above all else.
fn order_reals(a: f64, b: f64) -> Ordering {
    match (a.is_nan(), b.is_nan()) {
        (false, false) => a.total_cmp(&b),
        (a, b) => a.cmp(&b),
    }
}

/// Rounding may make a tie, but never reverses an order.
fn order_mixed(integer: i64, real: f64) -> Ordering {
    order_reals(integer as f64, real).then_with(|| i128::from(integer).cmp(&(real as i128)))
}

/// Java sorts by UTF-16 units, which puts U+E000 to U+FFFF after all higher characters.
pub fn order_texts(a: &str, b: &str) -> Ordering {
    let rank = |byte: u8| (matches!(byte, 0xee | 0xef), byte);
    match a.bytes().zip(b.bytes()).find(|(a, b)| a != b) {
        Some((a, b)) => rank(a).cmp(&rank(b)),
        None => a.len().cmp(&b.len()),
    }
}

/// Java's `toString`, by which an operand is compared with a text attribute.
impl fmt::Display for Scalar<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Boolean(value) => write!(out, "{value}"),
            Self::Char(unit) => out.write_str(&String::from_utf16_lossy(&[*unit])),
            Self::Integer(value, _) => write!(out, "{value}"),
            Self::Real(value, type_id::FLOAT) => write_real(*value as f32, out),
            Self::Real(value, _) => write_real(*value, out),
            Self::BigInteger(value) => write!(out, "{value}"),
            Self::Decimal(value) => write!(out, "{value}"),
            Self::Text(text) | Self::Json(text) => out.write_str(text),
            Self::Uuid(high, low) => {
                let hex = format!("{high:016x}{low:016x}");
                out.write_str(
                    &[0..8, 8..12, 12..16, 16..20, 20..32]
                        .map(|part| &hex[part])
                        .join("-"),
                )
            }
            Self::Instant(millis) => calendar::write_instant(*millis, out),
            Self::Date(date) => write!(out, "{date}"),
            Self::Time(time) => write!(out, "{time}"),
            Self::DateTime(date, time) => write!(out, "{date}T{time}"),
            Self::OffsetDateTime(date, time, offset) => write!(out, "{date}T{time}{offset}"),
        }
    }
}

fn write_real<T>(value: T, out: &mut fmt::Formatter) -> fmt::Result
where
    T: Copy + Into<f64> + fmt::Debug + fmt::UpperExp,
{
    let size = value.into().abs();
    if size == 0.0 || (1e-3..1e7).contains(&size) {
        return write!(out, "{value:?}");
    }
    let text = format!("{value:E}").replace("inf", "Infinity");
    match text.contains('.') {
        true => out.write_str(&text),
        false => out.write_str(&text.replace('E', ".0E")),
    }
}
