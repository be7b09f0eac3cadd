//! The `cluster` command: three members on this host, under load and under faults.

mod faults;
mod speed;
mod trio;

use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum, value_parser};

use self::trio::Trio;
use crate::generator::{self, Length, Load, Measurement, Target, Work};
use crate::protocol::Protocol;
use crate::units;

const VALUE_BYTES: u32 = 64;

#[derive(Args)]
pub struct Options {
    /// What to measure, in this order, on one cluster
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
}

pub fn run(options: &Options) -> Result<()> {
    let mut trio = Trio::start()?;
    measure(&mut trio, options).with_context(|| trio.log_ends())
}

fn measure(trio: &mut Trio, options: &Options) -> Result<()> {
    let keys = options.keys;
    eprintln!("storing {} keys", units::count(keys.into()));
    let fill = Load::fill(keys, VALUE_BYTES, 1);
    let filled = generator::run(&trio.target(0, Protocol::Nifi), &fill)?;
    println!(
        "Three members hold {} keys, stored in {}.",
        units::count(keys.into()),
        units::time(filled.elapsed.as_secs_f64())
    );
    for part in &options.parts {
        trio.await_balance()?;
        println!();
        match part {
            Part::Failover => faults::failover(trio),
            Part::CatchUp => faults::catch_up(trio, keys),
            Part::Restart => faults::restart(trio, keys),
            Part::Saturation => speed::saturation(trio, keys, options.duration),
            Part::Throughput => speed::throughput(trio, keys),
        }?;
    }
    Ok(())
}

fn load(work: Work, connections: u32, depth: u32, keys: u32, length: Length) -> Load {
    Load {
        work,
        connections,
        depth,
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
