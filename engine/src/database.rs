//! A store that does its own flushes and chores, for programs that can wait for the disk.

use std::borrow::Cow;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::disk::{Directory, Disk};
use crate::error::{Error, Result};
use crate::expiry::{Lifetime, Timestamp};
use crate::index::Cursor;
use crate::map::{Key, Map};
use crate::options::Options;
use crate::store::{Intent, Store, Usage};
use crate::value::Value;

/// Enough to keep up with ordinary batches. Larger ones wait for more.
const CHORES_PER_COMMIT: usize = 2;
const PREFETCH_KEYS: usize = 32;
const PAGE_ENTRIES: usize = 1024;

type Clock = dyn Fn() -> Timestamp + Send + Sync;

/// Persistent maps. Each write is safe when it returns.
///
/// There are no threads: background work is done a step at a time by the calls that write. A
/// program that goes quiet can call [`tidy`](Database::tidy), and under
/// [relaxed](crate::Durability::Relaxed) durability it must, for its last writes to be synced.
pub struct Database {
    store: Store,
    clock: Box<Clock>,
}

impl Database {
    /// Opens a directory with the default options, creating it if need be.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, Options::default())
    }

    /// Opens a directory, creating it if need be.
    pub fn open_with(path: impl AsRef<Path>, options: Options) -> Result<Self> {
        Self::open_on(Arc::new(Directory::open(path)?), options, Timestamp::now)
    }

    /// Opens any disk, such as [`Memory`](crate::disk::Memory), with any clock.
    pub fn open_on(
        disk: Arc<dyn Disk>,
        options: Options,
        clock: impl Fn() -> Timestamp + Send + Sync + 'static,
    ) -> Result<Self> {
        // Nobody would drain its changes.
        let options = Options {
            replicated: false,
            ..options
        };
        let store = Store::open(disk, options, clock())?;
        Ok(Self {
            store,
            clock: Box::new(clock),
        })
    }

    /// The map with this name. It needs no creating.
    pub fn map(&mut self, name: &str) -> Result<Map> {
        self.store.map(name, 1)
    }

    /// A key's value. This counts as a hit.
    pub fn get(&mut self, map: Map, key: impl AsRef<[u8]>) -> Result<Option<Cow<'_, [u8]>>> {
        let key = map.key(key.as_ref());
        let find = |store: &mut Store, now| {
            let mut entry = store.entry(key, now)?;
            entry.hit();
            Ok(entry.found().copied())
        };
        // Reading the clock would be a good part of the cost.
        let found = match self.store.is_timeless(map) {
            true => find(&mut self.store, Timestamp::default())?,
            false => self.run(find)?,
        };
        found
            .map(|found| found.value_in(&self.store.log).into_bytes())
            .transpose()
    }

    /// Hands `visit` the value of each key in turn. Their cache misses overlap, which makes this
    /// faster than a [`get`](Database::get) for each.
    pub fn get_many(
        &mut self,
        map: Map,
        keys: &[impl AsRef<[u8]>],
        mut visit: impl FnMut(Option<&[u8]>),
    ) -> Result<()> {
        for group in keys.chunks(PREFETCH_KEYS) {
            self.store
                .prefetch(group.iter().map(|key| map.key(key.as_ref())));
            for key in group {
                visit(self.get(map, key)?.as_deref());
            }
        }
        Ok(())
    }

    /// Stores a value, with the map's TTL.
    pub fn put(&mut self, map: Map, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.commit(Batch::new().put(map, key, value))
    }

    /// Removes a key, and says whether it was there.
    pub fn delete(&mut self, map: Map, key: impl AsRef<[u8]>) -> Result<bool> {
        self.run(|store, now| store.entry(map.key(key.as_ref()), now)?.delete())
    }

    /// Makes all of a batch's changes, in order, or none of them.
    pub fn commit(&mut self, batch: &Batch) -> Result<()> {
        self.run(|store, now| batch.apply(store, now))
    }

    /// The number of entries in a map.
    pub fn len(&mut self, map: Map) -> Result<u64> {
        self.run(|store, now| store.len(map, now))
    }

    /// Removes every entry of a map.
    pub fn clear(&mut self, map: Map) -> Result<()> {
        self.run(|store, _| store.clear(map))
    }

    /// Hands each key and value to `visit`, in no useful order. These are not hits.
    pub fn for_each(&mut self, map: Map, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        let mut next = Some(Cursor::default());
        while let Some(cursor) = next {
            let page = self.run(|store, now| store.scan(map, cursor, PAGE_ENTRIES, now))?;
            for entry in page.entries() {
                let entry = entry?;
                visit(entry.key(), &entry.value().into_bytes()?);
            }
            next = page.next;
        }
        Ok(())
    }

    /// How much the database holds.
    pub fn usage(&self) -> Usage {
        self.store.usage()
    }

    /// Does all the background work that is due: syncing, expiring, compacting, giving disk back.
    pub fn tidy(&mut self) -> Result<()> {
        while catch_up(&mut self.store, (self.clock)())? {}
        Ok(())
    }

    /// Syncs everything, and makes the next start fast. Dropping the database is safe too, and
    /// counts as a crash.
    pub fn close(mut self) -> Result<()> {
        self.store.close((self.clock)())
    }

    /// Makes a call, and returns when its result is safe.
    fn run<T>(&mut self, call: impl FnMut(&mut Store, Timestamp) -> Result<T>) -> Result<T> {
        let result = until_admitted(&mut self.store, &self.clock, call)?;
        let observed = self.store.take_observed();
        if self.store.safe() >= observed {
            return Ok(result);
        }
        until_admitted(&mut self.store, &self.clock, |store, _| {
            store.flush()?;
            if store.safe() >= observed {
                Ok(())
            } else {
                Err(Error::Busy)
            }
        })?;
        // What the chores append goes to disk with the next batch. If one fails, that stops the
        // store, and the next call says so; this one has succeeded.
        let now = (self.clock)();
        (0..CHORES_PER_COMMIT).all(|_| self.store.do_chore(now).unwrap_or(false));
        Ok(result)
    }
}

