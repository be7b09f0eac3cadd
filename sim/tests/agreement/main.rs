//! The cluster's agreement alone under madsim, with no store and no clients: founding, joining,
//! leaving, restarts, Raft and the planner.

#![cfg(madsim)]

mod damage;
mod failover;
mod founding;
mod joining;
mod leaving;
mod links;
mod restarts;
mod timeline;
mod world;

use std::ops::Range;
use std::process::{Command, Output};
use std::time::Duration;

use larder_engine::planted::{self, Bug};
use madsim::runtime::Runtime;

use crate::world::World;

/// Runs this one seed of the chosen test, and prints its timeline.
const SEED_VARIABLE: &str = "AGREEMENT_SEED";
/// Runs this many seeds of each test.
const SEEDS_VARIABLE: &str = "AGREEMENT_SEEDS";
const PLANT_VARIABLE: &str = "AGREEMENT_PLANT";

fn number_in(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|it| it.parse().unwrap())
}

fn seeds(count: u64) -> Range<u64> {
    0..number_in(SEEDS_VARIABLE).unwrap_or(count)
}

/// Each seed gets a process, since libraries keep random state in theirs.
fn run_alone(seed: u64, is_planted: bool) -> Output {
    let test = std::thread::current().name().unwrap().to_owned();
    Command::new(std::env::current_exe().unwrap())
        .args([&test, "--exact", "--nocapture"])
        .env(SEED_VARIABLE, seed.to_string())
        .env("RUST_BACKTRACE", "0")
        .envs(is_planted.then_some((PLANT_VARIABLE, "1")))
        .output()
        .unwrap()
}

fn play(seed: u64, story: impl AsyncFnOnce(World)) {
    timeline::start();
    let mut runtime = Runtime::with_seed_and_config(seed, madsim::Config::default());
    runtime.set_time_limit(Duration::from_secs(3600));
    runtime.block_on(async move { story(World::new(seed)).await });
}

/// The story must hold in every seed. Returns what each printed.
fn check(count: u64, story: impl AsyncFnOnce(World)) -> Vec<String> {
    if let Some(seed) = number_in(SEED_VARIABLE) {
        play(seed, story);
        return Vec::new();
    }
    let passed = |seed| {
        let output = run_alone(seed, false);
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success(),
            "{complaint}\nreplay with {SEED_VARIABLE}={seed}"
        );
        String::from_utf8(output.stdout).unwrap()
    };
    seeds(count).map(passed).collect()
}

/// As [`check`], and with the bug the story must fail in some seed, saying `complaint`.
fn check_and_catch(count: u64, bug: Bug, complaint: &str, story: impl AsyncFnOnce(World)) {
    if let (Some(seed), Some(_)) = (number_in(SEED_VARIABLE), number_in(PLANT_VARIABLE)) {
        return planted::with(bug, || play(seed, story));
    }
    if !check(count, story).is_empty() {
        let is_caught =
            |seed| String::from_utf8_lossy(&run_alone(seed, true).stderr).contains(complaint);
        assert!(seeds(count).any(is_caught), "no seed caught {bug:?}");
    }
}
