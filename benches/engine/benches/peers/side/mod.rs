//! The stores that are compared, each with the settings that suit this work best.

mod fjall;
mod larder;
mod redb;
mod rocksdb;

use anyhow::Result;
use larder_engine_benches::data::{Key, Value};

pub use self::fjall::Fjall;
pub use self::larder::Larder;
pub use self::redb::Redb;
pub use self::rocksdb::RocksDb;

pub trait Side {
    /// Early overwrites leave their compaction for later, so some go untimed: as many as there
    /// are keys, up to this. The default fills enough memtables for an LSM tree to compact.
    const WARM_UP_WRITES_MAX: u64 = 3_000_000;

    /// Writes a batch atomically, and syncs it.
    fn commit(&mut self, pairs: impl Iterator<Item = (Key, Value)>) -> Result<()>;

    /// Brings a loaded store into its best shape for reading.
    fn settle(&mut self) -> Result<()>;

    /// Looks up keys one at a time.
    fn read(
        &mut self,
        keys: impl Iterator<Item = Key>,
        check: impl Fn(&Key, Option<&[u8]>),
    ) -> Result<()>;
}

/// Room for all the data several times over.
fn cache_bytes(keys: u64) -> u64 {
    (256 << 20) + 4 * keys * size_of::<(Key, Value)>() as u64
}
