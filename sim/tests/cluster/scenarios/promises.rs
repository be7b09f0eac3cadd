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
