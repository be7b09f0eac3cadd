//! Measures the engine alone at a given size: its memory, its restarts, and its disk and latency
//! under endless writes.

mod allocator;
mod churn;
mod empty;
mod heap;
mod restart;
mod server;

use std::ops::Range;

use anyhow::{Result, ensure};
use larder_engine::{Batch, Database, Map, MapSettings, Options};
use larder_engine_benches::data;

const MAP_NAME: &str = "bench";
const LOAD_BATCH_WRITES: u64 = 1000;
const USAGE: &str = "usage: scale [KEYS [heap|restart|churn|empty]]";

type Part = fn(u64) -> Result<()>;

const PARTS: [(&str, Part); 4] = [
    ("heap", heap::report),
    ("restart", restart::report),
    ("churn", churn::report),
    ("empty", empty::report),
];

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let keys = match arguments.split_first() {
        Some((first, rest)) if first == restart::WRITER_COMMAND => {
            return restart::write_until_killed(rest);
        }
        Some((count, _)) => data::parse_key_count(count)?,
        None => data::KEYS_DEFAULT,
    };
    let wanted = |name: &str| arguments.get(1).is_none_or(|only| only == name);
    let parts: Vec<_> = PARTS.iter().filter(|(name, _)| wanted(name)).collect();
    ensure!(arguments.len() <= 2 && !parts.is_empty(), USAGE);

    println!("## {keys} keys of 32 bytes, with values of 64 bytes");
    parts.iter().try_for_each(|(_, report)| report(keys))
}

fn options_with(map_defaults: MapSettings) -> Options {
    Options {
        map_defaults,
        ..Options::default()
    }
}

/// Commits part of the [series](data::key_number_of) of writes over `keys` keys.
fn commit(database: &mut Database, map: Map, writes: Range<u64>, keys: u64) -> Result<()> {
    let mut batch = Batch::new();
    for write in writes {
        batch.put(
            map,
            data::key(data::key_number_of(write, keys)),
            data::value(write),
        );
    }
    Ok(database.commit(&batch)?)
}
