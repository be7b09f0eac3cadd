//! Larder's engine beside its peers, one store at a time, with every batch synced.

mod ratios;
mod side;

use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use criterion::{Criterion, SamplingMode, Throughput};
use larder_engine_benches::data;
use larder_engine_benches::folder::Folder;

use ratios::Ratios;
use side::{Fjall, Larder, Redb, RocksDb, Side};

const BATCH_SIZES: [u64; 3] = [1, 100, 1000];
const LOAD_BATCH_WRITES: u64 = 10_000;
/// Reading one key in this many still touches every block.
const CACHE_FILLING_STRIDE: usize = 8;
const SAMPLES: usize = 10;
const WARM_UP: Duration = Duration::from_millis(300);
const MEASUREMENT: Duration = Duration::from_secs(2);

struct Run {
    keys: u64,
    criterion: Criterion,
    ratios: Ratios,
}

fn main() -> Result<()> {
    let keys = std::env::var("KEYS")
        .map_or(Ok(data::KEYS_DEFAULT), |text| data::parse_key_count(&text))?;
    let criterion = Criterion::default()
        .sample_size(SAMPLES)
        .warm_up_time(WARM_UP)
        .measurement_time(MEASUREMENT)
        .nresamples(2000)
        .configure_from_args();
    let mut run = Run {
        keys,
        criterion,
        ratios: Ratios::default(),
    };
    run.side(ratios::LARDER, Larder::open)?;
    run.side("fjall", |path| Fjall::open(path, keys))?;
    run.side("redb", |path| Redb::open(path, keys))?;
    run.side("RocksDB", |path| RocksDb::with_block_tables(path, keys))?;
    run.side("RocksDB plain", RocksDb::with_plain_tables)?;
    run.criterion.final_summary();
    run.ratios.print(keys);
    Ok(())
}

impl Run {
    fn side<S: Side>(
        &mut self,
        name: &'static str,
        open: impl FnOnce(&Path) -> Result<S>,
    ) -> Result<()> {
        let keys = self.keys;
        let folder = Folder::new()?;
        let mut side = open(folder.path())?;
        let write = |side: &mut S, writes: Range<u64>, batch_size| {
            data::batches(writes, batch_size).try_for_each(|batch| {
                side.commit(batch.map(|write| {
                    (
                        data::key(data::key_number_of(write, keys)),
                        data::value(write),
                    )
                }))
            })
        };

        write(&mut side, 0..keys, LOAD_BATCH_WRITES)?;
        side.settle()?;
        read(&mut side, (0..keys).step_by(CACHE_FILLING_STRIDE))?;
        let mut next_draw = 0;
        self.time("Point reads", name, 1, |reads| {
            let draws = take(&mut next_draw, reads);
            read(&mut side, draws.map(|draw| data::pick(draw, keys)))
        });

        let mut next_write = keys;
        let warm_up = take(&mut next_write, keys.min(S::WARM_UP_WRITES_MAX));
        write(&mut side, warm_up, LOAD_BATCH_WRITES)?;
        // Largest first, so that the backlog of that bulk falls on the work most like it.
        for size in BATCH_SIZES.into_iter().rev() {
            self.time(
                &format!("Synced batches of {size}"),
                name,
                size,
                |batches| write(&mut side, take(&mut next_write, batches * size), size),
            );
        }
        Ok(())
    }

    /// `repeat` does the work a given number of times, each on `keys_each` keys.
    fn time(
        &mut self,
        work: &str,
        side: &'static str,
        keys_each: u64,
        mut repeat: impl FnMut(u64) -> Result<()>,
    ) {
        let mut samples = Vec::new();
        self.criterion
            .benchmark_group(format!("{work}, {} keys", self.keys))
            .sampling_mode(SamplingMode::Flat)
            .throughput(Throughput::Elements(keys_each))
            .bench_function(side, |bencher| {
                bencher.iter_custom(|times| {
                    let began = Instant::now();
                    repeat(times).expect("the store works");
                    let elapsed = began.elapsed();
                    samples.push((times * keys_each, elapsed));
                    elapsed
                });
            });
        // All samples have one size; the warm-up before them has others. A mean counts the stalls.
        let Some(&(sample_keys, _)) = samples.last() else {
            return;
        };
        samples.retain(|&(keys, _)| keys == sample_keys);
        let elapsed: Duration = samples.iter().map(|&(_, elapsed)| elapsed).sum();
        let keys = sample_keys * samples.len() as u64;
        self.ratios
            .note(work, side, keys as f64 / elapsed.as_secs_f64());
    }
}

/// Reads keys that have been written once, and checks that each value is its key's.
fn read(side: &mut impl Side, numbers: impl Iterator<Item = u64>) -> Result<()> {
    side.read(numbers.map(data::key), |key, value| {
        let is_right =
            |value: &[u8]| value.len() == size_of::<data::Value>() && value[..8] == key[..8];
        assert!(value.is_some_and(is_right), "a value is wrong or missing");
    })
}

fn take(next: &mut u64, count: u64) -> Range<u64> {
    *next += count;
    *next - count..*next
}
