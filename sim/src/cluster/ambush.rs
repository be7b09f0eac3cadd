//! Faults in an order that chance would seldom find. The timing is still left to chance.

use std::time::Duration;

use larder_engine::Store;
use larder_net::clock::Clock;
use tokio::time::{sleep, timeout};

use super::client::{Client, Protocol};
use super::request::{Key, Request, Space};
use super::story::{PAUSE_MAX, become_healthy, recover};
use super::time::millis;
use super::violation::Invariant;
use super::workload::{PADDING_BYTES_MAX, Workload};
use super::world::World;
use crate::{Random, SimDisk};

/// Needs a cluster that can do without any one member.
pub async fn spring(world: &World, random: &mut Random) {
    become_healthy(world).await;
    let primary = world.primary(0).expect("the cluster is settled");
    let mut backups = world.in_sync(0);
    backups.retain(|&member| member != primary);
    match random.below(10) {
        0 => mix_up_disks(world, random).await,
        1 => depose_a_living_primary(world, primary, random.pick(&backups)).await,
        2 | 3 => interrupt_a_mending(world, primary, &backups, random).await,
        4 => orphan_a_write(world, primary, random.pick(&backups)).await,
        5 => flood_a_stalled_backup(world, primary, random.pick(&backups)).await,
        6 => rob_the_primary(world, primary).await,
        7 | 8 => wake_a_deposed_primary(world, primary).await,
        _ => fill_a_disk(world, primary, random.pick(&world.in_sync(0))).await,
    }
    recover(world, &Workload::start(world, true)).await;
}

/// A member that is started on an old copy of its directory, or on a stranger's, has forgotten
/// promises. It must take no part until it has its own directory back.
async fn mix_up_disks(world: &World, random: &mut Random) {
    let (workload, member) = (
        Workload::start(world, true),
        random.below(world.setup().members),
    );
    world.kill(member);
    let wrong = match random.one_in(2) {
        true => strangers_disk(world, random),
        false => world.disk(member).fork(random.number()),
    };
    world.start(member);
    world.settle().await;
    sleep(millis(random.within(0..500))).await;

    world.kill(member);
    let own = world.disk(member);
    world.replace_disk(member, wrong);
    if random.one_in(2) {
        world.isolate(&[member]);
    }
    let takes_part = world.event(move |event| {
        let acts = ["saved a vote", "saved entries", "entered the cluster"];
        event.member == member && acts.contains(&event.message.as_str())
    });
    world.start(member);
    if let Ok(event) = timeout(millis(2500), takes_part).await {
        let detail = format!("member {member} {} on a wrong directory", event.message);
        world
            .fail(Invariant::DamageNeverServed.broken(detail))
            .await;
    }
    world.kill(member);
    world.replace_disk(member, own);
    workload.finish().await;
}

fn strangers_disk(world: &World, random: &mut Random) -> SimDisk {
    let disk = SimDisk::new(random.number(), world.setup().geometry.block_bytes());
    let date = world.machine(0).clock.wall();
    Store::open(disk.mount(), world.setup().store_options(), date).expect("the disk is sound");
    disk
}

/// A primary whose disk has stalled is replaced while its leases still run, and never hears of it.
async fn depose_a_living_primary(world: &World, primary: usize, backup: usize) {
    world.inflict("depose the living primary", primary);
    let (key, mut writer, mut reader) = (
        Space::Whole.key("crown"),
        world.client(backup),
        world.client(primary),
    );
    writer.set(&key, "old").await;
    world.stall_disk(primary, millis(7000));
    impatient(world, primary)
        .set(&Space::Whole.key("stuck"), "for now")
        .await;

    let _ = timeout(
        millis(6000),
        world.event(|it| it.message.starts_with("the disk has stalled")),
    )
    .await;
    let _ = timeout(
        millis(1000),
        world.event(|it| it.message == "saved entries"),
    )
    .await;
    world.isolate(&[primary]);
    writer.set(&key, "new").await;
    reader.patience = millis(100);
    reader.get(&key).await;
}

