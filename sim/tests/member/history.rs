//! What the clients were told, and whether it can all be true.
//!
//! The workloads make every answer checkable as it comes: an identifier keeps its first owner for
//! ever, and a counter only rises.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use larder_sim::Tally;
use madsim::time::Instant;

pub struct Verdict {
    pub violation: Option<String>,
    pub answers: u64,
    /// A hash of every answer and when it came.
    pub trace: u64,
    pub tally: Tally,
}

pub struct History {
    started: Instant,
    owners: BTreeMap<u64, u64>,
    counters: BTreeMap<&'static str, Counter>,
    violation: Option<String>,
    pub answers: u64,
    trace: DefaultHasher,
    pub tally: Tally,
}

#[derive(Default)]
struct Counter {
    highest_told: i64,
    /// Increments that were made, or may have been.
    possible: i64,
    /// The values that an increment was said to have made.
    claimed: BTreeSet<i64>,
}

impl History {
    pub fn new() -> Self {
        let (owners, counters, trace, tally) = Default::default();
        Self {
            started: Instant::now(),
            owners,
            counters,
            violation: None,
            answers: 0,
            trace,
            tally,
        }
    }

    pub fn saw_owner(&mut self, identifier: u64, owner: u64) {
        self.note_answer((identifier, owner));
        let first = *self.owners.entry(identifier).or_insert(owner);
        self.require(owner == first, || {
            format!("the claim of {first} to {identifier} was undone")
        });
    }

    pub fn identifiers(&self) -> Vec<u64> {
        self.owners.keys().copied().collect()
    }

    /// The least that a request sent now may see.
    pub fn floor(&mut self, counter: &'static str) -> i64 {
        self.counters.entry(counter).or_default().highest_told
    }

    /// With -1, takes back an increment that was definitely refused.
    pub fn may_increment(&mut self, counter: &'static str, times: i64) {
        self.counters.entry(counter).or_default().possible += times;
    }

    pub fn saw_count(&mut self, name: &'static str, floor: i64, count: i64) {
        self.note_answer((name, count));
        let counter = self.counters.entry(name).or_default();
        counter.highest_told = counter.highest_told.max(count);
        let possible = counter.possible;
        self.require(count >= floor, || {
            format!("{name} was undone from {floor} to {count}")
        });
        self.require(count <= possible, || {
            format!("{name} is {count} after {possible} increments")
        });
    }

    pub fn made_count(&mut self, name: &'static str, floor: i64, count: i64) {
        self.saw_count(name, floor + 1, count);
        let is_new = self.counters.entry(name).or_default().claimed.insert(count);
        self.require(is_new, || {
            format!("the increment of {name} to {count} was undone")
        });
    }

    pub fn require(&mut self, holds: bool, violation: impl FnOnce() -> String) {
        if !holds && self.violation.is_none() {
            self.violation = Some(format!("at {:?}, {}", self.started.elapsed(), violation()));
        }
    }

    pub fn verdict(&self) -> Verdict {
        let (violation, tally) = (self.violation.clone(), self.tally.clone());
        Verdict {
            violation,
            answers: self.answers,
            trace: self.trace.finish(),
            tally,
        }
    }

    fn note_answer(&mut self, answer: impl Hash) {
        self.answers += 1;
        (answer, self.started.elapsed()).hash(&mut self.trace);
    }
}
