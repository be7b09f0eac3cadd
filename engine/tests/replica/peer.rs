//! A replicated store in memory, and the changes that it has yet to send.

use std::ops::Range;
use std::sync::Arc;

use larder_engine::disk::Disk;
use larder_engine::{
    Change, Cursor, Error, Expiry, Geometry, Intent, Lifetime, Map, MapSettings, Options, Result,
    Revision, Stamp, Store, Timestamp,
};

use crate::support::Checkpointed;

pub const PARTITIONS: Range<u16> = 0..4;
/// Each map's name and partition count.
pub const MAPS: [(&str, u16); 2] = [("spread", PARTITIONS.end), ("whole", 1)];
pub const SPREAD: usize = 0;
pub const WHOLE: usize = 1;

pub struct Peer {
    pub store: Store,
    pub maps: [Map; 2],
    pub now: Timestamp,
    pub outbox: Vec<Sent>,
    disk: Arc<dyn Disk>,
    options: Options,
}

/// A change that borrows nothing. The key of a put is kept beside it.
#[derive(Debug)]
pub struct Sent {
    pub map: usize,
    pub partition: u16,
    pub change: Change<'static>,
    key: Vec<u8>,
}

/// All that a client can see of an entry.
pub type Listed = (Vec<u8>, Revision, Expiry, Vec<u8>);

impl Peer {
    pub fn new(settings: MapSettings) -> Self {
        Self::with_other_maps(settings, &[])
    }

    /// The other maps come first, so that the usual ones get different numbers.
    pub fn with_other_maps(map_defaults: MapSettings, others: &[&str]) -> Self {
        Self::open(map_defaults, others, true)
    }

    /// It leads everything, and has nothing to send.
    pub fn alone() -> Self {
        Self::open(MapSettings::default(), &[], false)
    }

    fn open(map_defaults: MapSettings, others: &[&str], replicated: bool) -> Self {
        let options = Options {
            map_defaults,
            geometry: Geometry::new(4096, 64).unwrap(),
            seed: Some(7),
            replicated,
            ..Options::default()
        };
        let (disk, now) = (Arc::new(Checkpointed::default()), Timestamp(1000));
        let mut store = Store::open(disk.clone(), options.clone(), now).unwrap();
        for name in others {
            store.map(name, 1).unwrap();
        }
        Self {
            maps: MAPS.map(|(name, partitions)| store.map(name, partitions).unwrap()),
            store,
            now,
            outbox: Vec::new(),
            disk,
            options,
        }
    }

    pub fn leading(mut self, partitions: Range<u16>) -> Self {
        partitions.for_each(|partition| self.store.set_leading(partition, true));
        self
    }

    /// Afterwards it leads nothing.
    pub fn reopen(&mut self, closes: bool) {
        self.tidy();
        if closes {
            self.store.close(self.now).unwrap();
        }
        self.store = Store::open(self.disk.clone(), self.options.clone(), self.now).unwrap();
        self.maps = MAPS.map(|(name, partitions)| self.store.map(name, partitions).unwrap());
    }

    pub fn tidy(&mut self) {
        while self.do_chore() || self.store.needs_flush() {
            self.store.flush().unwrap();
        }
    }

    pub fn do_chore(&mut self) -> bool {
        let did_chore = self.store.do_chore(self.now).unwrap();
        self.drain();
        did_chore
    }

    pub fn part(&self, map: usize, partition: u16) -> Map {
        self.maps[map].only(partition)
    }

    pub fn put(&mut self, part: Map, key: u8, value: &[u8], lifetime: Lifetime) -> Revision {
        let key = [key];
        let key = part.key_in(part.partition().unwrap(), &key);
        self.insist(|store, now| store.put(key, &value.into(), lifetime, now))
    }

    /// Says whether the entry is there.
    pub fn hit(&mut self, part: Map, key: u8) -> bool {
        self.insist(|store, now| {
            let key = [key];
            let mut entry = store.entry(part.key_in(part.partition().unwrap(), &key), now)?;
            entry.hit();
            Ok(entry.found().is_some())
        })
    }

    pub fn delete(&mut self, part: Map, key: u8) {
        let key = [key];
        let key = part.key_in(part.partition().unwrap(), &key);
        self.insist(|store, now| store.entry(key, now)?.delete());
    }

    pub fn send_to(&mut self, copy: &mut Self) {
        for sent in self.outbox.drain(..) {
            let (part, mut change) = (copy.part(sent.map, sent.partition), sent.change);
            if let Change::Put { key, .. } = &mut change {
                *key = &sent.key;
            }
            copy.insist(|store, now| {
                store.atomically(Intent::Write, 0, |store| {
                    store.apply(part, change.clone(), now)
                })?
            });
        }
    }

    /// At the dawn of time, so that looking expires nothing.
    pub fn list(&mut self, part: Map) -> Vec<Listed> {
        let (mut listed, mut next) = (Vec::new(), Some(Cursor::default()));
        while let Some(cursor) = next {
            let page = self.insist(|store, _| store.scan(part, cursor, 5, Timestamp(0)));
            listed.extend(page.entries().map(Result::unwrap).map(|entry| {
                let value = entry.value().into_bytes().unwrap().into();
                (entry.key().into(), entry.revision(), entry.expiry(), value)
            }));
            next = page.next;
        }
        listed
    }

    pub fn keys(&mut self, part: Map) -> Vec<u8> {
        let mut keys: Vec<_> = self.list(part).iter().map(|(key, ..)| key[0]).collect();
        keys.sort();
        keys
    }

    /// Every stamp of a partition, which must add up to the digests that were kept.
    pub fn audit(&mut self, part: Map) -> Vec<Stamp> {
        let sum = |stamps: &[Stamp]| {
            let weights = stamps.iter().map(|stamp| stamp.weight());
            weights.fold(0, u64::wrapping_add)
        };
        let (digest, mut stamps) = (self.store.digest(part), Vec::new());
        for (range, kept) in (0..).zip(self.store.range_digests(part)) {
            let first = stamps.len();
            self.store.stamps(part, range, &mut stamps);
            assert_eq!(kept, sum(&stamps[first..]), "range {range} of {part:?}");
        }
        assert_eq!(digest, sum(&stamps));
        assert_eq!(self.store.held(part), stamps.len() as u64);
        assert!(!self.store.has_new_damage());
        stamps
    }

    pub fn insist<T>(&mut self, mut call: impl FnMut(&mut Store, Timestamp) -> Result<T>) -> T {
        loop {
            let result = call(&mut self.store, self.now);
            self.drain();
            if !matches!(result, Err(Error::Busy)) {
                return result.unwrap();
            }
            self.do_chore();
            self.store.flush().unwrap();
        }
    }

    fn drain(&mut self) {
        self.store.drain_changes(|part, change| {
            let map = self
                .maps
                .iter()
                .position(|map| map.number() == part.number());
            let (change, key) = detach(change);
            self.outbox.push(Sent {
                map: map.unwrap(),
                partition: part.partition().unwrap(),
                change,
                key,
            });
        });
    }
}

fn detach(change: Change) -> (Change<'static>, Vec<u8>) {
    match change {
        Change::Put {
            key,
            revision,
            expiry,
            value,
        } => {
            let change = Change::Put {
                key: &[],
                revision,
                expiry,
                value: value.into_owned(),
            };
            (change, key.into())
        }
        Change::Remove { stamp, revision } => (Change::Remove { stamp, revision }, Vec::new()),
        Change::Clear { revision } => (Change::Clear { revision }, Vec::new()),
        Change::Lost { hash } => (Change::Lost { hash }, Vec::new()),
    }
}
