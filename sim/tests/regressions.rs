//! Bugs that the engine has had.

#![cfg(not(madsim))]

mod pantry;

use std::time::{Duration, Instant};

use larder_engine::{Database, Error, Lifetime, Options, Timestamp};
use larder_sim::SimDisk;
use larder_sim::disk::{Calls, Fault, Harm};
use pantry::{Pantry, find};

#[test]
fn a_full_disk_starts_though_a_power_cut_brings_back_an_empty_segment() {
    let mut pantry = Pantry::new();
    pantry.disk.set_capacity(pantry.disk.used_bytes());
    let mut puts =
        (0..).map(|number| pantry.put_for(&format!("jar {number}"), "plum", Lifetime::OfMap));
    assert!(matches!(puts.find_map(Result::err), Some(Error::Full(_))));
    pantry.rest();
    let mut stubs = 0;
    for image in pantry.crash_images(20) {
        stubs += image
            .files()
            .iter()
            .filter(|(_, bytes)| *bytes == 0)
            .count();
        assert!(Pantry::open(&image).unwrap().holds("jar 0", "plum"));
    }
    assert!(stubs > 0);
}

#[test]
fn compaction_does_not_run_far_ahead_of_a_slow_flush() {
    let mut pantry = Pantry::new();
    for number in 0..100 {
        pantry.put(&format!("jar {number}"), &"~".repeat(400));
    }
    pantry.rest();
    (50..100).for_each(|number| pantry.delete(&format!("jar {number}")));
    pantry.flush();
    let before = pantry.store.usage().log_bytes;
    pantry.do_chores_without_flushing();
    assert!(pantry.store.usage().log_bytes <= before + 3 * pantry::SEGMENT_BYTES as u64);
}

#[test]
fn a_torn_tail_full_of_false_headers_does_not_slow_the_start() {
    let disk = SimDisk::new(0, 4096);
    let open = || Database::open_on(disk.mount(), Options::default(), Timestamp::default).unwrap();
    let mut database = open();
    let jars = database.map("jars").unwrap();
    database.tidy().unwrap();
    // At every fourth byte, this reads as a put with a key of nearly a MiB.
    let value = [1, 0, 0, 0x0f].repeat(1 << 17);
    disk.plan(Fault::Kill, Calls::FileSyncs, 0);
    database.put(jars, "marmalade", value).unwrap_err();
    let (file, offset) = find(&disk, "marmalade").unwrap();
    disk.mount().open(&file).unwrap().sync().unwrap();
    disk.harm(&file, &Harm::FlipBit { offset, bit: 0 });

    let began = Instant::now();
    open();
    assert!(began.elapsed() < Duration::from_secs(2));
}
