//! Clients that ask at a steady pace, to measure what a change costs them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::time::sleep;

use super::client::Client;
use super::request::Space;
use super::time::{millis, now};
use super::violation::Invariant;
use super::world::World;

/// The longest that a planned change may hold up a client, on a good network.
pub const PLANNED_PAUSE_MAX: Duration = millis(250);
const REQUEST_INTERVAL: Duration = millis(40);

/// While `change` runs, the clients of every member but the `spared` one must get no error, and
/// wait no longer than `pause_max`.
pub async fn unnoticed(
    world: &World,
    spared: Option<usize>,
    pause_max: Duration,
    change: impl Future<Output = ()>,
) {
    let is_over = Arc::new(AtomicBool::new(false));
    let members = world.members().filter(|&it| Some(it) != spared);
    let clients = members.map(|it| tokio::spawn(keep_asking(world.client(it), is_over.clone())));
    let clients: Vec<_> = clients.collect();
    sleep(millis(world.random().within(20..100))).await;
    change.await;
    is_over.store(true, Ordering::Relaxed);
    for client in clients {
        let client = client.await.expect("a panic ends the run");
        let complaint = match &client.disappointment {
            Some(answer) => format!("was told {answer:?}"),
            None if client.longest_wait > pause_max => format!("waited {:?}", client.longest_wait),
            None => continue,
        };
        let detail = format!("in a change, a client of {} {complaint}", client.member());
        world.fail(Invariant::Live.broken(detail)).await;
    }
}

async fn keep_asking(mut client: Client, is_over: Arc<AtomicBool>) -> Client {
    for space in [Space::Spread, Space::Spread, Space::Whole].iter().cycle() {
        if is_over.load(Ordering::Relaxed) {
            break;
        }
        let key = space.key(&format!("steady{}.{}", client.member(), now().as_micros()));
        client.set(&key, "held").await;
        sleep(REQUEST_INTERVAL).await;
        client.get(&key).await;
        sleep(REQUEST_INTERVAL).await;
    }
    client
}
