//! Drives every decoder with arbitrary bytes. None may panic or run long.

use super::attribute::View;
use super::blob::{self, type_id};
use super::condition::Builder;
use super::value::Value;
use super::{Aggregator, Entry, Pager, PagingRequest, Predicate, Projection, Schema, Schemas, sql};

const SEPARATOR: &[u8] = b"\n--\n";

/// `bytes` holds a query, a key and a value, between separators. Each is a blob, or else text: SQL
/// for the query, and JSON for the others.
pub fn fuzz(bytes: &[u8]) {
    let mut start = 0;
    let mut ends = memchr::memmem::find_iter(bytes, SEPARATOR);
    let [query, key, value] = [(); 3].map(|()| {
        let end = ends.next().unwrap_or(bytes.len());
        let part = bytes.get(start..end).unwrap_or_default();
        start = end + SEPARATOR.len();
        part
    });
    let [key, value] = [key, value].map(blob_or_json);
    let schemas = small_schemas();
    exercise(
        query,
        &Entry {
            key: &key,
            value: &value,
            schemas: &schemas,
        },
    );
}

pub fn exercise(query: &[u8], entry: &Entry) {
    blob::partition_hash(query);
    if let Ok(condition) = sql::parse(&String::from_utf8_lossy(query), &mut Builder::new(true)) {
        let _ = condition.holds(&View::new(entry));
    }
    if let Ok(predicate) = Predicate::parse(query) {
        let _ = predicate.matches(entry);
    }
    if let Ok(projection) = Projection::parse(query) {
        let _ = projection.project(entry);
    }
    let swapped = Entry {
        key: entry.value,
        value: entry.key,
        ..*entry
    };
    if let Ok(mut aggregator) = Aggregator::parse(query) {
        let _ = (
            aggregator.add(entry),
            aggregator.add(&swapped),
            aggregator.finish(),
        );
    }
    let _ = Value::of(entry.value).and_then(|value| value.to_blob());
    let request = PagingRequest {
        page: (query.len() % 3) as i32,
        page_size: 1,
        iteration_type: (query.len() % 2) as u8,
        anchors: vec![(0, query.into(), query.into())],
        comparator: None,
    };
    let mut pager = Pager::new(request).expect("the request is sound");
    let _ = (pager.add(entry), pager.add(&swapped), pager.finish());
}

fn blob_or_json(part: &[u8]) -> Vec<u8> {
    if !part.starts_with(b"{") {
        return part.into();
    }
    let mut json = blob::start();
    json.extend(type_id::JSON.to_be_bytes());
    blob::write_sized(part, &mut json);
    json
}

/// A type for each kind of field, filed under the kind: a fuzzer would never hit on a real id.
fn small_schemas() -> Schemas {
    let of_kind = |kind: i32| {
        let schema = Schema::new("t", vec![("a".into(), kind), ("b".into(), 1)]);
        Some((kind.into(), schema.ok()?))
    };
    (0..64).filter_map(of_kind).collect()
}
