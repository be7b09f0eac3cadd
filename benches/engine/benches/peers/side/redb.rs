//! redb, with keys and values of fixed width, and one transaction for many reads.

use std::path::Path;

use anyhow::Result;
use larder_engine_benches::data::{Key, Value};
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};

use super::{Side, cache_bytes};

const TABLE: TableDefinition<&Key, &Value> = TableDefinition::new("bench");

pub struct Redb(Database);

impl Redb {
    pub fn open(path: &Path, keys: u64) -> Result<Self> {
        let database = Database::builder()
            .set_cache_size(cache_bytes(keys) as usize)
            .create(path.join("bench.redb"))?;
        Ok(Self(database))
    }
}

impl Side for Redb {
    /// A B-tree leaves nothing for later.
    const WARM_UP_WRITES_MAX: u64 = 0;

    fn commit(&mut self, pairs: impl Iterator<Item = (Key, Value)>) -> Result<()> {
        // By default a commit is durable, with one sync.
        let transaction = self.0.begin_write()?;
        let mut table = transaction.open_table(TABLE)?;
        for (key, value) in pairs {
            table.insert(&key, &value)?;
        }
        drop(table);
        Ok(transaction.commit()?)
    }

    fn settle(&mut self) -> Result<()> {
        Ok(())
    }

    fn read(
        &mut self,
        keys: impl Iterator<Item = Key>,
        check: impl Fn(&Key, Option<&[u8]>),
    ) -> Result<()> {
        let table = self.0.begin_read()?.open_table(TABLE)?;
        for key in keys {
            let found = table.get(&key)?;
            check(&key, found.as_ref().map(|value| &value.value()[..]));
        }
        Ok(())
    }
}
