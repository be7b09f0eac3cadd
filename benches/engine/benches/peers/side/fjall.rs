//! fjall, built without compression, with its filters and indexes pinned and its blocks hashed.

use std::path::Path;

use anyhow::Result;
use fjall::config::{HashRatioPolicy, PartitioningPolicy, PinningPolicy, RestartIntervalPolicy};
use fjall::{Database, Keyspace, KeyspaceCreateOptions, PersistMode};
use larder_engine_benches::data::{Key, Value};

use super::{Side, cache_bytes};

pub struct Fjall {
    keyspace: Keyspace,
    database: Database,
}

impl Fjall {
    pub fn open(path: &Path, keys: u64) -> Result<Self> {
        let database = Database::builder(path)
            .cache_size(cache_bytes(keys))
            .open()?;
        let keyspace = database.keyspace("bench", || {
            KeyspaceCreateOptions::default()
                .expect_point_read_hits(true)
                .data_block_hash_ratio_policy(HashRatioPolicy::all(4.0))
                .data_block_restart_interval_policy(RestartIntervalPolicy::all(1))
                .filter_block_pinning_policy(PinningPolicy::all(true))
                .index_block_pinning_policy(PinningPolicy::all(true))
                .filter_block_partitioning_policy(PartitioningPolicy::all(false))
                .index_block_partitioning_policy(PartitioningPolicy::all(false))
        })?;
        Ok(Self { keyspace, database })
    }
}

impl Side for Fjall {
    fn commit(&mut self, pairs: impl Iterator<Item = (Key, Value)>) -> Result<()> {
        let mut batch = self
            .database
            .batch()
            .durability(Some(PersistMode::SyncData));
        for (key, value) in pairs {
            batch.insert(&self.keyspace, &key[..], &value[..]);
        }
        Ok(batch.commit()?)
    }

    fn settle(&mut self) -> Result<()> {
        self.keyspace.rotate_memtable_and_wait()?;
        Ok(self.keyspace.major_compact()?)
    }

    fn read(
        &mut self,
        keys: impl Iterator<Item = Key>,
        check: impl Fn(&Key, Option<&[u8]>),
    ) -> Result<()> {
        for key in keys {
            check(&key, self.keyspace.get(key)?.as_deref());
        }
        Ok(())
    }
}
