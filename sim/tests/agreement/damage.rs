//! The `cluster` file on a disk that fails.

use larder_net::cluster::{self, ClusterError, Command, FileHealth};
use larder_sim::disk::{Calls, Fault, Harm};

use crate::check;
use crate::world::{World, pass};

const FILE: &str = "cluster";

fn health(world: &World, number: usize) -> Result<FileHealth, ClusterError> {
    cluster::check(&world.machines[number].disk.mount())
}

#[test]
fn a_fault_at_any_call_stops_a_member_and_loses_nothing() {
    check(2, async |mut world| {
        for fault in Fault::ALL {
            for calls in 0.. {
                crate::timeline::forget_claims();
                (0..2).for_each(|number| world.wipe(number));
                let disk = world.machines[0].disk.clone();
                disk.plan(fault, Calls::All, calls);
                world.list(0..2);
                world.start(1);
                // The second start covers opening the file.
                for _ in 0..2 {
                    world.start(0);
                    let has_ended = || world.has_entered(0) || world.error(0).is_some();
                    world.until("it enters or fails", has_ended).await;
                    if world.error(0).is_some() {
                        break;
                    }
                }
                let has_failed = world.error(0).is_some();
                disk.heal();
                world.start(0);
                world.settle(0..2).await;
                // What it believed after the fault must really be on the disk.
                world.cut_power(0);
                world.start(0);
                world.settle(0..2).await;
                if !has_failed {
                    assert!(calls > 30, "{fault:?} at call {calls} went unnoticed");
                    break;
                }
            }
        }
    });
}

#[test]
fn historic_14_one_damaged_copy_is_mended_and_forgets_nothing() {
    check(3, async |mut world| {
        world.found(3).await;
        let bytes = world.machines[0].disk.read(FILE).len() as u64;
        let offset = world.random.within(0..2000);
        for harm in [
            Harm::FlipBit { offset, bit: 3 },
            Harm::FlipBit {
                offset: bytes / 2 + offset,
                bit: 0,
            },
            Harm::Unreadable { offset },
            Harm::Truncate { bytes: bytes / 3 },
            Harm::LoseWrite,
        ] {
            pass(1000).await;
            world.kill(0);
            world.machines[0].disk.harm(FILE, &harm);
            let is_damaged = health(&world, 0).unwrap() == FileHealth::OneCopyDamaged;
            assert_eq!(is_damaged, harm != Harm::LoseWrite, "{harm:?}");
            world.start(0);
            world.settle(0..3).await;
            assert_eq!(health(&world, 0).unwrap(), FileHealth::Sound, "{harm:?}");
        }
    });
}

#[test]
fn a_member_with_both_copies_damaged_takes_no_part() {
    check(1, async |mut world| {
        world.found(3).await;
        world.kill(0);
        let disk = &world.machines[0].disk;
        for offset in [100, disk.read(FILE).len() as u64 / 2 + 200] {
            disk.harm(FILE, &Harm::FlipBit { offset, bit: 0 });
        }
        world.start(0);
        let error = world.until_failed(0).await;
        assert!(matches!(error, ClusterError::Damaged { .. }), "{error}");
        assert!(health(&world, 0).is_err());
        world.settle(1..3).await;
    });
}

#[test]
fn full_disks_stop_neither_raft_nor_a_restart() {
    check(2, async |mut world| {
        world.found(3).await;
        for machine in &world.machines {
            machine.disk.set_capacity(machine.disk.used_bytes());
        }
        let harm = Harm::FlipBit { offset: 99, bit: 0 };
        world.machines[0].disk.harm(FILE, &harm);
        (0..3).for_each(|number| world.start(number));
        world.settle(0..3).await;
        let proposing = world.on(0, async |it| it.propose(Command::Edit(vec![])).await);
        assert!(proposing.await);
    });
}
