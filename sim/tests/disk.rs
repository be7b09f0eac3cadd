//! The simulated disk keeps its own promises, and breaks all that it may.

#![cfg(not(madsim))]

use std::collections::BTreeSet;
use std::io::ErrorKind;

use larder_sim::SimDisk;
use larder_sim::disk::{Calls, Fault};

/// One file whose first sector is synced, and whose second is not.
fn half_synced(seed: u64) -> SimDisk {
    let disk = SimDisk::new(seed, 4);
    let file = disk.mount().create("jam", 8).unwrap();
    file.write_at(0, b"plum").unwrap();
    file.sync().unwrap();
    disk.mount().sync().unwrap();
    file.write_at(4, b"pear").unwrap();
    disk
}

#[test]
fn a_kill_keeps_the_cache_and_ends_every_handle() {
    let disk = half_synced(0);
    let mount = disk.mount();
    let file = mount.open("jam").unwrap();
    disk.kill();
    assert!(mount.list().is_err() && file.write_at(0, b"sloe").is_err() && file.sync().is_err());
    assert_eq!(disk.read("jam"), b"plumpear");
}

#[test]
fn a_power_cut_keeps_loses_or_garbles_only_what_was_not_synced() {
    let outcomes: BTreeSet<_> = (0..100)
        .map(half_synced)
        .inspect(SimDisk::cut_power)
        .map(|disk| disk.read("jam"))
        .collect();
    assert!(outcomes.iter().all(|bytes| bytes.starts_with(b"plum")));
    assert!(outcomes.contains(&b"plumpear"[..]) && outcomes.contains(&b"plum\0\0\0\0"[..]));
    assert!(outcomes.len() > 2);
}

#[test]
fn a_sync_that_follows_a_failed_one_succeeds_and_saves_nothing() {
    let mut losses = 0;
    for disk in (0..20).map(half_synced) {
        let file = disk.mount().open("jam").unwrap();
        disk.plan(Fault::Error, Calls::FileSyncs, 0);
        assert!(file.sync().is_err() && file.sync().is_ok());
        assert_eq!(disk.read("jam"), b"plumpear");
        file.forget_cache().unwrap();
        losses += u32::from(disk.read("jam") != b"plumpear");
    }
    assert!(losses > 0);
}

#[test]
fn a_full_disk_allows_overwrites_and_cuts_growth_short() {
    let disk = half_synced(0);
    disk.set_capacity(10);
    let file = disk.mount().open("jam").unwrap();
    file.write_at(0, b"sloe").unwrap();
    assert_eq!(
        file.write_at(8, b"lime").unwrap_err().kind(),
        ErrorKind::StorageFull
    );
    assert_eq!(disk.read("jam"), b"sloepearli");
}
