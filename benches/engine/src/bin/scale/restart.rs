//! The time to be ready after a writing process is killed.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use larder_engine::{Database, Map, MapSettings, Options};
use larder_engine_benches::folder::Folder;
use larder_engine_benches::{data, table};

use crate::{LOAD_BATCH_WRITES, MAP_NAME, commit, options_with};

pub const WRITER_COMMAND: &str = "write-until-killed";
/// While this file exists, the checkpoint before it is at its oldest, and replay at its longest.
const CHECKPOINT_DRAFT: &str = "checkpoint.draft";
/// A small store's draft can come and go unseen.
const WRITES_TO_WATCH_MIN: u64 = 1_000_000;
const SAMPLE_WRITES: u64 = 5_000;

pub fn report(keys: u64) -> Result<()> {
    table::begin(
        "Ready after `kill -9`, just before a checkpoint",
        &[
            "Map",
            "Page cache",
            "Directory",
            "Time",
            "Million keys a second",
        ],
    );
    let folder = Folder::new()?;
    let mut acknowledged = 0;
    for (label, limited) in [("Plain", false), ("With a limit", true)] {
        for (cache, cold) in [("warm", false), ("dropped", true)] {
            acknowledged = kill_a_writer(&folder, keys, limited, acknowledged)?;
            if cold {
                folder.drop_from_page_cache()?;
            }
            let size = table::mebibytes(folder.bytes()?);
            let seconds = reopen(&folder, keys, limited, acknowledged)?.as_secs_f64();
            let rate = format!("{:.1}", keys as f64 / seconds / 1e6);
            table::row(
                label,
                &[cache.into(), size, format!("{seconds:.3} s"), rate],
            );
        }
    }
    Ok(())
}

/// The child's side. After each batch it prints how many writes are acknowledged.
pub fn write_until_killed(arguments: &[String]) -> Result<()> {
    let [path, keys, limited, first_write] = arguments else {
        bail!("usage: scale {WRITER_COMMAND} PATH KEYS LIMITED FIRST_WRITE");
    };
    let keys = keys.parse()?;
    let mut database = Database::open_with(path, options(keys, limited.parse()?))?;
    let map = database.map(MAP_NAME)?;
    for batch in data::batches(first_write.parse()?..u64::MAX, LOAD_BATCH_WRITES) {
        commit(&mut database, map, batch.clone(), keys)?;
        // This fails if the parent has gone, so the writer cannot outlive it.
        writeln!(std::io::stdout(), "{}", batch.end)?;
    }
    Ok(())
}

fn options(keys: u64, limited: bool) -> Options {
    options_with(MapSettings {
        max_entries: limited.then_some(keys),
        ..MapSettings::default()
    })
}

/// Returns how many writes had been acknowledged.
fn kill_a_writer(folder: &Folder, keys: u64, limited: bool, first_write: u64) -> Result<u64> {
    // Late enough for compaction to be running, and for the draft that a start begins to be done.
    let earliest = (first_write + keys / 8).max(2 * keys);
    let latest = earliest + keys.max(WRITES_TO_WATCH_MIN);
    let draft = folder.path().join(CHECKPOINT_DRAFT);

    let mut writer = Command::new(std::env::current_exe()?)
        .arg(WRITER_COMMAND)
        .arg(folder.path())
        .args([
            keys.to_string(),
            limited.to_string(),
            first_write.to_string(),
        ])
        .stdout(Stdio::piped())
        .spawn()?;
    let progress = BufReader::new(writer.stdout.take().expect("it is piped"));
    let (mut acknowledged, mut killed) = (first_write, false);
    for line in progress.lines() {
        acknowledged = line?.parse()?;
        if acknowledged >= latest || acknowledged >= earliest && draft.exists() {
            writer.kill()?;
            killed = true;
        }
    }
    let status = writer.wait()?;
    ensure!(killed, "the writer ended by itself: {status}");
    Ok(acknowledged)
}

/// Returns the time until a first read is answered.
fn reopen(folder: &Folder, keys: u64, limited: bool, acknowledged: u64) -> Result<Duration> {
    let began = Instant::now();
    let mut database = Database::open_with(folder.path(), options(keys, limited))?;
    let map = database.map(MAP_NAME)?;
    verify(&mut database, map, 0, keys)?;
    let elapsed = began.elapsed();

    ensure!(database.len(map)? == keys, "the map has the wrong size");
    let anywhere = (0..SAMPLE_WRITES).map(|draw| data::pick(draw, acknowledged));
    for write in anywhere.chain(acknowledged - SAMPLE_WRITES..acknowledged) {
        verify(&mut database, map, write, keys)?;
    }
    Ok(elapsed)
}

/// The key of an acknowledged write must hold that write's value, or a later one of its own.
fn verify(database: &mut Database, map: Map, write: u64, keys: u64) -> Result<()> {
    let number = data::key_number_of(write, keys);
    let value = database.get(map, data::key(number))?;
    let value = value.with_context(|| format!("key {number} is missing"))?;
    let stored =
        data::write_of(&value).filter(|&stored| data::key_number_of(stored, keys) == number);
    ensure!(
        stored >= Some(write),
        "key {number} has a wrong or older value"
    );
    Ok(())
}
