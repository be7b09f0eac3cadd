//! Reading a request's fields. Later versions only append, so a field that is missing at the end
//! is zero or null, and one too many is ignored. Nesting goes no deeper than the types asked for.

use super::{BEGIN, END, Frame, NULL, Packed, Struct, Uuid};
use crate::hazelcast::fault::{Code, Fault};

/// Clients cut `putAll` and `getAll` into a list for each partition.
const LIST_ITEMS_MAX: usize = 100_000;
/// A partition hash and a type id.
const DATA_HEADER_BYTES: usize = 8;

/// The fields that are yet to be read. Those of fixed size and the others each keep their order,
/// and are independent.
#[derive(Clone)]
pub struct Reader<'a> {
    fixed: &'a [u8],
    frames: &'a [u8],
}

pub trait Read<'a>: Sized {
    const HAS_FIXED: bool = false;

    fn read(reader: &mut Reader<'a>) -> Result<Self, Fault>;
}

/// A serialized object, with its header.
#[derive(Debug, Clone, Copy)]
pub struct Data<'a>(pub &'a [u8]);

/// Any field that is not of fixed size, passed over: whether it is neither null nor an empty list.
pub struct Present(pub bool);

impl<'a> Data<'a> {
    #[inline]
    pub fn of(blob: &'a [u8]) -> Option<Self> {
        (blob.len() >= DATA_HEADER_BYTES).then_some(Self(blob))
    }
}

impl<'a> Reader<'a> {
    #[inline]
    pub(super) fn of_message(mut frames: &'a [u8]) -> Self {
        let fixed = Frame::take(&mut frames).map_or(&[][..], |first| first.content);
        Self { fixed, frames }
    }

    #[inline]
    pub fn read<T: Read<'a>>(&mut self) -> Result<T, Fault> {
        T::read(self)
    }

    #[inline]
    fn fixed<const BYTES: usize>(&mut self) -> [u8; BYTES] {
        let (field, rest) = self.fixed.split_first_chunk().unwrap_or((&[0; BYTES], &[]));
        self.fixed = rest;
        *field
    }

    /// The next frame, if it has exactly this part in the structure.
    #[inline]
    fn frame(&mut self, part: u16) -> Result<Frame<'a>, Fault> {
        let frame = Frame::take(&mut self.frames);
        let frame = frame.filter(|frame| frame.flags & (BEGIN | END | NULL) == part);
        frame.ok_or_else(|| malformed("a field is missing, or of the wrong kind"))
    }

    fn is_at(&self, flag: u16) -> bool {
        Frame::header(self.frames).is_some_and(|(_, flags)| flags & flag != 0)
    }

    fn is_at_end(&self) -> bool {
        self.frames.is_empty() || self.is_at(END)
    }

    /// Passes the end of the struct or list that it is in.
    fn leave(&mut self) -> Result<(), Fault> {
        let mut depth = 1_usize;
        while depth > 0 {
            let frame = Frame::take(&mut self.frames);
            let frame = frame.ok_or_else(|| malformed("a list or a struct has no end"))?;
            depth = depth + usize::from(frame.has(BEGIN)) - usize::from(frame.has(END));
        }
        Ok(())
    }
}

#[cold]
fn malformed(problem: &str) -> Fault {
    let message = format!("the request is malformed: {problem}; use a stock Hazelcast client");
    Fault::new(Code::IllegalArgument, message)
}

fn check_length(items: usize) -> Result<(), Fault> {
    if items > LIST_ITEMS_MAX {
        let message = format!("a list has over {LIST_ITEMS_MAX} items; send fewer at once");
        return Err(Fault::new(Code::IllegalArgument, message));
    }
    Ok(())
}

macro_rules! read_fixed {
    ($($type:ty: $bytes:pat => $value:expr;)*) => {$(
        impl Read<'_> for $type {
            const HAS_FIXED: bool = true;

            #[inline]
            fn read(reader: &mut Reader) -> Result<Self, Fault> {
                let $bytes = reader.fixed();
                Ok($value)
            }
        }
    )*};
}

