//! Losing a member, or a way to it.

use std::time::Duration;

use larder_engine::planted::Bug;
use larder_net::cluster::{Command, Edit, MemberId};

use crate::world::{World, pass};
use crate::{check, check_and_catch, timeline};

/// Leaves the new primaries time to wait out a lease and compare copies, within two seconds.
const FAILOVER_MAX: Duration = Duration::from_millis(1300);

async fn time_failover(mut world: World, of_leader: bool, fail: fn(&mut World, usize)) {
    world.found(3).await;
    pass(world.random.within(1000..2000)).await;
    let victim = (world.leader() + usize::from(!of_leader)) % 3;
    fail(&mut world, victim);
    let took = world.settle((0..3).filter(|&it| it != victim)).await;
    println!("failover in ms: {}", took.as_millis());
    assert!(took < FAILOVER_MAX, "{took:?}");
}

fn summarise(printed: Vec<String>) {
    let lines = printed.iter().flat_map(|it| it.lines());
    let mut millis: Vec<u64> = lines
        .filter_map(|line| line.strip_prefix("failover in ms: ")?.parse().ok())
        .collect();
    millis.sort_unstable();
    if let Some(longest) = millis.last() {
        let median = millis[millis.len() / 2];
        println!("median {median} ms, longest {longest} ms");
    }
}

#[test]
fn a_killed_leader_is_replaced_in_time() {
    summarise(check(20, |world| time_failover(world, true, World::kill)));
}

#[test]
fn a_frozen_leader_is_replaced_in_time() {
    let freeze = |world: &mut World, number| world.pause(number);
    summarise(check(20, |world| time_failover(world, true, freeze)));
}

#[test]
fn a_killed_follower_is_replaced_in_time() {
    summarise(check(5, |world| time_failover(world, false, World::kill)));
}

#[test]
fn a_quiet_cluster_changes_nothing_through_short_pauses() {
    check(3, async |mut world| {
        world.found(3).await;
        let (table, votes) = (world.cluster(0).table(), timeline::count("saved a vote"));
        for _ in 0..60 {
            let number = world.random.below(3);
            world.pause(number);
            pass(world.random.within(0..450)).await;
            world.resume(number);
            pass(500).await;
        }
        // As when their host is suspended.
        madsim::time::advance(Duration::from_millis(450));
        pass(1000).await;
        assert_eq!(world.cluster(0).table(), table);
        assert_eq!(timeline::count("saved a vote"), votes);
    });
}

#[test]
fn historic_18_a_member_that_loses_only_the_leader_causes_no_election() {
    check_and_catch(5, Bug::NoPreVote, "elections", async |mut world| {
        world.found(3).await;
        let (leader, term) = (world.leader(), world.cluster(0).status().term);
        let loser = (leader + 1) % 3;
        world.cut(leader, loser);
        pass(10_000).await;
        let terms = [0, 1, 2].map(|number| world.cluster(number).status().term);
        assert_eq!(terms, [term; 3], "there were elections");

        // It proposes and learns through the third member, and can even start again.
        let proposing = world.on(loser, async |it| it.propose(Command::Edit(vec![])).await);
        assert!(proposing.await);
        world.start(loser);
        world.until("it enters", || world.has_entered(loser)).await;
        world.heal();
        world.settle(0..3).await;
        assert_eq!(world.cluster(loser).status().term, term);
    });
}

#[test]
fn a_leader_that_reaches_only_one_of_five_gives_way() {
    check(5, async |mut world| {
        world.found(5).await;
        let leader = world.leader();
        let [hub, gone, one, other] = [1, 2, 3, 4].map(|step| (leader + step) % 5);
        world.kill(gone);
        world.cut(leader, one);
        world.cut(leader, other);
        world.settle([hub, one, other]).await;
    });
}

#[test]
fn an_unwell_primary_gives_way_to_a_copy_in_sync() {
    check_and_catch(
        3,
        Bug::AppointOutOfSync,
        "wrong primary",
        async |mut world| {
            world.found(3).await;
            pass(1000).await;
            let partition = world.cluster(0).table().partitions[0].clone();
            let &[primary, _, last] = &partition.copies[..] else {
                panic!("{partition:?}");
            };
            let edit = Edit::SetInSync {
                in_sync: vec![primary, last],
                doubtful: Vec::new(),
            };
            let command = Command::Edit(vec![(0, partition.version, edit)]);
            assert!(world.on(0, async |it| it.propose(command).await).await);
            world.cluster(0).set_well(false);
            assert!(world.settle(1..3).await < Duration::from_millis(300));
            assert_eq!(
                world.cluster(1).table().partitions[0].primary,
                Some(last),
                "wrong primary"
            );
            pass(200).await;
            assert!(!world.cluster(1).contacts().is_fit(MemberId(0)));
        },
    );
}

#[test]
fn a_restarted_member_is_heard_at_once() {
    check(5, async |mut world| {
        world.found(3).await;
        world.kill(2);
        pass(world.random.within(1000..5000)).await;
        world.start(2);
        let is_heard = || world.cluster(0).contacts().hears(MemberId(2));
        assert!(world.until("it is heard", is_heard).await < Duration::from_millis(200));
    });
}

#[test]
fn ten_quiet_minutes_write_nothing() {
    check(1, async |mut world| {
        world.found(3).await;
        pass(100).await;
        let calls = || world.machines.iter().map(|it| it.disk.calls()).sum::<u64>();
        let before = calls();
        pass(600_000).await;
        assert_eq!(calls(), before);
    });
}
