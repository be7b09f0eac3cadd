//! One record of the log.
//!
//! A record's *head* is its header, its key and, unless it is large, its value. One checksum
//! covers the head, and is salted with the record's position: bytes left over in a recycled
//! segment, or written to the wrong place, never pass for a record.

use std::borrow::Cow;
use std::ops::Range;
use std::time::Duration;

use bytes::{Buf, BufMut, BytesMut};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::NUMBER_LIMIT;
use crate::expiry::{Expiry, Timestamp, millis};
use crate::index::Place;
use crate::prefetch::{Prefetch, prefetch};
use crate::value::SMALL_VALUE_BYTES_MAX;

/// The longest key.
pub const KEY_BYTES_MAX: usize = 1 << 20;
/// The longest value.
pub const VALUE_BYTES_MAX: usize = 512 << 20;

pub const HEADER_BYTES: usize = 24;
/// A header with both parts of an expiry and a large value's checksum.
pub const HEADER_BYTES_MAX: usize = HEADER_BYTES + 20;
pub const RECORD_BYTES_MAX: u64 = (HEADER_BYTES_MAX + KEY_BYTES_MAX + VALUE_BYTES_MAX) as u64;
/// A commit mark with the most padding.
pub const MARK_BYTES_MAX: usize = HEADER_BYTES + 8 + 4096;
pub const LOST_BYTES: u64 = (HEADER_BYTES + Target::BYTES + 16) as u64;
pub const PARTITIONS_MAX: u16 = 4096;

/// The processor follows a longer record by itself.
const PREFETCH_BYTES_MAX: u64 = 512;
const CHECKSUM_BYTES: usize = 4;
const VALUE_LENGTH_OFFSET: usize = 12;
const KIND_MASK: u8 = 0x3f;
const HAS_DEADLINE: u8 = 0x40;
const HAS_MAX_IDLE: u8 = 0x80;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Put = 1,
    Delete = 2,
    /// An eviction or an expiry. It holds a [`Target`] for a key, so that removing a cold entry
    /// does not read it.
    Discard = 3,
    /// Empties a map.
    Clear = 4,
    /// Stands in for a live record that was found damaged, so that its key keeps failing.
    /// The key is a [`Target`], and the value the range of the damage.
    Lost = 5,
    /// Ends a batch. The key is the position synced before it, and the value is padding.
    Commit = 6,
    /// Empties one partition of a map.
    ClearPartition = 7,
}

/// Log bytes that records can be read from.
pub trait Source {
    /// The bytes that lie together from `position` on; none if it is out of reach.
    fn chunk(&self, position: u64) -> &[u8];

    fn seed(&self) -> u64;

    /// Starts fetching a record. `base` is the start of the log.
    #[inline]
    fn prefetch(&self, place: Place, base: u64, lines: &mut Prefetch) {
        let record = self.chunk(place.position(base)).as_ptr();
        lines.add_bytes(record, place.bytes().min(PREFETCH_BYTES_MAX) as usize);
    }

    /// Hands over a stretch piece by piece, or returns `None` if some of it is out of reach.
    fn visit(&self, mut position: u64, len: usize, mut each: impl FnMut(&[u8])) -> Option<()> {
        let end = position + len as u64;
        while position < end {
            let chunk = Some(self.chunk(position)).filter(|chunk| !chunk.is_empty())?;
            let chunk = &chunk[..chunk.len().min((end - position) as usize)];
            each(chunk);
            position += chunk.len() as u64;
        }
        Some(())
    }

    #[cold]
    fn gather(&self, position: u64, len: usize) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        self.visit(position, len, |chunk| bytes.extend_from_slice(chunk))?;
        Some(bytes)
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Header {
    pub kind: Kind,
    flags: u8,
    pub map: u16,
    pub partition: u16,
    key_bytes: u32,
    pub value_bytes: u32,
    pub revision: u64,
}

impl Header {
    /// What the bytes at `position` claim to be. Nothing is verified.
    #[inline]
    pub fn read(source: &impl Source, position: u64) -> Option<Self> {
        match source.chunk(position).get(..HEADER_BYTES) {
            Some(bytes) => Self::decode(bytes),
            None => Self::decode(&source.gather(position, HEADER_BYTES)?),
        }
    }

    #[inline]
    fn decode(mut bytes: &[u8]) -> Option<Self> {
        bytes = &bytes[CHECKSUM_BYTES..HEADER_BYTES];
        let first = bytes.get_u32_le();
        let header = Self {
            kind: match first as u8 & KIND_MASK {
                1 => Kind::Put,
                2 => Kind::Delete,
                3 => Kind::Discard,
                4 => Kind::Clear,
                5 => Kind::Lost,
                6 => Kind::Commit,
                7 => Kind::ClearPartition,
                _ => return None,
            },
            flags: first as u8 & !KIND_MASK,
            key_bytes: first >> 8,
            map: bytes.get_u16_le(),
            partition: bytes.get_u16_le(),
            value_bytes: bytes.get_u32_le(),
            revision: bytes.get_u64_le(),
        };
        header.is_plausible().then_some(header)
    }

