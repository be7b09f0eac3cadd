//! Fresh members become one cluster, or wait, but never two.

use larder_engine::planted::Bug;
use larder_engine::{Options, Store, Timestamp};
use larder_net::cluster::{Cluster, ClusterError, MemberId, Partition};

use crate::world::{address, pass};
use crate::{check, check_and_catch, timeline};

#[test]
fn founders_start_in_any_order_and_may_crash_meanwhile() {
    check(20, async |mut world| {
        let members = 1 + world.random.below(5);
        world.list(0..members);
        for _ in 0..2 * members {
            let number = world.random.below(members);
            world.cut_power(number);
            world.start(number);
            pass(world.random.within(0..300)).await;
        }
        (0..members).for_each(|number| world.start(number));
        world.settle(0..members).await;
        let charter = world.cluster(0).charter().await.unwrap();
        for number in 0..members {
            assert_eq!(world.cluster(number).charter().await.unwrap(), charter);
            assert_eq!(world.seat(number).address, address(number));
        }
    });
}

#[test]
fn members_that_start_together_share_the_partitions() {
    check(10, async |mut world| {
        world.found(3).await;
        let members = world.cluster(0).status().members;
        let shares: Vec<_> = members.iter().map(|member| member.primaries).collect();
        assert_eq!(shares, [91, 90, 90]);
    });
}

#[test]
fn c7_six_fresh_members_in_two_groups_found_nothing_until_they_meet() {
    check_and_catch(
        2,
        Bug::FoundWithoutAll,
        "term 1 changed",
        async |mut world| {
            world.list(0..6);
            for (one, other) in (0..4).flat_map(|one| [(one, 4), (one, 5)]) {
                world.cut(one, other);
            }
            (0..6).for_each(|number| world.start(number));
            pass(5000).await;
            for number in 0..6 {
                assert_eq!(world.cluster(number).status().cluster, None, "founded");
            }
            assert!(world.waiting(0).contains(&address(5)));
            world.heal();
            world.settle(0..6).await;
        },
    );
}

#[test]
fn c7_historic_17_a_wiped_founder_joins_as_a_new_member() {
    check(5, async |mut world| {
        world.found(3).await;
        let (cluster, old) = (world.cluster(0).status().cluster, world.id(1));
        world.wipe(1);
        world.start(1);
        let is_replaced = || {
            let table = world.cluster(0).table();
            let is_whole = |it: &Partition| it.copies.len() == 3 && it.floor == 2;
            assert!(table.partitions.iter().all(is_whole), "fewer copies");
            !table.members.contains_key(&old)
        };
        world.copy_data();
        world.until("it is replaced", is_replaced).await;
        world.balance(0..3).await;
        assert_eq!(world.cluster(1).status().cluster, cluster);
        assert_eq!(world.voters(0), [0, 2, 3].map(MemberId));
        assert_eq!(timeline::count("the voters changed"), 3);
    });
}

#[test]
fn c7_a_wiped_majority_founds_nothing_while_the_survivor_is_away() {
    check(3, async |mut world| {
        world.found(3).await;
        world.kill(2);
        for number in 0..2 {
            world.wipe(number);
            world.start(number);
        }
        pass(5000).await;
        assert_eq!(world.cluster(0).status().cluster, None);
        world.start(2);
        pass(5000).await;
        assert_eq!(world.cluster(0).status().cluster, None);
        assert!(world.waiting(0).contains("admission by 10.0.0.3"));
        assert!(world.waiting(0).contains("a majority"));
    });
}

#[test]
fn founders_whose_settings_differ_say_so_and_wait() {
    check(2, async |mut world| {
        world.list(0..3);
        world.machines[2].options.partitions = 7;
        (0..3).for_each(|number| world.start(number));
        pass(3000).await;
        assert!(world.waiting(0).contains("7 partitions"));
        assert!(world.waiting(2).contains("271 partitions"));
        let options = &mut world.machines[2].options;
        options.partitions = 271;
        options.members.reverse();
        options.members[0].push(' ');
        world.start(2);
        world.settle(0..3).await;
    });
}

#[test]
fn another_clusters_directory_takes_no_part() {
    check(2, async |mut world| {
        world.list(0..3);
        (0..3).for_each(|number| world.start(number));
        let is_founded = |number| world.cluster(number).status().cluster.is_some();
        pass(20).await;
        world.until("founded", || is_founded(2)).await;
        let foreign = world.machines[2].disk.fork(0);
        (0..3).for_each(|number| world.wipe(number));
        world.found(3).await;

        world.kill(2);
        world.machines[2].disk = foreign;
        world.start(2);
        world.settle(0..2).await;
        pass(3000).await;
        assert!(!world.has_entered(2));
        assert!(world.waiting(2).contains("another cluster"));
        assert!(!world.cluster(0).status().members[2].heard);
    });
}

#[test]
fn a_restart_takes_any_members_or_none() {
    check(1, async |mut world| {
        world.found(3).await;
        world.machines[0].options.members.push(address(3));
        world.start(0);
        world.settle(0..3).await;
        world.machines[0].options.members.clear();
        world.start(0);
        world.settle(0..3).await;
        assert!(world.cluster(0).has_entered_before());
        assert!(!world.cluster(1).has_entered_before());
    });
}

#[test]
fn a_lone_members_data_is_left_alone() {
    check(1, async |mut world| {
        let disk = world.machines[0].disk.clone();
        Store::open(disk.mount(), Options::default(), Timestamp::default()).unwrap();
        world.list(0..3);
        world.start(0);
        let error = world.until_failed(0).await;
        assert!(matches!(error, ClusterError::LoneData { .. }), "{error}");
        assert!(!Cluster::is_remembered(&disk.mount()).unwrap());
    });
}
