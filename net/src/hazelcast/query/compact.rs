//! Reads single fields out of a Compact value.

use super::blob::{Reader, type_id};
use super::scalar::Scalar;
use super::schema::{Kind, Schema, Schemas};
use super::value::{self, Value};
use super::{QueryError, Result};

pub struct Record<'a> {
    bytes: &'a [u8],
    table: Table<'a>,
    schema: &'a Schema,
    schemas: &'a Schemas,
}

pub struct Array<'a> {
    kind: Kind,
    len: usize,
    table: Table<'a>,
    schemas: &'a Schemas,
}

/// Data, and the offsets of its variable-size parts.
struct Table<'a> {
    data: &'a [u8],
    offsets: &'a [u8],
}

impl<'a> Record<'a> {
    /// `payload` starts with the schema's id, and may go on past the record.
    pub fn new(payload: &'a [u8], schemas: &'a Schemas) -> Result<Self> {
        let mut reader = Reader(payload);
        let id = reader.i64()?;
        let schema = schemas.get(&id).ok_or(QueryError::UnknownSchema(id))?;
        let data_bytes = match schema.variable_fields {
            0 => schema.fixed_bytes,
            _ => reader.size()?,
        };
        let table = Table::read(&mut reader, data_bytes, schema.variable_fields)?;
        let bytes = &payload[..payload.len() - reader.0.len()];
        Ok(Self {
            bytes,
            table,
            schema,
            schemas,
        })
    }

    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    pub fn field(&self, name: &str) -> Result<Option<Value<'a>>> {
        let Some(field) = self.schema.field(name) else {
            return Ok(None);
        };
        let kind = field.kind;
        if kind.fixed_bits().is_some() {
            return self.table.fixed(kind, field.place).map(Some);
        }
        let Some(offset) = self.table.offset(field.place)? else {
            return Ok(Some(Value::Null));
        };
        let reader = Reader::at(self.table.data, offset)?;
        Ok(Some(match kind.is_array {
            true => Value::Array(value::Array::Compact(Array::new(
                kind,
                reader,
                self.schemas,
            )?)),
            false => variable(kind, reader, self.schemas)?,
        }))
    }
}

impl<'a> Array<'a> {
    fn new(kind: Kind, mut reader: Reader<'a>, schemas: &'a Schemas) -> Result<Self> {
        let first = reader.size()?;
        let (len, table) = match kind.item_bits {
            Some(bits) => (
                first,
                Table::read(&mut reader, first.saturating_mul(bits).div_ceil(8), 0)?,
            ),
            None => {
                let len = reader.size()?;
                (len, Table::read(&mut reader, first, len)?)
            }
        };
        Ok(Self {
            kind,
            len,
            table,
            schemas,
        })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Java holds nullable primitives in an array of objects.
    pub fn type_id(&self) -> i32 {
        match self.kind.item_bits.is_some() || self.kind.item == type_id::STRING {
            true => type_id::array_of(self.kind.item),
            false => type_id::OBJECT_ARRAY,
        }
    }

    pub fn get(&self, index: usize) -> Result<Value<'a>> {
        if let Some(bits) = self.kind.item_bits {
            return self.table.fixed(self.kind, index * bits);
        }
        let Some(start) = self.table.offset(index)? else {
            return Ok(Value::Null);
        };
        // An item ends where the next begins. If items could share bytes, a small value could
        // take for ever to walk.
        let next = (index + 1..self.len).find_map(|next| self.table.offset(next).transpose());
        let end = next.transpose()?.unwrap_or(self.table.data.len());
        let item = Reader::at(Reader(self.table.data).take(end)?, start)?;
        variable(self.kind, item, self.schemas)
    }
}

impl<'a> Table<'a> {
    fn read(reader: &mut Reader<'a>, data_bytes: usize, parts: usize) -> Result<Self> {
        let data = reader.take(data_bytes)?;
        let offsets = reader.take(parts.saturating_mul(offset_bytes(data)))?;
        Ok(Self { data, offsets })
    }

    /// `None` is null.
    fn offset(&self, index: usize) -> Result<Option<usize>> {
        let width = offset_bytes(self.data);
        let bytes = Reader::at(self.offsets, index * width)?.take(width)?;
        let offset = bytes
            .iter()
            .fold(0, |offset, &byte| offset << 8 | usize::from(byte));
        Ok(bytes.iter().any(|&byte| byte != u8::MAX).then_some(offset))
    }

    fn fixed(&self, kind: Kind, bit: usize) -> Result<Value<'a>> {
        let mut reader = Reader::at(self.data, bit / 8)?;
        match kind.item {
            type_id::BOOLEAN => Ok(Value::Scalar(Scalar::Boolean(
                reader.u8()? >> (bit % 8) & 1 == 1,
            ))),
            id => Value::read(id, reader),
        }
    }
}

fn offset_bytes(data: &[u8]) -> usize {
    match data.len() {
        ..0xff => 1,
        0xff..0xffff => 2,
        _ => 4,
    }
}

fn variable<'a>(kind: Kind, reader: Reader<'a>, schemas: &'a Schemas) -> Result<Value<'a>> {
    match kind.item {
        type_id::COMPACT => Record::new(reader.0, schemas).map(Value::Compact),
        id => Value::read(id, reader),
    }
}
