//! Members that stop, move, die or are removed.

use std::sync::Arc;
use std::time::Duration;

use larder_net::cluster::{self, ClusterError, MemberId, Role};
use madsim::time::Instant;

use crate::world::{World, address, pass};
use crate::{check, timeline};

fn copies(world: &World, asked: usize, member: MemberId) -> usize {
    let table = world.cluster(asked).table();
    let partitions = table.partitions.iter();
    partitions.filter(|it| it.is_held_by(member)).count()
}

#[test]
fn five_members_shrink_to_one_by_removing_each_leader() {
    check(5, async |mut world| {
        world.found(5).await;
        let mut members: Vec<_> = (0..5).collect();
        for voters in [3, 3, 1, 1] {
            world.balance(members.clone()).await;
            let leader = world.cluster(members[0]).status().leader.unwrap();
            let asked = world.random.pick(&members);
            world.set_role(asked, leader, Role::Leaving).await.unwrap();
            let error = world.until_failed(leader.index()).await;
            assert!(matches!(error, ClusterError::Forgotten { .. }), "{error}");
            members.retain(|&it| it != leader.index());
            assert_eq!(world.voters(members[0]).len(), voters);
        }
        assert_eq!(timeline::count("passing on the Raft leadership"), 4);
        let last = members[0];
        let refused = world.set_role(last, world.id(last), Role::Drained).await;
        assert!(matches!(refused, Err(ClusterError::LastDataMember { .. })));
        world.start(last);
        world.settle([last]).await;
    });
}

#[test]
fn a_member_removed_in_its_absence_is_refused_for_good() {
    check(2, async |mut world| {
        world.found(4).await;
        world.kill(1);
        world.set_role(0, MemberId(1), Role::Leaving).await.unwrap();
        world.balance([0, 2, 3]).await;
        assert_eq!(world.voters(0), [0, 2, 3].map(MemberId));
        for _ in 0..2 {
            world.start(1);
            let error = world.until_failed(1).await;
            assert!(matches!(error, ClusterError::Forgotten { .. }), "{error}");
            [0, 2, 3].into_iter().for_each(|number| world.kill(number));
        }
    });
}

#[test]
fn a_drained_member_stays_drained_through_a_restart() {
    check(2, async |mut world| {
        world.found(4).await;
        world.set_role(2, MemberId(1), Role::Drained).await.unwrap();
        world.start(1);
        world.balance(0..4).await;
        assert_eq!(copies(&world, 0, MemberId(1)), 0);
        world.set_role(1, MemberId(1), Role::Data).await.unwrap();
        world.balance(0..4).await;
        assert!(copies(&world, 0, MemberId(1)) > 200);
    });
}

#[test]
fn historic_15_the_last_copy_is_neither_removed_nor_forgotten() {
    check(1, async |mut world| {
        world.configure(|_, it| (it.backups, it.replace_after) = (0, Duration::from_secs(5)));
        world.found(3).await;
        world.copy_data();
        world.kill(2);
        pass(10_000).await;
        let refused = world.set_role(0, MemberId(2), Role::Leaving).await;
        assert!(matches!(refused, Err(ClusterError::SilentLastCopy { .. })));
        assert_eq!(copies(&world, 0, MemberId(2)), 90);
        world.start(2);
        world.balance(0..3).await;
    });
}

#[test]
fn historic_10_a_cut_off_leader_cannot_shrink_its_way_to_a_quorum() {
    check(5, async |mut world| {
        world.configure(|_, it| it.replace_after = Duration::from_secs(2));
        world.found(5).await;
        world.balance(0..5).await;
        let leader = world.leader();
        let others: Vec<_> = (0..5).filter(|&it| it != leader).collect();
        let version = world.cluster(leader).table().version;
        others.iter().for_each(|&other| world.cut(leader, other));
        for &other in &others {
            let refused = world.set_role(leader, world.id(other), Role::Leaving).await;
            assert!(matches!(refused, Err(ClusterError::NoMajority)));
        }
        assert_eq!(world.cluster(leader).table().version, version);
        assert!(world.cluster(leader).contacts().is_cut_off());
        world.heal();
        world.balance(0..5).await;
        assert_eq!(world.voters(leader).len(), 5);
    });
}

#[test]
fn a_dead_member_is_replaced_after_the_grace_period_if_there_is_somewhere() {
    check(2, async |mut world| {
        world.configure(|_, it| it.replace_after = Duration::from_secs(20));
        world.found(4).await;
        world.balance(0..4).await;
        world.kill(1);
        pass(19_000).await;
        assert_eq!(timeline::count("placed copies"), 0);
        world.balance([0, 2, 3]).await;
        assert_eq!(timeline::count("replaced a silent member"), 1);
        assert_eq!(world.voters(0), [0, 2, 3].map(MemberId));

        world.kill(2);
        pass(30_000).await;
        assert_eq!(copies(&world, 0, MemberId(2)), 271);
        (1..3).for_each(|number| world.start(number));
        world.balance(0..4).await;
    });
}

#[test]
fn a_partition_below_its_floor_gets_other_copies_without_the_grace_period() {
    check(2, async |mut world| {
        world.found(5).await;
        world.balance(0..5).await;
        (3..5).for_each(|number| world.kill(number));
        world.balance(0..3).await;
    });
}

