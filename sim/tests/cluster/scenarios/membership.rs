//! A cluster that grows, shrinks and heals.

use std::time::Duration;

use larder_engine::Durability;
use larder_net::cluster::{Command, Edit, Role};
use larder_sim::cluster::{PLANNED_PAUSE_MAX, Space, now, unnoticed};

use super::*;

const D: usize = 3;

fn holds_in(setup: Setup, seeds: u64, story: impl AsyncFnOnce(World) + Send + Copy) {
    (0..seeds).for_each(|seed| script(seed, setup.clone(), story));
}

fn with_spares(members: usize, spares: usize) -> Setup {
    Setup {
        members,
        spares,
        ..Setup::default()
    }
}

async fn planned(world: &World, spared: Option<usize>, change: impl AsyncFnOnce()) {
    let changing = async {
        change().await;
        world.settle().await;
        sleep(millis(1000)).await;
        world.settle().await;
    };
    unnoticed(world, spared, PLANNED_PAUSE_MAX, changing).await;
}

#[test]
fn growing_shrinking_and_a_rolling_restart_go_unnoticed() {
    let setup = Setup {
        partitions: 271,
        ..with_spares(1, 4)
    };
    holds_in(setup, 3, async |world| {
        begin(&world).await;
        for spares in [1..2, 2..3, 3..5] {
            planned(&world, None, async || spares.for_each(|it| world.join(it))).await;
        }
        for _ in 0..2 {
            let leader = world.leader().unwrap();
            let remove = async || world.set_role(leader, Role::Leaving).await.unwrap();
            planned(&world, Some(leader), remove).await;
        }
        assert_eq!(world.members().len(), 3);
        for member in world.members() {
            let restart = async || {
                world.stop(member).await;
                world.start(member);
            };
            planned(&world, Some(member), restart).await;
        }
        end(&world).await;
    });
}

/// The first member used to stay the only voter for most of a second more.
#[test]
fn three_members_that_have_their_copies_survive_the_loss_of_the_first() {
    let setup = Setup {
        partitions: 271,
        ..with_spares(1, 2)
    };
    holds_in(setup, 3, async |world| {
        let jam = begin(&world).await;
        [B, C].into_iter().for_each(|spare| world.join(spare));
        let is_whole = || {
            let table = world.table();
            table.is_some_and(|table| table.partitions.iter().all(|it| it.in_sync.len() == 3))
        };
        world.until("all copies are in sync", is_whole).await;
        world.cut_power(A);
        assert_eq!(world.client(C).get(&jam).await, Answer::value("plum"));
        end(&world).await;
    });
}

/// Whether or not the lost copy is doubtful too, the others used to wait for it for ever.
#[test]
fn removing_a_lost_member_ends_the_wait_of_doubtful_copies() {
    let setup = Setup {
        durability: Durability::Relaxed,
        ..Setup::default()
    };
    holds_in(setup, SEEDS, async |world| {
        let jam = begin(&world).await;
        sleep(millis(2000)).await;
        world.members().for_each(|member| world.kill(member));
        if madsim::rand::random() {
            [A, C].into_iter().for_each(|member| world.start(member));
            until_ready(&world, &[A, C]).await;
            world.kill(A);
        }
        world.discard(C);
        world.start_all();
        until_ready(&world, &[A, B]).await;
        assert!(!world.client(A).get(&jam).await.is_served());

        world.set_role(C, Role::Leaving).await.unwrap();
        assert_eq!(world.client(B).get(&jam).await, Answer::value("plum"));
        end(&world).await;
    });
}

