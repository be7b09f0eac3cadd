//! Larder from outside: real members in network namespaces, a stock Redis client, and real faults.
//! `faults/run` builds and starts it, and `docs/testing.md` says what it demands.

mod client;
mod cluster;
mod damage;
mod fault;
mod history;
mod member;
mod network;
mod shell;
mod trial;
mod workload;

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use clap::Parser;

use crate::cluster::Cluster;
use crate::network::Network;
use crate::trial::Trial;

/// Runs real members under real faults, and checks what their clients were told.
#[derive(Parser)]
#[command(bin_name = "faults/run")]
struct Cli {
    /// Such as 90s or 30m; it goes on until every kind of fault has taken effect
    duration: humantime::Duration,
    /// Fixes the choice of faults, but not their timing [default: from the clock]
    #[arg(long)]
    seed: Option<u64>,
    /// The binary under test
    #[arg(long, env = "LARDER_BIN")]
    binary: PathBuf,
    /// Where to make a directory for the members' data and logs, which a failure leaves behind
    #[arg(long)]
    folder: PathBuf,
}

fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(cli: Cli) -> Result<()> {
    let date = SystemTime::now();
    let seed = (cli.seed).unwrap_or(date.duration_since(SystemTime::UNIX_EPOCH)?.as_secs());
    let binary = fs::canonicalize(&cli.binary)
        .with_context(|| format!("LARDER_BIN names {}", cli.binary.display()))?;
    let date = humantime::format_rfc3339_millis(date);
    say(format!("seed {seed}, from {date}"));

    let network = Network::enter()?;
    let home = tempfile::TempDir::with_prefix_in(format!("seed-{seed}-"), cli.folder)?.keep();
    let outcome = Cluster::found(network, &binary, &home)
        .and_then(|cluster| Trial::new(cluster, seed).run(*cli.duration));
    if let Err(error) = outcome {
        let (seconds, home) = (now().as_secs(), home.display());
        anyhow::bail!(
            "{error:#}\nSeed {seed} failed after {seconds} s. Logs and data are in {home}"
        );
    }
    say(format!("seed {seed} passed"));
    Ok(fs::remove_dir_all(home)?)
}

/// The one clock of the timeline and the history.
fn now() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}

/// Adds a line to the timeline.
fn say(text: impl AsRef<str>) {
    println!("{:9.3}  {}", now().as_secs_f64(), text.as_ref());
}
