//! Clusters that grow.

use std::sync::Arc;

use larder_engine::planted::Bug;
use larder_net::cluster::{Cluster, ClusterError, Command, MemberId, Role, Seat};

use crate::world::{SEED, address, pass};
use crate::{check, check_and_catch, timeline};

#[test]
fn a_lone_member_grows_to_seven_without_an_election() {
    check(3, async |mut world| {
        world.machines[0].is_alone = true;
        world.machines[0].options.backups = 1;
        world.start(0);
        pass(5000).await;
        assert!(!Cluster::is_remembered(&world.machines[0].disk.mount()).unwrap());
        for (number, voters) in (1..).zip([1, 3, 3, 5, 5, 5]) {
            let host = world.random.below(number);
            world.join(number, host);
            world.balance(0..=number).await;
            assert_eq!(world.voters(number).len(), voters);
            assert_eq!(world.seat(number).address, address(number));
        }
        let charter = world.cluster(6).charter().await.unwrap();
        assert_eq!((charter.seed, charter.backups), (SEED, 1));
        assert_eq!(world.seat(0).address, address(0));
        assert_eq!(timeline::count("became Raft leader"), 1);
    });
}

#[test]
fn joiners_that_come_at_once_and_crash_meanwhile_get_one_seat_each() {
    check(10, async |mut world| {
        world.found(3).await;
        for _ in 0..12 {
            let (number, host) = (3 + world.random.below(3), world.random.below(3));
            world.cut_power(number);
            world.join(number, host);
            pass(world.random.within(0..80)).await;
        }
        (3..6).for_each(|number| world.join(number, 0));
        world.balance(0..6).await;
        assert_eq!(world.cluster(0).table().next_member, MemberId(6));
    });
}

#[test]
fn a_joiner_waits_for_a_leader_and_says_why() {
    check(2, async |mut world| {
        world.found(3).await;
        (1..3).for_each(|number| world.kill(number));
        pass(1000).await;
        world.join(3, 0);
        pass(5000).await;
        let reason = world.waiting(3);
        assert!(
            reason.contains("a majority of the voters: 10.0.0.2"),
            "{reason}"
        );
        world.start(1);
        world.settle([0, 1, 3]).await;
    });
}

#[test]
fn a_late_admission_does_not_bring_a_forgotten_member_back() {
    check_and_catch(
        1,
        Bug::AdmitUnconditionally,
        "it is back",
        async |mut world| {
            world.found(3).await;
            world.join(3, 0);
            world.balance(0..4).await;
            let (member, seat) = (world.id(3), world.seat(3));
            world.set_role(0, member, Role::Leaving).await.unwrap();
            world.until_failed(3).await;
            let late = Command::Admit { member, seat };
            assert!(world.on(0, async |it| it.propose(late).await).await);
            assert_eq!(world.cluster(0).table().members.len(), 3, "it is back");
        },
    );
}

#[test]
fn a_member_that_was_admitted_and_never_came_gets_nothing_and_is_forgotten() {
    check(1, async |mut world| {
        world.configure(|_, it| it.replace_after /= 60);
        world.found(2).await;
        let seat = Seat {
            address: address(2),
            ..Seat::default()
        };
        let member = MemberId(2);
        let admit = Command::Admit { member, seat };
        assert!(world.on(0, async |it| it.propose(admit).await).await);
        pass(9000).await;
        assert_eq!(world.cluster(0).status().members[2].copies, 0);
        pass(2000).await;
        assert_eq!(world.cluster(0).status().members.len(), 2);
    });
}

#[test]
fn two_data_members_and_a_witness_outlive_any_one() {
    check(2, async |mut world| {
        world.machines[1].options.is_witness = true;
        world.found(3).await;
        for victim in 0..3 {
            world.balance(0..3).await;
            assert_eq!(world.cluster(0).status().members[1].copies, 0);
            world.kill(victim);
            world.settle((0..3).filter(|&it| it != victim)).await;
            world.start(victim);
        }
    });
}