    #[inline]
    fn is_plausible(&self) -> bool {
        let (key_bytes, value_bytes) = (self.key_bytes as usize, self.value_bytes as usize);
        let fits_kind = match self.kind {
            Kind::Put => key_bytes <= KEY_BYTES_MAX && value_bytes <= VALUE_BYTES_MAX,
            Kind::Delete => key_bytes <= KEY_BYTES_MAX && value_bytes == 0,
            Kind::Discard => key_bytes == Target::BYTES && value_bytes == 0,
            Kind::Clear | Kind::ClearPartition => key_bytes == 0 && value_bytes == 0,
            Kind::Lost => key_bytes == Target::BYTES && value_bytes == 16,
            Kind::Commit => key_bytes == 8 && !self.is_large(),
        };
        fits_kind && self.partition < PARTITIONS_MAX && self.revision < NUMBER_LIMIT
    }

    #[inline]
    pub fn is_large(&self) -> bool {
        self.value_bytes as usize > SMALL_VALUE_BYTES_MAX
    }

    #[inline]
    fn key_offset(&self) -> usize {
        HEADER_BYTES + 8 * self.flags.count_ones() as usize + 4 * usize::from(self.is_large())
    }

    #[inline]
    pub fn value_offset(&self) -> usize {
        self.key_offset() + self.key_bytes as usize
    }

    #[inline]
    pub fn head_bytes(&self) -> usize {
        self.value_offset()
            + if self.is_large() {
                0
            } else {
                self.value_bytes as usize
            }
    }

    #[inline]
    pub fn record_bytes(&self) -> u64 {
        self.value_offset() as u64 + u64::from(self.value_bytes)
    }
}

/// A record whose head has passed its checksum.
#[derive(Debug)]
pub struct Record<'a> {
    pub header: Header,
    pub position: u64,
    pub head: Cow<'a, [u8]>,
}

impl<'a> Record<'a> {
    #[inline]
    pub fn read(source: &'a impl Source, position: u64) -> Option<Self> {
        let record = Self::read_unverified(source, position)?;
        let (mut stored, covered) = record.head.split_at(CHECKSUM_BYTES);
        let expected = crc32fast::hash(covered) ^ salt(source.seed(), position);
        (stored.get_u32_le() == expected || planted!(SkipChecksum)).then_some(record)
    }

    /// Only for a record that has not yet left memory, or was verified a moment ago.
    #[inline(always)]
    pub fn read_unverified(source: &'a impl Source, position: u64) -> Option<Self> {
        let chunk = source.chunk(position);
        // Or the rest would be asked for only once the header had come and given its length.
        [64, 128]
            .into_iter()
            .for_each(|offset| prefetch(chunk.as_ptr().wrapping_add(offset)));
        let header = match chunk.get(..HEADER_BYTES) {
            Some(bytes) => Header::decode(bytes)?,
            None => Header::decode(&source.gather(position, HEADER_BYTES)?)?,
        };
        let head = match chunk.get(..header.head_bytes()) {
            Some(bytes) => Cow::Borrowed(bytes),
            None => Cow::Owned(source.gather(position, header.head_bytes())?),
        };
        Some(Self {
            header,
            position,
            head,
        })
    }

    #[inline]
    pub fn end(&self) -> u64 {
        self.position + self.header.record_bytes()
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        &self.head[self.header.key_offset()..self.header.value_offset()]
    }

    /// Empty if the value is large.
    pub fn small_value(&self) -> &[u8] {
        &self.head[self.header.value_offset()..]
    }

    #[inline]
    pub fn large_checksum(&self) -> Option<u32> {
        let large = self.header.is_large();
        large.then(|| (&self.head[self.header.key_offset() - 4..]).get_u32_le())
    }

    /// Whether a large value passes its checksum too.
    pub fn is_whole(&self, source: &impl Source) -> bool {
        self.large_checksum().is_none_or(|expected| {
            let start = self.position + self.header.value_offset() as u64;
            let mut hasher = crc32fast::Hasher::new();
            let len = self.header.value_bytes as usize;
            let present = source.visit(start, len, |chunk| hasher.update(chunk));
            present.is_some() && hasher.finalize() == expected
        })
    }

    #[inline]
    pub fn expiry(&self) -> Expiry {
        let mut rest = &self.head[HEADER_BYTES..];
        let mut field = |flag| (self.header.flags & flag != 0).then(|| rest.get_u64_le());
        Expiry {
            at: field(HAS_DEADLINE).map(Timestamp),
            max_idle: field(HAS_MAX_IDLE).map(Duration::from_millis),
        }
    }

    /// A hash of all that the head says, except for its map and its partition.
    #[inline]
    pub fn fingerprint(&self) -> u64 {
        let shape = self.header.key_bytes << 8 | u32::from(self.header.flags);
        xxh3_64_with_seed(&self.head[VALUE_LENGTH_OFFSET..], shape.into())
    }

    /// The position that a commit mark says was synced before it.
    pub fn synced_before(&self) -> u64 {
        self.key().get_u64_le()
    }

