//! How idle traffic and failover time grow with the number of members.

use std::time::Duration;

use larder_sim::cluster::{self, Conditions, Setup, World, millis, now};
use tokio::time::sleep;

const MEMBER_COUNTS: [usize; 5] = [3, 5, 10, 25, 50];
const PARTITIONS: u16 = 271;
const IDLE_TIME: Duration = Duration::from_secs(2);
/// Of the Raft leader, and of another member.
const LOSSES_EACH: usize = 3;

pub fn measure() -> bool {
    println!(
        "| Members | Idle, sent by each | By all | A follower lost: median, longest | The Raft leader lost |"
    );
    println!("|---|---|---|---|---|");
    MEMBER_COUNTS.into_iter().all(|members| {
        let setup = Setup {
            members,
            partitions: PARTITIONS,
            ..Setup::default()
        };
        let report = cluster::run(1, setup, Conditions::default(), print_row);
        report.violations.iter().for_each(|it| println!("{it}"));
        report.violations.is_empty()
    })
}

async fn print_row(world: World) {
    come_to_rest(&world).await;
    let sent = || world.members().map(|it| world.sent_bytes(it)).sum::<u64>();
    let before = sent();
    sleep(IDLE_TIME).await;
    let kilobytes = (sent() - before) as f64 / 1000.0 / IDLE_TIME.as_secs_f64();

    let mut cells = Vec::new();
    for loses_leader in [false, true] {
        let mut pauses = Vec::new();
        for _ in 0..LOSSES_EACH {
            let is_chosen = |&it: &usize| (world.leader() == Some(it)) == loses_leader;
            let victim = world.members().find(is_chosen).expect("one leads");
            pauses.push(pause_after_losing(&world, victim).await.as_millis());
            come_to_rest(&world).await;
        }
        pauses.sort_unstable();
        let (median, longest) = (pauses[LOSSES_EACH / 2], pauses[LOSSES_EACH - 1]);
        cells.push(format!("{median} ms, {longest} ms"));
    }
    let members = world.members().len();
    let (each, cells) = (kilobytes / members as f64, cells.join(" | "));
    println!("| {members} | {each:.1} kB/s | {kilobytes:.0} kB/s | {cells} |");
}

async fn come_to_rest(world: &World) {
    world.heal();
    world.settle().await;
    sleep(millis(1000)).await;
}

/// From a power cut until another member has answered a write to each partition that the victim led.
async fn pause_after_losing(world: &World, victim: usize) -> Duration {
    let led = (0..PARTITIONS).filter(|&it| world.primary(it) == Some(victim));
    let keys = Vec::from_iter(led.map(|it| world.key_in(it, "jam")));
    let (asked, began) = ((victim + 1) % world.members().len(), now());
    world.cut_power(victim);
    let writes = Vec::from_iter(keys.into_iter().map(|key| {
        let mut client = world.client(asked);
        tokio::spawn(async move { client.set(&key, "plum").await })
    }));
    for write in writes {
        assert!(write.await.expect("a panic ends the run").is_served());
    }
    now() - began
}
