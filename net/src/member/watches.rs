//! Telling whether a key that somebody watches has been written.

use std::collections::HashMap;

use larder_engine::Key;

use crate::cluster::MemberId;

#[derive(Debug, Default)]
pub struct Watches {
    /// By map number, then by key. Empty whenever nobody watches, which writers check first.
    maps: HashMap<u16, HashMap<Box<[u8]>, Watched>>,
    /// No mark is given twice, so a key that is forgotten and watched again looks changed.
    last_mark: u64,
}

#[derive(Debug)]
struct Watched {
    /// For each watch, the member that forwarded it.
    watchers: Vec<Option<MemberId>>,
    mark: u64,
}

impl Watches {
    /// Returns the key's mark, which each write changes.
    pub fn add(&mut self, key: &Key, caller: Option<MemberId>) -> u64 {
        self.last_mark += 1;
        let keys = self.maps.entry(key.map_number()).or_default();
        let watched = keys.entry(key.bytes().into()).or_insert(Watched {
            watchers: Vec::new(),
            mark: self.last_mark,
        });
        watched.watchers.push(caller);
        watched.mark
    }

    pub fn release(&mut self, key: &Key, caller: Option<MemberId>) {
        let Some(keys) = self.maps.get_mut(&key.map_number()) else {
            return;
        };
        if let Some(Watched { watchers, .. }) = keys.get_mut(key.bytes())
            && let Some(watcher) = watchers.iter().rposition(|&it| it == caller)
        {
            watchers.swap_remove(watcher);
            if watchers.is_empty() {
                keys.remove(key.bytes());
            }
        }
        if keys.is_empty() {
            self.maps.remove(&key.map_number());
        }
    }

    /// Ends the watches of a member whose link has broken, since it can no longer say when to.
    pub fn release_all(&mut self, caller: MemberId) {
        self.maps.retain(|_, keys| {
            keys.retain(|_, watched| {
                watched.watchers.retain(|&it| it != Some(caller));
                !watched.watchers.is_empty()
            });
            !keys.is_empty()
        });
    }

    pub fn mark(&self, key: &Key) -> Option<u64> {
        Some(self.maps.get(&key.map_number())?.get(key.bytes())?.mark)
    }

    #[inline]
    pub fn note_write(&mut self, key: &Key) {
        if !self.maps.is_empty()
            && let Some(keys) = self.maps.get_mut(&key.map_number())
            && let Some(watched) = keys.get_mut(key.bytes())
        {
            self.last_mark += 1;
            watched.mark = self.last_mark;
        }
    }
}
