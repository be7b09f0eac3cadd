//! The disk that a store takes when it holds nothing.

use anyhow::{Result, ensure};
use larder_engine::{Batch, Database};
use larder_engine_benches::folder::Folder;
use larder_engine_benches::{data, table};

use crate::{LOAD_BATCH_WRITES, MAP_NAME, commit};

pub fn report(keys: u64) -> Result<()> {
    table::begin(
        "An empty store, once its chores are done",
        &["Store", "Directory"],
    );
    let folder = Folder::new()?;
    let mut database = Database::open(folder.path())?;
    let map = database.map(MAP_NAME)?;
    database.tidy()?;
    table::row("Fresh", &[table::mebibytes(folder.bytes()?)]);

    for writes in data::batches(0..keys, LOAD_BATCH_WRITES) {
        commit(&mut database, map, writes, keys)?;
    }
    for numbers in data::batches(0..keys, LOAD_BATCH_WRITES) {
        let mut batch = Batch::new();
        for number in numbers {
            batch.delete(map, data::key(number));
        }
        database.commit(&batch)?;
    }
    database.tidy()?;
    ensure!(database.len(map)? == 0, "some keys outlived their deletes");
    table::row(
        "After deleting every key",
        &[table::mebibytes(folder.bytes()?)],
    );
    Ok(())
}
