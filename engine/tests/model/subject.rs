//! One map of a real store, in memory.

use std::sync::Arc;

use larder_engine::disk::Disk;
use larder_engine::{
    Cursor, Error, Expiry, Geometry, Lifetime, Map, MapSettings, Options, Result, Revision, Store,
    Timestamp,
};

use crate::support::Checkpointed;

pub struct Subject {
    disk: Arc<dyn Disk>,
    options: Options,
    store: Store,
    map: Map,
    pub now: Timestamp,
}

impl Subject {
    pub fn new(map_defaults: MapSettings, partitions: u16) -> Self {
        let geometry = Geometry::new(4096, 64).unwrap();
        let options = Options {
            map_defaults,
            geometry,
            seed: Some(7),
            ..Options::default()
        };
        let (disk, now) = (Arc::new(Checkpointed::default()), Timestamp(1000));
        let mut store = Store::open(disk.clone(), options.clone(), now).unwrap();
        let map = store.map("jars", partitions).unwrap();
        Self {
            disk,
            options,
            store,
            map,
            now,
        }
    }

    pub fn reopen(&mut self, closes: bool) {
        self.tidy();
        if closes {
            self.store.close(self.now).unwrap();
        }
        self.store = Store::open(self.disk.clone(), self.options.clone(), self.now).unwrap();
        self.map = self.store.map("jars", 1).unwrap();
    }

    pub fn tidy(&mut self) {
        while self.store.do_chore(self.now).unwrap() || self.store.needs_flush() {
            self.store.flush().unwrap();
        }
    }

    pub fn get(&mut self, key: &[u8], hits: bool) -> Option<(Vec<u8>, Revision, Expiry)> {
        let found = self.insist(|store, map, now| {
            let mut entry = store.entry(map.key(key), now)?;
            if hits {
                entry.hit();
            }
            let value = entry.value().map(|value| value.into_bytes()).transpose()?;
            Ok(entry
                .found()
                .zip(value)
                .map(|(found, value)| (value.into(), found.revision, found.expiry)))
        });
        found.unwrap()
    }

    pub fn put(&mut self, key: &[u8], value: &[u8], lifetime: Lifetime) -> Result<Revision> {
        self.insist(|store, map, now| store.put(map.key(key), &value.into(), lifetime, now))
    }

    pub fn delete(&mut self, key: &[u8]) -> bool {
        self.insist(|store, map, now| store.entry(map.key(key), now)?.delete())
            .unwrap()
    }

    pub fn clear(&mut self) {
        self.insist(|store, map, _| store.clear(map)).unwrap();
    }

    pub fn count(&mut self) -> usize {
        self.insist(|store, map, now| store.len(map, now)).unwrap() as usize
    }

    /// Every key that a scan returns, sorted. `meanwhile` runs after each page.
    pub fn keys(
        &mut self,
        page_entries: usize,
        mut meanwhile: impl FnMut(&mut Self),
    ) -> Vec<Vec<u8>> {
        let (mut keys, mut next) = (Vec::new(), Some(Cursor::default()));
        while let Some(cursor) = next {
            let page = self
                .insist(|store, map, now| store.scan(map, cursor, page_entries, now))
                .unwrap();
            meanwhile(self);
            keys.extend(page.entries().map(|entry| entry.unwrap().key().to_vec()));
            next = page.next;
        }
        keys.sort();
        keys
    }

    fn insist<T>(
        &mut self,
        mut call: impl FnMut(&mut Store, Map, Timestamp) -> Result<T>,
    ) -> Result<T> {
        loop {
            match call(&mut self.store, self.map, self.now) {
                Err(Error::Busy) => self.tidy(),
                other => return other,
            }
        }
    }
}
