//! The course of a random run.

use std::time::Duration;

use larder_engine::Durability;
use tokio::time::sleep;

use super::ambush;
use super::client::Client;
use super::objects::ObjectWorkload;
use super::operator;
use super::storm::{self, harm_at_random, some_members};
use super::time::{millis, now};
use super::violation::Invariant;
use super::workload::Workload;
use super::world::World;
use crate::Random;

/// The longest that the loss of one member may hold up the clients of the others.
pub const PAUSE_MAX: Duration = Duration::from_secs(2);
/// Fewer answers than this would prove too little.
const SERVED_MIN: u64 = 100;
const ELECTED: &str = "became Raft leader";

pub async fn tell(world: World) {
    let mut random = world.random();
    for member in some_members(&world, world.setup().members, &mut random) {
        if random.one_in(3) {
            world.jump_clock(member, random.within(0..4000) as i64 - 2000);
        }
        world.start(member);
        sleep(millis(random.within(0..100))).await;
    }
    let story = random.below(20);
    // The first call changes the table, which a calm run forbids later on.
    let delay = millis(random.pick(&[0, 2500]) * story.min(1) as u64);
    let objects = (world.setup().uses_objects).then(|| ObjectWorkload::start(&world, delay));
    match story {
        _ if world.setup().spares > 0 => operator::reshape(&world, &mut random).await,
        0 => stay_calm(&world).await,
        1..4 if world.setup().dispensable() > 0 => lose_one(&world, &mut random).await,
        4..9 if world.setup().dispensable() > 0 => ambush::spring(&world, &mut random).await,
        _ => weather_a_storm(&world, &mut random).await,
    }
    if let Some(objects) = objects {
        world.settle().await;
        objects.finish().await;
    }
    world.verify().await;
    if random.one_in(10) {
        ruin(&world, &mut random).await;
    }
}

/// Without faults, nobody fails over and nobody is disappointed.
async fn stay_calm(world: &World) {
    become_healthy(world).await;
    world.inflict("leave in peace", world.members());
    let (before, workload) = (world.table(), Workload::start(world, false));
    workload.rush(millis(300));
    sleep(millis(2000)).await;
    keep_going_until_enough(world, &workload).await;
    require_contentment(world, &workload.finish().await).await;
    if world.table() != before {
        world
            .fail(Invariant::Live.broken("the table changed in a healthy cluster"))
            .await;
    }
}

/// In a healthy cluster, the loss and the return of a member cost the others' clients only a pause.
async fn lose_one(world: &World, random: &mut Random) {
    become_healthy(world).await;
    let workload = Workload::start(world, false);
    sleep(millis(random.within(100..500))).await;
    workload.rush(millis(40));
    sleep(Duration::from_micros(random.within(0..30_000))).await;

    let anyone = random.below(world.setup().members);
    let victim = random.pick(&[world.leader(), None]).unwrap_or(anyone);
    world.inflict("take from a healthy cluster", victim);
    let (leader, elections) = (world.leader(), world.count(ELECTED));
    match random.below(5) {
        0 => world.kill(victim),
        1 => world.cut_power(victim),
        2 => world.pause(victim),
        3 => world.isolate(&[victim]),
        _ => world.stop(victim).await,
    }
    sleep(millis(random.within(100..3000))).await;
    let mut clients = recover(world, &workload).await;
    clients.retain(|client| client.member() != victim);
    require_contentment(world, &clients).await;
    if leader != Some(victim) && world.count(ELECTED) > elections {
        let detail = "a follower's absence brought about an election";
        world.fail(Invariant::Live.broken(detail)).await;
    }
}

async fn weather_a_storm(world: &World, random: &mut Random) {
    let workload = Workload::start(world, true);
    // Otherwise the faults strike while the cluster is being founded.
    if !random.one_in(8) {
        world.settle().await;
        sleep(millis(random.within(0..500))).await;
    }
    storm::rage(world, &workload, millis(random.within(1500..6000))).await;
    if random.one_in(2) {
        abandon_a_minority(world, random).await;
    }
    recover(world, &workload).await;
}

