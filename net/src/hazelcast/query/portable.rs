//! Reads single fields out of a Portable value, which carries its own field names.
//!
//! A record is its version, the position of its end, a count of fields, and the position of each
//! field and of its raw data. All positions count from the start of the blob.

use super::blob::{HEADER_BYTES, Reader, type_id};
use super::scalar::Scalar;
use super::value::{self, Value};
use super::{DEPTH_MAX, QueryError, Result};

/// The factory's id and the class's.
type Class = [u8; 8];

pub struct Record<'a> {
    span: Span<'a>,
    class: Class,
    fields: usize,
}

pub struct Array<'a> {
    /// Starts at the items, or at the table of their positions.
    span: Span<'a>,
    item: i32,
    class: Class,
    len: usize,
}

/// A part of a blob. Whatever it points to must lie inside it, which rules out cycles.
#[derive(Clone, Copy)]
struct Span<'a> {
    /// The blob, as far as the end of this part.
    blob: &'a [u8],
    start: usize,
}

/// Where in a record the position of its end is, and where those of its fields begin.
const END_AT: usize = 4;
const FIELDS_AT: usize = 12;

impl<'a> Record<'a> {
    pub fn of(blob: &'a [u8]) -> Result<Self> {
        let span = Span {
            blob,
            start: HEADER_BYTES,
        };
        let mut reader = span.reader(0)?;
        Self::new(reader.array()?, span.rest(reader))
    }

    fn new(class: Class, span: Span<'a>) -> Result<Self> {
        let mut reader = span.reader(END_AT)?;
        let span = span.part(span.start, reader.size()?)?;
        Ok(Self {
            span,
            class,
            fields: reader.size()?,
        })
    }

    pub fn field(&self, name: &str) -> Result<Option<Value<'a>>> {
        for index in 0..self.fields {
            let (found, reader) = self.named(index)?;
            if found == name.as_bytes() {
                return self.value(reader).map(Some);
            }
        }
        Ok(None)
    }

    /// A field's name, and what follows it.
    fn named(&self, index: usize) -> Result<(&'a [u8], Reader<'a>)> {
        let position = self.span.reader(FIELDS_AT + 4 * index)?.size()?;
        let mut reader = self.span.part(position, self.span.blob.len())?.reader(0)?;
        let length = u16::from_be_bytes(reader.array()?);
        Ok((reader.take(length.into())?, reader))
    }

    fn value(&self, mut reader: Reader<'a>) -> Result<Value<'a>> {
        let (item, is_array) = field_type(reader.u8()?)?;
        let len = match (is_array, item) {
            (true, _) => reader.nullable_size()?,
            (false, type_id::STRING..=type_id::BYTE) => Some(1),
            (false, _) => (!reader.bool()?).then_some(1),
        };
        let Some(len) = len else {
            return Ok(Value::Null);
        };
        let class = match item {
            type_id::PORTABLE => reader.array()?,
            _ => Class::default(),
        };
        let span = self.span.rest(reader);
        if !is_array {
            return single(item, class, span);
        }
        reader.take(len.saturating_mul(type_id::width(item).unwrap_or(4)))?;
        Ok(Value::Array(value::Array::Portable(Array {
            span,
            item,
            class,
            len,
        })))
    }

    /// Appends a copy to the blob in `out`, with its positions corrected.
    pub fn write(&self, out: &mut Vec<u8>) -> Result<()> {
        out.extend(self.class);
        let (from, to) = (self.span.start, out.len());
        out.extend_from_slice(&self.span.blob[from..]);
        let copy = &mut out[to..];
        // Fields that shared bytes could be visited without end.
        let mut budget = copy.len() / 4;
        self.each_position(0, &mut |at| {
            budget = budget.checked_sub(1).ok_or_else(astray)?;
            let position = Reader::at(self.span.blob, at)?.i32()?;
            let moved = position.wrapping_add(to as i32).wrapping_sub(from as i32);
            copy[at - from..][..4].copy_from_slice(&moved.to_be_bytes());
            Ok(())
        })
    }

    /// Reports every place in the blob that holds a position.
    fn each_position(&self, depth: usize, each: &mut dyn FnMut(usize) -> Result<()>) -> Result<()> {
        if depth > DEPTH_MAX {
            return Err(QueryError::past_limit(
                "a Portable value",
                DEPTH_MAX,
                "levels",
            ));
        }
        each(self.span.start + END_AT)?;
        for index in 0..=self.fields {
            let at = FIELDS_AT + 4 * index;
            // The last is that of the raw data, which is zero if there is none.
            if self.span.reader(at)?.i32()? != 0 {
                each(self.span.start + at)?;
            }
        }
        for index in 0..self.fields {
            let (_, reader) = self.named(index)?;
            match field_type({ reader }.u8()?)? {
                (type_id::STRING..=type_id::BYTE, _) => continue,
                (item, false) if item != type_id::PORTABLE => continue,
                _ => {}
            }
            match self.value(reader)? {
                Value::Portable(record) => record.each_position(depth + 1, each)?,
                Value::Array(value::Array::Portable(array)) => array.each_position(depth, each)?,
                _ => {}
            }
        }
        Ok(())
    }
}

