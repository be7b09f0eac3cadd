//! RocksDB, tuned in two ways, both without compression.

use std::path::Path;

use anyhow::Result;
use larder_engine_benches::data::{Key, Value};
use rocksdb::{
    BlockBasedOptions, Cache, DB, DBCompressionType, DataBlockIndexType, KeyEncodingType,
    MemtableFactory, Options, PlainTableFactoryOptions, ReadOptions, SliceTransform, WriteBatch,
    WriteOptions,
};

use super::{Side, cache_bytes};

const BLOOM_BITS_PER_KEY: u8 = 10;

pub struct RocksDb {
    database: DB,
    synced: WriteOptions,
}

impl RocksDb {
    /// The usual format, set up for point lookups.
    pub fn with_block_tables(path: &Path, keys: u64) -> Result<Self> {
        let mut tables = BlockBasedOptions::default();
        tables.set_block_cache(&Cache::new_hyper_clock_cache(cache_bytes(keys) as usize, 0));
        tables.set_bloom_filter(BLOOM_BITS_PER_KEY.into(), false);
        tables.set_data_block_index_type(DataBlockIndexType::BinaryAndHash);
        tables.set_block_restart_interval(4);
        let mut options = Options::default();
        options.set_block_based_table_factory(&tables);
        Self::open(path, options)
    }

    /// The format for data that fits in memory: mapped files and hash tables. Like Larder, it
    /// gives up ordered scans. Unlike Larder, it verifies no checksum when it reads.
    pub fn with_plain_tables(path: &Path) -> Result<Self> {
        let mut options = Options::default();
        options.set_allow_mmap_reads(true);
        options.set_prefix_extractor(SliceTransform::create_fixed_prefix(size_of::<u64>()));
        options.set_plain_table_factory(&PlainTableFactoryOptions {
            user_key_length: size_of::<Key>() as u32,
            bloom_bits_per_key: BLOOM_BITS_PER_KEY.into(),
            hash_table_ratio: 0.75,
            index_sparseness: 16,
            huge_page_tlb_size: 0,
            encoding_type: KeyEncodingType::Plain,
            full_scan_mode: false,
            store_index_in_file: false,
        });
        options.set_memtable_factory(MemtableFactory::HashLinkList {
            bucket_count: 1 << 20,
        });
        Self::open(path, options)
    }

    fn open(path: &Path, mut options: Options) -> Result<Self> {
        options.create_if_missing(true);
        options.set_compression_type(DBCompressionType::None);
        options.set_optimize_filters_for_hits(true);
        options.set_max_write_buffer_number(4);
        // There is one writer.
        options.set_allow_concurrent_memtable_write(false);
        // Syncing a recycled log overwrites, which is cheaper than appending.
        options.set_recycle_log_file_num(4);
        let mut synced = WriteOptions::new();
        synced.set_sync(true);
        Ok(Self {
            database: DB::open(&options, path)?,
            synced,
        })
    }
}

impl Side for RocksDb {
    fn commit(&mut self, pairs: impl Iterator<Item = (Key, Value)>) -> Result<()> {
        let mut batch = WriteBatch::default();
        for (key, value) in pairs {
            batch.put(key, value);
        }
        Ok(self.database.write_opt(batch, &self.synced)?)
    }

    fn settle(&mut self) -> Result<()> {
        self.database.flush()?;
        self.database.compact_range(None::<Key>, None::<Key>);
        Ok(())
    }

    fn read(
        &mut self,
        keys: impl Iterator<Item = Key>,
        check: impl Fn(&Key, Option<&[u8]>),
    ) -> Result<()> {
        let options = ReadOptions::default();
        for key in keys {
            check(
                &key,
                self.database.get_pinned_opt(key, &options)?.as_deref(),
            );
        }
        Ok(())
    }
}
