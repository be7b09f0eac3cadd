//! Attribute paths, such as `this`, `__key.region` and `orders[any].total`.

use std::cell::OnceCell;

use super::blob::{Reader, type_id};
use super::value::Value;
use super::{DEPTH_MAX, Entry, QueryError, Result, compact, json, quoted};

pub struct Attribute {
    in_key: bool,
    /// The path within the key or the value.
    path: String,
    /// Empty for the whole key or value.
    steps: Vec<Step>,
}

#[derive(PartialEq)]
pub enum Step {
    Field(String),
    Index(usize),
    Any,
}

/// Is given each value found, and returns true to end the search.
pub type Each<'call, 'a> = &'call mut dyn FnMut(Value<'a>) -> Result<bool>;

/// An entry that remembers its parsed JSON from one attribute to the next.
pub struct View<'a> {
    entry: Entry<'a>,
    key_json: OnceCell<json::Level<'a>>,
    value_json: OnceCell<json::Level<'a>>,
}

impl<'a> View<'a> {
    pub fn new(entry: &Entry<'a>) -> Self {
        Self {
            entry: *entry,
            key_json: OnceCell::new(),
            value_json: OnceCell::new(),
        }
    }
}

impl Attribute {
    pub fn parse(name: &str) -> Result<Self> {
        let (in_key, path) = match name {
            "this" => (false, None),
            "__key" => (true, None),
            _ => match name.strip_prefix("__key.") {
                Some(path) => (true, Some(path)),
                None => (false, Some(name)),
            },
        };
        if name.matches(['.', '[']).count() >= DEPTH_MAX {
            return Err(QueryError::past_limit(
                "an attribute's path",
                DEPTH_MAX,
                "steps",
            ));
        }
        let steps = path.map_or(Some(Vec::new()), parse_steps).ok_or_else(|| {
            QueryError::Invalid(format!(
                "{} is not an attribute; write it like a.b, a[0].b or a[any].b",
                quoted(name)
            ))
        })?;
        let path = path.unwrap_or_default().into();
        Ok(Self {
            in_key,
            path,
            steps,
        })
    }

    pub fn has_any(&self) -> bool {
        self.steps.contains(&Step::Any)
    }

    /// Reports one value, or any number if the path has `[any]`. Returns whether `each` ended it.
    pub fn visit<'a>(&self, view: &View<'a>, each: Each<'_, 'a>) -> Result<bool> {
        let (blob, parsed) = match self.in_key {
            true => (view.entry.key, &view.key_json),
            false => (view.entry.value, &view.value_json),
        };
        if self.steps.is_empty() {
            return each(Value::of(blob)?);
        }
        let root = match Reader::open(blob)? {
            (type_id::JSON, mut payload) => {
                let length = payload.size()?;
                let text = payload.take(length)?;
                return parsed
                    .get_or_init(|| json::Level::open(text))
                    .walk(&self.steps, each);
            }
            (type_id::COMPACT, payload) => {
                Value::Compact(compact::Record::new(payload.0, view.entry.schemas)?)
            }
            _ => Value::of(blob)?,
        };
        // A field's own name may look like a path.
        if self.steps.len() > 1
            && let Some(value) = self.field(&root, &self.path)?
        {
            return each(value);
        }
        self.walk(root, &self.steps, each)
    }

    fn walk<'a>(&self, value: Value<'a>, steps: &[Step], each: Each<'_, 'a>) -> Result<bool> {
        let Some((step, rest)) = steps.split_first() else {
            return each(value);
        };
        match (step, &value) {
            (Step::Index(_), Value::Null) => self.walk(value, rest, each),
            (_, Value::Null) => each(Value::Missing),
            (Step::Field(name), _) => {
                self.walk(self.field(&value, name)?.unwrap_or(Value::Null), rest, each)
            }
            (Step::Index(index), Value::Array(array)) => self.walk(array.get(*index)?, rest, each),
            (Step::Any, Value::Array(array)) if array.len() == 0 => each(Value::Missing),
            (Step::Any, Value::Array(array)) => {
                for item in array.items() {
                    if self.walk(item?, rest, each)? {
                        return Ok(true);
                    }
                }
                Ok(false)
            }
            _ => Err(self.misfit("an item of something that is not an array")),
        }
    }

    fn field<'a>(&self, value: &Value<'a>, name: &str) -> Result<Option<Value<'a>>> {
        match value {
            Value::Compact(record) => record.field(name),
            Value::Portable(record) => record.field(name),
            Value::Opaque(id, _) => Err(QueryError::opaque(*id)),
            Value::Null => Ok(None),
            _ => Err(self.misfit("a field of something that has none")),
        }
    }

    fn misfit(&self, what: &str) -> QueryError {
        QueryError::Invalid(format!(
            "the attribute {} names {what}; correct it, or use \"this\" for a whole value",
            quoted(&self.path)
        ))
    }
}

fn parse_steps(path: &str) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    for part in path.split('.') {
        let mut pieces = part.split('[');
        match pieces.next()? {
            "" if part.is_empty() => return None,
            "" => {}
            name if name.contains(']') => return None,
            name => steps.push(Step::Field(name.into())),
        }
        for piece in pieces {
            steps.push(match piece.strip_suffix(']')? {
                "any" => Step::Any,
                index => Step::Index(index.parse().ok()?),
            });
        }
    }
    Some(steps)
}
