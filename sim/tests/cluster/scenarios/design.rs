//! Holes that a design of primaries and backups can have. C7, two clusters from one list of
//! founders, is in `tests/agreement/`.

use larder_net::cluster::{Command, Edit};

use super::*;

#[test]
fn c1_an_acknowledgement_does_not_cover_what_a_promoted_copy_refused() {
    holds_unless(Bug::CountRefusedWrites, async |world| {
        let jam = begin(&world).await;
        let (reader, writer) = (connected(&world, A).await, connected(&world, A).await);
        world.pause(A);
        until_replaced(&world, A).await;
        assert_eq!(world.client(B).set(&jam, "quince").await, Answer::Done);

        let read = meanwhile(reader, &jam, Request::Get);
        let write = meanwhile(writer, &world.key_in(0, "honey"), set("heather"));
        a_moment().await;
        world.resume(A);
        assert_ne!(read.await.unwrap(), Answer::value("plum"));
        write.await.unwrap();
        // A leads again, under an epoch that owes nothing to its first.
        end(&world).await;
    });
}

#[test]
fn c2_a_copy_that_has_lost_its_data_is_not_promoted() {
    holds_unless(Bug::StayInSyncAfterLoss, async |world| {
        let jam = begin(&world).await;
        take_out_of_sync(&world, B).await;
        assert_eq!(world.client(A).set(&jam, "quince").await, Answer::Done);
        world.kill(A);
        world.kill(C);
        lose_store(&world, C);

        world.start(B);
        world.start(C);
        until_ready(&world, &[B]).await;
        assert!(!world.client(B).get(&jam).await.is_served());
        end(&world).await;
    });
}

#[test]
fn c3_a_write_that_only_the_new_primary_had_is_not_served_until_the_others_have_it() {
    holds_unless(Bug::ServeBeforeCopiesAreEqual, async |world| {
        let jam = begin(&world).await;
        let (writer, mut reader) = (connected(&world, A).await, connected(&world, B).await);
        world.cut_one_way(A, C);
        world.stall_disk(A, millis(100));
        meanwhile(writer, &jam, set("quince"));
        sleep(millis(50)).await;
        world.cut_power(A);
        world.reset_link(A, C);
        world.mend_all();

        assert_eq!(reader.get(&jam).await, Answer::value("quince"));
        world.cut_power(B);
        world.cut_power(C);
        world.start(A);
        world.start(C);
        until_ready(&world, &[A, C]).await;
        assert_eq!(world.client(C).get(&jam).await, Answer::value("quince"));
        end(&world).await;
    });
}

#[test]
fn c4_a_late_proposal_does_not_add_a_copy_that_has_since_fallen_behind() {
    holds(async |world| {
        let jam = begin(&world).await;
        let add_b = || {
            let version = world.table().unwrap().partitions[0].version;
            let edit = Edit::SetInSync {
                in_sync: [A, B, C].map(id).into(),
                doubtful: Vec::new(),
            };
            Command::Edit(vec![(0, version, edit)])
        };
        let commit = async |command: Command| {
            while !world.propose(A, command.clone()).await {}
            assert_eq!(in_sync(&world), [A, C]);
        };

        let before_its_removal = add_b();
        take_out_of_sync(&world, B).await;
        assert_eq!(world.client(A).set(&jam, "quince").await, Answer::Done);
        commit(before_its_removal).await;

        let before_its_loss = add_b();
        lose_store(&world, B);
        world.cut(A, B);
        world.start(B);
        let has_started = || world.table().unwrap().members[&id(B)].incarnation.0 > 1;
        world.until("it has started", has_started).await;
        world.kill(B);
        if in_sync(&world) == [A, C] {
            commit(before_its_loss).await;
        }
        end(&world).await;
    });
}

