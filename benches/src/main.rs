//! A load generator that checks every reply, and the side-by-side comparison built on it.
//!
//! Linux only: it reads `/proc`, pins processes and makes network namespaces.

mod cluster;
mod compare;
mod generator;
mod load;
mod objects;
mod protocol;
mod side;
mod units;
mod usage;

use clap::Parser;

/// Measures Larder, alone or beside the servers that it replaces.
#[derive(Parser)]
enum Command {
    /// Load a server that is already running on loopback.
    Load(load::Options),
    /// Start Larder and its peers in turn, and print Markdown tables of the results.
    Compare(compare::Options),
    /// Start three members, and print Markdown tables of their speed and their failovers.
    Cluster(cluster::Options),
    /// Measure a counter and a lock on three members, beside Hazelcast 5.4.
    Cp(objects::Options),
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Load(options) => load::run(&options),
        Command::Compare(options) => compare::run(&options),
        Command::Cluster(options) => cluster::run(&options),
        Command::Cp(options) => objects::run(&options),
    }
}
