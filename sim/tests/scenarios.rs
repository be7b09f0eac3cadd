//! Rare interleavings, scripted: holes found in drafts of this design (`e`), and bugs that other
//! stores have had. Where a bug is planted for one, the script must also fail with it.

#![cfg(madsim)]

mod pantry;

use std::panic::catch_unwind;

use larder_engine::planted::{self, Bug};
use larder_engine::{Durability, Error, Lifetime, Start, Timestamp};
use larder_sim::Tally;
use larder_sim::disk::{Calls, Fault, Harm};
use pantry::{Pantry, assert_blames, find, has_file, spoil};

fn passes_unless(bug: Bug, script: fn()) {
    script();
    let outcome = planted::with(bug, || catch_unwind(script));
    assert!(outcome.is_err(), "the script does not notice {bug:?}");
}

/// Chores get as far as they can while an overwrite waits for its flush, and then power fails.
fn overwrite_outrun_by_chores() {
    for writes in 1..60 {
        let mut pantry = Pantry::new();
        pantry.put("jam", "plum");
        pantry.churn(writes);
        pantry.rest();
        // Long enough to make compaction or a checkpoint due.
        pantry.put("filler", &"-".repeat(1000));
        pantry.put("jam", "quince");
        pantry.do_chores_without_flushing();
        for image in pantry.crash_images(1) {
            assert!(Pantry::open(&image).unwrap().holds("jam", "plum"));
        }
    }
}

#[test]
fn e1_a_segment_is_not_recycled_for_an_unsynced_overwrite() {
    passes_unless(Bug::RecycleBeforeSync, overwrite_outrun_by_chores);
}

#[test]
fn e2_a_removed_key_stays_gone_at_every_stage_of_compaction() {
    const REMOVALS: [fn(&mut Pantry); 3] = [
        |pantry| pantry.delete("jam"),
        |pantry| pantry.store.clear(pantry.jars).unwrap(),
        |pantry| {
            let soon = Lifetime::Until(Timestamp(pantry.now.0 + 1));
            pantry.put_for("jam", "quince", soon).unwrap();
            pantry.rest();
        },
    ];
    passes_unless(Bug::DropTombstoneEarly, || {
        for remove in REMOVALS {
            let mut pantry = Pantry::new();
            pantry.put("jam", "plum");
            pantry.churn(5);
            remove(&mut pantry);
            for _ in 0..60 {
                pantry.churn(1);
                for image in pantry.crash_images(1) {
                    if has_file(&image, "checkpoint") {
                        image.harm("checkpoint", &Harm::Remove);
                    }
                    assert_eq!(Pantry::open(&image).unwrap().get("jam").unwrap(), None);
                }
            }
            assert_eq!(
                find(&pantry.disk, "plum"),
                None,
                "compaction never got there"
            );
        }
    });
}

#[test]
fn e3_a_trimmed_write_is_not_replayed_over_a_later_one() {
    passes_unless(Bug::ReuseTrimmedSegment, || {
        // Every record is one block long, so old and new ones line up.
        let value = |text: &str| format!("{text:37}");
        let mut pantry = Pantry::new();
        pantry.put("jam", &value("plum"));
        pantry.rest();
        (0..45).for_each(|_| _ = pantry.put("jam", &value("never acknowledged")));
        pantry.disk.plan(Fault::Kill, Calls::FileSyncs, 0);
        pantry.store.flush().unwrap_err();
        for image in pantry.crash_images(40) {
            let mut pantry = Pantry::open(&image).unwrap();
            let found = pantry.get("jam").unwrap();
            let mut pantry = pantry.restart().unwrap();
            assert_eq!(pantry.get("jam").unwrap(), found);
            pantry.put("jam", &value("quince"));
            pantry.flush();
            assert!(pantry.restart().unwrap().holds("jam", &value("quince")));
        }
    });
}

fn overwritten_in_a_later_segment() -> Pantry {
    let mut pantry = Pantry::new();
    pantry.put("jam", "plum");
    pantry.churn(4);
    pantry.put("jam", "quince");
    pantry.flush();
    pantry
}

#[test]
fn e4_a_flipped_bit_in_the_last_acknowledged_batch_is_reported() {
    let mut pantry = overwritten_in_a_later_segment();
    pantry.rest();
    let file = spoil(&pantry.disk, "quince");
    assert_blames(pantry.restart(), &file);
}

#[test]
fn e4_a_later_batch_vouches_for_one_that_the_manifest_has_not_reached() {
    let mut pantry = overwritten_in_a_later_segment();
    pantry.churn(1);
    let file = spoil(&pantry.disk, "quince");
    assert_blames(pantry.restart(), &file);
}

#[test]
fn e4_a_missing_last_file_is_reported() {
    for rests in [true, false] {
        let mut pantry = overwritten_in_a_later_segment();
        if rests {
            pantry.rest();
        }
        let (file, _) = find(&pantry.disk, "quince").unwrap();
        pantry.disk.harm(&file, &Harm::Remove);
        assert_blames(pantry.restart(), &file);
    }
}

#[test]
fn e5_a_flipped_bit_behind_a_checkpoint_fails_only_its_key() {
    passes_unless(Bug::SkipChecksum, || {
        for text in ["marmalade", "seville"] {
            let mut pantry = Pantry::new();
            pantry.put("marmalade", "seville");
            pantry.put("jam", "plum");
            pantry.churn(5);
            pantry.close();
            assert!(has_file(&pantry.disk, "checkpoint"));
            let file = spoil(&pantry.disk, text);
            let mut pantry = pantry.restart().unwrap();
            assert_blames(pantry.get("marmalade"), &file);
            assert!(pantry.holds("jam", "plum"));
        }
    });
}