/// Heals just a quorum, which must serve without the rest.
async fn abandon_a_minority(world: &World, random: &mut Random) {
    let is_relaxed = world.setup().durability == Durability::Relaxed;
    let may_lack_data = |member| {
        let machine = world.machine(member);
        machine.is_harmed || is_relaxed && (machine.unclean_stops > 0 || machine.disk_was_faulty)
    };
    let has_entered = |member| {
        let seats = world.table().map(|table| table.members.clone());
        seats.is_some_and(|seats| {
            seats
                .values()
                .nth(member)
                .is_some_and(|it| it.incarnation.0 > 0)
        })
    };
    let dispensable = world.setup().dispensable();
    if dispensable == 0
        || world
            .members()
            .any(|it| may_lack_data(it) || !has_entered(it))
    {
        return;
    }
    let lost = some_members(world, 1 + random.below(dispensable), random);
    world.heal();
    // With a copy on every member, some primary reaches them all.
    if world.setup().copies() == world.setup().members && random.one_in(4) {
        let ends = some_members(world, 2, random);
        world.inflict("give up for good the link", &ends);
        world.cut(ends[0], ends[1]);
        return world.require_service(&ends).await;
    }
    world.inflict("give up for good", &lost);
    for &member in &lost {
        match random.below(4) {
            0 => world.kill(member),
            1 => world.cut_power(member),
            _ => world.isolate(&[member]),
        }
    }
    let quorum: Vec<_> = world.members().filter(|it| !lost.contains(it)).collect();
    world.require_service(&quorum).await;
}

/// Damages every copy. Members may refuse to start or to answer, but never give a wrong answer.
async fn ruin(world: &World, random: &mut Random) {
    world.inflict("damage every copy on", world.members());
    let stops: Vec<_> = world
        .members()
        .map(|member| {
            let world = world.clone();
            tokio::spawn(async move { world.stop(member).await })
        })
        .collect();
    for stop in stops {
        stop.await.expect("a panic ends the run");
    }
    let keys: Vec<_> = world.history().keys().cloned().collect();
    let (shared, is_shared) = (random.pick(&keys), random.one_in(2));
    for member in world.members() {
        if !(is_shared && world.flip_bit_in(member, shared.name.as_bytes())) {
            harm_at_random(world, member, random, |_| true);
        }
    }
    world.start_all();
    sleep(millis(2500)).await;
    let mut client = world.client(random.pick(world.members().as_slice()));
    client.patience = millis(200);
    client.get(&shared).await;
    client.read_all(&keys).await;
    if client.disappointment.is_some() {
        world.journal().count("damage was refused");
    }
}

/// Members count on each other only after a second of contact.
pub async fn become_healthy(world: &World) {
    world.settle().await;
    sleep(millis(1000)).await;
    world.settle().await;
}

pub async fn recover(world: &World, workload: &Workload) -> Vec<Client> {
    world.heal();
    world.settle().await;
    keep_going_until_enough(world, workload).await;
    workload.finish().await
}

async fn keep_going_until_enough(world: &World, workload: &Workload) {
    let deadline = now() + Duration::from_secs(10);
    while world.history().served() < SERVED_MIN {
        if now() > deadline {
            world
                .fail(Invariant::Live.broken("the run had too little traffic"))
                .await;
        }
        workload.rush(millis(50));
        sleep(millis(50)).await;
    }
}

async fn require_contentment(world: &World, clients: &[Client]) {
    for client in clients {
        let complaint = match &client.disappointment {
            Some(answer) => format!("was told {answer:?}"),
            None if client.longest_wait > PAUSE_MAX => format!("waited {:?}", client.longest_wait),
            None => continue,
        };
        let detail = format!(
            "a client of member {}, which was healthy, {complaint}",
            client.member()
        );
        world.fail(Invariant::Live.broken(detail)).await;
    }
}
