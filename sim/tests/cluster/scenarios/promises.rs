//! What the cluster guide promises, and faults that broke those promises.

use larder_sim::cluster::now;

use super::*;

#[test]
fn a_member_that_was_away_is_sent_only_what_changed() {
    holds(async |world| {
        begin(&world).await;
        let keys = Vec::from_iter((0..400).map(|it| world.key_in(0, &format!("jar{it}."))));
        let mut client = world.client(A);
        for keys in keys.chunks(50) {
            let asks = Vec::from_iter(keys.iter().map(|key| (key.clone(), set("full"))));
            client.pipeline(Protocol::Redis, &asks).await;
        }
        take_out_of_sync(&world, C).await;
        assert_eq!(client.set(&keys[0], "half").await, Answer::Done);
        assert!(client.delete(&keys[1]).await.is_served());

        end(&world).await;
        assert_eq!(world.member(A).unwrap().repaired_entries(), 2);
    });
}

#[test]
fn a_member_that_is_cut_off_refuses_soon_and_recovers_by_itself() {
    holds(async |world| {
        let jam = begin(&world).await;
        world.isolate(&[C]);
        let (mut client, cut_at) = (world.client(C), now());
        assert!(!client.get(&jam).await.is_served());
        assert!(now() - cut_at < millis(3000));

        let asked_at = now();
        let answer = client.set(&jam, "quince").await;
        assert!(matches!(answer, Answer::Refused(why) if why.contains("CLUSTERDOWN")));
        assert_eq!(client.claim(&jam, "damson").await, Answer::Unknown);
        assert!(now() - asked_at < millis(100));

        world.heal();
        world.require_service(&[C]).await;
        assert_eq!(client.get(&jam).await, Answer::value("plum"));
        end(&world).await;
    });
}

/// Mending took the copy's older value, and the write that it replaced was then acknowledged.
#[test]
fn a_write_that_rots_before_it_is_copied_is_not_acknowledged() {
    holds(async |world| {
        let jam = begin(&world).await;
        let (writer, reader) = (connected(&world, A).await, connected(&world, A).await);
        world.cut_one_way(A, B);
        world.cut_one_way(A, C);
        let write = meanwhile(writer, &jam, set("quince"));
        sleep(millis(30)).await;
        assert!(world.flip_bit_in(A, b"quince"));
        let read = meanwhile(reader, &jam, Request::Get);
        sleep(millis(30)).await;
        world.reset_link(A, B);
        world.reset_link(A, C);
        world.mend_all();

        assert_eq!(write.await.unwrap(), Answer::Unknown);
        assert_eq!(read.await.unwrap(), Answer::value("plum"));
        end(&world).await;
    });
}

#[test]
fn a_forwarded_write_keeps_no_receipt_of_the_reads_that_follow_it() {
    holds(async |world| {
        let jam = begin(&world).await;
        let mut client = world.client(B);
        assert_eq!(client.set(&jam, "quince*3000").await, Answer::Done);
        let live_bytes = || world.member(A).unwrap().usage().live_bytes;
        let before = live_bytes();
        let mut asks = vec![(world.key_in(0, "honey"), set("heather"))];
        asks.resize(4, (jam, Request::Get));
        client.pipeline(Protocol::Redis, &asks).await;
        assert!(live_bytes() < before + 300);
    });
}

/// The one good copy was swapped out of the set while it was away, and was then made equal to the
/// damaged one.
#[test]
fn a_damaged_primary_waits_for_the_copy_that_can_mend_it() {
    holds(async |world| {
        let jam = begin(&world).await;
        take_out_of_sync(&world, B).await;
        assert_eq!(world.client(A).set(&jam, "quince").await, Answer::Done);
        world.kill(C);
        sleep(millis(100)).await;
        assert!(world.flip_bit_in(A, b"quince"));
        world.start(B);
        sleep(millis(5000)).await;

        world.start(C);
        world.settle().await;
        assert_eq!(world.client(B).get(&jam).await, Answer::value("quince"));
        end(&world).await;
    });
}

/// The Raft leader took the partition from a copy that it could not hear, and the new primary
/// handed it back for its later writes, without end.
#[test]
fn a_primary_does_not_defer_for_ever_to_a_copy_that_the_raft_leader_cannot_reach() {
    holds(async |world| {
        begin(&world).await;
        let leader = world.leader().unwrap();
        let (primary, third) = ((leader + 1) % 3, (leader + 2) % 3);
        let key = world.key_in(primary as u16, "honey");
        let writer = connected(&world, primary).await;
        world.cut(leader, primary);
        sleep(millis(400)).await;
        world.cut_one_way(primary, third);
        meanwhile(writer, &key, set("heather"));
        let is_replaced = || world.primary(primary as u16) != Some(primary);
        world.until("it is replaced", is_replaced).await;
        world.reset_link(primary, third);
        world.mend_one_way(primary, third);
        world.require_service(&[leader, third]).await;
        end(&world).await;
    });
}

/// The power cut took the receipt, and the resend was published again.
#[test]
fn a_relaxed_primary_that_loses_power_repeats_no_message() {
    let setup = Setup {
        backups: 0,
        durability: larder_engine::Durability::Relaxed,
        ..Setup::default()
    };
    for seed in 0..SEEDS {
        script(seed, setup.clone(), async |world| {
            begin(&world).await;
            let mut subscriber = world.client(B).subscribe().await.ok().unwrap();
            let mut publisher = connected(&world, C).await;
            world.cut_one_way(A, C);
            let publishing = tokio::spawn(async move { publisher.publish("ripe").await });
            assert_eq!(subscriber.next().await.as_deref(), Some("ripe"));
            world.cut_power(A);
            world.reset_link(A, C);
            world.heal();
            publishing.await.unwrap();

            assert!(world.client(C).publish("picked").await.is_served());
            assert_eq!(subscriber.next().await.as_deref(), Some("picked"));
            end(&world).await;
        });
    }
}
