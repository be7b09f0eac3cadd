//! Anything that an attribute can name. It borrows from its blob, and is decoded only as needed.

use super::blob::{self, Reader, type_id};
use super::scalar::Scalar;
use super::{QueryError, Result, compact, portable};

pub enum Value<'a> {
    Null,
    /// The path passed through a null or an empty array. A predicate takes this for null, and an
    /// aggregator skips it.
    Missing,
    Scalar(Scalar<'a>),
    /// An object or an array inside a JSON document.
    NestedJson(&'a str),
    Compact(compact::Record<'a>),
    Portable(portable::Record<'a>),
    Array(Array<'a>),
    /// A type id and a payload. A whole Compact value stays so until a field of it is needed.
    Opaque(i32, &'a [u8]),
}

pub enum Array<'a> {
    Compact(compact::Array<'a>),
    Portable(portable::Array<'a>),
}

impl<'a> Value<'a> {
    pub fn of(blob: &'a [u8]) -> Result<Self> {
        match Reader::open(blob)? {
            (type_id::NULL, _) => Ok(Self::Null),
            (type_id::PORTABLE, _) => portable::Record::of(blob).map(Self::Portable),
            (id, payload) => Self::read(id, payload),
        }
    }

    /// Reads a scalar. Any other type is opaque, and takes all that is left.
    pub fn read(id: i32, mut payload: Reader<'a>) -> Result<Self> {
        let scalar = Scalar::read(id, &mut payload)?;
        Ok(scalar.map_or(Self::Opaque(id, payload.0), Self::Scalar))
    }

    /// Appends this as a nested object. `out` must start where its blob does, because Portable
    /// counts positions from there.
    pub fn write(&self, out: &mut Vec<u8>) -> Result<()> {
        out.extend(self.type_id().to_be_bytes());
        self.write_payload(out)
    }

    fn type_id(&self) -> i32 {
        match self {
            Self::Null | Self::Missing => type_id::NULL,
            Self::Scalar(scalar) => scalar.type_id(),
            Self::NestedJson(_) => type_id::JSON,
            Self::Compact(_) => type_id::COMPACT,
            Self::Portable(_) => type_id::PORTABLE,
            Self::Array(Array::Compact(array)) => array.type_id(),
            Self::Array(Array::Portable(array)) => array.type_id(),
            Self::Opaque(id, _) => *id,
        }
    }

    fn write_payload(&self, out: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Null | Self::Missing => {}
            Self::Scalar(scalar) => scalar.write_payload(out),
            Self::NestedJson(text) => blob::write_sized(text.as_bytes(), out),
            Self::Compact(record) => out.extend_from_slice(record.bytes()),
            Self::Portable(record) => record.write(out)?,
            Self::Opaque(_, payload) => out.extend_from_slice(payload),
            Self::Array(array) => {
                blob::write_size(array.len(), out);
                for item in array.items() {
                    match (self.type_id(), item?) {
                        (type_id::OBJECT_ARRAY, item) => item.write(out)?,
                        (type_id::STRING_ARRAY, Self::Null) => out.extend((-1_i32).to_be_bytes()),
                        (_, item) => item.write_payload(out)?,
                    }
                }
            }
        }
        Ok(())
    }

    pub fn to_blob(&self) -> Result<Vec<u8>> {
        let mut blob = blob::start();
        self.write(&mut blob)?;
        Ok(blob)
    }

    /// What can be compared, or `None` for null.
    pub fn into_scalar(self) -> Result<Option<Scalar<'a>>> {
        match self {
            Self::Null | Self::Missing => Ok(None),
            Self::Scalar(scalar) => Ok(Some(scalar)),
            _ if self.type_id() == type_id::OBJECT_ARRAY
                || self.type_id() == type_id::STRING_ARRAY =>
            {
                Err(QueryError::Argument(
                    "an array cannot be compared; name its items with [any] or [0]".into(),
                ))
            }
            Self::Opaque(id, _) if id != type_id::COMPACT => Err(QueryError::opaque(id)),
            _ => Err(QueryError::Invalid(
                "an object or an array cannot be compared; name one of its fields or items".into(),
            )),
        }
    }
}

impl<'a> Array<'a> {
    pub fn len(&self) -> usize {
        match self {
            Self::Compact(array) => array.len(),
            Self::Portable(array) => array.len(),
        }
    }

    /// An index past the end gives null.
    pub fn get(&self, index: usize) -> Result<Value<'a>> {
        match self {
            _ if index >= self.len() => Ok(Value::Null),
            Self::Compact(array) => array.get(index),
            Self::Portable(array) => array.get(index),
        }
    }

    pub fn items(&self) -> Box<dyn Iterator<Item = Result<Value<'a>>> + '_> {
        match self {
            Self::Compact(array) => Box::new((0..array.len()).map(|index| array.get(index))),
            Self::Portable(array) => Box::new(array.items()),
        }
    }
}