impl<'a> Array<'a> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn type_id(&self) -> i32 {
        type_id::array_of(self.item)
    }

    pub fn get(&self, index: usize) -> Result<Value<'a>> {
        if let Some(width) = type_id::width(self.item) {
            return Value::read(self.item, self.span.reader(index * width)?);
        }
        if self.item == type_id::STRING {
            return self.items().nth(index).unwrap_or(Ok(Value::Null));
        }
        let mut positions = self.span.reader(4 * index)?;
        let start = positions.size()?;
        let end = match index + 1 < self.len {
            true => positions.size()?,
            false => self.span.blob.len(),
        };
        single(self.item, self.class, self.span.part(start, end)?)
    }

    /// Strings have no table of positions, so each is found from the one before.
    pub fn items(&self) -> impl Iterator<Item = Result<Value<'a>>> {
        let mut strings = Reader(&self.span.blob[self.span.start..]);
        (0..self.len).map(move |index| match self.item {
            type_id::STRING => string(&mut strings),
            _ => self.get(index),
        })
    }

    fn each_position(&self, depth: usize, each: &mut dyn FnMut(usize) -> Result<()>) -> Result<()> {
        for index in 0..self.len {
            each(self.span.start + 4 * index)?;
            if self.item == type_id::PORTABLE
                && let Value::Portable(record) = self.get(index)?
            {
                record.each_position(depth + 1, each)?;
            }
        }
        Ok(())
    }
}

impl<'a> Span<'a> {
    fn reader(self, offset: usize) -> Result<Reader<'a>> {
        Reader::at(self.blob, self.start + offset)
    }

    /// What one of this span's readers has left.
    fn rest(self, reader: Reader) -> Self {
        let start = self.blob.len() - reader.0.len();
        Self { start, ..self }
    }

    fn part(self, start: usize, end: usize) -> Result<Self> {
        let blob = self
            .blob
            .get(..end)
            .filter(|_| (self.start..=end).contains(&start));
        Ok(Self {
            blob: blob.ok_or_else(astray)?,
            start,
        })
    }
}

fn astray() -> QueryError {
    QueryError::damaged("has a Portable field out of its place")
}

fn single(item: i32, class: Class, span: Span<'_>) -> Result<Value<'_>> {
    let mut reader = span.reader(0)?;
    match item {
        type_id::PORTABLE => Record::new(class, span).map(Value::Portable),
        type_id::STRING => string(&mut reader),
        type_id::DATE | type_id::DATE_TIME | type_id::OFFSET_DATE_TIME => {
            let year = i16::from_be_bytes(reader.array()?);
            Scalar::read_dated(item, year.into(), &mut reader).map(Value::Scalar)
        }
        _ => Value::read(item, reader),
    }
}

fn string<'a>(reader: &mut Reader<'a>) -> Result<Value<'a>> {
    let text = reader.nullable_text()?;
    Ok(text.map_or(Value::Null, |text| Value::Scalar(Scalar::Text(text))))
}

/// The type id of a field or of its items, and whether it is an array.
fn field_type(code: u8) -> Result<(i32, bool)> {
    use type_id::*;
    const OLDER: [i32; 10] = [
        PORTABLE, BYTE, BOOLEAN, CHAR, SHORT, INT, LONG, FLOAT, DOUBLE, STRING,
    ];
    const NEWER: [i32; 5] = [DECIMAL, TIME, DATE, DATE_TIME, OFFSET_DATE_TIME];
    match usize::from(code) {
        code @ ..20 => Ok((OLDER[code % 10], code >= 10)),
        code @ 20..30 => Ok((NEWER[(code - 20) / 2], code % 2 == 1)),
        _ => Err(QueryError::damaged(
            "has a Portable field of an unknown type",
        )),
    }
}
