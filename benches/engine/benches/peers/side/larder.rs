//! Larder's engine, with its defaults. Its compaction runs inside the timed calls.

use std::path::Path;

use anyhow::Result;
use larder_engine::{Batch, Database, Map};
use larder_engine_benches::data::{Key, Value};

use super::Side;

pub struct Larder {
    database: Database,
    map: Map,
    batch: Batch,
}

impl Larder {
    pub fn open(path: &Path) -> Result<Self> {
        let mut database = Database::open(path)?;
        let map = database.map("bench")?;
        Ok(Self {
            database,
            map,
            batch: Batch::new(),
        })
    }
}

impl Side for Larder {
    /// Its compaction waits for a share of the log to be dead, however large that is.
    const WARM_UP_WRITES_MAX: u64 = u64::MAX;

    fn commit(&mut self, pairs: impl Iterator<Item = (Key, Value)>) -> Result<()> {
        self.batch.clear();
        for (key, value) in pairs {
            self.batch.put(self.map, key, value);
        }
        Ok(self.database.commit(&self.batch)?)
    }

    fn settle(&mut self) -> Result<()> {
        Ok(self.database.tidy()?)
    }

    fn read(
        &mut self,
        keys: impl Iterator<Item = Key>,
        check: impl Fn(&Key, Option<&[u8]>),
    ) -> Result<()> {
        for key in keys {
            check(&key, self.database.get(self.map, key)?.as_deref());
        }
        Ok(())
    }
}
