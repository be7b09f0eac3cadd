//! The library as a program uses it, on a real directory.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use larder_engine::disk::Directory;
use larder_engine::{Batch, Database, Error, Geometry, Options, check};

fn open_small(path: &Path) -> Database {
    let geometry = Geometry::new(128 << 10, 4096).unwrap();
    let options = Options {
        geometry,
        seed: Some(7),
        ..Options::default()
    };
    Database::open_with(path, options).unwrap()
}

fn contents(database: &mut Database) -> BTreeMap<Vec<u8>, Vec<u8>> {
    let (map, mut found) = (database.map("jars").unwrap(), BTreeMap::new());
    let keep = |key: &[u8], value: &[u8]| assert!(found.insert(key.into(), value.into()).is_none());
    database.for_each(map, keep).unwrap();
    found
}

#[test]
fn overwrites_of_every_size_survive_compaction_and_both_kinds_of_stop() {
    let folder = tempfile::tempdir().unwrap();
    let mut expected = BTreeMap::new();
    for round in 0..6_usize {
        let mut database = open_small(folder.path());
        assert!(contents(&mut database) == expected, "round {round}");
        let map = database.map("jars").unwrap();
        for step in 0..60 {
            let mut batch = Batch::new();
            for number in (0..100).map(|number| (round * 60 + step) * 100 + number) {
                let key = (number * 7919 % 3001).to_string().into_bytes();
                let value = vec![
                    number as u8;
                    if number % 997 == 0 {
                        300_000
                    } else {
                        number % 200
                    }
                ];
                if number % 5 == 1 {
                    batch.delete(map, &key);
                    expected.remove(&key);
                } else {
                    batch.put(map, &key, &value);
                    expected.insert(key, value);
                }
            }
            database.commit(&batch).unwrap();
        }
        database.tidy().unwrap();
        let usage = database.usage();
        assert!(
            usage.log_bytes < 2 * usage.live_bytes + 16 * (128 << 10),
            "{usage:?}"
        );
        if round % 2 == 0 {
            database.close().unwrap();
        }
    }
}

#[test]
fn a_directory_is_open_in_one_place_at_a_time() {
    let folder = tempfile::tempdir().unwrap();
    let first = open_small(folder.path());
    assert!(matches!(
        Database::open(folder.path()),
        Err(Error::Locked(_))
    ));
    drop(first);
    open_small(folder.path());
}

#[test]
fn a_batch_with_one_bad_change_makes_none() {
    let folder = tempfile::tempdir().unwrap();
    let mut database = open_small(folder.path());
    let map = database.map("jars").unwrap();
    let long_key = vec![0; larder_engine::KEY_BYTES_MAX + 1];
    let refused = database.commit(Batch::new().put(map, "jam", "plum").put(map, long_key, ""));
    assert!(matches!(refused, Err(Error::TooLarge { .. })));
    assert_eq!(database.get(map, "jam").unwrap(), None);
}

#[test]
fn a_real_file_that_is_missing_or_cut_short_is_harmless_or_named() {
    let original = tempfile::tempdir().unwrap();
    let mut database = open_small(original.path());
    let map = database.map("jars").unwrap();
    database.put(map, "jam", "plum".repeat(50_000)).unwrap();
    database.put(map, "jam", "quince").unwrap();
    let expected = contents(&mut database);
    database.close().unwrap();

    let entries = fs::read_dir(original.path()).unwrap();
    let names: Vec<_> = entries.map(|entry| entry.unwrap().file_name()).collect();
    for name in &names {
        for kept_bytes in [None, Some(0), Some(5000)] {
            let copy = tempfile::tempdir().unwrap();
            for other in &names {
                let bytes = fs::read(original.path().join(other)).unwrap();
                if let Some(kept) = if other == name {
                    kept_bytes
                } else {
                    Some(usize::MAX)
                } {
                    fs::write(copy.path().join(other), &bytes[..kept.min(bytes.len())]).unwrap();
                }
            }
            let inspection = check(Arc::new(Directory::read_only(copy.path()).unwrap())).unwrap();
            match Database::open(copy.path()) {
                Ok(mut database) => assert_eq!(contents(&mut database), expected),
                Err(error) => {
                    assert!(
                        error.to_string().contains(name.to_str().unwrap()),
                        "{error}"
                    );
                    assert!(
                        inspection
                            .damage
                            .iter()
                            .any(|found| found.path.ends_with(name))
                    );
                }
            }
        }
    }
}

#[test]
fn a_checkpoint_that_claims_a_record_longer_than_the_log_is_not_believed() {
    let folder = tempfile::tempdir().unwrap();
    let mut database = open_small(folder.path());
    let map = database.map("jars").unwrap();
    database.put(map, "jam", "plum".repeat(50_000)).unwrap();
    let live_bytes = database.usage().live_bytes;
    database.close().unwrap();

    let path = folder.path().join("checkpoint");
    let mut file = fs::read(&path).unwrap();
    let (page, body) = file.split_at_mut(4096);
    // The top bits of the last row's size, and then both checksums.
    body[body.len() - 6] |= 0x0f;
    page[44..48].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
    let checksum = crc32fast::hash(&page[..4092]);
    page[4092..].copy_from_slice(&checksum.to_le_bytes());
    fs::write(&path, file).unwrap();
    assert_eq!(open_small(folder.path()).usage().live_bytes, live_bytes);
}

#[test]
fn many_keys_are_read_in_the_order_asked() {
    let folder = tempfile::tempdir().unwrap();
    let mut database = open_small(folder.path());
    let (map, mut batch) = (database.map("jars").unwrap(), Batch::new());
    let keys: Vec<_> = (0..100).map(|number| format!("jar {number}")).collect();
    keys.iter()
        .step_by(2)
        .for_each(|key| _ = batch.put(map, key, key));
    database.commit(&batch).unwrap();
    let mut found = Vec::new();
    database
        .get_many(map, &keys, |value| found.push(value.map(Vec::from)))
        .unwrap();
    let expected = (0..)
        .zip(keys)
        .map(|(number, key)| (number % 2 == 0).then(|| key.into_bytes()));
    assert_eq!(found, Vec::from_iter(expected));
}
