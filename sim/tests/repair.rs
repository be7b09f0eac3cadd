//! Damage in a replicated store: it is reported once, shows in the digests, and is mended from
//! another copy. A store that is past mending is erased.

#![cfg(not(madsim))]

mod pantry;

use std::time::Duration;

use larder_engine::{
    Change, Error, LargeValue, Lifetime, Map, Revision, Stamp, Timestamp, Value, erase, is_vacant,
};
use larder_sim::SimDisk;
use larder_sim::disk::{Calls, Fault};
use pantry::{Pantry, assert_blames, has_file, spoil};

fn part(pantry: &Pantry) -> Map {
    pantry.jars.only(0)
}

fn digest(pantry: &Pantry) -> u64 {
    pantry.store.digest(part(pantry))
}

fn stamps(pantry: &mut Pantry) -> Vec<Stamp> {
    let (part, mut stamps) = (part(pantry), Vec::new());
    (0..part.ranges()).for_each(|range| pantry.store.stamps(part, range, &mut stamps));
    stamps
}

fn apply(pantry: &mut Pantry, change: &Change) {
    let part = part(pantry);
    let applied = pantry.insist(|store, now| store.apply(part, change.clone(), now));
    applied.unwrap();
}

fn follow(copy: &mut Pantry, primary: &mut Pantry) {
    primary
        .store
        .drain_changes(|_, change| apply(copy, &change));
}

/// Makes one copy equal to another, by the rows that only one of them has.
fn mend(copy: &mut Pantry, source: &mut Pantry) {
    let (held, wanted) = (stamps(copy), stamps(source));
    for &stamp in held.iter().filter(|stamp| !wanted.contains(stamp)) {
        let revision = Revision(0);
        apply(copy, &Change::Remove { stamp, revision });
    }
    for &missing in wanted.iter().filter(|stamp| !held.contains(stamp)) {
        source
            .store
            .entries_with(part(source), missing.hash, |stamp, change| {
                if stamp == missing {
                    apply(copy, &change);
                }
            });
    }
    assert_eq!(digest(copy), digest(source));
}

/// Two equal copies, started from checkpoints that cover all their records.
fn copies(jam: &str) -> [Pantry; 2] {
    let (mut primary, mut copy) = (Pantry::replicated(), Pantry::replicated());
    let lifetime = Lifetime::Until(Timestamp(0).after(Duration::from_secs(3600)));
    primary.put_for("jam", jam, lifetime).unwrap();
    primary.put("honey", "heather");
    primary.put("flour", &"-".repeat(3000));
    follow(&mut copy, &mut primary);
    [primary, copy].map(|mut pantry| {
        pantry.close();
        assert!(has_file(&pantry.disk, "checkpoint"));
        pantry.restart().unwrap()
    })
}

/// The damage is reported, is in the digest by then, and is no news the next time.
#[track_caller]
fn assert_reported_once(pantry: &mut Pantry, unreadable_rows: usize) {
    assert!(pantry.store.has_new_damage());
    assert_eq!(pantry.store.take_damaged(), [0]);
    let (kept, stamps) = (digest(pantry), stamps(pantry));
    let weights = stamps.iter().map(|stamp| stamp.weight());
    assert_eq!(kept, weights.fold(0, u64::wrapping_add));
    let unreadable = stamps.iter().filter(|stamp| stamp.is_unreadable());
    assert_eq!(unreadable.count(), unreadable_rows);

    _ = pantry.get("jam");
    // Enough for compaction to pass everything, twice.
    pantry.churn(400);
    pantry.delete("filler");
    pantry.rest();
    assert!(!pantry.store.has_new_damage());
    assert_eq!(digest(pantry), kept);
}

#[test]
fn an_unreadable_row_is_reported_once_and_mended_whoever_meets_it() {
    let meetings: [fn(&mut Pantry); 4] = [
        |pantry| assert!(pantry.get("jam").is_err()),
        |pantry| _ = stamps(pantry),
        |pantry| {
            pantry.churn(200);
            pantry.delete("filler");
        },
        |pantry| *pantry = pantry.restart().unwrap(),
    ];
    for meet in meetings {
        let [mut damaged, mut sound] = copies("damson");
        let file = spoil(&damaged.disk, "damson");
        assert!(!damaged.store.has_new_damage());
        meet(&mut damaged);
        assert_reported_once(&mut damaged, 1);
        assert_blames(damaged.get("jam"), &file);

        mend(&mut damaged, &mut sound);
        damaged.rest();
        for mut pantry in [damaged.restart().unwrap(), damaged] {
            assert!(pantry.holds("jam", "damson"));
            assert_eq!(digest(&pantry), digest(&sound));
            assert!(!pantry.store.has_new_damage());
        }
    }
}

#[test]
fn a_mended_row_stays_mended_while_its_damage_is_still_in_the_log() {
    let [mut damaged, mut sound] = copies("damson");
    spoil(&damaged.disk, "damson");
    mend(&mut damaged, &mut sound);
    damaged.rest();
    let mut damaged = damaged.restart().unwrap();
    assert!(!damaged.store.has_new_damage());
    assert_eq!(digest(&damaged), digest(&sound));
    assert_eq!(damaged.scan().unwrap(), sound.scan().unwrap());
}