/// The absent copy caught up first, and counted as sure. So the one with the write could not lead.
#[test]
fn a_doubtful_primary_vouches_for_no_copy_before_it_has_seen_the_others() {
    let setup = Setup {
        durability: Durability::Relaxed,
        ..Setup::default()
    };
    let story = async |world: World| {
        let jam = begin(&world).await;
        take_out_of_sync(&world, C).await;
        assert_eq!(world.client(A).set(&jam, "quince").await, Answer::Done);
        world.cut_power(A);
        world.kill(B);
        let appointed = world.event(|it| it.member == A && it.message == "began to lead");
        world.start_all();
        appointed.await;
        world.cut(A, B);
        sleep(millis(1500)).await;
        world.mend(A, B);
        assert_eq!(world.client(C).get(&jam).await, Answer::value("quince"));
        end(&world).await;
    };
    holds_in(setup.clone(), SEEDS, story);
    assert!(is_caught(Bug::VouchInDoubt, setup, story));
}

#[test]
fn two_data_members_and_a_witness_survive_the_loss_of_either() {
    let setup = Setup {
        witnesses: vec![C],
        ..Setup::default()
    };
    holds_in(setup, SEEDS, async |world| {
        let jam = begin(&world).await;
        for (lost, left, value) in [(A, B, "quince"), (B, A, "damson")] {
            world.cut_power(lost);
            world.require_service(&[left, C]).await;
            assert_eq!(world.client(C).set(&jam, value).await, Answer::Done);
            end(&world).await;
        }
        assert_eq!(world.member(C).unwrap().usage().entries, 0);
    });
}

#[test]
fn c4_a_newcomer_that_is_wiped_after_catching_up_does_not_count() {
    holds_in(with_spares(3, 1), SEEDS, async |world| {
        begin(&world).await;
        world.join(D);
        until_ready(&world, &[D]).await;
        let (old, _) = world.seat(D).unwrap();
        let (partition, row) = loop {
            let mut rows = (0..).zip(world.table().unwrap().partitions.clone());
            match rows.find(|(_, row)| row.is_held_by(old)) {
                Some(placed) => break placed,
                None => sleep(millis(1)).await,
            }
        };
        let key = world.key_in(partition, "honey");
        assert_eq!(world.client(A).set(&key, "heather").await, Answer::Done);
        a_moment().await;
        world.wipe(D);
        until_ready(&world, &[D]).await;
        assert_ne!(world.seat(D).unwrap().0, old);

        let add = Edit::SetInSync {
            in_sync: row.holders().collect(),
            doubtful: Vec::new(),
        };
        let late = Command::Edit(vec![(partition, row.version, add)]);
        while !world.propose(A, late.clone()).await {}
        assert_eq!(world.client(D).get(&key).await, Answer::value("heather"));
        end(&world).await;
    });
}

/// It is given its copies back before its own table says so.
#[test]
fn a_stale_table_never_makes_a_member_drop_a_copy_that_counts() {
    let story = async |world: World| {
        let jam = begin(&world).await;
        let placed = world.in_sync(0);
        let member = *placed
            .iter()
            .find(|&&it| Some(it) != world.leader())
            .unwrap();
        world.set_role(member, Role::Drained).await.unwrap();
        world.settle().await;
        // A run of tables in which it holds nothing, of which one reaches it late.
        let (chatty, leader) = (world.clone(), world.leader().unwrap());
        let chatter = tokio::spawn(async move {
            loop {
                chatty.propose(leader, Command::Edit(Vec::new())).await;
            }
        });
        world.set_role(member, Role::Data).await.unwrap();
        world.cut_one_way(leader, member);
        let deadline = now() + millis(300);
        while !world.in_sync(0).contains(&member) && now() < deadline {
            sleep(millis(1)).await;
        }
        world.mend_at_once(leader, member);
        chatter.abort();
        world.settle().await;

        let table = world.table().unwrap();
        let copies = world.member(member).unwrap().copies();
        assert!(!copies.is_empty());
        for copy in copies {
            assert!(table.partitions[usize::from(copy.partition)].is_held_by(id(member)));
        }
        assert_eq!(world.client(member).get(&jam).await, Answer::value("plum"));
        end(&world).await;
    };
    let setup = Setup {
        disk_delay: millis(1),
        ..with_spares(5, 0)
    };
    holds_in(setup.clone(), SEEDS, story);
    assert!(is_caught(Bug::DropCopyOnStaleTable, setup, story));
}