/// Repeats a call for as long as background work can make a difference to it.
pub(crate) fn until_admitted<T>(
    store: &mut Store,
    clock: &impl Fn() -> Timestamp,
    mut call: impl FnMut(&mut Store, Timestamp) -> Result<T>,
) -> Result<T> {
    let mut stuck = false;
    loop {
        let now = clock();
        match call(store, now) {
            Err(refusal @ (Error::Busy | Error::Full(_))) if stuck => {
                return Err(store.space.shortage.clone().map_or(refusal, Error::Full));
            }
            Err(Error::Busy | Error::Full(_)) => stuck = !catch_up(store, now)?,
            result => return result,
        }
    }
}

/// Does a chore and a flush, and says whether either was needed.
fn catch_up(store: &mut Store, now: Timestamp) -> Result<bool> {
    let did_chore = store.do_chore(now)?;
    let written = store.log.written();
    store.flush()?;
    Ok(did_chore || store.log.written() > written)
}

/// Changes to make together, for the price of one sync.
#[derive(Debug, Clone, Default)]
pub struct Batch {
    /// All keys and values, one after another.
    bytes: Vec<u8>,
    changes: Vec<Change>,
}

#[derive(Debug, Clone)]
struct Change {
    map: Map,
    key: Range<usize>,
    /// `None` deletes.
    put: Option<(Range<usize>, Lifetime)>,
}

impl Batch {
    /// An empty batch.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a write, with the map's TTL.
    pub fn put(&mut self, map: Map, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> &mut Self {
        self.put_for(map, key, value, Lifetime::OfMap)
    }

    /// Adds a write with a lifetime of its own.
    pub fn put_for(
        &mut self,
        map: Map,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        lifetime: Lifetime,
    ) -> &mut Self {
        let (key, value) = (self.keep(key.as_ref()), self.keep(value.as_ref()));
        self.changes.push(Change {
            map,
            key,
            put: Some((value, lifetime)),
        });
        self
    }

    /// Adds a delete.
    pub fn delete(&mut self, map: Map, key: impl AsRef<[u8]>) -> &mut Self {
        let key = self.keep(key.as_ref());
        self.changes.push(Change {
            map,
            key,
            put: None,
        });
        self
    }

    /// Empties the batch, keeping its memory for the next.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.changes.clear();
    }

    fn keep(&mut self, bytes: &[u8]) -> Range<usize> {
        self.bytes.extend_from_slice(bytes);
        self.bytes.len() - bytes.len()..self.bytes.len()
    }

    fn apply(&self, store: &mut Store, now: Timestamp) -> Result<()> {
        let keys = self
            .changes
            .iter()
            .map(|change| change.map.key(&self.bytes[change.key.clone()]));
        let changes: Vec<(Key, &Change)> = keys.zip(&self.changes).collect();

        // Whatever could fail half way is tried first.
        let (mut intent, mut bytes) = (Intent::Delete, 0);
        for (key, change) in &changes {
            let value_bytes = change.put.as_ref().map(|(value, _)| value.len());
            bytes += Store::bytes_to_write(key, value_bytes.unwrap_or(0));
            match value_bytes {
                Some(value_bytes) => {
                    intent = Intent::Write;
                    store.check_sizes(key, value_bytes)?;
                }
                None => _ = store.entry(*key, now)?,
            }
        }

        store.atomically(intent, bytes, |store| {
            for group in changes.chunks(PREFETCH_KEYS) {
                store.prefetch(group.iter().map(|&(key, _)| key));
                for &(key, change) in group {
                    if let Some((value, lifetime)) = &change.put {
                        store.put(
                            key,
                            &Value::from(&self.bytes[value.clone()]),
                            *lifetime,
                            now,
                        )?;
                    } else {
                        store.entry(key, now)?.delete()?;
                    }
                }
            }
            Ok(())
        })?
    }
}
