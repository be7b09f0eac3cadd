//! Memory per key. An index grows in steps, so any one size could be a lucky one.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Result, ensure};
use larder_engine::{Database, Eviction, MapSettings};
use larder_engine_benches::folder::Folder;
use larder_engine_benches::{data, table};

use crate::{LOAD_BATCH_WRITES, MAP_NAME, allocator, commit, options_with};

const TTL_BEYOND_THE_RUN: Duration = Duration::from_secs(24 * 60 * 60);

pub fn report(keys: u64) -> Result<()> {
    table::begin(
        "Bytes per key",
        &[
            "Map",
            "Heap, peak over the last doubling",
            "Heap, peak while evicting",
            "Page cache: live records",
            "Page cache: all files",
        ],
    );
    table::row("Plain", &measure(keys, MapSettings::default())?);
    for (name, eviction) in [
        ("LFU", Eviction::Lfu),
        ("LRU", Eviction::Lru),
        ("FIFO", Eviction::Fifo),
    ] {
        let settings = MapSettings {
            max_entries: Some(keys),
            eviction,
            ttl: Some(TTL_BEYOND_THE_RUN),
            ..MapSettings::default()
        };
        table::row(&format!("{name} limit and TTL"), &measure(keys, settings)?);
    }
    Ok(())
}

fn measure(keys: u64, settings: MapSettings) -> Result<[String; 4]> {
    let folder = Folder::new()?;
    let bytes_before = allocator::bytes();
    let mut database = Database::open_with(folder.path(), options_with(settings))?;
    let map = database.map(MAP_NAME)?;
    let peak_per_key = |database: &mut Database, new_keys: Range<u64>| -> Result<String> {
        let mut worst = 0.0_f64;
        for batch in data::batches(new_keys, LOAD_BATCH_WRITES) {
            commit(database, map, batch, u64::MAX)?;
            let bytes = allocator::take_peak_bytes() - bytes_before;
            worst = worst.max(bytes as f64 / database.usage().entries as f64);
        }
        Ok(format!("{worst:.1}"))
    };

    peak_per_key(&mut database, 0..keys / 2)?;
    let growing = peak_per_key(&mut database, keys / 2..keys)?;
    let [live, files] = [database.usage().live_bytes, folder.bytes()?]
        .map(|bytes| format!("{:.0}", bytes as f64 / keys as f64));
    let evicting = match settings.max_entries {
        Some(_) => peak_per_key(&mut database, keys..keys + keys / 10)?,
        None => String::new(),
    };
    ensure!(database.len(map)? == keys, "the map has the wrong size");
    Ok([growing, evicting, live, files])
}