#[test]
fn a_dead_member_is_replaced_after_its_grace() {
    let setup = Setup {
        replace_after: Duration::from_secs(3),
        ..with_spares(4, 0)
    };
    holds_in(setup, SEEDS, async |world| {
        let jam = begin(&world).await;
        world.abandon(A);
        sleep(millis(2500)).await;
        assert_eq!(world.in_sync(0).len(), 2);
        let is_whole = || world.in_sync(0).len() == 3;
        world.until("it has three copies", is_whole).await;
        assert_eq!(world.client(D).get(&jam).await, Answer::value("plum"));
        world.enrol(A);
        end(&world).await;
    });
}

#[test]
fn rot_that_nobody_reads_is_mended() {
    let setup = Setup {
        scrub_bytes_per_second: 1 << 20,
        ..Setup::default()
    };
    holds_in(setup, SEEDS, async |world| {
        let jam = begin(&world).await;
        // One after another, so that no copy is left that has not been mended.
        for member in [C, A, B] {
            let mended =
                world.event(move |it| it.member == member && it.message.starts_with("met damage"));
            assert!(world.flip_bit_in(member, b"plum"));
            assert!(tokio::time::timeout(millis(5000), mended).await.is_ok());
            sleep(millis(500)).await;
        }
        assert_eq!(world.client(A).get(&jam).await, Answer::value("plum"));
        end(&world).await;
    });
}

#[test]
fn only_a_map_that_allows_stale_reads_is_read_when_cut_off() {
    let setup = Setup {
        cache_allows_stale_reads: true,
        ..Setup::default()
    };
    holds_in(setup, SEEDS, async |world| {
        let (jam, tin) = (begin(&world).await, Space::Cache.key("tin"));
        assert_eq!(world.client(A).set(&tin, "old").await, Answer::Done);
        world.isolate(&[C]);
        assert_eq!(world.client(A).set(&tin, "new").await, Answer::Done);

        let mut client = world.client(C);
        assert!(!client.get(&jam).await.is_served());
        let read = client.command(Space::Cache, "GET tin").await;
        assert_eq!(read.unwrap(), ["old"]);
        assert!(!client.set(&tin, "newer").await.is_served());
        end(&world).await;
    });
}

#[test]
fn sentinel_follows_a_failover() {
    const QUESTION: &str = "SENTINEL get-master-addr-by-name pantry";
    holds(async |world| {
        begin(&world).await;
        let (mut asker, mut listener) = (world.client(C), world.client(C));
        let master = asker.command(Space::Whole, QUESTION).await;
        assert_eq!(master.unwrap(), ["10.0.0.1", "6379"]);
        let subscribed = listener.command(Space::Whole, "SUBSCRIBE +switch-master");
        subscribed.await.unwrap();

        world.cut_power(A);
        until_replaced(&world, A).await;
        let heir = format!("10.0.0.{}", world.primary(0).unwrap() + 1);
        let switch = format!("pantry 10.0.0.1 6379 {heir} 6379");
        while listener.next_message().await.unwrap()[2] != switch {}
        let master = asker.command(Space::Whole, QUESTION).await;
        assert_eq!(master.unwrap(), [&heir, "6379"]);
        end(&world).await;
    });
}

#[test]
fn fifty_members_converge() {
    let setup = Setup {
        partitions: 271,
        ..with_spares(3, 47)
    };
    holds_in(setup, 1, async |world| {
        let jam = begin(&world).await;
        (3..50).for_each(|spare| world.join(spare));
        world.settle().await;
        assert_eq!(world.client(49).get(&jam).await, Answer::value("plum"));
        end(&world).await;
    });
}
