//! Hazelcast's messages as bytes. A message is a run of frames. Its fields of fixed size share the
//! first, and the others follow in frames of their own.
//!
//! So a message is described once, where it is served, as a tuple of its fields' types.

mod decoder;
mod read;
mod write;

use std::fmt;

pub use decoder::{Decoder, Message, Unreadable};
pub use read::{Data, Present, Read, Reader};
pub use write::{List, Null, Write};

use self::write::Writer;
use super::fault::Fault;

const FRAME_HEADER_BYTES: usize = 6;
/// A message's type, correlation id and partition.
const REQUEST_HEAD_BYTES: usize = 16;

const FIRST_FRAGMENT: u16 = 1 << 15;
const LAST_FRAGMENT: u16 = 1 << 14;
const WHOLE: u16 = FIRST_FRAGMENT | LAST_FRAGMENT;
const FINAL: u16 = 1 << 13;
const BEGIN: u16 = 1 << 12;
const END: u16 = 1 << 11;
const NULL: u16 = 1 << 10;
const EVENT: u16 = 1 << 9;

/// A service's number, and then the method's.
pub type Method = u16;

#[derive(Clone)]
pub struct Request<'a> {
    pub call: Call,
    /// The client's choice. Keys are placed by their own hash instead.
    pub partition: i32,
    pub fields: Reader<'a>,
    /// All of it, for serving it later.
    pub bytes: &'a [u8],
}

/// What ties a reply, or an event, to its request.
#[derive(Debug, Clone, Copy)]
pub struct Call {
    pub method: Method,
    correlation: i64,
}

/// In the order of the wire: the high half and the low one, each little-endian.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Uuid(pub [u8; 16]);

/// Fields that travel as one, with a frame of their own for those of fixed size.
pub struct Struct<T>(pub T);

/// Items of fixed size, in one frame.
pub struct Packed<T>(pub Vec<T>);

#[derive(Clone, Copy)]
struct Frame<'a> {
    flags: u16,
    content: &'a [u8],
}

impl<'a> Request<'a> {
    /// Takes a message that a [`Decoder`] has given.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        let mut fields = Reader::of_message(bytes);
        let head = fields.read::<(i32, i64, i32)>();
        let (kind, correlation, partition) = head.expect("fixed fields can always be read");
        let method = (kind >> 8) as Method;
        Self {
            call: Call {
                method,
                correlation,
            },
            partition,
            fields,
            bytes,
        }
    }
}

impl Call {
    pub fn service(self) -> u8 {
        self.method.to_be_bytes()[0]
    }

    #[inline]
    pub fn reply(self, out: &mut Vec<u8>, fields: impl Write) {
        self.begin_reply(out, self.type_of(1), &fields).finish();
    }

    /// A reply of one blob, whose `bytes` the caller adds.
    #[inline]
    pub fn reply_before_blob(self, out: &mut Vec<u8>, bytes: usize) {
        (self.begin_reply(out, self.type_of(1), &())).frame_header(FINAL, bytes);
    }

    /// `number` counts a method's kinds of event from zero.
    pub fn event(self, out: &mut Vec<u8>, number: u8, partition: i32, fields: impl Write) {
        let head = (self.type_of(2 + number), self.correlation, partition);
        Writer::new(out)
            .fields(WHOLE | EVENT, &(head, fields))
            .finish();
    }

    #[cold]
    pub fn fail(self, out: &mut Vec<u8>, fault: &Fault) {
        let error = (
            fault.code as i32,
            "Larder",
            &*fault.message,
            List::default(),
        );
        self.begin_reply(out, 0, &vec![Struct(error)]).finish();
    }

    #[inline]
    fn begin_reply<'o>(self, out: &'o mut Vec<u8>, kind: i32, fields: &impl Write) -> Writer<'o> {
        // A reply comes after replication, so there is no backup for the client to wait for.
        let backups_awaited = 0_u8;
        Writer::new(out).fields(WHOLE, &((kind, self.correlation, backups_awaited), fields))
    }

    #[inline]
    fn type_of(self, number: u8) -> i32 {
        i32::from(self.method) << 8 | i32::from(number)
    }
}

impl Uuid {
    pub fn from_halves(high: u64, low: u64) -> Self {
        Self((u128::from(low) << 64 | u128::from(high)).to_le_bytes())
    }
}

impl fmt::Display for Uuid {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = format!("{:032x}", u128::from_le_bytes(self.0).rotate_left(64));
        let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]);
        out.write_str(&groups.join("-"))
    }
}

impl<'a> Frame<'a> {
    /// The length that the first frame claims, header included, and its flags.
    #[inline]
    fn header(bytes: &[u8]) -> Option<(usize, u16)> {
        let &[a, b, c, d, low, high] = bytes.first_chunk()?;
        let length = u32::from_le_bytes([a, b, c, d]) as usize;
        Some((length, u16::from_le_bytes([low, high])))
    }

    #[inline]
    fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let (length, flags) = Self::header(bytes)?;
        let content = bytes.split_off(..length)?.get(FRAME_HEADER_BYTES..)?;
        Some(Self { flags, content })
    }

    #[inline]
    fn has(self, flag: u16) -> bool {
        self.flags & flag != 0
    }
}
