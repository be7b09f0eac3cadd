//! A store driven as a server drives it: behind a lock, with the disk's work done outside it.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

use larder_engine::disk::Directory;
use larder_engine::{
    Error, Intent, Key, Lifetime, Map, Options, Position, Result, Store, Timestamp, Usage, Value,
};
use larder_engine_benches::data;
use larder_engine_benches::folder::Folder;

use crate::MAP_NAME;

/// The clock follows the writes, so that a TTL keeps the same number of keys on any machine.
pub const WRITES_PER_MILLISECOND: u64 = 500;
const CHORE_INTERVAL: Duration = Duration::from_millis(100);
const UNPOISONED: &str = "no thread panics";

pub struct Server {
    store: Mutex<Store>,
    map: Map,
    writes: AtomicU64,
    chores_wanted: Condvar,
    chore_done: Condvar,
    stopped: AtomicBool,
}

impl Server {
    pub fn open(folder: &Folder, options: Options) -> Result<Self> {
        let disk = Arc::new(Directory::open(folder.path())?);
        let mut store = Store::open(disk, options, Timestamp::default())?;
        Ok(Self {
            map: store.map(MAP_NAME, 1)?,
            store: Mutex::new(store),
            writes: AtomicU64::new(0),
            chores_wanted: Condvar::new(),
            chore_done: Condvar::new(),
            stopped: AtomicBool::new(false),
        })
    }

    /// Makes part of the [series](data::key_number_of) of writes over `keys` keys, and returns the
    /// log's position once they are safe.
    pub fn commit(&self, writes: Range<u64>, keys: u64) -> Result<Position> {
        self.writes.store(writes.end, Relaxed);
        let pairs: Vec<_> = writes
            .map(|write| {
                (
                    data::key(data::key_number_of(write, keys)),
                    data::value(write),
                )
            })
            .collect();
        let hashed: Vec<_> = pairs
            .iter()
            .map(|(key, value)| (self.map.key(key), value))
            .collect();

        let mut store = self.lock();
        loop {
            match put_all(&mut store, &hashed, self.now()) {
                Err(Error::Busy) => store = self.make_progress(store)?,
                result => break result?,
            }
        }
        let observed = store.take_observed();
        while store.safe() < observed {
            store = self.make_progress(store)?;
        }
        Ok(observed)
    }

    /// The second thread's work.
    pub fn do_chores_until_stopped(&self) -> Result<()> {
        while !self.is_stopped() {
            let mut store = self.lock();
            let Some(chore) = store.next_chore(self.now()) else {
                drop(self.chores_wanted.wait_timeout(store, CHORE_INTERVAL));
                continue;
            };
            drop(store);
            let done = chore.run();
            self.lock().finish_chore(done)?;
            self.chore_done.notify_one();
        }
        Ok(())
    }

    pub fn usage(&self) -> Usage {
        self.lock().usage()
    }

    pub fn stop(&self) {
        self.stopped.store(true, Relaxed);
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }

    /// Runs a flush if one can begin, or else waits for a chore.
    fn make_progress<'a>(
        &'a self,
        mut store: MutexGuard<'a, Store>,
    ) -> Result<MutexGuard<'a, Store>> {
        let Some(flush) = store.begin_flush() else {
            self.chores_wanted.notify_one();
            let (mut store, _) = self
                .chore_done
                .wait_timeout(store, CHORE_INTERVAL)
                .expect(UNPOISONED);
            // Asking for nothing still fails if a chore has stopped the store.
            return match store.atomically(Intent::Discard, 0, |_| ()) {
                Ok(()) | Err(Error::Busy) => Ok(store),
                Err(error) => Err(error),
            };
        };
        drop(store);
        let flushed = flush.run();
        let mut store = self.lock();
        store.finish_flush(flushed)?;
        self.chores_wanted.notify_one();
        Ok(store)
    }

    fn now(&self) -> Timestamp {
        Timestamp(self.writes.load(Relaxed) / WRITES_PER_MILLISECOND)
    }

    fn lock(&self) -> MutexGuard<'_, Store> {
        self.store.lock().expect(UNPOISONED)
    }
}

fn put_all(store: &mut Store, pairs: &[(Key, &data::Value)], now: Timestamp) -> Result<()> {
    let sizes = pairs
        .iter()
        .map(|(key, value)| Store::bytes_to_write(key, value.len()));
    store.atomically(Intent::Write, sizes.sum(), |store| {
        store.prefetch(pairs.iter().map(|&(key, _)| key));
        for &(key, value) in pairs {
            store.put(key, &Value::from(&value[..]), Lifetime::OfMap, now)?;
        }
        Ok(())
    })?
}
