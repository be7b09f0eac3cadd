//! Counting the writes to keys that somebody watches.

use std::collections::HashMap;

use larder_engine::Key;

#[derive(Debug, Default)]
pub struct Watches {
    /// By map number, then by key. Empty whenever nobody watches, which writers check first.
    maps: HashMap<u16, HashMap<Box<[u8]>, Watched>>,
}

#[derive(Debug, Default)]
struct Watched {
    watchers: usize,
    writes: u64,
}

impl Watches {
    /// Returns the key's count of writes.
    pub fn add(&mut self, key: &Key) -> u64 {
        let keys = self.maps.entry(key.map_number()).or_default();
        let watched = keys.entry(key.bytes().into()).or_default();
        watched.watchers += 1;
        watched.writes
    }

    pub fn release(&mut self, key: &Key) {
        let keys = self
            .maps
            .get_mut(&key.map_number())
            .expect("the key is watched");
        let watched = keys.get_mut(key.bytes()).expect("the key is watched");
        watched.watchers -= 1;
        if watched.watchers == 0 {
            keys.remove(key.bytes());
        }
        if keys.is_empty() {
            self.maps.remove(&key.map_number());
        }
    }

    pub fn writes(&self, key: &Key) -> Option<u64> {
        Some(self.maps.get(&key.map_number())?.get(key.bytes())?.writes)
    }

    #[inline]
    pub fn note_write(&mut self, key: &Key) {
        if !self.maps.is_empty()
            && let Some(keys) = self.maps.get_mut(&key.map_number())
            && let Some(watched) = keys.get_mut(key.bytes())
        {
            watched.writes += 1;
        }
    }
}