#[test]
fn a_leader_that_stops_is_followed_at_once() {
    check(10, async |mut world| {
        world.found(3).await;
        world.balance(0..3).await;
        let leader = world.leader();
        let other = world.cluster((leader + 1) % 3);
        world.cluster(leader).begin_stop();
        let is_known = || other.contacts().is_stopping(world.id(leader));
        assert!(world.until("it is known", is_known).await.as_millis() < 30);
        let began = Instant::now();
        world.stop(leader).await;
        world.commit_nothing((leader + 1) % 3).await;
        let took = began.elapsed();
        assert!(took.as_millis() < 250, "{took:?}");
    });
}

#[test]
fn members_keep_their_identity_when_one_address_changes_and_when_all_do() {
    check(3, async |mut world| {
        world.configure(|_, it| {
            it.client_addresses = [("redis".into(), ([0; 4], 6379).into())].into()
        });
        world.found(3).await;
        world.carry(2, 3);
        world.start(3);
        world.settle([0, 1, 3]).await;
        assert_eq!(world.seat(3).client_addresses["redis"], "10.0.0.4:6379");

        world.configure(|_, it| {
            it.discover = Some(Arc::new(|| {
                Box::pin(async { (4..7).map(address).collect() })
            }));
        });
        for (from, to) in [(0, 4), (1, 5), (3, 6)] {
            world.carry(from, to);
        }
        (4..7).for_each(|number| world.start(number));
        world.balance(4..7).await;
        let seats = world.cluster(4).table().members.clone().into_values();
        assert!(seats.map(|it| it.address).eq((4..7).map(address)));
    });
}

#[test]
fn a_member_returns_to_a_cluster_in_which_it_knows_nobody() {
    check(2, async |mut world| {
        world.configure(|_, it| it.replace_after = Duration::from_secs(3));
        world.found(3).await;
        world.kill(2);
        (3..6).for_each(|number| world.join(number, 0));
        world.balance([0, 1, 3, 4, 5]).await;
        for number in 0..2 {
            let removing = world.set_role(3, world.id(number), Role::Leaving);
            removing.await.unwrap();
            world.until_failed(number).await;
        }
        world.start(2);
        world.balance(2..6).await;
    });
}

#[test]
fn the_survivors_of_a_lost_majority_recover_from_the_newest_table() {
    check(5, async |mut world| {
        world.found(5).await;
        world.kill(3);
        world.copy_data();
        pass(2000).await;
        (0..5).for_each(|number| world.kill(number));
        let survivors = [3, 4].map(address);
        let recover = |world: &World, number: usize, dry_run| {
            cluster::recover(&world.machines[number].disk.mount(), &survivors, dry_run)
        };
        assert!(recover(&world, 0, false).is_err());
        let report = recover(&world, 4, true).unwrap();
        assert_eq!(report.lost, [0, 1, 2].map(address));
        assert!(!report.without_copy.is_empty() && !report.without_copy_in_sync.is_empty());
        assert_eq!(recover(&world, 4, false).unwrap(), report);
        world.start(4);
        pass(3000).await;
        assert!(world.waiting(4).contains("every survivor"));

        recover(&world, 3, false).unwrap();
        timeline::forget_claims();
        world.start(3);
        pass(world.random.within(0..400)).await;
        world.cut_power(4);
        world.start(4);
        world.balance(3..5).await;
        assert_eq!(world.cluster(3).table().partitions[0].copies.len(), 2);
        world.start(0);
        pass(3000).await;
        assert!(world.waiting(0).contains("another cluster"));
        world.wipe(0);
        world.start(0);
        world.balance([0, 3, 4]).await;
    });
}

/// Joins, removals, wipes and stops, while members crash and are cut off.
#[test]
fn members_come_and_go_through_any_crashes() {
    check(10, async |mut world| {
        world.configure(|_, it| (it.partitions, it.replace_after) = (14, Duration::from_secs(4)));
        world.found(3).await;
        world.copy_data();
        (3..7).for_each(|number| world.join(number, 0));
        world.configure(|_, it| it.members = (0..7).map(address).collect());
        for _ in 0..50 {
            let [one, other] = [(); 2].map(|()| world.random.below(7));
            match world.random.below(9) {
                0..=2 if world.has_entered(one) && world.has_entered(other) => {
                    let (cluster, member) = (world.cluster(one), world.id(other));
                    let role = world
                        .random
                        .pick(&[Role::Leaving, Role::Leaving, Role::Data]);
                    let setting = async move { cluster.set_role(member, role).await };
                    world.machines[one].node.spawn(setting);
                }
                3 | 4 => {
                    world.cut_power(one);
                    world.start(one);
                }
                5 if world.has_entered(one) => {
                    world.stop(one).await;
                    world.start(one);
                }
                6 if one != other => world.cut(one, other),
                7 => (0..7).for_each(|number| {
                    world.cut_power(number);
                    world.start(number);
                }),
                _ => world.heal(),
            }
            pass(world.random.within(0..1500)).await;
            rejoin_the_forgotten(&mut world);
        }
        world.heal();
        for _ in 0..25 {
            pass(1000).await;
            rejoin_the_forgotten(&mut world);
        }
        world.balance(0..7).await;
        assert_eq!(world.cluster(0).table().members.len(), 7);
        assert_eq!(world.voters(0).len(), 5);
    });
}

fn rejoin_the_forgotten(world: &mut World) {
    for number in 0..7 {
        if let Some(error) = world.error(number) {
            assert!(matches!(error, ClusterError::Forgotten { .. }), "{error}");
            world.wipe(number);
            world.start(number);
        }
    }
}
