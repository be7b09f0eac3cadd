//! What Hazelcast's clients rely on besides their entries: locks on keys, events and near caches.

use std::time::Duration;

use larder_sim::cluster::{NearCache, Space, now};

use super::*;

const AT_ONCE: Duration = Duration::ZERO;

fn with_grid() -> Setup {
    Setup {
        has_grid: true,
        ..Setup::default()
    }
}

fn holds_with_grid(seeds: u64, story: impl AsyncFnOnce(World) + Send + Copy) {
    (0..seeds).for_each(|seed| script(seed, with_grid(), story));
}

/// Enough to have some on every member.
fn keys() -> Vec<Key> {
    Vec::from_iter((0..24).map(|number| Space::Grid.key(&format!("jar{number}"))))
}

#[test]
fn a_lock_outlives_its_primary_and_its_waiter_is_woken_by_the_release() {
    holds_with_grid(SEEDS, async |world| {
        begin(&world).await;
        let (mut holder, mut tenures) = (world.client(B), Vec::new());
        for number in 0..12 {
            let key = format!("latch{number}");
            tenures.push((holder.try_lock(&key, None, AT_ONCE).await.unwrap(), key));
        }
        world.cut_power(A);
        for (tenure, key) in tenures {
            let mut rival = world.client(C);
            assert_eq!(
                rival.try_put(&key, None, AT_ONCE).await,
                Err(Answer::Flag(false))
            );
            let waiting =
                tokio::spawn(async move { rival.try_lock(&key, None, millis(9000)).await.is_ok() });
            sleep(millis(200)).await;
            holder.unlock(tenure).await.unwrap();
            let released_at = now();
            assert!(waiting.await.unwrap());
            assert!(now() - released_at < millis(300));
        }
    });
}

#[test]
fn a_lock_lasts_while_its_client_is_connected_and_two_minutes_longer() {
    holds_with_grid(1, async |world| {
        begin(&world).await;
        let mut holder = world.client(B);
        let tenure = holder.try_lock("latch", None, AT_ONCE).await.unwrap();
        let is_free = async || {
            world
                .client(C)
                .try_put("latch", None, AT_ONCE)
                .await
                .is_ok()
        };
        sleep(Duration::from_secs(160)).await;
        assert!(!is_free().await);

        holder.abandon(tenure);
        sleep(Duration::from_secs(119)).await;
        assert!(!is_free().await);
        sleep(Duration::from_secs(35)).await;
        assert!(is_free().await);
    });
}

#[test]
fn a_listener_on_one_member_hears_every_write_once() {
    holds_with_grid(SEEDS, async |world| {
        begin(&world).await;
        let mut watcher = world
            .client(C)
            .watch_grid(NearCache::default())
            .await
            .unwrap();
        for key in keys() {
            assert_eq!(world.client(B).set(&key, &key.name).await, Answer::Done);
        }
        assert!(watcher.listen(millis(100)).await);
        assert_eq!(
            watcher.heard,
            keys().into_iter().map(|key| key.name).collect()
        );
    });
}

#[test]
fn a_primary_that_dies_before_it_tells_of_a_write_leaves_no_near_cache_stale() {
    let story = async |world: World| {
        begin(&world).await;
        let cache = NearCache::default();
        let mut watcher = world.client(C).watch_grid(cache.clone()).await.unwrap();
        let (mut writer, keys) = (world.client(A), keys());
        for key in &keys {
            assert!(watcher.read(key).await);
        }
        writer.read_all(&keys).await;
        // The copies get the writes, and the primary never learns that they have.
        world.cut_one_way(B, A);
        let asks = Vec::from_iter(keys.iter().map(|key| (key.clone(), set(&key.name))));
        tokio::spawn(async move { writer.pipeline(Protocol::Hazelcast, &asks).await });
        sleep(millis(50)).await;
        world.cut_power(A);

        let answers = world.client(B).read_all(&keys).await;
        assert!(watcher.listen(millis(100)).await);
        for (key, answer) in std::iter::zip(&keys, answers) {
            let cached = cache.lock().get(key).cloned();
            assert!(
                cached.is_none_or(|cached| Answer::Value(cached) == answer),
                "{key}"
            );
        }
    };
    holds_with_grid(SEEDS, story);
    assert!(is_caught(Bug::MissEventsSilently, with_grid(), story));
}
