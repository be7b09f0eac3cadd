//! Bugs that other replicated stores have had. Each test names where.

use larder_sim::disk::{Calls, Fault};

use super::*;

/// PostgreSQL's "fsyncgate".
#[test]
fn a_copy_whose_sync_fails_acknowledges_nothing_more() {
    holds(async |world| {
        let jam = begin(&world).await;
        take_out_of_sync(&world, B).await;
        world.plan_disk_fault(C, Fault::Error, Calls::FileSyncs, 0);
        let write = meanwhile(world.client(A), &jam, set("quince"));
        world.until("it stops", || world.failure(C).is_some()).await;
        write.await.unwrap();
        world.members().for_each(|member| world.cut_power(member));
        world.start(B);
        world.start(C);
        world.require_service(&[B, C]).await;
        world.client(C).get(&jam).await;
        end(&world).await;
    });
}

/// etcd 3.5 saved how far it had applied apart from what it had applied. Here the like of that
/// index is a receipt.
#[test]
fn a_write_and_its_receipt_outlive_a_power_cut_together_or_not_at_all() {
    holds_unless(Bug::ResendWithoutReceipt, async |world| {
        begin(&world).await;
        take_out_of_sync(&world, C).await;
        let counter = world.key_in(0, "count");
        let addition = meanwhile(connected(&world, B).await, &counter, Request::Add(1));
        a_moment().await;
        world.cut_power(A);
        world.start(A);
        assert_eq!(addition.await.unwrap(), Answer::Number(1));
        assert_eq!(world.client(B).get(&counter).await, Answer::value("1"));
        end(&world).await;
    });
}

/// etcd let old heartbeat replies confirm a deposed leader's later read.
#[test]
fn acknowledgements_from_before_a_pause_grant_no_read_after_it() {
    holds_unless(Bug::ReadWithoutLease, async |world| {
        let jam = begin(&world).await;
        let (writer, reader) = (connected(&world, A).await, connected(&world, A).await);
        meanwhile(writer, &world.key_in(0, "honey"), set("heather"));
        a_moment().await;
        world.pause(A);
        sleep(millis(30)).await;
        world.isolate(&[A]);
        until_replaced(&world, A).await;
        assert_eq!(world.client(B).set(&jam, "quince").await, Answer::Done);

        let read = meanwhile(reader, &jam, Request::Get);
        a_moment().await;
        world.resume(A);
        assert!(!read.await.unwrap().is_served());
        end(&world).await;
    });
}

/// Hazelcast 3.8.3 took updates on both sides of a split, and dropped one side's.
#[test]
fn only_one_side_of_a_split_updates_a_key() {
    holds_unless(Bug::ReplyBeforeCopies, async |world| {
        let jam = begin(&world).await;
        world.isolate(&[A]);
        let minority = meanwhile(world.client(A), &jam, set("damson"));
        assert_eq!(world.client(B).set(&jam, "quince").await, Answer::Done);
        assert!(!minority.await.unwrap().is_served());

        world.heal();
        world.settle().await;
        assert_eq!(world.client(A).get(&jam).await, Answer::value("quince"));
        end(&world).await;
    });
}

/// RedisRaft served stale and empty reads from a leader that had just started.
#[test]
fn a_read_at_the_first_moment_of_a_restarted_primary_waits_for_the_truth() {
    holds(async |world| {
        let jam = begin(&world).await;
        take_out_of_sync(&world, A).await;
        assert_eq!(world.client(B).set(&jam, "quince").await, Answer::Done);
        world.members().for_each(|member| world.cut_power(member));
        world.start_all();
        while world.member(A).is_none() {
            sleep(millis(1)).await;
        }
        sleep(millis(2)).await;
        assert_eq!(world.client(A).get(&jam).await, Answer::value("quince"));
        end(&world).await;
    });
}

/// A cut-off RedisRaft leader could remove the others, and be a quorum by itself.
#[test]
fn a_primary_that_is_cut_off_cannot_shrink_its_way_to_serving_alone() {
    holds(async |world| {
        let jam = begin(&world).await;
        world.isolate(&[A]);
        let mut client = world.client(A);
        for attempt in 0..3 {
            let value = format!("damson{attempt}");
            assert!(!client.set(&jam, &value).await.is_served());
            sleep(millis(3000)).await;
        }
        let its_table = world.cluster(A).unwrap().table();
        assert_eq!(its_table.partitions[0].in_sync.len(), 3);
        end(&world).await;
    });
}

