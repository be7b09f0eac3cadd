//! Hazelcast's built-in projections: of one attribute, of several, and of the whole entry.

use super::attribute::{Attribute, View};
use super::blob::{self, Reader, type_id};
use super::value::Value;
use super::{Entry, QueryError, Result};

const FACTORY: i32 = -30;
const MAP_FACTORY: i32 = -4;
const MAP_ENTRY: i32 = 120;

/// A row can repeat a large value many times.
const ATTRIBUTES_MAX: usize = 1024;
const ROW_BYTES_MAX: usize = 256 << 20;

pub struct Projection(Shape);

enum Shape {
    Single(Attribute),
    Row(Vec<Attribute>),
    Identity,
}

impl Projection {
    pub fn parse(blob: &[u8]) -> Result<Self> {
        let mut reader = Reader::object(blob)?;
        Ok(Self(match reader.class_in(FACTORY)? {
            Some(0) => Shape::Single(attribute(&mut reader)?),
            Some(1) => {
                let count = reader.size()?;
                if count > ATTRIBUTES_MAX {
                    return Err(QueryError::past_limit(
                        "a projection",
                        ATTRIBUTES_MAX,
                        "attributes",
                    ));
                }
                Shape::Row(
                    (0..count)
                        .map(|_| attribute(&mut reader))
                        .collect::<Result<_>>()?,
                )
            }
            Some(2) => Shape::Identity,
            _ => {
                return Err(QueryError::needs_jvm(
                    "a custom projection",
                    "use singleAttribute or multiAttribute, or transform on the client",
                ));
            }
        }))
    }

    /// The result as a blob, or `None` for null.
    pub fn project(&self, entry: &Entry) -> Result<Option<Vec<u8>>> {
        let view = View::new(entry);
        let mut out = blob::start();
        let append = |attribute: &Attribute, out: &mut Vec<u8>| {
            attribute.visit(&view, &mut |value| {
                value.write(out)?;
                Ok(!matches!(value, Value::Null | Value::Missing))
            })
        };
        match &self.0 {
            Shape::Identity => entry_blob(entry).map(Some),
            Shape::Single(attribute) => Ok(append(attribute, &mut out)?.then_some(out)),
            Shape::Row(attributes) => {
                out.extend(type_id::OBJECT_ARRAY.to_be_bytes());
                blob::write_size(attributes.len(), &mut out);
                for attribute in attributes {
                    append(attribute, &mut out)?;
                    if out.len() > ROW_BYTES_MAX {
                        return Err(QueryError::past_limit(
                            "a projected row",
                            ROW_BYTES_MAX,
                            "bytes",
                        ));
                    }
                }
                Ok(Some(out))
            }
        }
    }
}

fn attribute(reader: &mut Reader) -> Result<Attribute> {
    let attribute = Attribute::parse(&reader.text()?)?;
    match attribute.has_any() {
        true => Err(QueryError::Argument(
            "a projection cannot have [any]; project the whole array".into(),
        )),
        false => Ok(attribute),
    }
}

/// A key and its value in one object, which clients read as a map entry.
pub fn entry_blob(entry: &Entry) -> Result<Vec<u8>> {
    let mut out = blob::start();
    blob::write_class(MAP_FACTORY, MAP_ENTRY, &mut out);
    Value::of(entry.key)?.write(&mut out)?;
    Value::of(entry.value)?.write(&mut out)?;
    Ok(out)
}
