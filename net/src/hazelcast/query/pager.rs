//! Picks one page of sorted entries. The client keeps an anchor for each page that it has passed,
//! which is that page's last entry, so only the pages after the nearest anchor are held.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BinaryHeap;

use super::blob::{self, type_id};
use super::scalar::Scalar;
use super::value::Value;
use super::{Entry, QueryError, Result};

/// A page's number, and the key and value of its last entry.
pub type Anchor = (i32, Vec<u8>, Vec<u8>);

pub struct Pager {
    sorts_by_value: bool,
    page_size: usize,
    anchors: Vec<Anchor>,
    /// The page that starts after `floor`.
    first_page: usize,
    page: usize,
    floor: Option<Row<'static>>,
    /// The lowest entries above `floor`, with the highest of them on top.
    rows: BinaryHeap<Row<'static>>,
}

pub struct PagingRequest<'a> {
    pub page: i32,
    pub page_size: i32,
    /// 0 for keys, 1 for values, 2 for entries.
    pub iteration_type: u8,
    pub anchors: Vec<Anchor>,
    pub comparator: Option<&'a [u8]>,
}

#[derive(Debug, PartialEq)]
pub struct Page {
    pub entries: Vec<(Vec<u8>, Vec<u8>)>,
    pub anchors: Vec<Anchor>,
}

struct Row<'a> {
    /// An entry that cannot be sorted is an error only once there is another to sort it with.
    rank: Result<Scalar<'a>>,
    key_hash: i32,
    key: Cow<'a, [u8]>,
    value: Cow<'a, [u8]>,
}

impl Pager {
    pub fn new(request: PagingRequest) -> Result<Self> {
        // Node.js sends a serialized null for none.
        if let Some(comparator) = request.comparator
            && !matches!(Value::of(comparator)?, Value::Null)
        {
            return Err(QueryError::needs_jvm(
                "a paging comparator",
                "page in the natural order of keys or values, or sort on the client",
            ));
        }
        let anchors = request.anchors;
        let in_order = anchors
            .iter()
            .zip(0..)
            .all(|(anchor, page)| anchor.0 == page);
        if request.page < 0 || request.page_size <= 0 || request.iteration_type > 2 || !in_order {
            return Err(QueryError::Argument(
                "a paging predicate has an impossible page, size, type or anchor; make a new one"
                    .into(),
            ));
        }
        let sorts_by_value = request.iteration_type == 1;
        let page = request.page as usize;
        let first_page = page.min(anchors.len());
        let floor = anchors[..first_page].last();
        let floor = floor.map(|(_, key, value)| Row::new(key, value, sorts_by_value).into_owned());
        Ok(Self {
            sorts_by_value,
            page_size: request.page_size as usize,
            anchors,
            first_page,
            page,
            floor,
            rows: BinaryHeap::new(),
        })
    }

    pub fn add(&mut self, entry: &Entry) -> Result<()> {
        let row = Row::new(entry.key, entry.value, self.sorts_by_value);
        if let Some(earlier) = self.floor.as_ref().or(self.rows.peek()) {
            row.check_sorts_with(earlier)?;
        }
        if self.floor.as_ref().is_some_and(|floor| row <= *floor) {
            return Ok(());
        }
        if self.rows.len() == self.rows_before_page().saturating_add(self.page_size) {
            if self.rows.peek().is_some_and(|highest| row >= *highest) {
                return Ok(());
            }
            self.rows.pop();
        }
        self.rows.push(row.into_owned());
        Ok(())
    }

    fn rows_before_page(&self) -> usize {
        (self.page - self.first_page).saturating_mul(self.page_size)
    }

    pub fn finish(self) -> Page {
        let skipped = self.rows_before_page();
        let (rows, mut anchors) = (self.rows.into_sorted_vec(), self.anchors);
        // Hazelcast learns no anchors on the way to a page that is past the end.
        if skipped <= rows.len() {
            let lasts = rows.iter().skip(self.page_size - 1).step_by(self.page_size);
            for (last, page) in lasts.zip(self.first_page..) {
                let anchor = (page as i32, last.key.to_vec(), last.value.to_vec());
                match anchors.get_mut(page) {
                    Some(known) => *known = anchor,
                    None => anchors.push(anchor),
                }
            }
        }
        let entry = |row: Row| (row.key.into_owned(), row.value.into_owned());
        let entries = rows.into_iter().skip(skipped).map(entry).collect();
        Page { entries, anchors }
    }
}

impl<'a> Row<'a> {
    fn new(key: &'a [u8], value: &'a [u8], sorts_by_value: bool) -> Self {
        let rank =
            Value::of(if sorts_by_value { value } else { key }).and_then(|rank| match rank {
                Value::Scalar(scalar) => Ok(scalar),
                Value::Opaque(id, _) if id != type_id::COMPACT => Err(QueryError::opaque(id)),
                _ => Err(QueryError::Argument(
                    "objects have no order to page in; page by keys or values that are strings, \
                 numbers or dates"
                        .into(),
                )),
            });
        let key_hash = java_hash(key).unwrap_or_else(|| blob::partition_hash(key));
        Self {
            rank,
            key_hash,
            key: key.into(),
            value: value.into(),
        }
    }

    fn into_owned(self) -> Row<'static> {
        Row {
            rank: self.rank.map(Scalar::into_owned),
            key_hash: self.key_hash,
            key: self.key.into_owned().into(),
            value: self.value.into_owned().into(),
        }
    }

    fn check_sorts_with(&self, other: &Row) -> Result<()> {
        match (&self.rank, &other.rank) {
            (Err(error), _) | (_, Err(error)) => Err(error.clone()),
            (Ok(a), Ok(b)) if a.type_id() != b.type_id() => Err(a.mismatch(b)),
            _ => Ok(()),
        }
    }
}

/// Hazelcast breaks ties by the key's hash code. The key's bytes then break the ties that are left,
/// so that no entry is lost at the edge of a page.
impl Ord for Row<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_rank = match (&self.rank, &other.rank) {
            (Ok(a), Ok(b)) => a.order(b),
            _ => None,
        };
        let [a, b] = [self, other].map(|row| (row.key_hash, row.key.get(blob::HEADER_BYTES - 4..)));
        by_rank.unwrap_or(Ordering::Equal).then_with(|| a.cmp(&b))
    }
}

impl PartialOrd for Row<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Row<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Row<'_> {}

/// Java's `hashCode`, for the usual types of key.
fn java_hash(key: &[u8]) -> Option<i32> {
    let fold = |bits: i64| (bits ^ (bits >> 32)) as i32;
    Some(match Value::of(key).ok()?.into_scalar().ok()?? {
        Scalar::Text(text) | Scalar::Json(text) => {
            text.encode_utf16().fold(0, |hash: i32, unit| {
                hash.wrapping_mul(31).wrapping_add(unit.into())
            })
        }
        Scalar::Integer(long, type_id::LONG) | Scalar::Instant(long) => fold(long),
        Scalar::Integer(int, _) => int as i32,
        Scalar::Real(float, type_id::FLOAT) => (float as f32).to_bits() as i32,
        Scalar::Real(double, _) => fold(double.to_bits() as i64),
        Scalar::Uuid(high, low) => fold(high ^ low),
        Scalar::Char(unit) => unit.into(),
        _ => return None,
    })
}