#[test]
fn c5_a_first_claim_is_not_called_a_duplicate_when_it_is_sent_again() {
    holds_unless(Bug::ResendWithoutReceipt, async |world| {
        begin(&world).await;
        let (mut client, identifier) = (connected(&world, C).await, world.key_in(0, "id"));
        let claimed = identifier.clone();
        let claim = tokio::spawn(async move { client.claim(&claimed, "first").await });
        // The write may have reached neither copy, one or both.
        world.cut_one_way(A, [B, C][usize::from(madsim::rand::random::<bool>())]);
        a_moment().await;
        world.cut_power(A);

        assert_eq!(claim.await.unwrap(), Answer::Value(None));
        let second = world.client(B).claim(&identifier, "second").await;
        assert_eq!(second, Answer::value("first"));
        end(&world).await;
    });
}

#[test]
fn c6_a_primary_whose_newest_batch_has_rotted_takes_nothing_from_its_copies() {
    holds_unless(Bug::LeadFromBehind, async |world| {
        let jam = begin(&world).await;
        let mut client = connected(&world, A).await;
        for value in ["damson", "medlar", "quince"] {
            assert_eq!(client.set(&jam, value).await, Answer::Done);
        }
        world.members().for_each(|member| world.cut_power(member));
        assert!(world.flip_bit_in(A, b"quince"));

        world.start_all();
        world.settle().await;
        assert_eq!(world.client(A).get(&jam).await, Answer::value("quince"));
        end(&world).await;
    });
}

#[test]
fn c8_a_repair_does_not_bring_back_a_key_that_is_deleted_meanwhile() {
    holds(async |world| {
        begin(&world).await;
        take_out_of_sync(&world, C).await;
        let keys = Vec::from_iter((0..150).map(|it| world.key_in(0, &format!("jar{it}."))));
        let mut client = world.client(A);
        let asks = Vec::from_iter(keys.iter().map(|key| (key.clone(), set("full"))));
        client.pipeline(Protocol::Redis, &asks).await;

        world.start(C);
        let repaired = || world.member(A).unwrap().repaired_entries();
        while repaired() == 0 {
            sleep(millis(1)).await;
        }
        for keys in keys.chunks(10) {
            let asks = Vec::from_iter(keys.iter().map(|key| (key.clone(), Request::Delete)));
            client.pipeline(Protocol::Redis, &asks).await;
        }
        assert!(repaired() < 150, "no delete overtook the repair");

        world.settle().await;
        world.kill(A);
        let answers = world.client(C).read_all(&keys).await;
        assert!(answers.iter().all(|it| *it == Answer::Value(None)));
        end(&world).await;
    });
}

#[test]
fn c9_a_full_copy_refuses_writes_and_lets_deletes_through() {
    holds_unless(Bug::GrantRoomBlindly, async |world| {
        begin(&world).await;
        // So that the partition cannot go on without C.
        take_out_of_sync(&world, B).await;
        world.fill_disk(C);
        let (mut client, mut keys) = (world.client(A), Vec::new());
        let refusal = loop {
            keys.push(world.key_in(0, &format!("jar{}.", keys.len())));
            match client.set(&keys[keys.len() - 1], "full*2000").await {
                Answer::Done => {}
                other => break other,
            }
        };
        assert!(matches!(&refusal, Answer::Refused(why) if why.contains("no room")));

        for key in &keys {
            assert!(client.delete(key).await.is_served());
        }
        sleep(millis(1000)).await;
        assert_eq!(client.set(&keys[0], "again").await, Answer::Done);
        end(&world).await;
    });
}

#[test]
fn c10_two_members_that_lose_only_each_other_go_on_through_the_third() {
    holds(async |world| {
        begin(&world).await;
        let leader = world.leader().unwrap();
        world.cut((leader + 1) % 3, (leader + 2) % 3);
        world.require_service(&[A, B, C]).await;
        end(&world).await;
    });
}

#[test]
fn c11_a_key_that_a_fast_clock_has_expired_stays_gone_under_a_slow_one() {
    holds_unless(Bug::ExpireByLocalClock, async |world| {
        let jam = begin(&world).await;
        let mut client = world.client(A);
        let briefly = Request::SetFor("quince".into(), millis(20_000));
        assert!(client.ask(Protocol::Redis, &jam, briefly).await.is_served());
        world.jump_clock(A, 30_000);
        assert_eq!(client.get(&jam).await, Answer::Value(None));

        world.cut_power(A);
        assert_eq!(world.client(B).get(&jam).await, Answer::Value(None));
        end(&world).await;
    });
}