#[test]
fn e6_a_checkpoint_does_not_outrun_the_log() {
    passes_unless(Bug::CheckpointBeforeSync, overwrite_outrun_by_chores);
}

#[test]
fn e6_a_checkpoint_is_not_followed_into_a_recycled_segment() {
    passes_unless(Bug::CheckpointIntoRecycled, || {
        let mut pantry = Pantry::new();
        for round in 0..150 {
            pantry.put(&format!("jar {}", round % 50), &format!("{round:200}"));
            pantry.churn(1);
            pantry.rest();
            let expected = pantry.scan().unwrap();
            for image in pantry.crash_images(1) {
                assert_eq!(Pantry::open(&image).unwrap().scan().unwrap(), expected);
            }
        }
    });
}

/// PostgreSQL's "fsyncgate".
#[test]
fn nothing_is_acknowledged_after_a_failed_sync() {
    passes_unless(Bug::RetryFailedSync, || {
        let mut pantry = Pantry::new();
        pantry.put("jam", "plum");
        let needs = pantry.store.take_observed();
        pantry.disk.plan(Fault::Error, Calls::FileSyncs, 0);
        for _ in 0..2 {
            assert!(matches!(pantry.store.flush(), Err(Error::Stopped(_))));
        }
        assert!(pantry.store.safe() < needs);
        assert!(matches!(pantry.get("jam"), Err(Error::Stopped(_))));
    });
}

#[test]
fn a_start_does_not_believe_what_a_failed_sync_left_in_the_cache() {
    passes_unless(Bug::TrustCacheAtStart, || {
        for seed in 0..20 {
            let mut pantry = Pantry::open(&Pantry::new().disk.fork(seed)).unwrap();
            pantry.put("jam", "plum");
            pantry.disk.plan(Fault::Error, Calls::FileSyncs, 0);
            pantry.store.flush().unwrap_err();
            let shown = pantry.restart().unwrap().get("jam").unwrap();
            pantry.disk.cut_power();
            assert_eq!(pantry.restart().unwrap().get("jam").unwrap(), shown);
        }
    });
}

/// A lone etcd node answered before it saved its log.
#[test]
fn neither_a_write_nor_a_read_of_it_is_safe_before_the_sync() {
    passes_unless(Bug::ReplyBeforeSync, || {
        let mut pantry = Pantry::new();
        pantry.put("jam", "plum");
        let write_needs = pantry.store.take_observed();
        let flush = pantry.store.begin_flush().unwrap();
        assert!(pantry.holds("jam", "plum"));
        assert!(pantry.store.safe() < write_needs.min(pantry.store.take_observed()));
        pantry.store.finish_flush(flush.run()).unwrap();
        assert!(pantry.store.safe() >= write_needs);
        for image in pantry.crash_images(10) {
            assert!(Pantry::open(&image).unwrap().holds("jam", "plum"));
        }
    });
}

/// etcd's revisions went back when compaction dropped the newest record, a tombstone.
#[test]
fn revisions_rise_after_compaction_has_dropped_every_record() {
    for closes in [true, false] {
        let mut pantry = Pantry::new();
        let last = pantry.put("jam", &"plum".repeat(4000));
        pantry.delete("jam");
        pantry.rest();
        if closes {
            pantry.close();
        }
        let tombstone = last.0 + 1;
        assert!(pantry.restart().unwrap().put("jam", "quince").0 > tombstone);
    }
}

/// etcd would not start when only the later of two unsynced appends had survived.
#[test]
fn a_later_append_that_survives_alone_is_trimmed() {
    let mut pantry = Pantry::with(Durability::Relaxed);
    pantry.put("honey", "heather");
    pantry.rest();
    for (key, value) in [("jam", "plum"), ("marmalade", "seville")] {
        pantry.put(key, value);
        pantry.flush();
    }
    let mut trims = 0;
    for image in pantry.crash_images(100) {
        if find(&image, "plum").is_none() && find(&image, "seville").is_some() {
            let mut pantry = Pantry::open(&image).unwrap();
            assert_eq!(pantry.scan().unwrap(), [("honey".into(), "heather".into())]);
            trims += u32::from(pantry.store.started() != Start::Unclean { trimmed_bytes: 0 });
        }
    }
    assert!(trims > 0);
}

/// A redb header named a longer file than the power cut had left.
#[test]
fn a_header_that_outlives_its_files_growth_does_no_harm() {
    let mut tally = Tally::default();
    for skipped in 0..12 {
        let mut pantry = Pantry::new();
        pantry.put("jam", "plum");
        pantry.churn(4);
        // Closing grows a checkpoint, and the chores before it make a segment.
        pantry.disk.plan(Fault::Kill, Calls::FileSyncs, skipped);
        while pantry.store.do_chore(pantry.now).unwrap_or(false) {}
        _ = pantry.store.close(pantry.now);
        for image in pantry.crash_images(20) {
            assert!(Pantry::open(&image).unwrap().holds("jam", "plum"));
            tally.add(&image.tally());
        }
    }
    tally.require(&["growth lost"]);
}

/// TigerBeetle panicked on a flipped bit in padding that no checksum covered.
#[test]
fn a_flipped_bit_in_padding_is_damage() {
    let mut pantry = Pantry::new();
    pantry.put("jam", "plum");
    pantry.flush();
    let batch_end = 4096 + pantry.store.safe().0 % pantry::SEGMENT_BYTES as u64;
    pantry.close();
    let (file, _) = find(&pantry.disk, "plum").unwrap();
    for offset in [4000, batch_end - 1] {
        assert_eq!(pantry.disk.read(&file)[offset as usize], 0);
        let image = pantry.disk.fork(0);
        image.harm(&file, &Harm::FlipBit { offset, bit: 3 });
        assert_blames(Pantry::open(&image), &file);
    }
}