#[test]
fn a_change_to_an_unreadable_row_leaves_it_for_a_comparison() {
    let changes: [fn(&mut Pantry); 2] = [
        |primary| _ = primary.put("jam", "quince"),
        |primary| primary.delete("jam"),
    ];
    for change in changes {
        let [mut primary, mut copy] = copies("damson");
        spoil(&copy.disk, "damson");
        change(&mut primary);
        follow(&mut copy, &mut primary);
        assert_reported_once(&mut copy, 1);
        mend(&mut copy, &mut primary);
        assert_eq!(copy.scan().unwrap(), primary.scan().unwrap());
    }
}

#[test]
fn a_row_that_proves_unreadable_as_it_expires_leaves_the_digest_and_is_reported() {
    let [mut primary, _] = copies("damson");
    spoil(&primary.disk, "damson");
    primary.store.set_leading(0, true);
    primary.now = primary.now.after(Duration::from_secs(3600));
    primary.rest();
    let mut removed = Vec::new();
    primary.store.drain_changes(|_, change| {
        removed.push(matches!(change, Change::Remove { stamp, .. } if stamp.is_unreadable()));
    });
    assert_eq!(removed, [true]);
    assert_reported_once(&mut primary, 0);
}

#[test]
fn a_key_that_no_copy_can_read_fails_in_a_new_copy_too() {
    let ([mut primary, _], mut copy) = (copies("damson"), Pantry::replicated());
    spoil(&primary.disk, "damson");
    mend(&mut copy, &mut primary);
    assert!(matches!(copy.get("jam"), Err(Error::Damaged(_))));
    assert!(!copy.store.has_new_damage());

    copy.rest();
    let mut copy = copy.restart().unwrap();
    assert_reported_once(&mut copy, 1);
    assert!(matches!(copy.get("jam"), Err(Error::Damaged(_))));
    assert_eq!(digest(&copy), digest(&primary));
}

fn large_jam() -> String {
    "~".repeat(40_000) + "damson"
}

fn pin_jam(pantry: &mut Pantry) -> LargeValue {
    let entry = pantry.store.entry(pantry.jars.key(b"jam"), pantry.now);
    match entry.unwrap().value() {
        Some(Value::Large(large)) => large,
        other => panic!("not a large value: {other:?}"),
    }
}

#[test]
fn a_condemned_value_becomes_an_unreadable_row_and_is_mended() {
    let [mut damaged, mut sound] = copies(&large_jam());
    let file = spoil(&damaged.disk, "damson");
    let large = pin_jam(&mut damaged);
    assert_blames(large.verify(), &file);
    assert_eq!(stamps(&mut damaged), stamps(&mut sound));

    damaged.store.condemn(&large);
    drop(large);
    assert_reported_once(&mut damaged, 1);
    assert_blames(damaged.get("jam"), &file);
    mend(&mut damaged, &mut sound);
    assert!(damaged.holds("jam", &large_jam()));
}

#[test]
fn condemning_a_value_that_was_overwritten_spares_its_successor() {
    let [mut pantry, _] = copies(&large_jam());
    let large = pin_jam(&mut pantry);
    pantry.put("jam", &large_jam());
    pantry.store.condemn(&large);
    assert!(!pantry.store.has_new_damage());
    assert!(pantry.holds("jam", &large_jam()));
}

#[test]
fn an_erasure_that_is_cut_short_never_leaves_part_of_a_store() {
    let [mut pantry, _] = copies("damson");
    let entries = pantry.scan().unwrap();
    let mount = pantry.disk.mount();
    for name in ["cluster", "cluster.draft"] {
        mount.create(name, 1).unwrap().sync().unwrap();
    }
    mount.sync().unwrap();

    let erase_wholly = |disk: &SimDisk| {
        let calls = disk.calls();
        erase(&disk.mount()).unwrap();
        let calls = disk.calls() - calls;
        disk.cut_power();
        assert_eq!(
            disk.files(),
            [("cluster".into(), 1), ("cluster.draft".into(), 1)]
        );
        assert!(is_vacant(&disk.mount()).unwrap());
        calls
    };
    for call in 0..erase_wholly(&pantry.disk.fork(0)) {
        for (seed, fault) in (0..32).zip(Fault::ALL.into_iter().cycle()) {
            let disk = pantry.disk.fork(seed);
            disk.plan(fault, Calls::All, call);
            assert!(erase(&disk.mount()).is_err());
            disk.heal();
            disk.cut_power();
            if !is_vacant(&disk.mount()).unwrap() {
                match Pantry::open(&disk.fork(0)) {
                    Ok(mut whole) => assert_eq!(whole.scan().unwrap(), entries),
                    Err(error) => assert!(matches!(error, Error::Damaged(_)), "{error}"),
                }
            }
            erase_wholly(&disk);
        }
    }
}
