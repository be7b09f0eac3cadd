//! The `cluster` command: members on this host, under load and under faults.

mod faults;
mod fleet;
mod growth;
mod speed;

use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum, value_parser};

use self::fleet::Fleet;
use crate::generator::{self, Length, Load, Measurement, Target, Work};
use crate::protocol::Protocol;
use crate::units;

const VALUE_BYTES: u32 = 64;
/// The members of the cluster that most parts share.
const ALL: [usize; 3] = [0, 1, 2];

#[derive(Args)]
pub struct Options {
    /// What to measure, in this order, on one cluster of three unless it says otherwise
    #[arg(required = true)]
    parts: Vec<Part>,
    /// How many keys NiFi's map holds at the start
    #[arg(long, default_value_t = 5_000_000, value_parser = value_parser!(u32).range(1..))]
    keys: u32,
    /// How long `saturation` lasts
    #[arg(long, default_value = "2m", value_parser = humantime::parse_duration)]
    duration: Duration,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// The pause for the others' clients when each member is killed, and frozen
    Failover,
    /// The return of a member that missed a few writes
    CatchUp,
    /// A start of all three after a kill
    Restart,
    /// Whether a load on every member causes a failover
    Saturation,
    /// Requests a second, forwarded and not
    Throughput,
    /// From a lone member to five and back to three, then a rolling restart, all under load
    Growth,
    /// A lone member with values of 1 KiB fills a second, unthrottled
    Copying,
}

pub fn run(options: &Options) -> Result<()> {
    let (keys, mut trio) = (options.keys, None);
    for part in &options.parts {
        let mut own;
        let fleet = match (part, &mut trio) {
            (Part::Growth, _) => {
                own = filled(Fleet::found(1, 4, &[])?, keys, VALUE_BYTES)?;
                &mut own
            }
            (Part::Copying, _) => {
                let fleet = Fleet::found(1, 1, &["--repair-rate=unlimited"])?;
                own = filled(fleet, keys, growth::COPIED_VALUE_BYTES)?;
                &mut own
            }
            (_, Some(trio)) => trio,
            (_, None) => trio.insert(filled(Fleet::found(ALL.len(), 0, &[])?, keys, VALUE_BYTES)?),
        };
        measure(*part, fleet, options).with_context(|| fleet.log_ends())?;
    }
    Ok(())
}

fn filled(fleet: Fleet, keys: u32, value_bytes: u32) -> Result<Fleet> {
    eprintln!("storing {} keys", units::count(keys.into()));
    let fill = Load::fill(keys, value_bytes, 1);
    let filled = generator::run(&fleet.target(0, Protocol::Nifi), &fill);
    let filled = filled.with_context(|| fleet.log_ends())?;
    println!(
        "{} keys were stored in {}.",
        units::count(keys.into()),
        units::time(filled.elapsed.as_secs_f64())
    );
    Ok(fleet)
}

fn measure(part: Part, fleet: &mut Fleet, options: &Options) -> Result<()> {
    let keys = options.keys;
    fleet.await_balance()?;
    println!();
    match part {
        Part::Failover => faults::failover(fleet),
        Part::CatchUp => faults::catch_up(fleet, keys),
        Part::Restart => faults::restart(fleet, keys),
        Part::Saturation => speed::saturation(fleet, keys, options.duration),
        Part::Throughput => speed::throughput(fleet, keys),
        Part::Growth => growth::reshape(fleet, keys),
        Part::Copying => growth::copy(fleet, keys),
    }
}

fn load(work: Work, connections: u32, depth: u32, keys: u32, length: Length) -> Load {
    Load {
        work,
        connections,
        depth,
        first_key: 0,
        keys,
        value_bytes: VALUE_BYTES,
        length,
    }
}

/// Runs `load` on every target at once, and `meanwhile` beside them.
fn run_on_each(
    targets: &[Target],
    load: &Load,
    meanwhile: impl FnOnce() -> Result<()>,
) -> Result<Vec<Measurement>> {
    std::thread::scope(|threads| {
        let start = |target| threads.spawn(move || generator::run(target, load));
        let running = Vec::from_iter(targets.iter().map(start));
        meanwhile()?;
        (running.into_iter())
            .map(|thread| thread.join().expect("the generator does not panic"))
            .collect()
    })
}

fn longest_wait(measured: &[Measurement]) -> String {
    let waits = measured.iter().map(|it| it.latency_seconds(1.0));
    units::time(waits.fold(0.0, f64::max))
}

fn print_heading(columns: &[&str]) {
    print_row(columns);
    println!("{}|", "|---".repeat(columns.len()));
}

fn print_row(cells: &[&str]) {
    println!("| {} |", cells.join(" | "));
}
