//! Values on their way in and out. Large ones are never copied or checksummed under a lock.

use std::borrow::Cow;

use bytes::Bytes;

use crate::error::Result;
use crate::log::Span;

/// A value longer than this has a checksum of its own, and travels as a [`LargeValue`].
pub const SMALL_VALUE_BYTES_MAX: usize = 32 << 10;

/// The value of an entry.
#[derive(Debug, Clone)]
pub enum Value<'a> {
    /// Bytes that are ready to use.
    Small(Cow<'a, [u8]>),
    /// Bytes to [load](LargeValue::load) after the store has been let go.
    Large(LargeValue),
}

impl<'a> Value<'a> {
    /// The length in bytes.
    pub fn len(&self) -> usize {
        match self {
            Self::Small(bytes) => bytes.len(),
            Self::Large(large) => large.len(),
        }
    }

    /// Whether the value has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The verified bytes.
    pub fn into_bytes(self) -> Result<Cow<'a, [u8]>> {
        match self {
            Self::Small(bytes) => Ok(bytes),
            Self::Large(large) => Ok(Cow::Owned(large.load()?.into())),
        }
    }

    /// The same value, no longer borrowed.
    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Small(bytes) => Value::Small(Cow::Owned(bytes.into_owned())),
            Self::Large(large) => Value::Large(large),
        }
    }
}

/// Borrows a small value. Copies and checksums a large one.
impl<'a> From<&'a [u8]> for Value<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        if bytes.len() > SMALL_VALUE_BYTES_MAX {
            Bytes::copy_from_slice(bytes).into()
        } else {
            Self::Small(Cow::Borrowed(bytes))
        }
    }
}

/// Checksums a large value without copying it.
impl From<Bytes> for Value<'_> {
    fn from(bytes: Bytes) -> Self {
        if bytes.len() > SMALL_VALUE_BYTES_MAX {
            let checksum = crc32fast::hash(&bytes);
            Self::Large(LargeValue {
                span: Span::of(bytes),
                checksum,
                record_position: 0,
            })
        } else {
            Self::Small(Cow::Owned(bytes.into()))
        }
    }
}

/// A large value that stays readable whatever happens to its entry.
#[derive(Debug, Clone)]
pub struct LargeValue {
    pub(crate) span: Span,
    pub(crate) checksum: u32,
    /// Zero, where no record lies, unless the value was read from a store.
    pub(crate) record_position: u64,
}

#[expect(clippy::len_without_is_empty, reason = "a large value is never empty")]
impl LargeValue {
    /// The length in bytes.
    pub fn len(&self) -> usize {
        self.span.len()
    }

    /// Where the value lies.
    pub fn span(&self) -> &Span {
        &self.span
    }

    /// Reads the value and verifies it. This may wait for the disk.
    pub fn load(&self) -> Result<Bytes> {
        self.verify()?;
        Ok(self.span.to_bytes())
    }

    /// Verifies the value without copying it. This may wait for the disk.
    pub fn verify(&self) -> Result<()> {
        if !self.span.is_resident() {
            self.span.load()?;
        }
        let mut hasher = crc32fast::Hasher::new();
        self.span.chunks().for_each(|chunk| hasher.update(chunk));
        if hasher.finalize() != self.checksum {
            return Err(self.span.damage("a value fails its checksum").into());
        }
        Ok(())
    }
}
