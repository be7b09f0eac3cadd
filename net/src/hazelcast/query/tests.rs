//! Replays a real member's answers, then checks what it cannot show: limits, and damaged bytes.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::blob::{self, type_id};
use super::pager::Page;
use super::scalar::Scalar;
use super::*;

#[derive(Default)]
struct Map {
    schemas: Schemas,
    entries: Vec<(Vec<u8>, Vec<u8>)>,
}

impl Map {
    fn of(values: impl IntoIterator<Item = Vec<u8>>) -> Self {
        let entries = (1..).map(int).zip(values).collect();
        Self {
            entries,
            ..Self::default()
        }
    }

    fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        let schemas = &self.schemas;
        self.entries.iter().map(move |(key, value)| Entry {
            key,
            value,
            schemas,
        })
    }

    fn keys(&self, predicate: Result<Predicate>) -> Result<Vec<String>> {
        let (predicate, mut keys) = (predicate?, Vec::new());
        for (entry, key) in self.entries().zip(1..) {
            keys.extend(predicate.matches(&entry)?.then(|| format!("{key}")));
        }
        Ok(keys)
    }

    fn select(&self, text: &str) -> Result<Vec<String>> {
        self.keys(Predicate::parse(&sql(text)))
    }

    fn aggregate(&self, aggregator: &[u8]) -> Result<Vec<String>> {
        let mut aggregator = Aggregator::parse(aggregator)?;
        self.entries()
            .try_for_each(|entry| aggregator.add(&entry))?;
        Ok(vec![to_hex(aggregator.finish()?)])
    }

    fn project(&self, projection: &[u8]) -> Result<Vec<String>> {
        let projection = Projection::parse(projection)?;
        let rows = self
            .entries()
            .map(|entry| projection.project(&entry).map(to_hex));
        let mut rows = rows.collect::<Result<Vec<_>>>()?;
        rows.sort();
        Ok(rows)
    }

    fn page_of_values(&self, page: i32, anchors: Vec<pager::Anchor>) -> Result<Page> {
        let (page_size, iteration_type, comparator) = (2, 1, None);
        let mut pager = Pager::new(PagingRequest {
            page,
            page_size,
            iteration_type,
            anchors,
            comparator,
        })?;
        self.entries().try_for_each(|entry| pager.add(&entry))?;
        Ok(pager.finish())
    }
}

fn from_hex(hex: &str) -> Vec<u8> {
    let bytes = (0..hex.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap());
    blob::start().into_iter().chain(bytes).collect()
}

fn to_hex(blob: Option<Vec<u8>>) -> String {
    let hex = |blob: Vec<u8>| blob[4..].iter().map(|byte| format!("{byte:02x}")).collect();
    blob.map_or("null".into(), hex)
}

fn int(value: i64) -> Vec<u8> {
    Scalar::Integer(value, type_id::INT).to_blob()
}

fn json(text: &str) -> Vec<u8> {
    Scalar::Json(text.into()).to_blob()
}

/// One of Hazelcast's classes whose body starts with a string.
fn object(factory: i32, class: i32, text: &str) -> Vec<u8> {
    let mut blob = blob::start();
    blob::write_class(factory, class, &mut blob);
    blob::write_sized(text.as_bytes(), &mut blob);
    blob
}

fn sql(text: &str) -> Vec<u8> {
    object(-20, 0, text)
}

/// Calls `each` with the map, the line, the query and the recorded answer.
fn replay(mut each: impl FnMut(&Map, &str, &[u8], &str)) {
    let mut map = Map::default();
    let lines = include_str!("answers.txt").lines();
    for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
        match line.split(" | ").collect::<Vec<_>>()[..] {
            ["schema", name, fields, id] => {
                let fields = fields
                    .split(' ')
                    .map(|field| field.split_once(':').unwrap());
                let fields = fields
                    .rev()
                    .map(|(name, kind)| (name.into(), kind.parse().unwrap()));
                let schema = Schema::new(name, fields.collect()).unwrap();
                assert_eq!(schema.id().to_string(), id);
                map.schemas.insert(schema.id(), schema);
            }
            ["map", _] => map.entries.clear(),
            ["entry", key, value] => map
                .entries
                .push((int(key.parse().unwrap()), from_hex(value))),
            ["sql", text, answer] => each(&map, line, &sql(text), answer),
            [_, _, query, answer] => each(&map, line, &from_hex(query), answer),
            _ => panic!("{line}"),
        }
    }
}

