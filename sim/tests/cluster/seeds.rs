//! Random runs, each in a process of its own.

use std::path::Path;
use std::process::Command;

use larder_sim::cluster::batch::Runner;
use larder_sim::cluster::{PLANTED, Planted, Violation};

const PROGRAM: &str = env!("CARGO_BIN_EXE_simulate");
const SEEDS: u64 = 300;

fn runner(planted: Option<&str>) -> Runner<'_> {
    let program = Path::new(PROGRAM);
    Runner { program, planted }
}

#[test]
fn a_fixed_batch_keeps_every_invariant() {
    let summary = runner(None).run_all(0..SEEDS, |_, _| true);
    println!("{summary}");
    for (&seed, violations) in &summary.failures {
        println!(
            "{}\n  replay: {}",
            violations[0],
            runner(None).replay_command(seed)
        );
    }
    assert!(summary.failures.is_empty());
    assert_eq!(summary.seeds, SEEDS);
}

#[test]
fn one_seed_gives_one_trace_in_two_processes() {
    let traces = || {
        (1..6)
            .map(|seed| runner(None).run(seed).trace)
            .collect::<Vec<_>>()
    };
    let first = traces();
    assert_eq!(first, traces());
    assert!(first.windows(2).all(|pair| pair[0] != pair[1]));
}

#[test]
fn a_failing_job_says_how_to_replay_it() {
    let simulate = |arguments: &[&str]| {
        let output = Command::new(PROGRAM).args(arguments).output().unwrap();
        assert!(!output.status.success());
        String::from_utf8(output.stdout).unwrap()
    };
    let output = simulate(&["0..12", "--plant", "ReplyWithoutWaiting"]);
    let (complaint, rest) = output.split_once("\n  replay: sim/run ").unwrap();
    let arguments: Vec<_> = rest.lines().next().unwrap().split(' ').collect();

    let timeline = simulate(&arguments);
    assert!(timeline.contains(complaint.split_once(": ").unwrap().1));
    assert!(timeline.contains("simulator start 0"));
}

#[test]
fn every_planted_bug_is_caught() {
    let mut missed = Vec::new();
    for &Planted {
        bug,
        invariant,
        seeds_max,
    } in PLANTED
    {
        let catches =
            |violations: &[Violation]| violations.iter().any(|it| it.invariant == invariant);
        let name = format!("{bug:?}");
        let summary =
            runner(Some(&name)).run_all(0..seeds_max, |_, violations| !catches(violations));
        match summary
            .failures
            .iter()
            .find(|(_, violations)| catches(violations))
        {
            Some((seed, _)) => println!("{bug:?} breaks {invariant:?} within {} seeds", seed + 1),
            None => missed.push(bug),
        }
    }
    assert_eq!(missed, []);
}
