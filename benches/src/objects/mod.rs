//! The `cp` command: one counter and one lock, on three members that share a core, beside the last
//! Hazelcast whose free edition has them.

mod callers;

use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;

use self::callers::Crowd;
use crate::compare::{Core, Server};
use crate::generator::Measurement;
use crate::protocol::{CpCall, Protocol};
use crate::side::{self, Durability, Program, Side};
use crate::units;

const MEMBERS: usize = 3;
const ROWS: [(&str, Crowd); 4] = [
    row(
        "`incrementAndGet`, 3 connections, 64 deep",
        CpCall::Increment,
        3,
        64,
    ),
    row("`incrementAndGet`, 48 callers", CpCall::Increment, 48, 1),
    row("`incrementAndGet`, a lone caller", CpCall::Increment, 1, 1),
    row("Hand-overs of one lock, 12 callers", CpCall::Lock, 12, 1),
];

#[derive(Args)]
pub struct Options {
    /// How long each row is measured, after running as long unmeasured
    #[arg(long, default_value = "5s", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// How long Hazelcast first runs the first row, for Java to compile it
    #[arg(long, default_value = "90s", value_parser = humantime::parse_duration)]
    warm_up: Duration,
    /// Leave Hazelcast out
    #[arg(long)]
    larder_only: bool,
}

const fn row(label: &str, call: CpCall, connections: usize, depth: usize) -> (&str, Crowd) {
    let crowd = Crowd {
        call,
        connections,
        depth,
    };
    (label, crowd)
}

pub fn run(options: &Options) -> Result<()> {
    let mut sides = vec![(Side::Larder.install()?, options.duration)];
    if !options.larder_only {
        sides.push((side::hazelcast_with_cp()?, options.warm_up));
    }
    let [generator_core, server_core] = Core::pair()?;
    generator_core.pin()?;
    println!(
        "| Work | Server | A second | p50 | p99 | Server CPU for each |\n|---|---|---|---|---|---|"
    );
    for (program, warm_up) in sides {
        (measure(&*program, server_core, warm_up, options.duration))
            .with_context(|| format!("measuring {}", program.title()))?;
    }
    Ok(())
}

fn measure(program: &dyn Program, core: Core, warm_up: Duration, length: Duration) -> Result<()> {
    let durability = Durability::Synced;
    let server = Server::start(program, Protocol::Hazelcast, MEMBERS, durability, core)?;
    let (ports, pids) = (server.ports(), server.pids());
    ROWS[0].1.run(ports, pids, warm_up)?;
    for (label, crowd) in ROWS {
        crowd.run(ports, pids, length)?;
        let side = format!("{}, {}", program.title(), program.setting(durability));
        print(label, &side, &crowd.run(ports, pids, length)?);
    }
    Ok(())
}

fn print(label: &str, side: &str, measured: &Measurement) {
    let rate = units::count(measured.per_second());
    let [median, tail] = [0.5, 0.99].map(|it| units::time(measured.latency_seconds(it)));
    let cpu = measured.server.as_ref().map_or(Duration::ZERO, |it| it.cpu);
    let cpu = units::time(measured.seconds_per_reply(cpu));
    println!("| {label} | {side} | {rate} | {median} | {tail} | {cpu} |");
}
