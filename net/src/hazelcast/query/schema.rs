//! The schema of a Compact type: its fields, where each one lies, and the id that values carry.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::blob::type_id;
use super::scalar::order_texts;
use super::{QueryError, Result, quoted};

/// Both the polynomial and the first value of the Rabin fingerprint.
const RABIN: u64 = 0xc15d_213a_a4d7_a795;

pub type Schemas = BTreeMap<i64, Schema>;

#[derive(Clone, Debug, PartialEq)]
pub struct Schema {
    id: i64,
    type_name: String,
    /// In Java's order of their names.
    fields: Vec<Field>,
    pub(super) fixed_bytes: usize,
    pub(super) variable_fields: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Field {
    name: String,
    kind_id: i32,
    pub kind: Kind,
    /// The offset of a fixed-size field in bits, or else its place in the table of offsets.
    pub place: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Kind {
    /// The type id of the field, or of its items.
    pub item: i32,
    /// Set for a primitive that cannot be null, which is stored without an offset.
    pub item_bits: Option<usize>,
    pub is_array: bool,
}

impl Schema {
    /// Takes each field's name and kind, in any order.
    pub fn new(type_name: &str, fields: Vec<(String, i32)>) -> Result<Self> {
        let refuse = |name: &str, fault: &str| {
            QueryError::Argument(format!(
                "the field {} of the Compact type {} {fault}; correct its serializer",
                quoted(name),
                quoted(type_name)
            ))
        };
        let describe = |(name, kind_id): (String, i32)| match Kind::new(kind_id) {
            Some(kind) => Ok(Field {
                name,
                kind_id,
                kind,
                place: 0,
            }),
            None => Err(refuse(&name, &format!("has the unknown kind {kind_id}"))),
        };
        let mut fields = fields
            .into_iter()
            .map(describe)
            .collect::<Result<Vec<_>>>()?;
        fields.sort_by(|a, b| order_texts(&a.name, &b.name));
        if let Some(pair) = fields.windows(2).find(|pair| pair[0].name == pair[1].name) {
            return Err(refuse(&pair[0].name, "is there twice"));
        }

        let mut widest_first: Vec<_> = fields.iter_mut().collect();
        widest_first.sort_by_key(|field| Reverse(field.kind.fixed_bits()));
        let (mut fixed_bits, mut variable_fields) = (0, 0);
        for field in widest_first {
            let (next, step) = match field.kind.fixed_bits() {
                Some(bits) => (&mut fixed_bits, bits),
                None => (&mut variable_fields, 1),
            };
            field.place = *next;
            *next += step;
        }
        Ok(Self {
            id: fingerprint(type_name, &fields),
            type_name: type_name.into(),
            fields,
            fixed_bytes: fixed_bits.div_ceil(8),
            variable_fields,
        })
    }

    pub fn id(&self) -> i64 {
        self.id
    }

    pub fn type_name(&self) -> &str {
        &self.type_name
    }

    pub fn fields(&self) -> impl ExactSizeIterator<Item = (&str, i32)> {
        self.fields
            .iter()
            .map(|field| (&*field.name, field.kind_id))
    }

    pub(super) fn field(&self, name: &str) -> Option<&Field> {
        let found = self
            .fields
            .binary_search_by(|field| order_texts(&field.name, name));
        found.ok().map(|index| &self.fields[index])
    }
}

impl Kind {
    /// Each even id is an array of the kind before it.
    fn new(id: i32) -> Option<Self> {
        let is_array = id % 2 == 0;
        let single = id.checked_sub(is_array.into())?;
        let item = match single {
            1 | 33 => type_id::BOOLEAN,
            3 | 35 => type_id::BYTE,
            7 | 37 => type_id::SHORT,
            9 | 39 => type_id::INT,
            11 | 41 => type_id::LONG,
            13 | 43 => type_id::FLOAT,
            15 | 45 => type_id::DOUBLE,
            17 => type_id::STRING,
            19 => type_id::DECIMAL,
            21 => type_id::TIME,
            23 => type_id::DATE,
            25 => type_id::DATE_TIME,
            27 => type_id::OFFSET_DATE_TIME,
            29 => type_id::COMPACT,
            _ => return None,
        };
        let item_bits = match single {
            1 => Some(1),
            3..=15 => type_id::width(item).map(|bytes| bytes * 8),
            _ => None,
        };
        Some(Self {
            item,
            item_bits,
            is_array,
        })
    }

    pub fn fixed_bits(self) -> Option<usize> {
        self.item_bits.filter(|_| !self.is_array)
    }
}

fn fingerprint(type_name: &str, fields: &[Field]) -> i64 {
    let feed = |print: u64, bytes: &[u8]| {
        bytes.iter().fold(print, |print, &byte| {
            (0..8).fold(print ^ u64::from(byte), |print, _| {
                (print >> 1) ^ (RABIN * (print & 1))
            })
        })
    };
    let number = |print, number: i32| feed(print, &number.to_le_bytes());
    let text = |print, text: &str| feed(number(print, text.len() as i32), text.as_bytes());
    let head = number(text(RABIN, type_name), fields.len() as i32);
    let add_field = |print, field: &Field| number(text(print, &field.name), field.kind_id);
    fields.iter().fold(head, add_field) as i64
}