#[test]
fn queries_get_the_answers_that_a_real_member_gave() {
    let mut asked = 0;
    replay(|map, line, query, recorded| {
        let answer = match line.split(' ').next() {
            Some("aggregate") => map.aggregate(query),
            Some("project") => map.project(query),
            _ => map.keys(Predicate::parse(query)),
        };
        let shown = match &answer {
            Ok(words) if words.is_empty() => "none".into(),
            Ok(words) => words.join(" "),
            Err(QueryError::Invalid(_) | QueryError::Argument(_)) => "error".into(),
            Err(other) => other.to_string(),
        };
        assert_eq!(shown, recorded, "{line}: {answer:?}");
        asked += 1;
    });
    assert!(asked > 150);
}

#[test]
fn damaged_queries_and_values_never_panic() {
    let mut random = SmallRng::seed_from_u64(1);
    let mut damage = |blob: &[u8]| {
        let mut blob = blob.to_vec();
        let at = random.random_range(0..blob.len());
        match random.random_range(0..8) {
            0 => blob.truncate(at),
            1 => blob[at..].iter_mut().take(4).for_each(|byte| *byte = 0xff),
            2 => blob[at] = 0x7f,
            3 => blob[at] = random.random(),
            _ => blob[at] ^= 1 << random.random_range(0..8),
        }
        blob
    };
    replay(|map, _, query, _| {
        for entry in map.entries().collect::<Vec<_>>().repeat(10) {
            fuzzing::exercise(&damage(query), &entry);
            fuzzing::exercise(
                query,
                &Entry {
                    value: &damage(entry.value),
                    ..entry
                },
            );
        }
    });
    fuzzing::fuzz(b"a[any].b > 1\n--\n\n--\n{\"a\": [{\"b\": 2}]}");
}

#[test]
fn keys_hash_as_they_do_in_clients() {
    assert_eq!(partition_hash(&string_blob("hello")), 1_985_248_981);
    assert_eq!(partition_hash(&string_blob("larder")), -684_746_035);
    assert_eq!(partition_hash(&int(42)), 2_076_340_387);
    assert_eq!(partition_hash(&[0, 0, 0, 7, 0, 0, 0, 1, 9]), 7);
}

