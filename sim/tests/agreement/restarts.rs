//! Members that come back, with all that they had or with less.

use larder_engine::planted::Bug;
use larder_net::cluster::{ClusterError, Command, Edit, Loss, MemberId};

use crate::world::{World, address, pass};
use crate::{SEED_VARIABLE, check, check_and_catch, number_in, run_alone, timeline};

#[test]
fn c6_an_old_copy_of_a_directory_is_refused_for_good() {
    let bug = Bug::TrustOldDirectory;
    check_and_catch(6, bug, "never came true: it fails", async |mut world| {
        world.found(3).await;
        let old = world.machines[1].disk.fork(0);
        if world.random.one_in(2) {
            world.start(1);
            world.settle(0..3).await;
            world.kill(1);
            [0, 2].into_iter().for_each(|number| world.start(number));
            world.settle([0, 2]).await;
        } else {
            world.commit_nothing(1).await;
            pass(300).await;
        }
        world.kill(1);
        world.machines[1].disk = old;

        // Starts that reach nobody must not make it look newer.
        [0, 2].into_iter().for_each(|peer| world.cut(1, peer));
        for _ in 0..5 {
            world.start(1);
            pass(500).await;
            let noting = world.on(1, async |it| it.record_loss(Loss::Nothing).await);
            noting.await.unwrap();
        }
        world.heal();
        let error = world.until_failed(1).await;
        assert!(matches!(error, ClusterError::Behind { .. }), "{error}");
        world.settle([0, 2]).await;

        [0, 2].into_iter().for_each(|number| world.kill(number));
        world.start(1);
        let error = world.until_failed(1).await;
        assert!(matches!(error, ClusterError::Behind { .. }), "{error}");
    });
}

#[test]
fn a_copy_of_a_running_member_does_not_start_elsewhere() {
    check(2, async |mut world| {
        world.found(3).await;
        pass(300).await;
        world.machines[3].disk = world.machines[1].disk.fork(0);
        world.start(3);
        let error = world.until_failed(3).await;
        assert!(matches!(error, ClusterError::Twin { .. }), "{error}");
        pass(1000).await;
        world.settle(0..3).await;
    });
}

#[test]
fn a_member_without_a_majority_says_whom_it_waits_for() {
    check(1, async |mut world| {
        world.found(3).await;
        (1..3).for_each(|number| world.kill(number));
        pass(2300).await;
        assert!(!world.cluster(0).contacts().is_cut_off());
        pass(300).await;
        assert!(world.cluster(0).contacts().is_cut_off());
        assert!(world.waiting(0).contains(&address(2)));
        world.start(0);
        pass(60_000).await;
        assert!(world.waiting(0).contains(&address(1)));
        assert!(timeline::count("waiting") <= 4);
        world.start(1);
        world.settle(0..2).await;
        pass(200).await;
        assert_eq!(world.waiting(0), "");
    });
}

#[test]
fn a_member_that_lost_its_data_leaves_the_in_sync_sets_unless_it_is_the_last() {
    check(3, async |mut world| {
        (world.machines.iter_mut()).for_each(|machine| machine.options.backups = 1);
        world.found(3).await;
        world.kill(2);
        world.machines[0].loss = Loss::Everything;
        world.start(0);
        pass(4000).await;
        assert!(!world.has_entered(0));
        assert!(world.waiting(0).contains("a copy of the data"));

        world.start(2);
        world.settle(0..3).await;
        assert_eq!(world.cluster(1).status().members[0].in_sync, 0);
        world.machines[1].loss = Loss::Everything;
        world.start(1);
        let error = world.until_failed(1).await;
        assert!(matches!(error, ClusterError::LastCopy { .. }), "{error}");
    });
}

#[test]
fn a_note_of_loss_outlives_a_power_cut() {
    check(3, async |mut world| {
        world.found(2).await;
        let noting = world.on(0, async |it| it.record_loss(Loss::LatestWrites).await);
        noting.await.unwrap();
        world.cut_power(0);
        world.start(0);
        world.settle(0..2).await;
        assert_eq!(world.cluster(0).recorded_loss(), Loss::LatestWrites);
    });
}

#[test]
fn a_member_that_was_long_away_catches_up_from_a_snapshot() {
    check(5, async |mut world| {
        world.found(3).await;
        world.kill(2);
        for _ in 0..40 {
            world.commit_nothing(0).await;
        }
        world.start(2);
        world.settle(0..3).await;
        pass(500).await;
        assert_eq!(timeline::count("installed a snapshot"), 1);
        world.kill(0);
        world.settle(1..3).await;
    });
}

/// Proposals as large and as frequent as can be, while members crash, freeze and are cut off.
async fn storm(mut world: World) {
    let members = world.random.pick(&[2, 3, 3, 3, 4, 5]);
    let partitions = world.random.pick(&[5, 271]);
    (world.machines.iter_mut()).for_each(|machine| machine.options.partitions = partitions);
    world.found(members).await;
    let mut newest = world.cluster(0).table();
    for _ in 0..40 {
        for number in (0..members).filter(|&number| world.has_entered(number)) {
            let cluster = world.cluster(number);
            newest = std::cmp::max_by_key(newest, cluster.table(), |table| table.version);
            world.machines[number].node.spawn(async move {
                for _ in 0..3 {
                    let table = cluster.table();
                    let edits = (0..).zip(&table.partitions).map(|(number, partition)| {
                        (number, partition.version, Edit::HandOver(cluster.me()))
                    });
                    cluster.propose(Command::Edit(edits.collect())).await;
                }
            });
        }
        pass(world.random.within(0..60)).await;
        let [one, other] = [(); 2].map(|()| world.random.below(members));
        match world.random.below(8) {
            0 => world.start(one),
            1 | 2 => {
                world.cut_power(one);
                world.start(one);
            }
            3 => (0..members).for_each(|number| {
                world.cut_power(number);
                world.start(number);
            }),
            4 => {
                world.pause(one);
                pass(world.random.within(0..2000)).await;
                world.resume(one);
            }
            5 if one != other => world.cut(one, other),
            _ => world.heal(),
        }
        pass(world.random.within(0..1500)).await;
    }
    world.heal();
    world.settle(0..members).await;
    for number in 0..members {
        world.commit_nothing(number).await;
    }
    let table = world.cluster(0).table();
    let seats = |member| [&newest, &table].map(|it| it.members[&MemberId(member)].incarnation);
    assert!(table.version > newest.version && (0..members as u16).all(|it| seats(it).is_sorted()));
}

#[test]
fn committed_entries_outlive_any_crashes() {
    check_and_catch(12, Bug::AcknowledgeEntriesUnsaved, " changed", storm);
}

#[test]
fn a_vote_outlives_any_crashes() {
    check_and_catch(4, Bug::ForgetVote, "'s vote in term", storm);
}

#[test]
fn one_seed_gives_one_trace_in_two_processes() {
    if number_in(SEED_VARIABLE).is_some() {
        check(1, storm);
        return;
    }
    let [one, other] = [(); 2].map(|()| {
        let printed = String::from_utf8(run_alone(7, false).stdout).unwrap();
        let events = printed.lines().filter(|line| line.contains(" node "));
        events.map(String::from).collect::<Vec<_>>()
    });
    assert!(one.len() > 500);
    assert!(one == other);
}
