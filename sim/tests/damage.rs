//! Damage gives the right data or an error that names the file: never a wrong, older or missing
//! value.

#![cfg(not(madsim))]

mod pantry;

use std::collections::BTreeMap;

use larder_engine::{Error, Result, check, salvage};
use larder_sim::SimDisk;
use larder_sim::disk::Harm;
use larder_sim::store::blames;
use pantry::{Pantry, assert_blames, find, has_file, spoil};

/// A cleanly stopped directory, and each key's value or that it was deleted.
struct Stopped {
    disk: SimDisk,
    expected: BTreeMap<String, Option<String>>,
}

impl Stopped {
    /// Two lives of overwrites and deletes, so that there are older values to serve by mistake.
    fn new(has_checkpoint: bool, longest_value: usize) -> Self {
        let (mut pantry, mut expected) = (Pantry::new(), BTreeMap::new());
        for step in 0..36 {
            let key = format!("jar {}", step * 5 % 11);
            let width = if step == 30 {
                longest_value
            } else {
                step * 7 % 40
            };
            let value = (step % 4 != 3).then(|| step.to_string() + &"~".repeat(width));
            match &value {
                Some(value) => _ = pantry.put(&key, value),
                None => pantry.delete(&key),
            }
            expected.insert(key, value);
            if step % 3 == 2 {
                pantry.flush();
            }
            if step == 26 {
                pantry = pantry.restart().unwrap();
            }
        }
        pantry.close();
        assert!(has_file(&pantry.disk, "checkpoint"));
        if !has_checkpoint {
            pantry.disk.harm("checkpoint", &Harm::Remove);
        }
        Self {
            disk: pantry.disk,
            expected,
        }
    }

    fn harmed(&self, file: &str, harm: &Harm) -> SimDisk {
        let disk = self.disk.fork(0);
        disk.harm(file, harm);
        disk
    }

    fn entries(&self) -> Vec<(String, String)> {
        let entries = self.expected.clone().into_iter();
        entries
            .filter_map(|(key, value)| Some((key, value?)))
            .collect()
    }

    /// Says whether everything could be read.
    fn assert_right_or_blamed(&self, file: &str, harm: &Harm) -> bool {
        let mut readable = true;
        let mut judge = |outcome: Result<bool>| match outcome {
            Ok(right) => assert!(right, "a wrong answer after {harm:?} in {file}"),
            Err(error) => {
                assert!(blames(&error, file), "after {harm:?} in {file}: {error}");
                readable = false;
            }
        };
        match Pantry::open(&self.harmed(file, harm)) {
            Ok(mut pantry) => {
                for (key, value) in &self.expected {
                    judge(pantry.get(key).map(|found| found == *value));
                }
                judge(pantry.scan().map(|found| found == self.entries()));
            }
            Err(error) => judge(Err(error)),
        }
        readable
    }

    /// `check` finds whatever a read would, and `salvage` owns up to whatever it gets wrong.
    fn assert_checked_and_salvaged(&self, file: &str, harm: &Harm) {
        let context = format!("after {harm:?} in {file}");
        let (disk, into) = (self.harmed(file, harm), SimDisk::new(0, 64));
        let checked = check(disk.mount()).expect(&context);
        if !self.assert_right_or_blamed(file, harm) {
            let named = checked.damage.iter().any(|damage| blames(damage, file));
            assert!(named && !checked.is_sound(), "{context}: {checked:?}");
        }
        let report = salvage(disk.mount(), into.mount()).expect(&context);
        assert_eq!(
            (&report.damage, &report.maps),
            (&checked.damage, &checked.maps)
        );
        let untouched = self.harmed(file, harm);
        assert!(
            disk.files()
                .iter()
                .all(|(name, _)| disk.read(name) == untouched.read(name))
        );

        into.cut_power();
        assert!(check(into.mount()).unwrap().is_sound(), "{context}");
        let kept = Pantry::open(&into).unwrap().scan().unwrap();
        let lost_its_name = report.maps.iter().any(|(name, _)| name != "jars");
        if report.lost_unknown_writes || lost_its_name {
            assert!(!report.is_sound(), "{context}");
        } else {
            assert!(
                kept.iter().all(|entry| self.entries().contains(entry)),
                "{context}"
            );
            assert_eq!(
                kept.len() + report.lost.len(),
                self.entries().len(),
                "{context}"
            );
        }
    }

    fn each_flip(&self, stride: usize, mut visit: impl FnMut(&str, &Harm)) {
        for (file, bytes) in self.disk.files() {
            for offset in (0..bytes).step_by(stride) {
                visit(
                    &file,
                    &Harm::FlipBit {
                        offset,
                        bit: (offset % 7) as u8 + 1,
                    },
                );
            }
        }
    }

