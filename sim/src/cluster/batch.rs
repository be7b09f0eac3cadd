//! Many seeds on all cores, each in a process of its own.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::coverage::{BRANCHES, FAULTS};
use super::{Invariant, Report, Violation};

/// One seed in this many is run twice, and must give the same trace.
const REPEAT_INTERVAL: u64 = 64;

/// How to start one seed's process.
#[derive(Clone, Copy)]
pub struct Runner<'a> {
    /// The `simulate` binary.
    pub program: &'a Path,
    /// The name of a bug to plant.
    pub planted: Option<&'a str>,
}

#[derive(Debug, Default)]
pub struct Summary {
    pub seeds: u64,
    pub failures: BTreeMap<u64, Vec<Violation>>,
    pub simulated: Duration,
    pub real: Duration,
    pub served: u64,
    pub tally: BTreeMap<String, u64>,
}

impl Runner<'_> {
    pub fn run(self, seed: u64) -> Report {
        let mut command = Command::new(self.program);
        command.arg(seed.to_string()).arg("--json");
        command.args(self.planted.map(|bug| format!("--plant={bug}")));
        let output = command.output().expect("the simulator can be started");
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| {
            let last_words = String::from_utf8_lossy(&output.stderr);
            let detail = format!("the process ended with {}: {last_words}", output.status);
            Report {
                violations: vec![Invariant::Bounded.broken(detail)],
                ..Report::default()
            }
        })
    }

    /// Tells `goes_on` of each seed that fails, and starts no more once it says no. Every seed
    /// below that one is still finished.
    pub fn run_all(
        self,
        seeds: Range<u64>,
        goes_on: impl Fn(u64, &[Violation]) -> bool + Sync,
    ) -> Summary {
        let (started, seeds, summary) = (Instant::now(), Mutex::new(seeds), Mutex::default());
        let next = || seeds.lock().next();
        let work = || {
            while let Some(seed) = next() {
                let mut report = self.run(seed);
                if seed.is_multiple_of(REPEAT_INTERVAL) && self.run(seed).trace != report.trace {
                    let violation = Invariant::Repeatable.broken("a second run gave another trace");
                    report.violations.push(violation);
                }
                if !report.violations.is_empty() && !goes_on(seed, &report.violations) {
                    *seeds.lock() = 0..0;
                }
                Summary::add(&mut summary.lock(), seed, report);
            }
        };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        std::thread::scope(|scope| (0..cores).for_each(|_| _ = scope.spawn(work)));
        Summary {
            real: started.elapsed(),
            ..summary.into_inner()
        }
    }

    pub fn replay_command(self, seed: u64) -> String {
        let planted = self.planted.map(|bug| format!(" --plant {bug}"));
        format!("sim/run {seed}{}", planted.unwrap_or_default())
    }
}

impl Summary {
    /// The faults and the branches of recovery that never fired.
    pub fn unreached(&self) -> Vec<&'static str> {
        let expected = FAULTS.iter().chain(BRANCHES).copied();
        expected.filter(|event| self.count(event) == 0).collect()
    }

    fn count(&self, event: &str) -> u64 {
        self.tally.get(event).copied().unwrap_or(0)
    }

    fn add(&mut self, seed: u64, report: Report) {
        self.seeds += 1;
        self.simulated += report.simulated;
        self.served += report.served;
        for (event, count) in report.tally {
            *self.tally.entry(event).or_default() += count;
        }
        if !report.violations.is_empty() {
            self.failures.insert(seed, report.violations);
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (title, events) in [("Faults", FAULTS), ("Recovery", BRANCHES)] {
            writeln!(out, "{title}")?;
            for event in events {
                writeln!(out, "{:>10}  {event}", self.count(event))?;
            }
        }
        let (simulated, real) = (self.simulated.as_secs_f64(), self.real.as_secs_f64());
        write!(
            out,
            "{} seeds, {} failed: {} requests served in {simulated:.0} simulated seconds, \
             which took {real:.1} s ({:.0} to one)",
            self.seeds,
            self.failures.len(),
            self.served,
            simulated / real,
        )
    }
}
