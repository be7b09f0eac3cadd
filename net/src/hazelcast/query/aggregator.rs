//! Hazelcast's built-in aggregators, with the types and the overflow of Java's.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use super::attribute::{Attribute, View};
use super::blob::{self, Reader};
use super::decimal::Decimal;
use super::projection::entry_blob;
use super::scalar::Scalar;
use super::value::Value;
use super::{Entry, QueryError, Result, quoted};

const FACTORY: i32 = -29;
/// The class of the set that `distinct` returns.
const DISTINCT_SET: i32 = 19;

pub struct Aggregator {
    attribute: Attribute,
    count: u64,
    state: State,
}

enum State {
    Count,
    /// Each value's blob, under one that all equal numbers share.
    Distinct(BTreeMap<Vec<u8>, Vec<u8>>),
    Sum(Sum),
    Average(Sum),
    /// The value that is furthest in the direction `wanted`, and the blob to return for it.
    Extreme {
        wanted: Ordering,
        returns_entry: bool,
        best: Option<(Scalar<'static>, Vec<u8>)>,
    },
}

/// A running total, named for the values that it takes.
enum Sum {
    Ints(i64),
    Longs(i64),
    Doubles(f64),
    /// Any numbers, without their fractions.
    Truncated(i64),
    /// Any numbers, to the nearest double.
    Rounded(f64),
    BigIntegers(Decimal),
    Decimals(Decimal),
}

impl Aggregator {
    pub fn parse(blob: &[u8]) -> Result<Self> {
        let mut reader = Reader::object(blob)?;
        let extreme = |wanted, returns_entry| State::Extreme {
            wanted,
            returns_entry,
            best: None,
        };
        let state = match reader.class_in(FACTORY)? {
            Some(0) => State::Average(Sum::Decimals(Decimal::default())),
            Some(1) => State::Sum(Sum::Decimals(Decimal::default())),
            Some(2) => State::Average(Sum::BigIntegers(Decimal::default())),
            Some(3) => State::Sum(Sum::BigIntegers(Decimal::default())),
            Some(4) => State::Count,
            Some(5) => State::Distinct(BTreeMap::new()),
            Some(6) => State::Average(Sum::Doubles(0.0)),
            Some(7) => State::Sum(Sum::Doubles(0.0)),
            Some(8) => State::Sum(Sum::Truncated(0)),
            Some(9) => State::Sum(Sum::Rounded(0.0)),
            Some(10) => State::Average(Sum::Ints(0)),
            Some(11) => State::Sum(Sum::Ints(0)),
            Some(12) => State::Average(Sum::Longs(0)),
            Some(13) => State::Sum(Sum::Longs(0)),
            Some(14) => extreme(Ordering::Greater, false),
            Some(15) => extreme(Ordering::Less, false),
            Some(16) => State::Average(Sum::Rounded(0.0)),
            Some(17) => extreme(Ordering::Greater, true),
            Some(18) => extreme(Ordering::Less, true),
            _ => {
                return Err(QueryError::needs_jvm(
                    "a custom aggregator",
                    "use a built-in one, or aggregate on the client",
                ));
            }
        };
        // The accumulators that follow are empty.
        let attribute = Attribute::parse(reader.nullable_text()?.as_deref().unwrap_or("this"))?;
        Ok(Self {
            attribute,
            count: 0,
            state,
        })
    }

    pub fn add(&mut self, entry: &Entry) -> Result<()> {
        let view = View::new(entry);
        let has_any = self.attribute.has_any();
        if has_any {
            // An unknown schema must show before the first item is counted.
            self.attribute.visit(&view, &mut |_| Ok(false))?;
        }
        self.attribute.visit(&view, &mut |value| {
            match value {
                Value::Missing => {}
                Value::NestedJson(_) if !has_any => {}
                _ => {
                    self.state.add(value, entry)?;
                    self.count += 1;
                }
            }
            Ok(false)
        })?;
        Ok(())
    }