    /// Where the damage was that a [`Kind::Lost`] record stands in for.
    pub fn lost_range(&self) -> Range<u64> {
        let mut value = self.small_value();
        value.get_u64_le()..value.get_u64_le()
    }

    /// Appends the head as it must read at another position.
    pub fn encode_moved(&self, out: &mut BytesMut, seed: u64, position: u64) {
        let (mut stored, covered) = self.head.split_at(CHECKSUM_BYTES);
        out.put_u32_le(stored.get_u32_le() ^ salt(seed, self.position) ^ salt(seed, position));
        out.extend_from_slice(covered);
    }
}

/// A record to be written.
pub struct Draft<'a> {
    pub kind: Kind,
    pub map: u16,
    pub partition: u16,
    pub revision: u64,
    pub expiry: Expiry,
    pub key: &'a [u8],
    pub body: Body<'a>,
}

pub enum Body<'a> {
    Small(&'a [u8]),
    /// The bytes follow the head, and are not the draft's to write.
    Large {
        bytes: usize,
        checksum: u32,
    },
}

impl<'a> Draft<'a> {
    /// A record with a key and nothing else.
    pub fn bare(kind: Kind, map: u16, partition: u16, revision: u64, key: &'a [u8]) -> Self {
        let (expiry, body) = (Expiry::default(), Body::Small(&[]));
        Self {
            kind,
            map,
            partition,
            revision,
            expiry,
            key,
            body,
        }
    }

    #[inline]
    pub fn header(&self) -> Header {
        let flag = |present: bool, flag| if present { flag } else { 0 };
        Header {
            kind: self.kind,
            flags: flag(self.expiry.at.is_some(), HAS_DEADLINE)
                | flag(self.expiry.max_idle.is_some(), HAS_MAX_IDLE),
            map: self.map,
            partition: self.partition,
            key_bytes: self.key.len() as u32,
            value_bytes: match self.body {
                Body::Small(value) => value.len() as u32,
                Body::Large { bytes, .. } => bytes as u32,
            },
            revision: self.revision,
        }
    }

    /// Appends the head as it must read at `position`.
    #[inline]
    pub fn encode(&self, out: &mut BytesMut, seed: u64, position: u64) {
        let header = self.header();
        assert!(header.is_plausible(), "the record could not be read back");
        assert_eq!(header.is_large(), matches!(self.body, Body::Large { .. }));

        let mut fixed = [0; HEADER_BYTES];
        let mut fields = &mut fixed[CHECKSUM_BYTES..];
        fields.put_u32_le(header.key_bytes << 8 | u32::from(header.flags | header.kind as u8));
        fields.put_u16_le(header.map);
        fields.put_u16_le(header.partition);
        fields.put_u32_le(header.value_bytes);
        fields.put_u64_le(header.revision);

        let start = out.len();
        out.extend_from_slice(&fixed);
        if let Some(at) = self.expiry.at {
            out.put_u64_le(at.0);
        }
        if let Some(max_idle) = self.expiry.max_idle {
            out.put_u64_le(millis(max_idle));
        }
        match self.body {
            Body::Small(value) => {
                out.extend_from_slice(self.key);
                out.extend_from_slice(value);
            }
            Body::Large { checksum, .. } => {
                out.put_u32_le(checksum);
                out.extend_from_slice(self.key);
            }
        }
        let (mut stored, covered) = out[start..].split_at_mut(CHECKSUM_BYTES);
        stored.put_u32_le(crc32fast::hash(covered) ^ salt(seed, position));
    }
}

/// An entry named by its hash and the position of its record.
#[derive(Debug, Clone, Copy)]
pub struct Target {
    pub hash: u32,
    pub position: u64,
}

impl Target {
    pub const BYTES: usize = 12;

    pub fn encode(self) -> [u8; Self::BYTES] {
        let mut bytes = [0; Self::BYTES];
        let mut fields = &mut bytes[..];
        fields.put_u32_le(self.hash);
        fields.put_u64_le(self.position);
        bytes
    }

    pub fn decode(mut key: &[u8]) -> Self {
        Self {
            hash: key.get_u32_le(),
            position: key.get_u64_le(),
        }
    }
}

/// How far the record at `position` says that it reaches. Nothing is verified.
pub fn claimed_end(source: &impl Source, position: u64) -> u64 {
    position
        + Header::read(source, position).map_or(HEADER_BYTES as u64, |header| header.record_bytes())
}

/// How many bytes of `chunk` certainly do not start a record.
pub fn skip_to_candidate(chunk: &[u8]) -> usize {
    let mut kinds = chunk.iter().skip(CHECKSUM_BYTES);
    let found =
        kinds.position(|byte| (1..=Kind::ClearPartition as u8).contains(&(byte & KIND_MASK)));
    found.unwrap_or(chunk.len().saturating_sub(CHECKSUM_BYTES))
}

#[inline]
fn salt(seed: u64, position: u64) -> u32 {
    let product = u128::from(position ^ seed) * 0x9e37_79b9_7f4a_7c15;
    let folded = (product >> 64) as u64 ^ product as u64;
    (folded >> 32) as u32 ^ folded as u32
}
