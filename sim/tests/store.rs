//! The engine under random faults, and under a fault at each call in turn.

#![cfg(madsim)]

use std::ops::Range;

use larder_engine::planted::{self, Bug};
use larder_engine::{Durability, Geometry};
use larder_sim::disk::Fault;
use larder_sim::store::{self, Invariant, Report, Setup, Values};
use larder_sim::{Random, Tally};

const SEEDS: Range<u64> = 0..400;

/// `LARDER_SEEDS` holds one seed, or a range such as `1000..9000`.
fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("LARDER_SEEDS").ok()?;
    let number = |text: &str| {
        text.parse::<u64>()
            .expect("LARDER_SEEDS is like 17 or 0..9000")
    };
    Some(match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    })
}

#[test]
fn random_faults_break_no_promise() {
    let (mut tally, mut failures) = (Tally::default(), Vec::new());
    for seed in chosen_seeds().unwrap_or(SEEDS) {
        match store::run(seed) {
            Ok(report) => tally.add(&report.tally),
            Err(violation) => failures.push(format!("LARDER_SEEDS={seed}: {violation}")),
        }
    }
    println!("{tally:#?}");
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    if chosen_seeds().is_none() {
        assert!(tally.count("write") > 500 * SEEDS.end, "too little traffic");
        tally.require(FAULTS);
        tally.require(BRANCHES);
    }
}

const FAULTS: &[&str] = &[
    "power cut",
    "error",
    "lasting error",
    "short write",
    "failed sync",
    "false cache dropped",
    "write lost",
    "write torn",
    "writes reordered",
    "sector left as garbage",
    "growth lost",
    "create undone",
    "rename undone",
    "removal undone",
    "disk full",
    "bit flipped",
    "synced write lost",
    "write misplaced",
    "sector unreadable",
    "file truncated",
    "file removed",
    "damage while running",
];

const BRANCHES: &[&str] = &[
    "fresh start",
    "clean start",
    "unclean start",
    "tail trimmed",
    "unsynced batch lost",
    "start interrupted",
    "checkpoint loaded",
    "whole log replayed",
    "segment recycled",
    "busy",
    "stopped by an error",
    "write refused on a full disk",
    "start on a full disk",
    "life with evictions",
    "life with expiries",
    "partition cleared",
    "digests checked",
    "damage reported",
    "pinned value read",
    "start refused for damage",
    "read refused for damage",
];

#[test]
fn a_seed_repeats_itself() {
    for seed in 0..5 {
        assert_eq!(store::run(seed), store::run(seed));
    }
}

/// A short life with compaction, recycling, checkpoints and a clean restart in it.
struct Story {
    setup: Setup,
    steps: Vec<u64>,
}

impl Story {
    fn new(durability: Durability) -> Self {
        let mut random = Random::new(1);
        let mut setup = Setup {
            keys_per_map: 6,
            values: Values::UpTo(900),
            call_weight: 4,
            flush_weight: 4,
            chore_weight: 12,
            steps_per_fault: 200,
            ..Setup::draw(&mut random)
        };
        setup.options.durability = durability;
        setup.options.geometry = Geometry::new(2048, 64).unwrap();
        let steps = (0..700).map(|_| random.number()).collect();
        Self { setup, steps }
    }

    fn with(&self, faults: &[(Fault, u64)]) -> Report {
        let outcome = store::run_script(self.setup.clone(), &self.steps, faults);
        outcome.unwrap_or_else(|violation| panic!("with {faults:?}: {violation}"))
    }
}

fn sweep(durability: Durability) {
    let story = Story::new(durability);
    let Report { tally, disk_calls } = story.with(&[]);
    tally.require(&["segment recycled", "checkpoint loaded", "clean start"]);
    println!("{disk_calls} calls");
    for call in 0..disk_calls {
        for fault in Fault::ALL {
            story.with(&[(fault, call)]);
        }
    }
}

#[test]
fn a_synced_store_survives_each_fault_at_each_call() {
    sweep(Durability::Sync);
}

#[test]
fn a_relaxed_store_survives_each_fault_at_each_call() {
    sweep(Durability::Relaxed);
}

#[test]
fn recovery_survives_each_fault_at_each_call() {
    let mut story = Story::new(Durability::Sync);
    story.steps.truncate(400);
    let calls = story.with(&[]).disk_calls;
    let mut first_faults = Fault::ALL.into_iter().cycle();
    for first_call in (0..calls).step_by(calls as usize / 12) {
        let first = (first_faults.next().unwrap(), first_call);
        let interruptions = |faults: &[_]| story.with(faults).tally.count("start interrupted");
        let alone = interruptions(&[first]);
        // The start is over once a kill no longer lands in it.
        for call in (0..).take_while(|&call| interruptions(&[first, (Fault::Kill, call)]) > alone) {
            for fault in [Fault::Error, Fault::LastingError, Fault::PowerCut] {
                story.with(&[first, (fault, call)]);
            }
        }
    }
}

/// Each bug, what must catch it, and within how many seeds.
const PLANTED: [(Bug, Invariant, u64); 10] = [
    (Bug::ReplyBeforeSync, Invariant::Durable, 10),
    (Bug::SkipDirectorySync, Invariant::Recovers, 10),
    (Bug::RetryFailedSync, Invariant::Recovers, 100),
    (Bug::TrustCacheAtStart, Invariant::Recovers, 100),
    (Bug::DropTombstoneEarly, Invariant::StaysGone, 10),
    (Bug::SkipChecksum, Invariant::DamageNeverServed, 200),
    (Bug::RecycleBeforeSync, Invariant::Durable, 20),
    (Bug::ReuseTrimmedSegment, Invariant::Durable, 300),
    (Bug::CheckpointBeforeSync, Invariant::Durable, 1000),
    (Bug::CheckpointIntoRecycled, Invariant::Recovers, 10),
];

#[test]
fn every_planted_bug_is_caught() {
    let mut missed = Vec::new();
    for (bug, invariant, seeds_max) in PLANTED {
        let catches = |seed| store::run(seed).is_err_and(|found| found.invariant == invariant);
        match planted::with(bug, || (0..seeds_max).position(catches)) {
            Some(seed) => println!("{bug:?} breaks {invariant:?} within {} seeds", seed + 1),
            None => missed.push(bug),
        }
    }
    assert_eq!(missed, []);
}
