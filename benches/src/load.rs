//! The `load` command: one load on a running server, for profiling.

use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, value_parser};

use crate::generator::{self, Length, Load, Measurement, Target, VALUE_BYTES_MIN, Work};
use crate::protocol::Protocol;
use crate::units;

#[derive(Args)]
pub struct Options {
    protocol: Protocol,
    /// The server's port on 127.0.0.1 [default: the protocol's usual one]
    #[arg(long)]
    port: Option<u16>,
    /// The server's process id, to report its CPU time and memory; may be repeated, for a cluster
    #[arg(long)]
    pid: Vec<u32>,
    #[arg(long, default_value = "get")]
    work: Work,
    #[arg(long, default_value_t = 50, value_parser = value_parser!(u32).range(1..))]
    connections: u32,
    /// Requests in flight on each connection
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    depth: u32,
    /// How many keys `get` and `put` choose from
    #[arg(long, default_value_t = 1_000_000, value_parser = value_parser!(u32).range(1..))]
    keys: u32,
    #[arg(long, default_value_t = 64, value_parser = value_parser!(u32).range(VALUE_BYTES_MIN..))]
    value_bytes: u32,
    #[arg(long, default_value = "5s", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// Stop after this many requests, instead of after a duration
    #[arg(long, conflicts_with = "duration", value_parser = value_parser!(u64).range(1..))]
    requests: Option<u64>,
    /// Do not write the keys before `get`: an earlier run did, with the same value size
    #[arg(long)]
    no_fill: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let target = Target {
        protocol: options.protocol,
        port: options.port.unwrap_or(options.protocol.usual_port()),
        pids: options.pid.clone(),
    };
    if matches!(options.work, Work::Get | Work::Check) && !options.no_fill {
        let fill = Load::fill(options.keys, options.value_bytes, 1);
        generator::run(&target, &fill).context("writing the keys to read")?;
    }
    let load = Load {
        work: options.work,
        connections: options.connections,
        depth: options.depth,
        first_key: 0,
        keys: options.keys,
        value_bytes: options.value_bytes,
        length: match options.requests {
            Some(requests) => Length::Requests(requests),
            None => Length::Time(options.duration),
        },
    };
    print(&generator::run(&target, &load)?);
    Ok(())
}

fn print(measured: &Measurement) {
    println!(
        "{} replies, all correct, in {}: {} a second",
        units::count(measured.replies as f64),
        units::time(measured.elapsed.as_secs_f64()),
        units::count(measured.per_second()),
    );
    println!(
        "latency: p50 {}, p99 {}, p99.9 {}, max {}",
        units::time(measured.latency_seconds(0.5)),
        units::time(measured.latency_seconds(0.99)),
        units::time(measured.latency_seconds(0.999)),
        units::time(measured.latency_seconds(1.0)),
    );
    if let Some(server) = &measured.server {
        println!(
            "server: {} of CPU a request, {} resident, {} of it anonymous",
            units::time(measured.seconds_per_reply(server.cpu)),
            units::bytes(server.resident_bytes as f64),
            units::bytes(server.anonymous_bytes as f64),
        );
    }
    println!(
        "generator: {} of CPU a request, {} busy",
        units::time(measured.seconds_per_reply(measured.generator_cpu)),
        units::percent(measured.generator_busy()),
    );
}
