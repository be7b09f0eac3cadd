//! One member under madsim: the code that ships, from its wire protocols down to the disk seam,
//! while the process is killed, the power cut, the disk made to fail and connections broken.

#![cfg(madsim)]

mod clients;
mod history;
mod scenarios;
mod world;

use std::process::Command;

use larder_engine::planted::{self, Bug};
use larder_sim::Tally;

use crate::history::Verdict;

const SEEDS: u64 = 40;
const SEED_VARIABLE: &str = "MEMBER_SEED";

/// Each seed gets a thread of its own, since libraries keep random state in theirs.
fn run(seed: u64, bug: Option<Bug>) -> Verdict {
    let simulation = std::thread::spawn(move || match bug {
        Some(bug) => planted::with(bug, || world::simulate(seed)),
        None => world::simulate(seed),
    });
    simulation
        .join()
        .unwrap_or_else(|_| panic!("replay with {SEED_VARIABLE}={seed}"))
}

#[test]
fn no_client_sees_a_write_undone_or_half_made() {
    let chosen = std::env::var(SEED_VARIABLE)
        .ok()
        .map(|seed| seed.parse().unwrap());
    let mut tally = Tally::default();
    for seed in chosen.map_or(0..SEEDS, |seed| seed..seed + 1) {
        let verdict = run(seed, None);
        println!(
            "seed {seed}: {} answers, trace {:x}",
            verdict.answers, verdict.trace
        );
        assert_eq!(
            verdict.violation, None,
            "replay with {SEED_VARIABLE}={seed}"
        );
        assert!(verdict.answers > 500, "seed {seed} had too little traffic");
        tally.add(&verdict.tally);
    }
    if chosen.is_none() {
        tally.require(&world::EVENTS);
    }
}

#[test]
fn a_reply_that_does_not_wait_for_its_sync_is_caught() {
    let caught = (0..3).find_map(|seed| run(seed, Some(Bug::ReplyWithoutWaiting)).violation);
    let violation = caught.expect("no seed found the planted bug");
    assert!(violation.contains("undone"), "{violation}");
}

#[test]
fn one_seed_gives_one_trace_in_two_processes() {
    let other = Command::new(std::env::current_exe().unwrap())
        .args(["no_client_sees", "--nocapture"])
        .env(SEED_VARIABLE, "7")
        .output()
        .unwrap();
    let trace = format!("trace {:x}\n", run(7, None).trace);
    assert!(String::from_utf8(other.stdout).unwrap().contains(&trace));
}
