//! Running a range of seeds, replaying one, or measuring the simulator's speed.

use std::ops::Range;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;
use larder_engine::planted::Bug;
use larder_sim::cluster::batch::Runner;
use larder_sim::cluster::{self, Conditions, PLANTED, Setup, Workload, World, millis};

/// A range of this many seeds must bring every fault and reach every branch of recovery.
const COVERING_SEEDS_MIN: u64 = 2000;
/// A member that spins lets hardly any simulated time pass, so no other deadline would end it.
const REAL_TIME_MAX: Duration = Duration::from_secs(120);

/// Runs Larder's cluster under simulated faults.
#[derive(Parser)]
#[command(name = "sim/run")]
struct Arguments {
    /// A range such as 0..20000, to run on all cores; or one seed, to print its timeline
    #[arg(value_parser = parse_seeds, required_unless_present_any = ["speed", "scale"])]
    seeds: Option<Seeds>,
    /// Switch on a bug of engine/src/planted.rs
    #[arg(long, value_name = "BUG", value_parser = parse_bug)]
    plant: Option<Bug>,
    /// For one seed, print a report as JSON and no timeline
    #[arg(long)]
    json: bool,
    /// Measure simulated seconds per real second, on three members without faults
    #[arg(long, conflicts_with = "seeds")]
    speed: bool,
    /// Measure how idle traffic and failover time grow with the number of members
    #[arg(long, conflicts_with_all = ["seeds", "speed"])]
    scale: bool,
}

#[derive(Clone)]
enum Seeds {
    One(u64),
    Many(Range<u64>),
}

pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let passed = match arguments.seeds {
        Some(Seeds::One(seed)) => run_one(seed, arguments.plant, arguments.json),
        Some(Seeds::Many(seeds)) => run_many(seeds, arguments.plant),
        None if arguments.scale => crate::scale::measure(),
        None => measure_speed(),
    };
    if passed {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

fn run_one(seed: u64, planted: Option<Bug>, as_json: bool) -> bool {
    if as_json {
        std::thread::spawn(|| {
            std::thread::sleep(REAL_TIME_MAX);
            eprintln!("it was still running after {REAL_TIME_MAX:?} of real time");
            std::process::exit(2);
        });
    }
    let prints_timeline = !as_json;
    let report = cluster::simulate(
        seed,
        Conditions {
            planted,
            prints_timeline,
        },
    );
    if as_json {
        println!(
            "{}",
            serde_json::to_string(&report).expect("it is plain data")
        );
    } else {
        report.violations.iter().for_each(|it| println!("\n{it}"));
        println!(
            "\n{} requests served; trace {:016x}",
            report.served, report.trace
        );
    }
    report.violations.is_empty()
}

fn run_many(seeds: Range<u64>, planted: Option<Bug>) -> bool {
    let program = std::env::current_exe().expect("the program knows its path");
    let planted = planted.map(|bug| format!("{bug:?}"));
    let runner = Runner {
        program: &program,
        planted: planted.as_deref(),
    };
    let summary = runner.run_all(seeds, |seed, violations| {
        let headline = violations[0].to_string();
        let headline = headline.lines().next().unwrap_or_default();
        println!(
            "seed {seed}: {headline:.300}\n  replay: {}",
            runner.replay_command(seed)
        );
        true
    });
    println!("{summary}");
    let unreached = summary.unreached();
    if !unreached.is_empty() {
        println!("never happened: {unreached:?}");
    }
    summary.failures.is_empty() && (unreached.is_empty() || summary.seeds < COVERING_SEEDS_MIN)
}

fn measure_speed() -> bool {
    let mut passed = true;
    for (load, seconds) in [("no", 600), ("usual", 120), ("constant", 10)] {
        let setup = Setup {
            partitions: 271,
            ..Setup::default()
        };
        let (started, duration) = (Instant::now(), millis(1000 * seconds));
        let report = cluster::run(1, setup, Conditions::default(), async |world: World| {
            world.start_all();
            world.settle().await;
            let workload = (load != "no").then(|| Workload::start(&world, false));
            if let Some(workload) = workload.filter(|_| load == "constant") {
                workload.rush(duration);
            }
            tokio::time::sleep(duration).await;
        });
        let simulated = report.simulated.as_secs_f64();
        println!(
            "{load} load, {:.0} requests a second: {:.0} simulated seconds per real second",
            report.served as f64 / simulated,
            simulated / started.elapsed().as_secs_f64(),
        );
        report.violations.iter().for_each(|it| println!("{it}"));
        passed &= report.violations.is_empty();
    }
    passed
}

fn parse_seeds(text: &str) -> Result<Seeds, std::num::ParseIntError> {
    Ok(match text.split_once("..") {
        Some((first, end)) => Seeds::Many(first.parse()?..end.parse()?),
        None => Seeds::One(text.parse()?),
    })
}

fn parse_bug(name: &str) -> Result<Bug, String> {
    let bugs: Vec<_> = PLANTED.iter().map(|planted| planted.bug).collect();
    let found = bugs.iter().find(|bug| format!("{bug:?}") == name);
    found.copied().ok_or(format!("choose one of {bugs:?}"))
}
