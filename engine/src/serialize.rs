//! Keys and values as bytes, for the `serde` feature. Deserializing borrows from its input.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::format::record::PARTITIONS_MAX;
use crate::value::{LargeValue, Value};

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Small(bytes) => serializer.serialize_bytes(bytes),
            Self::Large(large) => large.serialize(serializer),
        }
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Value<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&[u8]>::deserialize(deserializer).map(Self::from)
    }
}

/// [Loads](LargeValue::load) the value, so this may wait for the disk, or find damage.
impl Serialize for LargeValue {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.load().map_err(ser::Error::custom)?)
    }
}

impl<'de> Deserialize<'de> for LargeValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Large(large) => Ok(large),
            Value::Small(bytes) => Err(de::Error::invalid_length(bytes.len(), &"a large value")),
        }
    }
}

pub fn as_bytes<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

pub fn partition<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u16, D::Error> {
    match u16::deserialize(deserializer)? {
        partition @ ..PARTITIONS_MAX => Ok(partition),
        _ => Err(de::Error::custom("no map has so many partitions")),
    }
}
