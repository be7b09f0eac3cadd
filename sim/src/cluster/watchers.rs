//! A listener with a near cache on each member, for as long as a workload runs.

use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::client::{NearCache, Protocol};
use super::request::{Answer, Key, Request};
use super::time::{millis, now};
use super::violation::Invariant;
use super::world::World;

/// Longer than it takes to give up a silent link.
const STALENESS_MAX: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Watchers(Vec<(usize, NearCache, JoinHandle<()>)>);

impl Watchers {
    /// `next_key` names one that is about to be written.
    pub fn start(world: &World, next_key: impl Fn() -> Key + Clone + Send + 'static) -> Self {
        let start = |member| {
            let cache = NearCache::default();
            let watching = watch(world.clone(), member, cache.clone(), next_key.clone());
            (member, cache, tokio::spawn(watching))
        };
        Self(world.members().map(start).collect())
    }

    /// Once nobody writes, each cache must soon hold nothing that a member would not answer.
    pub async fn finish(self, world: &World) {
        let deadline = now() + STALENESS_MAX;
        for (member, cache, task) in self.0 {
            let (mut client, entries) = (world.client(member), cache.lock().clone());
            for (key, cached) in entries {
                while cache.lock().get(&key) == Some(&cached)
                    && let Answer::Value(value) =
                        client.ask(Protocol::Hazelcast, &key, Request::Get).await
                    && value != cached
                {
                    if now() > deadline {
                        let detail = format!(
                            "a near cache of member {member} still has {key} as {cached:?}"
                        );
                        world.fail(Invariant::NoStaleCache.broken(detail)).await;
                    }
                    sleep(millis(500)).await;
                }
            }
            task.abort();
        }
    }
}

async fn watch(world: World, member: usize, cache: NearCache, next_key: impl Fn() -> Key) {
    loop {
        if let Some(mut watcher) = world.client(member).watch_grid(cache.clone()).await {
            while watcher.read(&next_key()).await && watcher.listen(millis(50)).await {}
        }
        sleep(millis(300)).await;
    }
}