/// RedisRaft lost the reply to a request that it could not forward, and shifted the rest.
#[test]
fn a_request_that_cannot_be_forwarded_keeps_its_place_in_a_pipeline() {
    let story = async |world: World| {
        let jam = begin(&world).await;
        let stranded = world.key_in(1, "honey");
        world.kill(world.primary(1).unwrap());
        let asks = [&jam, &stranded, &jam].map(|key| (key.clone(), Request::Get));
        let answers = world.client(C).pipeline(Protocol::Redis, &asks).await;
        assert_eq!([&answers[0], &answers[2]], [&Answer::value("plum"); 2]);
        assert!(matches!(&answers[1], Answer::Refused(why) if why.contains("CLUSTERDOWN")));
        end(&world).await;
    };
    let setup = Setup {
        backups: 0,
        ..Setup::default()
    };
    script(0, setup.clone(), story);
    assert!(is_caught(Bug::DropErrorReply, setup, story));
}

/// Redpanda reported as failed a write that had been committed.
#[test]
fn a_write_whose_answer_is_lost_for_good_is_not_called_refused() {
    holds_unless(Bug::CallUnknownARefusal, async |world| {
        let jam = begin(&world).await;
        let client = connected(&world, C).await;
        world.cut_one_way(A, C);
        let write = meanwhile(client, &jam, set("quince"));
        sleep(millis(50)).await;
        world.isolate(&[C]);
        assert_eq!(write.await.unwrap(), Answer::Unknown);
        assert_eq!(world.client(B).get(&jam).await, Answer::value("quince"));
        end(&world).await;
    });
}

/// NATS acknowledged before it synced, and a quorum of laggards then lost the write.
#[test]
fn a_copy_that_acknowledged_and_lost_power_brings_the_write_to_a_laggard() {
    holds_unless(Bug::AcknowledgeBeforeSync, async |world| {
        let jam = begin(&world).await;
        take_out_of_sync(&world, C).await;
        world.slow_disk(B, millis(20));
        assert_eq!(world.client(A).set(&jam, "quince").await, Answer::Done);
        world.cut_power(B);
        world.cut_power(A);

        world.start(B);
        world.start(C);
        world.require_service(&[B, C]).await;
        assert_eq!(world.client(C).get(&jam).await, Answer::value("quince"));
        end(&world).await;
    });
}

/// NATS, LogCabin and ZooKeeper trimmed a log at a flipped bit, and let that member lead.
#[test]
fn a_bit_that_flips_in_the_middle_of_a_log_is_mended_from_a_copy() {
    holds(async |world| {
        let jam = begin(&world).await;
        let (mut client, honey) = (world.client(A), world.key_in(0, "honey"));
        assert_eq!(client.set(&honey, "heather").await, Answer::Done);
        assert_eq!(client.set(&jam, "quince").await, Answer::Done);
        sleep(millis(300)).await;

        assert!(world.flip_bit_in(A, b"heather"));
        assert_eq!(client.get(&honey).await, Answer::value("heather"));
        assert_eq!(world.count("replaced damaged entries from a copy"), 1);

        world.kill(A);
        assert!(world.flip_bit_in(A, b"quince"));
        world.start(A);
        world.settle().await;
        assert_eq!(world.client(A).get(&jam).await, Answer::value("quince"));
        end(&world).await;
    });
}

/// NATS deleted streams that a damaged metadata snapshot no longer listed.
#[test]
fn a_member_whose_cluster_file_is_ruined_deletes_none_of_its_data() {
    holds(async |world| {
        begin(&world).await;
        world.stop(C).await;
        world.harm(C, "cluster", &Harm::Truncate { bytes: 10 });
        let (disk, files) = (world.disk(C), world.disk(C).files());
        let contents = || Vec::from_iter(files.iter().map(|(name, _)| disk.read(name)));
        let before = contents();

        world.start(C);
        world
            .until("it refuses", || world.failure(C).is_some())
            .await;
        assert!(contents() == before);
        world.require_service(&[A, B]).await;
    });
}

/// At Cloudflare, an etcd member that had lost only its leader called election after election.
#[test]
fn writes_go_on_through_every_member_when_one_loses_only_the_raft_leader() {
    holds(async |world| {
        begin(&world).await;
        let (leader, elections) = (world.leader().unwrap(), world.count("became Raft leader"));
        world.cut(leader, (leader + 1) % 3);
        sleep(millis(10_000)).await;
        world.require_service(&[A, B, C]).await;
        assert_eq!(world.count("became Raft leader"), elections);
        end(&world).await;
    });
}