read_fixed! {
    u8: [byte] => byte;
    bool: [byte] => byte != 0;
    i32: bytes => i32::from_le_bytes(bytes);
    i64: bytes => i64::from_le_bytes(bytes);
}

impl Read<'_> for Uuid {
    const HAS_FIXED: bool = true;

    fn read(reader: &mut Reader) -> Result<Self, Fault> {
        let [_is_null, bytes @ ..] = reader.fixed::<17>();
        Ok(Self(bytes))
    }
}

impl<'a> Read<'a> for &'a [u8] {
    #[inline]
    fn read(reader: &mut Reader<'a>) -> Result<Self, Fault> {
        Ok(reader.frame(0)?.content)
    }
}

impl<'a> Read<'a> for &'a str {
    fn read(reader: &mut Reader<'a>) -> Result<Self, Fault> {
        str::from_utf8(reader.read()?).map_err(|_| malformed("a string is not UTF-8"))
    }
}

impl<'a> Read<'a> for Data<'a> {
    #[inline]
    fn read(reader: &mut Reader<'a>) -> Result<Self, Fault> {
        Self::of(reader.read()?).ok_or_else(|| malformed("an object is shorter than its header"))
    }
}

impl Read<'_> for Present {
    fn read(reader: &mut Reader) -> Result<Self, Fault> {
        if !reader.is_at(BEGIN) {
            return Ok(Self(reader.read::<Option<&[u8]>>()?.is_some()));
        }
        reader.frame(BEGIN)?;
        let is_empty = reader.is_at_end();
        reader.leave()?;
        Ok(Self(!is_empty))
    }
}

impl<'a, T: Read<'a>> Read<'a> for Option<T> {
    fn read(reader: &mut Reader<'a>) -> Result<Self, Fault> {
        if reader.is_at_end() {
            Ok(None)
        } else if reader.is_at(NULL) {
            reader.frame(NULL).map(|_| None)
        } else {
            reader.read().map(Some)
        }
    }
}

impl<'a, T: Read<'a>> Read<'a> for Vec<T> {
    fn read(reader: &mut Reader<'a>) -> Result<Self, Fault> {
        reader.frame(BEGIN)?;
        let mut items = Vec::new();
        while !reader.is_at_end() {
            items.push(reader.read()?);
            check_length(items.len())?;
        }
        reader.leave()?;
        Ok(items)
    }
}

impl<'a, T: Read<'a>> Read<'a> for Packed<T> {
    fn read(reader: &mut Reader<'a>) -> Result<Self, Fault> {
        let (fixed, frames) = (reader.read()?, &[][..]);
        let (mut inner, mut items) = (Reader { fixed, frames }, Vec::new());
        while !inner.fixed.is_empty() {
            items.push(inner.read()?);
            check_length(items.len())?;
        }
        Ok(Self(items))
    }
}

impl<'a, T: Read<'a>> Read<'a> for Struct<T> {
    fn read(reader: &mut Reader<'a>) -> Result<Self, Fault> {
        reader.frame(BEGIN)?;
        let fixed = if T::HAS_FIXED {
            reader.read()?
        } else {
            &[][..]
        };
        let outer = std::mem::replace(&mut reader.fixed, fixed);
        let fields = reader.read()?;
        reader.fixed = outer;
        reader.leave()?;
        Ok(Self(fields))
    }
}

macro_rules! read_tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<'a, $first: Read<'a>, $($rest: Read<'a>),*> Read<'a> for ($first, $($rest),*) {
            const HAS_FIXED: bool = $first::HAS_FIXED $(|| $rest::HAS_FIXED)*;

            #[inline]
            fn read(reader: &mut Reader<'a>) -> Result<Self, Fault> {
                Ok((reader.read::<$first>()?, $(reader.read::<$rest>()?),*))
            }
        }
        read_tuples!($($rest)*);
    };
}

read_tuples!(A B C D E F G H);
