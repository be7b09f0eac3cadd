//! Rare interleavings, scripted. Founding and Raft have theirs in `tests/agreement/`, and one disk
//! in `tests/scenarios.rs`.

mod design;
mod hazelcast;
mod historic;
mod membership;
mod objects;
mod promises;

use larder_engine::planted::Bug;
use larder_net::cluster::MemberId;
use larder_sim::cluster::{
    Answer, Client, Conditions, Key, Protocol, Request, Setup, World, millis, run, script,
};
use larder_sim::disk::Harm;
use tokio::task::JoinHandle;
use tokio::time::sleep;

/// The copies of partition 0, in the order in which they lead.
const A: usize = 0;
const B: usize = 1;
const C: usize = 2;

/// Each seed times the story's steps differently.
const SEEDS: u64 = 12;
const SEEDS_TO_CATCH_MAX: u64 = 100;

fn holds(story: impl AsyncFnOnce(World) + Send + Copy) {
    (0..SEEDS).for_each(|seed| script(seed, Setup::default(), story));
}

/// Also shows that the story comes out badly without the rule that it is about.
fn holds_unless(bug: Bug, story: impl AsyncFnOnce(World) + Send + Copy) {
    holds(story);
    assert!(
        is_caught(bug, Setup::default(), story),
        "{bug:?} did no harm"
    );
}

fn is_caught(bug: Bug, setup: Setup, story: impl AsyncFnOnce(World) + Send + Copy) -> bool {
    let conditions = Conditions {
        planted: Some(bug),
        ..Conditions::default()
    };
    let violations = |seed| run(seed, setup.clone(), conditions, story).violations;
    (0..SEEDS_TO_CATCH_MAX).any(|seed| !violations(seed).is_empty())
}

/// Starts the cluster, and returns a key of partition 0 that holds "plum".
async fn begin(world: &World) -> Key {
    world.start_all();
    world.settle().await;
    // Until then, the members do not count on each other.
    sleep(millis(1000)).await;
    let jam = world.key_in(0, "jam");
    assert_eq!(world.client(A).set(&jam, "plum").await, Answer::Done);
    jam
}

async fn end(world: &World) {
    world.heal();
    world.verify().await;
}

/// A client whose connections are open, so that a request leaves at once.
async fn connected(world: &World, member: usize) -> Client {
    let (mut client, key) = (world.client(member), world.key_in(0, "nothing"));
    for protocol in [Protocol::Redis, Protocol::Nifi] {
        client.ask(protocol, &key, Request::Get).await;
    }
    client
}

fn meanwhile(mut client: Client, key: &Key, request: Request) -> JoinHandle<Answer> {
    let key = key.clone();
    tokio::spawn(async move { client.ask(Protocol::Redis, &key, request).await })
}

fn set(value: &str) -> Request {
    Request::Set(value.into())
}

/// Anywhere in the time that a forwarded write takes.
async fn a_moment() {
    sleep(millis(madsim::rand::random::<u64>() % 16)).await;
}

fn in_sync(world: &World) -> Vec<usize> {
    let table = world.table().expect("the cluster is founded");
    let members = table.partitions[0].in_sync.iter();
    members.map(|member| member.0.into()).collect()
}

fn id(member: usize) -> MemberId {
    MemberId(member as u16)
}

async fn take_out_of_sync(world: &World, member: usize) {
    world.kill(member);
    let has_left = || !in_sync(world).contains(&member);
    world.until("it has left the set", has_left).await;
}

async fn until_replaced(world: &World, member: usize) {
    let is_replaced = || world.primary(0).is_some_and(|primary| primary != member);
    world.until("another member leads", is_replaced).await;
}

async fn until_ready(world: &World, members: &[usize]) {
    let are_ready = || members.iter().all(|&it| world.member(it).is_some());
    world.until("they are ready", are_ready).await;
}

/// Leaves the member its identity.
fn lose_store(world: &World, member: usize) {
    for (file, _) in world.disk(member).files() {
        if file != "cluster" {
            world.harm(member, &file, &Harm::Remove);
        }
    }
}