#[test]
fn only_a_query_keeps_nulls_out_of_a_negated_comparison() {
    let map = Map::of([r#"{"a": 1}"#, r#"{"a": 3}"#, "{}"].map(json));
    let predicate = sql("not (a > 2 or a < 0)");
    assert_eq!(map.keys(Predicate::parse(&predicate)).unwrap(), ["1"]);
    assert_eq!(
        map.keys(Predicate::parse_filter(&predicate)).unwrap(),
        ["1", "3"]
    );
}

#[test]
fn any_number_of_milliseconds_can_be_compared_with_a_date() {
    let date = |millis| calendar::from_millis(millis).unwrap().0.to_string();
    assert_eq!(date(i64::MAX), "+292278994-08-17");
    assert_eq!(date(i64::MIN), "-292275055-05-16");
}

#[test]
fn partition_and_paging_predicates_show_what_they_wrap() {
    let map = Map::of([int(5)]);
    let parse = |hex| Predicate::parse(&from_hex(hex)).unwrap();
    let one = parse("fffffffe01ffffffec00000010fffffff5000000016bfffffffe01ffffffec0000000d");
    assert_eq!(one.partition_keys().unwrap(), [string_blob("k")]);
    assert!(!one.is_paging() && map.keys(Ok(one)).unwrap().is_empty());

    let two = parse(
        "fffffffe01ffffffec00000015ffffffdb00000002fffffff900000001fffffff900000002\
         fffffffe01ffffffec0000000e",
    );
    assert_eq!(two.partition_keys().unwrap(), [int(1), int(2)]);

    // From Java's client, and from one that writes no namespace.
    for namespace in ["ffffffff", ""] {
        let hex =
            format!("fffffffe01ffffffec0000000f{namespace}fffffffe01ffffffec0000000d00000000");
        let paging = Predicate::parse(&from_hex(&hex)).unwrap();
        assert!(paging.is_paging() && map.keys(Ok(paging)).unwrap().is_empty());
    }
}

#[test]
fn what_needs_a_jvm_says_so_and_keys_can_still_be_queried() {
    let needs_jvm = |error: Option<QueryError>| matches!(error, Some(QueryError::NeedsJvm(_)));
    let java_serialized = from_hex("ffffff9caced0005");
    assert!(needs_jvm(Predicate::parse(&java_serialized).err()));
    assert!(needs_jvm(
        Predicate::parse(&object(-20, 8, "java.lang.String")).err()
    ));
    assert!(needs_jvm(Aggregator::parse(&object(7, 4, "a")).err()));
    assert!(needs_jvm(Projection::parse(&java_serialized).err()));
    let map = Map::of([java_serialized.clone(), java_serialized]);
    assert!(needs_jvm(map.select("age > 1").err()));
    assert!(needs_jvm(map.page_of_values(0, Vec::new()).err()));
    assert_eq!(map.select("__key = 2").unwrap(), ["2"]);
}

#[test]
fn input_past_a_limit_is_refused() {
    let map = Map::of([from_hex("ffffffe500000001017fffffff")]);
    for text in [
        "(".repeat(100_000),
        "not ".repeat(100_000),
        ["a = 1"; 10_001].join(" or "),
        ["a regex b"; 33].join(" or "),
        ["a"; 200].join("."),
        "this > 1".into(),
    ] {
        assert!(
            matches!(map.select(&text), Err(QueryError::Malformed(_))),
            "{text:.20}"
        );
    }
    let nots = from_hex(&"fffffffe01ffffffec0000000a".repeat(100_000));
    assert!(
        matches!(Predicate::parse(&nots), Err(QueryError::Malformed(text)) if text.contains("levels"))
    );

    let map = Map::of([string_blob(&"a".repeat(100_000))]);
    let costly = map.select(&format!("this like '%{}b'", "a".repeat(1000)));
    assert!(matches!(costly, Err(QueryError::Invalid(_))));
}

#[test]
fn json_may_nest_without_limit_and_has_no_attributes_if_it_is_broken() {
    let deep = format!(
        r#"{{"a": {}{}, "b": 1}}"#,
        "[".repeat(100_000),
        "]".repeat(100_000)
    );
    let map = Map::of([json(&deep), json(r#"{"b": "#)]);
    assert_eq!(map.select("b = 1").unwrap(), ["1"]);
}

#[test]
fn an_unknown_schema_leaves_an_aggregator_as_it_was() {
    let known = Schema::new("known", vec![("b".into(), 3)]).unwrap();
    let late = Schema::new("late", vec![("b".into(), 3)]).unwrap();
    let outer = Schema::new("outer", vec![("a".into(), 30)]).unwrap();
    let items = format!("{:016x}01{:016x}02", known.id(), late.id());
    let value = format!(
        "ffffffc9{:016x}0000001c0000001200000002{items}000900",
        outer.id()
    );
    let mut map = Map::of([from_hex(&value)]);
    map.schemas
        .extend([known, outer].map(|schema| (schema.id(), schema)));

    let mut sum = Aggregator::parse(&object(-29, 13, "a[any].b")).unwrap();
    assert_eq!(
        sum.add(&map.entries().next().unwrap()),
        Err(QueryError::UnknownSchema(late.id()))
    );
    map.schemas.insert(late.id(), late);
    sum.add(&map.entries().next().unwrap()).unwrap();
    assert_eq!(sum.finish().unwrap(), Some(Scalar::long(3).to_blob()));
}

#[test]
fn distinct_takes_equal_numbers_of_different_types_for_one() {
    let map =
        Map::of(["1", "1.0", "1.5", "null", "\"1\""].map(|a| json(&format!("{{\"a\": {a}}}"))));
    let set = map.aggregate(&object(-29, 5, "a")).unwrap();
    assert!(set[0].starts_with("fffffffe01ffffffe30000001300000004"));
}

#[test]
fn pages_hold_every_entry_once_with_or_without_anchors() {
    // The first two keys share a value and a hash code, and lie on either side of a page's edge.
    let keys = ["Aa", "BB", "z", "y", "x"].map(string_blob);
    let entries: Vec<_> = keys.into_iter().zip([2, 2, 1, 3, 3].map(int)).collect();
    let sorted = [2, 0, 1, 4, 3].map(|index| entries[index].clone());
    let map = Map {
        entries,
        ..Map::default()
    };
    let mut anchors = Vec::new();
    for (number, known) in [(0, 1), (1, 2), (2, 2), (0, 2), (1, 2)] {
        let page = map.page_of_values(number, anchors).unwrap();
        assert_eq!(page.entries, sorted.chunks(2).nth(number as usize).unwrap());
        assert_eq!(
            map.page_of_values(number, Vec::new()).unwrap().entries,
            page.entries
        );
        assert_eq!(page.anchors.len(), known);
        anchors = page.anchors;
    }
    assert_eq!(anchors[1], (1, string_blob("x"), int(3)));
    assert!(
        map.page_of_values(i32::MAX, anchors)
            .unwrap()
            .entries
            .is_empty()
    );
    assert!(
        Map::of([int(1), string_blob("1")])
            .page_of_values(0, Vec::new())
            .is_err()
    );
}