#[test]
fn of_two_members_either_may_stop_and_the_one_that_does_not_vote_may_die() {
    check(3, async |mut world| {
        world.found(2).await;
        world.kill(1);
        world.settle([0]).await;
        pass(5000).await;
        assert!(!world.cluster(0).contacts().is_cut_off());
        world.start(1);
        for (leaver, other) in [(0, 1), (1, 0)] {
            world.balance(0..2).await;
            world.stop(leaver).await;
            world.settle([other]).await;
            world.start(leaver);
        }
        world.balance(0..2).await;
        world.wipe(1);
        (0..2).for_each(|number| world.start(number));
        world.balance(0..2).await;
    });
}

#[test]
fn c6_the_only_voter_does_not_vouch_for_itself() {
    check_and_catch(1, Bug::VouchForOneself, "it entered", async |mut world| {
        world.found(2).await;
        let old = world.machines[0].disk.fork(0);
        for number in [0, 1] {
            world.start(number);
            world.balance(0..2).await;
        }
        (0..2).for_each(|number| world.kill(number));
        world.machines[0].disk = old;
        timeline::forget_claims();
        world.start(0);
        pass(5000).await;
        assert!(!world.has_entered(0), "it entered");
        world.start(1);
        let error = world.until_failed(0).await;
        assert!(matches!(error, ClusterError::Behind { .. }), "{error}");
    });
}

#[test]
fn voters_and_copies_are_spread_over_zones_and_a_witness_votes() {
    check(2, async |mut world| {
        world.configure(|number, it| it.site.zone = Some(["a", "b", "c"][number / 3].into()));
        world.machines[5].options.is_witness = true;
        world.found(7).await;
        pass(3000).await;
        let (voters, table) = (world.voters(0), world.cluster(0).table());
        assert_eq!(voters.len(), 5);
        assert!(voters.contains(&world.id(5)) && voters.contains(&world.id(6)));
        assert!(table.partitions.iter().all(|it| it.is_held_by(world.id(6))));
        assert_eq!(timeline::count("placed copies"), 0);
    });
}

#[test]
fn discovery_joins_only_a_cluster_of_the_same_name_and_founds_none() {
    check(2, async |mut world| {
        world.configure(|number, it| {
            it.name = if number < 2 { "jam" } else { "honey" }.into();
            it.discover = Some(Arc::new(|| {
                Box::pin(async { (0..5).map(address).collect() })
            }));
        });
        world.found(2).await;
        (2..4).for_each(|number| world.start(number));
        world.join(5, 0);
        pass(5000).await;
        assert_eq!(world.cluster(2).status().cluster, None);
        assert!(world.waiting(5).contains(r#"is named "jam""#));

        world.kill(5);
        timeline::forget_claims();
        world.machines[4].is_alone = true;
        world.start(4);
        world.balance(2..5).await;
        assert_eq!(world.cluster(0).table().members.len(), 2);
        world.carry(1, 6);
        world.start(6);
        let error = world.until_failed(6).await;
        assert!(matches!(error, ClusterError::OtherName { .. }), "{error}");
    });
}

#[test]
fn a_member_that_claims_a_live_members_address_is_not_admitted() {
    check(1, async |mut world| {
        world.found(3).await;
        world.machines[3].options.advertise = Some(address(1));
        world.join(3, 0);
        pass(3000).await;
        assert!(world.waiting(3).contains("still heard at"));
        assert_eq!(world.cluster(0).table().members.len(), 3);
    });
}

#[test]
fn fifty_members_converge_and_outlive_their_leader() {
    check(1, async |mut world| {
        world.extend_to(50);
        world.found(3).await;
        (3..50).for_each(|number| world.join(number, number % 3));
        world.balance(0..50).await;
        assert_eq!(world.voters(49).len(), 5);
        let leader = world.leader();
        world.kill(leader);
        let took = world.settle((0..50).filter(|&it| it != leader)).await;
        assert!(took.as_millis() < 1500, "{took:?}");
    });
}