    /// The result as a blob, or `None` for null.
    pub fn finish(self) -> Result<Option<Vec<u8>>> {
        Ok(match self.state {
            State::Count => Some(Scalar::long(self.count as i64).to_blob()),
            State::Sum(sum) => Some(sum.total().to_blob()),
            State::Average(_) if self.count == 0 => None,
            State::Average(sum) => Some(sum.average(self.count)?.to_blob()),
            State::Extreme { best, .. } => best.map(|(_, blob)| blob),
            State::Distinct(values) => {
                let mut set = blob::start();
                blob::write_class(FACTORY, DISTINCT_SET, &mut set);
                blob::write_size(values.len(), &mut set);
                for value in values.values() {
                    Value::of(value)?.write(&mut set)?;
                }
                Some(set)
            }
        })
    }
}

impl State {
    fn add(&mut self, value: Value, entry: &Entry) -> Result<()> {
        match self {
            Self::Count => {}
            Self::Sum(sum) | Self::Average(sum) => {
                sum.add(&value.into_scalar()?.ok_or_else(|| {
                    QueryError::Invalid(
                        "a null cannot be added up; leave it out with notEqual(attribute, null)"
                            .into(),
                    )
                })?)?
            }
            Self::Distinct(values) => {
                let blob = value.to_blob()?;
                values.insert(canonical(&value).unwrap_or_else(|| blob.clone()), blob);
            }
            Self::Extreme {
                wanted,
                returns_entry,
                best,
            } => {
                let Some(value) = value.into_scalar()? else {
                    return Ok(());
                };
                if let Some((best, _)) = best
                    && value.compare(best)? != *wanted
                {
                    return Ok(());
                }
                let blob = match returns_entry {
                    true => entry_blob(entry)?,
                    false => value.to_blob(),
                };
                *best = Some((value.into_owned(), blob));
            }
        }
        Ok(())
    }
}

/// One blob for a primitive number, whichever type holds it.
fn canonical(value: &Value) -> Option<Vec<u8>> {
    let Value::Scalar(number) = value else {
        return None;
    };
    let widest = match (number.as_exact_long(), number) {
        (Some(long), _) => Scalar::long(long),
        (None, Scalar::Real(real, _)) if real.is_nan() => Scalar::double(f64::NAN),
        (None, Scalar::Real(real, _)) => Scalar::double(*real),
        _ => return None,
    };
    Some(widest.to_blob())
}

impl Sum {
    fn add(&mut self, value: &Scalar) -> Result<()> {
        self.try_add(value).ok_or_else(|| {
            let text = format!(
                "this aggregator cannot add the {} {} exactly; use the one for that type",
                value.type_name(),
                quoted(&value.to_string())
            );
            match (&self, value.as_long()) {
                (Self::Ints(_) | Self::Longs(_) | Self::Doubles(_), Some(_)) => {
                    QueryError::Argument(text)
                }
                _ => QueryError::Invalid(text),
            }
        })
    }

    fn try_add(&mut self, value: &Scalar) -> Option<()> {
        match (self, value) {
            (Self::Ints(sum), _) => {
                *sum = sum.wrapping_add(i32::try_from(value.as_exact_long()?).ok()?.into());
            }
            (Self::Longs(sum), _) => *sum = sum.wrapping_add(value.as_exact_long()?),
            (Self::Truncated(sum), _) => *sum = sum.wrapping_add(value.as_long()?),
            (Self::Doubles(sum), Scalar::Real(real, _)) => *sum += real,
            (Self::Doubles(sum), &Scalar::Integer(long, _)) if long as f64 as i64 == long => {
                *sum += long as f64;
            }
            (Self::Rounded(sum), _) => *sum += value.as_double()?,
            (Self::BigIntegers(sum), Scalar::BigInteger(big)) => {
                *sum = sum.plus(&big.clone().into())
            }
            (Self::Decimals(sum), Scalar::Decimal(decimal)) => *sum = sum.plus(decimal),
            _ => return None,
        }
        Some(())
    }

    fn total(self) -> Scalar<'static> {
        match self {
            Self::Ints(sum) | Self::Longs(sum) | Self::Truncated(sum) => Scalar::long(sum),
            Self::Doubles(sum) | Self::Rounded(sum) => Scalar::double(sum),
            Self::BigIntegers(sum) => Scalar::BigInteger(sum.whole()),
            Self::Decimals(sum) => Scalar::Decimal(sum),
        }
    }

    fn average(self, count: u64) -> Result<Scalar<'static>> {
        match self {
            Self::Ints(sum) | Self::Longs(sum) | Self::Truncated(sum) => {
                Ok(Scalar::double(sum as f64 / count as f64))
            }
            Self::Doubles(sum) | Self::Rounded(sum) => Ok(Scalar::double(sum / count as f64)),
            Self::BigIntegers(sum) | Self::Decimals(sum) => {
                sum.divided_by(count).map(Scalar::Decimal).ok_or_else(|| {
                    QueryError::Invalid(
                        "the average has no exact decimal form; ask for the sum and the count"
                            .into(),
                    )
                })
            }
        }
    }
}