/// A primary is paused with a write under way, and wakes to hear that its copies refused it. Then
/// its heir hands the partition back, and is written to before it hears that this is done.
async fn wake_a_deposed_primary(world: &World, primary: usize) {
    world.inflict("wake the deposed primary", primary);
    let others = |member| world.members().filter(move |&other| other != member);
    let (key, mut sleeper) = (Space::Whole.key("spindle"), world.client(primary));
    let heir = || world.primary(0).filter(|&it| it != primary);
    let slumber = async {
        others(primary).for_each(|other| world.cut_one_way(primary, other));
        sleep(millis(50)).await;
        world.pause(primary);
        world.until("it has an heir", || heir().is_some()).await;
        world.mend_all();
        sleep(millis(400)).await;
        world.resume(primary);
    };
    tokio::join!(sleeper.set(&key, "spun"), slumber);

    sleep(millis(500)).await;
    let proposal = world.event(|event| event.message == "saved entries");
    if let (Ok(_), Some(heir)) = (timeout(millis(2000), proposal).await, heir()) {
        others(heir).for_each(|other| world.cut_one_way(other, heir));
        sleep(millis(50)).await;
        impatient(world, heir).set(&key, "cut").await;
    }
}

/// The primary alone has some transactions, and dies while it passes them on.
async fn interrupt_a_mending(
    world: &World,
    primary: usize,
    backups: &[usize],
    random: &mut Random,
) {
    world.inflict("interrupt a mending by", primary);
    // The larger number is too many for one batch.
    let pairs: Vec<_> = (0..random.pick(&[12, 12, 30]))
        .map(|it| Space::Pair.key(&format!("twins{it}")))
        .collect();
    backups
        .iter()
        .for_each(|&it| world.cut_one_way(primary, it));
    impatient(world, primary)
        .pipeline(Protocol::Redis, &sets(&pairs, "born"))
        .await;
    let relinked = world.event(|event| event.message == "a link ended");
    backups.iter().for_each(|&it| world.reset_link(primary, it));
    world.mend_all();
    relinked.await;
    sleep(Duration::from_micros(random.within(60_000..130_000))).await;
    world.kill(primary);
    world.client(backups[0]).read_all(&pairs).await;
}

/// One backup alone gets a write before the primary dies, and is asked for it at once.
async fn orphan_a_write(world: &World, primary: usize, backup: usize) {
    world.inflict("orphan a write on", backup);
    let others = world.members().filter(|&it| it != primary && it != backup);
    others.for_each(|other| world.cut_one_way(primary, other));
    let key = Space::Whole.key("orphan");
    impatient(world, primary).set(&key, "found").await;
    world.cut_power(primary);
    world.client(backup).get(&key).await;
}

/// All crash, and the primary alone comes back without its last write.
async fn rob_the_primary(world: &World, primary: usize) {
    world.inflict("take the last write from", primary);
    world
        .client(primary)
        .set(&Space::Whole.key("heirloom"), "kept")
        .await;
    world.members().for_each(|member| world.kill(member));
    world.cut_power(primary);
    // This looks like a torn write, so the store trims it.
    world.flip_bit_in(primary, b"heirloomkept");
}

/// What waits for the backup must stay within its bound.
async fn flood_a_stalled_backup(world: &World, primary: usize, backup: usize) {
    world.inflict("flood", backup);
    world.stall_disk(backup, millis(1500));
    let writers = (0..32).map(|number| {
        let (mut client, key) = (
            world.client(primary),
            Space::Whole.key(&format!("barrel{number}")),
        );
        tokio::spawn(async move { client.set(&key, &format!("wine*{PADDING_BYTES_MAX}")).await })
    });
    for writer in writers.collect::<Vec<_>>() {
        writer.await.expect("a panic ends the run");
    }
}

/// A full disk refuses writes without delay, and goes on serving reads and deletes.
async fn fill_a_disk(world: &World, primary: usize, full: usize) {
    world.fill_disk(full);
    let (mut client, mut keys) = (world.client(primary), Vec::new());
    let value = format!("flour*{}", world.setup().geometry.segment_bytes() / 4);
    while client.disappointment.is_none() && client.longest_wait <= PAUSE_MAX {
        keys.push(Space::Whole.key(&format!("sack{}", keys.len())));
        client.set(&keys[keys.len() - 1], &value).await;
    }
    let answers = [client.get(&keys[0]).await, client.delete(&keys[0]).await];
    if client.longest_wait > PAUSE_MAX || answers.iter().any(|it| !it.is_served()) {
        let waited = client.longest_wait;
        let detail = format!("a full disk held a client for {waited:?}, and gave {answers:?}");
        world.fail(Invariant::Live.broken(detail)).await;
    }
}

fn impatient(world: &World, member: usize) -> Client {
    let mut client = world.client(member);
    client.patience = millis(50);
    client
}

fn sets(keys: &[Key], value: &str) -> Vec<(Key, Request)> {
    let set = |key: &Key| (key.clone(), Request::Set(value.into()));
    keys.iter().map(set).collect()
}