    fn each_removal_and_truncation(&self, mut visit: impl FnMut(&str, &Harm)) {
        for (file, len) in self.disk.files() {
            visit(&file, &Harm::Remove);
            for bytes in (0..len).step_by(256).chain([1, len - 1]) {
                visit(&file, &Harm::Truncate { bytes });
            }
        }
    }
}

#[test]
fn any_flipped_byte_is_harmless_or_reported_with_a_checkpoint() {
    let stopped = Stopped::new(true, 10);
    stopped.each_flip(1, |file, harm| {
        _ = stopped.assert_right_or_blamed(file, harm)
    });
}

#[test]
fn any_flipped_byte_is_harmless_or_reported_without_a_checkpoint() {
    let stopped = Stopped::new(false, 10);
    stopped.each_flip(1, |file, harm| {
        _ = stopped.assert_right_or_blamed(file, harm)
    });
}

#[test]
fn flipped_bytes_are_found_by_check_and_left_behind_by_salvage() {
    for has_checkpoint in [true, false] {
        for (longest_value, stride) in [(10, 53), (33_000, 1009)] {
            let stopped = Stopped::new(has_checkpoint, longest_value);
            assert!(check(stopped.disk.mount()).unwrap().is_sound());
            stopped.each_flip(stride, |file, harm| {
                stopped.assert_checked_and_salvaged(file, harm)
            });
        }
    }
}

#[test]
fn any_missing_or_truncated_file_is_harmless_or_reported() {
    for has_checkpoint in [true, false] {
        let stopped = Stopped::new(has_checkpoint, 3000);
        stopped.each_removal_and_truncation(|file, harm| {
            stopped.assert_checked_and_salvaged(file, harm)
        });
    }
}

#[test]
fn any_unreadable_sector_is_harmless_or_reported() {
    for has_checkpoint in [true, false] {
        let stopped = Stopped::new(has_checkpoint, 3000);
        for (file, bytes) in stopped.disk.files() {
            for offset in (0..bytes).step_by(192) {
                stopped.assert_checked_and_salvaged(&file, &Harm::Unreadable { offset });
            }
        }
    }
}

#[test]
fn salvage_never_writes_over_a_store() {
    let disk = Stopped::new(true, 10).disk;
    assert!(matches!(
        salvage(disk.mount(), disk.mount()),
        Err(Error::NotEmpty(_))
    ));
}

/// Spoils some text under a running store, and has compaction pass it.
fn compacted_past(text: &str, value: &str) -> (Pantry, String) {
    let mut pantry = Pantry::new();
    pantry.put("marmalade", value);
    pantry.put("jam", "plum");
    pantry.rest();
    let file = spoil(&pantry.disk, text);
    pantry.churn(300);
    pantry.rest();
    assert!(!has_file(&pantry.disk, &file));
    (pantry, file)
}

#[test]
fn an_entry_that_compaction_finds_damaged_goes_on_naming_the_damaged_file() {
    for padding in [0, 3000, 33_000] {
        let (mut pantry, file) = compacted_past("seville", &("~".repeat(padding) + "seville"));
        for _ in 0..3 {
            assert_blames(pantry.get("marmalade"), &file);
            assert_blames(pantry.scan(), &file);
            assert!(pantry.holds("jam", "plum"));
            assert_eq!(check(pantry.disk.mount()).unwrap().lost.len(), 1);
            if has_file(&pantry.disk, "checkpoint") {
                pantry.disk.harm("checkpoint", &Harm::Remove);
            }
            pantry = pantry.restart().unwrap();
        }
        pantry.put("marmalade", "lime");
        pantry.flush();
        assert!(pantry.restart().unwrap().holds("marmalade", "lime"));
    }
}

#[test]
fn a_maps_name_that_compaction_finds_damaged_is_written_again() {
    let (pantry, _) = compacted_past("jars", "seville");
    assert!(check(pantry.disk.mount()).unwrap().is_sound());
    assert!(pantry.restart().unwrap().holds("marmalade", "seville"));
}

#[test]
fn a_record_that_goes_bad_in_the_middle_of_a_compaction_step_is_not_copied() {
    for spoiled_in_chore in 0..40 {
        let mut pantry = Pantry::new();
        pantry.put("marmalade", "seville");
        pantry.churn(9);
        let (file, key_offset) = find(&pantry.disk, "marmalade").unwrap();
        for number in 0.. {
            let Some(chore) = pantry.store.next_chore(pantry.now) else {
                break;
            };
            let done = chore.run();
            if number == spoiled_in_chore && has_file(&pantry.disk, &file) {
                // The record's kind.
                pantry.disk.harm(
                    &file,
                    &Harm::FlipBit {
                        offset: key_offset - 20,
                        bit: 5,
                    },
                );
            }
            pantry.store.finish_chore(done).unwrap();
        }
        pantry.churn(60);
        match pantry.restart().unwrap().get("marmalade") {
            Ok(found) => assert_eq!(found.as_deref(), Some("seville")),
            refused => assert_blames(refused, &file),
        }
    }
}
