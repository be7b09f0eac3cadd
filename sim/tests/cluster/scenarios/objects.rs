//! The shared objects through failovers, restarts, growth and damage.

use std::time::Duration;

use larder_engine::planted::Bug;
use larder_net::cluster::Role;
use larder_net::cp::Failure;
use larder_sim::cluster::{Setup, World, millis, now, script};
use larder_sim::disk::Harm;
use tokio::time::sleep;

use super::{A, B, C, SEEDS, begin, end, holds, holds_unless};

const MINUTE: Duration = Duration::from_secs(60);

/// The group's leader, by a member whose machine's number is its id.
async fn leader(world: &World) -> usize {
    let objects = world.member(A).expect("it serves").objects().clone();
    let survey = objects.survey().await.unwrap();
    survey.leader.expect("it has just answered").index()
}

fn files_of_objects(world: &World, member: usize) -> Vec<String> {
    let names = world.disk(member).files().into_iter().map(|it| it.0);
    names
        .filter(|it| it.starts_with("cluster.objects."))
        .collect()
}

#[test]
fn a_cluster_that_uses_no_object_runs_no_group_for_them() {
    holds(async |world| {
        begin(&world).await;
        let survey = world.member(A).unwrap().objects().survey().await;
        assert_eq!(survey, Ok(Default::default()));
        end(&world).await;
        assert!(!world.table().unwrap().objects.is_founded());
        assert!(
            world
                .members()
                .all(|it| files_of_objects(&world, it).is_empty())
        );
    });
}

#[test]
fn the_death_of_the_leader_costs_the_others_a_pause_and_no_number() {
    holds_unless(Bug::ApplyResendTwice, async |world| {
        begin(&world).await;
        assert_eq!(world.visitor().draw_through(A).await, Ok(1));
        let victim = leader(&world).await;
        let drawers = [1, 2].map(|step| {
            let (mut visitor, member) = (world.visitor(), (victim + step) % 3);
            tokio::spawn(async move {
                for _ in 0..20 {
                    let asked_at = now();
                    visitor.draw_through(member).await.unwrap();
                    assert!(now() - asked_at < millis(2000));
                }
            })
        });
        sleep(millis(50)).await;
        world.cut_power(victim);
        for drawer in drawers {
            drawer.await.unwrap();
        }
        assert_eq!(world.visitor().draw_through((victim + 1) % 3).await, Ok(42));
        end(&world).await;
    });
}

#[test]
fn a_lock_and_its_waiter_outlast_a_power_cut_of_every_member() {
    holds_unless(Bug::ReuseFenceAfterRestart, async |world| {
        begin(&world).await;
        let (mut holder, mut waiter) = (world.visitor(), world.visitor());
        let (held, awaited) = (
            holder.open_session(MINUTE).await,
            waiter.open_session(MINUTE).await,
        );
        for _ in 0..30 {
            holder.acquire(held.id, None).await.unwrap();
            holder.release(held.id).await.unwrap();
        }
        let fence = holder.acquire(held.id, None).await.unwrap().number();
        let waiting = tokio::spawn(async move { waiter.acquire(awaited.id, None).await });
        sleep(millis(200)).await;
        world.members().for_each(|member| world.cut_power(member));
        world.start_all();
        world.settle().await;
        sleep(millis(2000)).await;
        assert!(!waiting.is_finished());
        holder.release(held.id).await.unwrap();
        assert!(waiting.await.unwrap().unwrap().number() > fence);
    });
}

#[test]
fn a_session_outlasts_a_jump_of_the_date_and_an_outage_longer_than_itself() {
    holds_unless(Bug::ExpireSessionByLocalClock, async |world| {
        begin(&world).await;
        let mut visitor = world.visitor();
        let session = visitor.open_session(millis(3000)).await;
        visitor.acquire(session.id, None).await.unwrap();
        world.jump_clock(B, 3_600_000);
        world.members().for_each(|member| world.pause(member));
        sleep(millis(10_000)).await;
        world.members().for_each(|member| world.resume(member));
        visitor.release(session.id).await.unwrap();
    });
}

#[test]
fn a_member_that_is_cut_off_refuses_and_catches_up_from_a_snapshot() {
    holds(async |world| {
        begin(&world).await;
        let mut visitor = world.visitor();
        visitor.draw_through(A).await.unwrap();
        world.isolate(&[C]);
        sleep(millis(3000)).await;
        assert_eq!(visitor.draw_through(C).await, Err(Failure::Unavailable));
        for _ in 0..100 {
            visitor.draw_through(A).await.unwrap();
        }
        end(&world).await;
        assert_eq!(visitor.draw_through(C).await, Ok(102));
        assert!(world.count("installed a snapshot of the objects") > 0);
    });
}

#[test]
fn the_objects_of_a_lone_member_outlive_it_in_the_cluster_that_it_grows_into() {
    let setup = Setup {
        members: 1,
        spares: 3,
        partitions: 271,
        ..Setup::default()
    };
    for seed in 0..SEEDS / 3 {
        script(seed, setup.clone(), async |world| {
            world.start_all();
            world.settle().await;
            let mut visitor = world.visitor();
            let session = visitor.open_session(MINUTE).await;
            visitor.acquire(session.id, None).await.unwrap();
            assert_eq!(visitor.draw_through(A).await, Ok(1));
            if seed % 2 == 0 {
                world.cut_power(A);
                world.start(A);
            }
            (1..4).for_each(|spare| world.join(spare));
            world
                .until("a newcomer serves", || world.member(B).is_some())
                .await;
            world.set_role(A, Role::Leaving).await.unwrap();
            world
                .until("it has ended", || world.members().len() == 3)
                .await;
            assert_eq!(visitor.draw_through(B).await, Ok(2));
            visitor.release(session.id).await.unwrap();
            end(&world).await;
        });
    }
}

#[test]
fn a_member_that_has_lost_the_files_of_the_objects_does_not_vote() {
    holds(async |world| {
        begin(&world).await;
        world.visitor().draw_through(C).await.unwrap();
        world.kill(C);
        for file in files_of_objects(&world, C) {
            world.harm(C, &file, &Harm::Remove);
        }
        world.start(C);
        world
            .until("it refuses", || world.failure(C).is_some())
            .await;
        assert!(world.failure(C).unwrap().contains("are missing or old"));
        assert_eq!(world.visitor().draw_through(A).await, Ok(2));
    });
}

#[test]
fn a_copy_of_a_directory_that_lacks_only_calls_on_objects_is_an_old_one() {
    holds(async |world| {
        begin(&world).await;
        let mut visitor = world.visitor();
        visitor.draw_through(C).await.unwrap();
        sleep(millis(500)).await;
        let old = world.disk(C).fork(1);
        visitor.draw_through(C).await.unwrap();
        sleep(millis(500)).await;
        world.kill(C);
        world.replace_disk(C, old);
        world.start(C);
        world
            .until("it refuses", || world.failure(C).is_some())
            .await;
        assert!(world.failure(C).unwrap().contains("is an old copy"));
    });
}
