//! Disk and latency under writes that never end.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use larder_engine::MapSettings;
use larder_engine_benches::folder::Folder;
use larder_engine_benches::{data, table};

use crate::server::{Server, WRITES_PER_MILLISECOND};
use crate::{LOAD_BATCH_WRITES, options_with};

const BATCH_WRITES: u64 = 100;
const ALLOWANCE_BYTES: u64 = 64 << 20;
const WATCH_INTERVAL: Duration = Duration::from_millis(25);

/// The size of the directory at one moment, and its share of what is allowed.
#[derive(Default)]
struct Size {
    bytes: u64,
    share: f64,
}

pub fn report(keys: u64) -> Result<()> {
    table::begin(
        "Endless synced batches of 100",
        &[
            "Work",
            "Greatest directory",
            "Of 2 × live + 64 MiB",
            "Writes a second",
            "p50",
            "p99",
            "p99.9",
            "Max",
        ],
    );
    let plain = MapSettings::default();
    let ttl = Some(Duration::from_millis(keys / WRITES_PER_MILLISECOND));
    let max_entries = Some(keys);
    for (label, settings, key_space) in [
        ("Overwrites", plain, keys),
        ("Expiry", MapSettings { ttl, ..plain }, u64::MAX),
        (
            "Eviction",
            MapSettings {
                max_entries,
                ..plain
            },
            u64::MAX,
        ),
    ] {
        let (size, latencies) = measure(keys, key_space, settings)?;
        table::row(label, &cells(size, latencies));
    }
    Ok(())
}

fn measure(keys: u64, key_space: u64, settings: MapSettings) -> Result<(Size, Vec<Duration>)> {
    let folder = Folder::new()?;
    let server = Server::open(&folder, options_with(settings))?;
    thread::scope(|scope| {
        let chores = scope.spawn(|| server.do_chores_until_stopped());
        let watcher = scope.spawn(|| greatest_size(&server, &folder));
        let latencies = write(&server, keys, key_space);
        server.stop();
        chores.join().expect("chores do not panic")?;
        Ok((
            watcher.join().expect("watching does not panic")?,
            latencies?,
        ))
    })
}

/// Fills the map and turns its log over once in large batches, to reach the steady state soon.
/// Returns the latencies of a second turnover.
fn write(server: &Server, keys: u64, key_space: u64) -> Result<Vec<Duration>> {
    let mut position = 0;
    for batch in data::batches(0..keys, LOAD_BATCH_WRITES) {
        position = server.commit(batch, key_space)?.0;
    }
    let mut next_write = keys;
    let mut turn_over = |batch_writes| -> Result<Vec<Duration>> {
        let (start, mut latencies) = (position, Vec::new());
        while position - start < server.usage().log_bytes {
            let began = Instant::now();
            position = server
                .commit(next_write..next_write + batch_writes, key_space)?
                .0;
            latencies.push(began.elapsed());
            next_write += batch_writes;
        }
        Ok(latencies)
    };
    turn_over(LOAD_BATCH_WRITES)?;
    let latencies = turn_over(BATCH_WRITES)?;
    let entries = server.usage().entries;
    ensure!(
        entries.abs_diff(keys) <= keys / 10,
        "the map drifted to {entries} entries"
    );
    Ok(latencies)
}

fn greatest_size(server: &Server, folder: &Folder) -> Result<Size> {
    let mut greatest = Size::default();
    while !server.is_stopped() {
        let bytes = folder.bytes()?;
        let share = bytes as f64 / (2 * server.usage().live_bytes + ALLOWANCE_BYTES) as f64;
        if share > greatest.share {
            greatest = Size { bytes, share };
        }
        thread::sleep(WATCH_INTERVAL);
    }
    Ok(greatest)
}

fn cells(size: Size, mut latencies: Vec<Duration>) -> Vec<String> {
    latencies.sort_unstable();
    let writes = latencies.len() as u64 * BATCH_WRITES;
    let seconds = latencies.iter().sum::<Duration>().as_secs_f64();
    let mut cells = vec![
        table::mebibytes(size.bytes),
        format!("{:.0}%", size.share * 100.0),
        format!("{:.0}", writes as f64 / seconds),
    ];
    cells.extend([500, 990, 999, 1000].map(|per_mille| {
        let latency = latencies[(latencies.len() * per_mille).div_ceil(1000) - 1];
        format!("{:.2} ms", latency.as_secs_f64() * 1e3)
    }));
    cells
}
