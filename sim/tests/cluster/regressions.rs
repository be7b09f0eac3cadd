//! Bugs that members have had, as scripts.

use std::time::Duration;

use larder_engine::{Geometry, Lifetime, Options, Store, Timestamp};
use larder_net::op::{Action, Condition, Op, Outcomes};
use larder_net::{Member, MemberOptions, Placement};
use larder_sim::SimDisk;
use larder_sim::cluster::{Answer, Protocol, Request, Setup, Space, Workload, millis, now, script};
use madsim::runtime::Runtime;
use tokio::time::sleep;

/// Counting removed every expired key inside the transaction, where nothing checks for room. The
/// batch outgrew the disk and could not be flushed, and without a flush no room could be made.
#[test]
fn a_transaction_that_counts_expired_keys_does_not_wedge_a_full_disk() {
    Runtime::with_seed_and_config(0, Default::default()).block_on(count_as_a_full_disk_expires());
}

async fn count_as_a_full_disk_expires() {
    let disk = SimDisk::new(0, 128);
    disk.set_capacity(1 << 20);
    let geometry = Geometry::new(16 << 10, 128).unwrap();
    let options = Options {
        geometry,
        ..Options::default()
    };
    let store = Store::open(disk.mount(), options, Timestamp::now()).unwrap();
    let member = Member::new(store, MemberOptions::default());
    let running = member.clone();
    tokio::spawn(async move { running.run(std::future::pending()).await });

    let (map, mut outcomes) = (
        member.map("jars", Placement::Whole).unwrap(),
        Outcomes::default(),
    );
    let ends = Timestamp::now().after(Duration::from_secs(60));
    let (value, lifetime) = (b""[..].into(), Lifetime::Until(ends));
    let put = Action::Put {
        value,
        when: Condition::Always,
        lifetime,
        fetch: false,
    };
    for number in 0_u32.. {
        member
            .execute(
                &[Op::Key(map.key(&number.to_le_bytes()), put.clone())],
                &mut outcomes,
            )
            .await;
        if outcomes.list[0].report().is_err() {
            assert!(number > 10_000, "only {number} keys fitted");
            break;
        }
    }

    sleep(Duration::from_millis(ends.0 - Timestamp::now().0)).await;
    let delete = Op::Key(map.key(b"jam"), Action::delete());
    member
        .execute(
            &[Op::Group { len: 2 }, delete, Op::Count(map)],
            &mut outcomes,
        )
        .await;
    member.until_safe(&mut outcomes.needs).await.unwrap();
    assert_eq!(outcomes.list[2].number().unwrap(), 0);
}

/// The end that answers calls only ever reads, so it never found out that its link was half open.
#[test]
fn a_member_closes_the_links_of_a_peer_that_lost_power() {
    script(0, Setup::default(), async |world| {
        world.start_all();
        world.settle().await;
        world.cut_power(0);
        world.heal();
        world.verify().await;
    });
}

/// The handover was decided, but nothing woke the task that proposes it.
#[test]
fn a_primary_that_defers_to_a_later_copy_hands_over_in_a_quiet_cluster() {
    let setup = Setup {
        partitions: 1,
        ..Setup::default()
    };
    script(0, setup, async |world| {
        world.start_all();
        world.settle().await;
        let (jam, mut client) = (world.key_in(0, "jam"), world.client(0));
        world.cut_one_way(0, 1);
        client.patience = millis(100);
        assert_eq!(client.set(&jam, "plum").await, Answer::Unknown);
        world.cut_power(0);
        assert_eq!(world.client(1).get(&jam).await, Answer::value("plum"));
        assert!(world.count("deferred to a later copy") > 0);
    });
}

/// It held its peers' calls, and waited for those as for any reply that it owed.
#[test]
fn a_member_stops_at_once_while_its_peers_keep_calling() {
    script(0, Setup::default(), async |world| {
        world.start_all();
        world.settle().await;
        Workload::start(&world, false).rush(millis(300));
        sleep(millis(100)).await;
        let began = now();
        world.stop(0).await;
        assert!(now() - began < millis(500));
    });
}

/// The read needed less of the copies than the write before it, and its need took that one's place.
#[test]
fn a_pipelined_read_does_not_hurry_the_reply_to_a_write() {
    script(0, Setup::default(), async |world| {
        world.start_all();
        world.settle().await;
        let (jam, twins) = (Space::Whole.key("jam"), Space::Pair.key("twins"));
        world.slow_disk(1, millis(100));
        let (mut earlier, key) = (world.client(0), twins.clone());
        tokio::spawn(async move { earlier.set(&key, "born").await });
        sleep(millis(50)).await;

        let asks = [(jam, Request::Set("plum".into())), (twins, Request::Get)];
        let answers = world.client(0).pipeline(Protocol::Redis, &asks).await;
        assert_eq!(answers, [Answer::Done, Answer::value("born")]);
    });
}

/// Each transaction was held for the whole deadline in turn, and no reply left until the last.
#[test]
fn pipelined_transactions_wait_for_a_primary_together() {
    let setup = Setup {
        backups: 0,
        ..Setup::default()
    };
    script(0, setup, async |world| {
        world.start_all();
        world.settle().await;
        world.kill(0);
        let (mut client, twins) = (world.client(1), Space::Pair.key("twins"));
        let answers = client.read_all(&vec![twins; 10]).await;
        assert!(answers.iter().all(|it| matches!(it, Answer::Refused(_))));
        assert!(client.longest_wait < millis(9000));
    });
}
