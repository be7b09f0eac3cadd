//! One map on a simulated disk, for tests that script their own faults.

#![allow(dead_code, reason = "each test file uses its own part")]

use larder_engine::{
    Cursor, Durability, Error, Geometry, Lifetime, Map, Options, Result, Revision, Store, Timestamp,
};
use larder_sim::SimDisk;
use larder_sim::disk::Harm;
use larder_sim::store::blames;

pub const SEGMENT_BYTES: usize = 2048;

pub struct Pantry {
    pub disk: SimDisk,
    pub store: Store,
    pub jars: Map,
    pub now: Timestamp,
    options: Options,
}

impl Pantry {
    pub fn new() -> Self {
        Self::with(Durability::Sync)
    }

    pub fn with(durability: Durability) -> Self {
        Self::fresh(Options {
            durability,
            ..options()
        })
    }

    pub fn replicated() -> Self {
        Self::fresh(Options {
            replicated: true,
            ..options()
        })
    }

    fn fresh(options: Options) -> Self {
        let mut pantry = Self::open_as(&SimDisk::new(0, 64), options).unwrap();
        pantry.rest();
        pantry
    }

    pub fn open(disk: &SimDisk) -> Result<Self> {
        Self::open_as(disk, options())
    }

    /// The clock starts from zero, so nothing that comes back is hidden by having expired.
    fn open_as(disk: &SimDisk, options: Options) -> Result<Self> {
        let now = Timestamp(0);
        let mut store = Store::open(disk.mount(), options.clone(), now)?;
        let jars = store.map("jars", 1)?;
        Ok(Self {
            disk: disk.clone(),
            store,
            jars,
            now,
            options,
        })
    }

    pub fn restart(&self) -> Result<Self> {
        self.disk.kill();
        Self::open_as(&self.disk, self.options.clone())
    }

    /// What a power cut at this moment might leave. The pantry itself goes on.
    pub fn crash_images(&self, count: u64) -> impl Iterator<Item = SimDisk> {
        (0..count)
            .map(|seed| self.disk.fork(seed))
            .inspect(SimDisk::cut_power)
    }

    pub fn get(&mut self, key: &str) -> Result<Option<String>> {
        let entry = self.store.entry(self.jars.key(key.as_bytes()), self.now)?;
        let bytes = entry.value().map(|value| value.into_bytes()).transpose()?;
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into()))
    }

    #[track_caller]
    pub fn holds(&mut self, key: &str, value: &str) -> bool {
        self.get(key).unwrap().as_deref() == Some(value)
    }

    pub fn scan(&mut self) -> Result<Vec<(String, String)>> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into();
        let page = self
            .store
            .scan(self.jars, Cursor::default(), usize::MAX, self.now)?;
        let mut found = Vec::new();
        for entry in page.entries() {
            let entry = entry?;
            found.push((text(entry.key()), text(&entry.value().into_bytes()?)));
        }
        found.sort();
        Ok(found)
    }

    /// Only fills memory, unless the store is busy.
    pub fn put(&mut self, key: &str, value: &str) -> Revision {
        self.put_for(key, value, Lifetime::OfMap).unwrap()
    }

    pub fn put_for(&mut self, key: &str, value: &str, lifetime: Lifetime) -> Result<Revision> {
        let (key, value) = (self.jars.key(key.as_bytes()), value.as_bytes().into());
        self.insist(|store, now| store.put(key, &value, lifetime, now))
    }

    pub fn delete(&mut self, key: &str) {
        let key = self.jars.key(key.as_bytes());
        self.insist(|store, now| store.entry(key, now)?.delete())
            .unwrap();
    }

    pub fn flush(&mut self) {
        self.store.flush().unwrap();
    }

    /// Makes dead records, and flushes them.
    pub fn churn(&mut self, writes: usize) {
        for _ in 0..writes {
            self.put("filler", &"-".repeat(SEGMENT_BYTES / 4));
            self.flush();
        }
    }

    pub fn do_chores_without_flushing(&mut self) {
        self.now.0 += 1000;
        while self.store.do_chore(self.now).unwrap() {}
    }

    /// Afterwards everything is on disk, and the manifest says so.
    pub fn rest(&mut self) {
        self.do_chores_without_flushing();
        while self.store.needs_flush() {
            self.flush();
            self.do_chores_without_flushing();
        }
    }

    pub fn close(&mut self) {
        self.store.close(self.now).unwrap();
    }

    pub fn insist<T>(
        &mut self,
        mut call: impl FnMut(&mut Store, Timestamp) -> Result<T>,
    ) -> Result<T> {
        loop {
            match call(&mut self.store, self.now) {
                Err(Error::Busy) => {}
                other => return other,
            }
            self.now.0 += 1;
            self.store.do_chore(self.now)?;
            self.store.flush()?;
        }
    }
}

fn options() -> Options {
    Options {
        geometry: Geometry::new(SEGMENT_BYTES as u64, 64).unwrap(),
        seed: Some(7),
        ..Options::default()
    }
}

pub fn has_file(disk: &SimDisk, file: &str) -> bool {
    disk.files().iter().any(|(name, _)| name == file)
}

/// The file and offset of the last copy of some text.
pub fn find(disk: &SimDisk, text: &str) -> Option<(String, u64)> {
    disk.files().into_iter().rev().find_map(|(name, _)| {
        let bytes = disk.read(&name);
        let offset = bytes
            .windows(text.len())
            .rposition(|window| window == text.as_bytes())?;
        Some((name, offset as u64))
    })
}

/// Flips a bit in the last copy of some text, and returns the name of its file.
pub fn spoil(disk: &SimDisk, text: &str) -> String {
    let (file, offset) = find(disk, text).unwrap();
    disk.harm(&file, &Harm::FlipBit { offset, bit: 0 });
    file
}

#[track_caller]
pub fn assert_blames<T>(result: Result<T>, file: &str) {
    match result {
        Err(error @ Error::Damaged(_)) => assert!(blames(&error, file), "not {file}: {error}"),
        Err(error) => panic!("not damage: {error}"),
        Ok(_) => panic!("the damage to {file} went unnoticed"),
    }
}
