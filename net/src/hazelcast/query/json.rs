//! Finds attributes in a JSON document, opening only the levels that a path goes through.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::attribute::{Each, Step};
use super::scalar::Scalar;
use super::value::Value;
use super::{QueryError, Result};

/// One level of a document. What it holds is still text.
pub enum Level<'a> {
    Object(Vec<(Name<'a>, &'a RawValue)>),
    Array(Vec<&'a RawValue>),
    /// A scalar, or text that is not JSON. Neither has attributes.
    Leaf,
}

#[derive(Deserialize)]
pub struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Level<'a> {
    pub fn open(text: &'a [u8]) -> Self {
        if !matches!(text.trim_ascii_start().first(), Some(b'{' | b'[')) {
            return Self::Leaf;
        }
        let level = serde_json::Deserializer::from_slice(text).deserialize_any(LevelVisitor);
        level.unwrap_or(Self::Leaf)
    }

    fn inside(raw: &'a RawValue) -> Self {
        Self::open(raw.get().as_bytes())
    }

    fn child(&self, step: &Step) -> Option<&'a RawValue> {
        match (self, step) {
            (Self::Object(members), Step::Field(name)) => {
                let member = members.iter().find(|(found, _)| found.0 == *name);
                member.map(|(_, raw)| *raw)
            }
            (Self::Array(items), Step::Index(index)) => items.get(*index).copied(),
            _ => None,
        }
    }

    pub fn walk(&self, steps: &[Step], each: Each<'_, 'a>) -> Result<bool> {
        match (self, steps) {
            (Self::Array(items), [Step::Any, rest @ ..]) => {
                for item in items {
                    if let Some(value) = within_item(item, rest)?
                        && each(value)?
                    {
                        return Ok(true);
                    }
                }
                Ok(false)
            }
            (_, [step, rest @ ..]) => match self.child(step) {
                Some(child) if rest.is_empty() => each(value(child)),
                Some(child) => Self::inside(child).walk(rest, each),
                None => each(Value::Null),
            },
            (_, []) => each(Value::Null),
        }
    }
}

/// After `[any]`, an item that lacks the attribute is passed over, rather than taken for null.
fn within_item<'a>(mut raw: &'a RawValue, steps: &[Step]) -> Result<Option<Value<'a>>> {
    if steps.is_empty() {
        return Ok(Some(value(raw)).filter(|item| !matches!(item, Value::NestedJson(_))));
    }
    for (taken, step) in steps.iter().enumerate() {
        let level = Level::inside(raw);
        if !matches!(step, Step::Field(_)) && (taken > 0 || !matches!(level, Level::Leaf)) {
            return Err(QueryError::Invalid(
                "a JSON path cannot name another array after [any]; give the first an index".into(),
            ));
        }
        match level.child(step) {
            Some(child) => raw = child,
            None => return Ok(None),
        }
    }
    Ok(Some(value(raw)))
}

/// A whole document as one value, or `None` if it is not JSON.
pub fn document(text: &str) -> Option<Value<'_>> {
    serde_json::from_str(text).ok().map(value)
}

fn value(raw: &RawValue) -> Value<'_> {
    let text = raw.get();
    let scalar = match text.as_bytes().first() {
        Some(b'{' | b'[') => return Value::NestedJson(text),
        Some(b'"') => serde_json::from_str(text)
            .ok()
            .map(|Name(text)| Scalar::Text(text)),
        Some(b't' | b'f') => Some(Scalar::Boolean(text == "true")),
        Some(b'n') => None,
        _ => {
            (text.parse().map(Scalar::long).ok()).or_else(|| text.parse().map(Scalar::double).ok())
        }
    };
    scalar.map_or(Value::Null, Value::Scalar)
}

struct LevelVisitor;

impl<'a> Visitor<'a> for LevelVisitor {
    type Value = Level<'a>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> std::result::Result<Level<'a>, A::Error> {
        let members = std::iter::from_fn(|| map.next_entry().transpose());
        members
            .collect::<std::result::Result<_, _>>()
            .map(Level::Object)
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut seq: A) -> std::result::Result<Level<'a>, A::Error> {
        let items = std::iter::from_fn(|| seq.next_element().transpose());
        items
            .collect::<std::result::Result<_, _>>()
            .map(Level::Array)
    }
}
