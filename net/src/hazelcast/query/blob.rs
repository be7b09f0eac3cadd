//! The outside of a blob, and the primitives that its payload is made of.

use std::borrow::Cow;

use super::{QueryError, Result};

pub const HEADER_BYTES: usize = 8;
const MURMUR_SEED: u32 = 0x0100_0193;

pub mod type_id {
    pub const NULL: i32 = 0;
    pub const PORTABLE: i32 = -1;
    pub const DATA_SERIALIZABLE: i32 = -2;
    pub const BYTE: i32 = -3;
    pub const BOOLEAN: i32 = -4;
    pub const CHAR: i32 = -5;
    pub const SHORT: i32 = -6;
    pub const INT: i32 = -7;
    pub const LONG: i32 = -8;
    pub const FLOAT: i32 = -9;
    pub const DOUBLE: i32 = -10;
    pub const STRING: i32 = -11;
    pub const STRING_ARRAY: i32 = array_of(STRING);
    pub const UUID: i32 = -21;
    pub const INSTANT: i32 = -25;
    pub const BIG_INTEGER: i32 = -26;
    pub const DECIMAL: i32 = -27;
    pub const OBJECT_ARRAY: i32 = -28;
    pub const HASH_SET: i32 = -37;
    pub const LINKED_HASH_SET: i32 = -39;
    pub const DATE: i32 = -51;
    pub const TIME: i32 = -52;
    pub const DATE_TIME: i32 = -53;
    pub const OFFSET_DATE_TIME: i32 = -54;
    pub const COMPACT: i32 = -55;
    pub const JSON: i32 = -130;

    /// Only the primitives and strings have array types of their own.
    pub const fn array_of(item: i32) -> i32 {
        match item {
            STRING..=BYTE => item - 9,
            _ => OBJECT_ARRAY,
        }
    }

    /// The size of a primitive.
    pub const fn width(id: i32) -> Option<usize> {
        match id {
            BYTE | BOOLEAN => Some(1),
            CHAR | SHORT => Some(2),
            INT | FLOAT => Some(4),
            LONG | DOUBLE => Some(8),
            _ => None,
        }
    }
}

/// What is left to read of a payload.
#[derive(Clone, Copy)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    /// Returns a blob's type and its payload.
    pub fn open(blob: &'a [u8]) -> Result<(i32, Self)> {
        let mut reader = Self::object(blob)?;
        Ok((reader.i32()?, reader))
    }

    pub fn at(bytes: &'a [u8], position: usize) -> Result<Self> {
        let mut reader = Self(bytes);
        reader.take(position)?;
        Ok(reader)
    }

    pub fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        let taken = self.0.split_off(..count);
        taken.ok_or_else(|| QueryError::damaged("ends too early"))
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut array = [0; N];
        array.copy_from_slice(self.take(N)?);
        Ok(array)
    }

    pub fn u8(&mut self) -> Result<u8> {
        self.array().map(u8::from_be_bytes)
    }

    pub fn bool(&mut self) -> Result<bool> {
        Ok(self.u8()? != 0)
    }

    pub fn i32(&mut self) -> Result<i32> {
        self.array().map(i32::from_be_bytes)
    }

    pub fn i64(&mut self) -> Result<i64> {
        self.array().map(i64::from_be_bytes)
    }

    /// A length, a count or a position.
    pub fn size(&mut self) -> Result<usize> {
        let size = self.nullable_size()?;
        size.ok_or_else(|| QueryError::damaged("has a null where none can be"))
    }

    pub fn nullable_size(&mut self) -> Result<Option<usize>> {
        match self.i32()? {
            -1 => Ok(None),
            size @ 0.. => Ok(Some(size as usize)),
            _ => Err(QueryError::damaged("has a negative length")),
        }
    }

    pub fn text(&mut self) -> Result<Cow<'a, str>> {
        let length = self.size()?;
        self.take(length).map(lossy)
    }

    pub fn nullable_text(&mut self) -> Result<Option<Cow<'a, str>>> {
        let length = self.nullable_size()?;
        length
            .map(|length| self.take(length).map(lossy))
            .transpose()
    }

    /// Reads a nested object's type, and its class if it is one of `factory`'s.
    pub fn class_in(&mut self, factory: i32) -> Result<Option<i32>> {
        let known = self.i32()? == type_id::DATA_SERIALIZABLE
            && self.u8()? & 1 == 1
            && self.i32()? == factory;
        known.then(|| self.i32()).transpose()
    }

    /// A blob, seen as the nested object that it ends with.
    pub fn object(blob: &'a [u8]) -> Result<Self> {
        Self::at(blob, HEADER_BYTES - 4)
    }
}

/// Strict validation is the quicker, and nearly always enough.
fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

/// Starts a blob. One nested object completes it.
pub fn start() -> Vec<u8> {
    vec![0; HEADER_BYTES - 4]
}

/// Starts a nested object of one of Hazelcast's own classes.
pub fn write_class(factory: i32, class: i32, out: &mut Vec<u8>) {
    out.extend(type_id::DATA_SERIALIZABLE.to_be_bytes());
    out.push(1);
    out.extend(factory.to_be_bytes());
    out.extend(class.to_be_bytes());
}

pub fn write_size(size: usize, out: &mut Vec<u8>) {
    out.extend((size as i32).to_be_bytes());
}

pub fn write_sized(bytes: &[u8], out: &mut Vec<u8>) {
    write_size(bytes.len(), out);
    out.extend_from_slice(bytes);
}

pub fn string_blob(text: &str) -> Vec<u8> {
    let mut blob = start();
    blob.extend(type_id::STRING.to_be_bytes());
    write_sized(text.as_bytes(), &mut blob);
    blob
}

/// The hash that places a key: the header's if it has one, or else that of the payload.
pub fn partition_hash(blob: &[u8]) -> i32 {
    match blob.first_chunk().copied().map(i32::from_be_bytes) {
        None | Some(0) => {
            let payload = blob.get(HEADER_BYTES..).unwrap_or_default();
            mur3::murmurhash3_x86_32(payload, MURMUR_SEED) as i32
        }
        Some(hash) => hash,
    }
}
