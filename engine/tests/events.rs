//! What a server adds to a store's maps while it runs: events, locks and settings.

use std::sync::Arc;
use std::time::Duration;

use larder_engine::disk::Memory;
use larder_engine::{Eviction, Lifetime, Map, MapSettings, Options, Store, Timestamp, Value};

const START: Timestamp = Timestamp(0);
const LATER: Timestamp = Timestamp(100);

fn store() -> (Store, Map) {
    let mut store = Store::open(Arc::new(Memory::default()), Options::default(), START).unwrap();
    while store.do_chore(START).unwrap() {}
    let jars = store.map("jars", 3).unwrap();
    (store, jars)
}

fn limit(entries: u64, eviction: Eviction) -> MapSettings {
    MapSettings {
        max_entries: Some(entries),
        eviction,
        ..MapSettings::default()
    }
}

fn put(store: &mut Store, map: Map, key: &str, value: &str, lifetime: Lifetime) {
    let (key, value) = (map.key(key.as_bytes()), value.as_bytes().into());
    store.put(key, &value, lifetime, START).unwrap();
}

fn has(store: &mut Store, map: Map, key: &str, now: Timestamp) -> bool {
    store
        .entry(map.key(key.as_bytes()), now)
        .unwrap()
        .found()
        .is_some()
}

fn delete(store: &mut Store, map: Map, key: &str) {
    let entry = store.entry(map.key(key.as_bytes()), START).unwrap();
    assert!(entry.delete().unwrap());
}

#[test]
fn every_change_of_a_reported_map_is_an_event_with_its_key_and_values() {
    let (mut store, jars) = store();
    store.configure("jars", limit(2, Eviction::Fifo));
    put(&mut store, jars, "jam", "plum", Lifetime::OfMap);
    store.set_reporting(jars, true);
    put(&mut store, jars, "jam", "quince", Lifetime::OfMap);
    put(&mut store, jars, "milk", "fresh", Lifetime::Until(LATER));
    put(&mut store, jars, "honey", "heather", Lifetime::OfMap);
    delete(&mut store, jars, "honey");
    assert_eq!(store.len(jars, LATER).unwrap(), 0);
    store.set_reporting(jars, false);
    put(&mut store, jars, "jam", "unheard", Lifetime::OfMap);

    let text = |value: Option<Value>| match value {
        Some(value) => value.into_bytes().unwrap().escape_ascii().to_string(),
        None => "-".into(),
    };
    let events = store.take_events().map(|event| {
        let (key, old, new) = (event.key.escape_ascii(), text(event.old), text(event.new));
        format!("{:?} {key} {old} {new}", event.cause)
    });
    let expected = [
        "Call jam plum quince",
        "Call milk - fresh",
        "Call honey - heather",
        "Eviction jam quince -",
        "Call honey heather -",
        "Expiry milk fresh -",
    ];
    assert_eq!(Vec::from_iter(events), expected);
}

#[test]
fn a_locked_entry_expires_only_once_its_lock_is_gone() {
    let (mut store, jars) = store();
    let locks = store.map("locks", 3).unwrap();
    store.spare_locked(jars, locks);
    put(&mut store, jars, "milk", "fresh", Lifetime::Until(LATER));
    put(&mut store, locks, "milk", "", Lifetime::OfMap);
    assert_eq!(store.len(jars, LATER).unwrap(), 1);
    assert!(has(&mut store, jars, "milk", LATER));

    delete(&mut store, locks, "milk");
    assert!(!has(&mut store, jars, "milk", LATER));
}

#[test]
fn a_locked_entry_is_never_evicted() {
    for eviction in [Eviction::Lfu, Eviction::Lru, Eviction::Fifo] {
        let (mut store, jars) = store();
        let locks = store.map("locks", 3).unwrap();
        store.spare_locked(jars, locks);
        store.configure("jars", limit(2, eviction));
        put(&mut store, locks, "jam", "", Lifetime::OfMap);
        for key in ["jam", "a", "b", "c", "d", "e"] {
            put(&mut store, jars, key, "full", Lifetime::OfMap);
        }
        assert!(has(&mut store, jars, "jam", START), "{eviction:?}");
        assert_eq!(store.len(jars, START).unwrap(), 2, "{eviction:?}");
    }
}

#[test]
fn a_map_that_gains_a_limit_evicts_its_oldest_entries() {
    let (mut store, jars) = store();
    for key in ["a", "b", "c", "d"] {
        put(&mut store, jars, key, "full", Lifetime::OfMap);
    }
    store.configure("j*", limit(2, Eviction::Lru));
    while store.do_chore(START).unwrap() {}
    let kept = ["a", "b", "c", "d"].map(|key| has(&mut store, jars, key, START));
    assert_eq!(kept, [false, false, true, true]);
}

#[test]
fn an_exact_name_wins_and_then_the_longest_pattern() {
    let (mut store, _) = store();
    for (seconds, pattern) in (1..).zip(["*", "tin*", "tin*can", "tin"]) {
        let settings = MapSettings {
            ttl: Some(Duration::from_secs(seconds)),
            ..MapSettings::default()
        };
        store.configure(pattern, settings);
    }
    let seconds = ["jars", "tins", "tin can", "tin", "tican"].map(|name| {
        let map = store.map(name, 1).unwrap();
        store.settings(map).ttl.unwrap().as_secs()
    });
    assert_eq!(seconds, [1, 2, 3, 4, 1]);
}
