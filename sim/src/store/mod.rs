//! One store on a [`SimDisk`], under a workload and faults that a seed fixes.

mod background;
mod calls;
mod damage;
mod digests;
mod full_disk;
mod model;
mod process;
mod restart;
mod setup;
mod violation;

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use larder_engine::disk::Memory;
use larder_engine::{Error, Store, Timestamp};

pub use damage::blames;
use model::Model;
use process::Process;
use restart::Life;
use setup::MAPS;
pub use setup::{Setup, Values};
use violation::{Interruption, Step};
pub use violation::{Invariant, Violation};

use crate::disk::{Calls, Fault};
use crate::{Random, SimDisk, Tally};

const STEPS_PER_SEED: usize = 3000;

/// What happened in a run that broke no promise.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Report {
    pub tally: Tally,
    pub disk_calls: u64,
}

/// Runs one seed: random faults, and damage at the end.
pub fn run(seed: u64) -> Result<Report, Violation> {
    let mut random = Random::new(seed);
    let setup = Setup::draw(&mut random);
    let steps: Vec<_> = (0..STEPS_PER_SEED).map(|_| random.number()).collect();
    run_steps(setup, &steps)
}

/// Each number fixes the choices of one step, so a fuzzer can change one and keep the others.
pub fn run_steps(setup: Setup, steps: &[u64]) -> Result<Report, Violation> {
    Simulation::new(setup, None).judge(|run| {
        run.take_steps(steps)?;
        run.suffer_damage()
    })
}

/// Runs with no faults but those given. Each comes after so many calls to the disk, counted from
/// the first start or from the start that follows the fault before it.
pub fn run_script(
    setup: Setup,
    steps: &[u64],
    faults: &[(Fault, u64)],
) -> Result<Report, Violation> {
    Simulation::new(setup, Some(faults.iter().copied().collect())).judge(|run| {
        run.take_steps(steps)?;
        run.disk.cut_power();
        run.restart()
    })
}

struct Simulation {
    setup: Setup,
    random: Random,
    disk: SimDisk,
    process: Process,
    life: Life,
    model: Model,
    now: Timestamp,
    /// The faults still to come, if they are not random.
    script: Option<VecDeque<(Fault, u64)>>,
    /// No random fault is planned for the time being.
    is_calm: bool,
    peak_live_bytes: u64,
    largest_write_bytes: u64,
    starts_since_rest: u64,
    tally: Tally,
}

impl Simulation {
    fn new(setup: Setup, script: Option<VecDeque<(Fault, u64)>>) -> Self {
        let (seed, now) = (setup.options.seed.unwrap_or(0), Timestamp(1_000_000));
        // Stands in until the first start, which faults may befall like any other.
        let placeholder = Store::open(Arc::new(Memory::default()), setup.options.clone(), now);
        let keys = setup.keys_per_map;
        let names = (0..MAPS.len()).flat_map(|map| (0..keys).map(move |key| (map, key)));
        Self {
            random: Random::new(seed),
            disk: SimDisk::new(seed, setup.options.geometry.block_bytes()),
            process: placeholder
                .and_then(Process::new)
                .expect("memory does not fail"),
            life: Life::default(),
            model: Model::new(names),
            now,
            script,
            is_calm: false,
            peak_live_bytes: 0,
            largest_write_bytes: 0,
            starts_since_rest: 0,
            tally: Tally::default(),
            setup,
        }
    }

    fn judge(mut self, work: impl FnOnce(&mut Self) -> Step) -> Result<Report, Violation> {
        let (invariant, detail) = match catch_unwind(AssertUnwindSafe(|| work(&mut self))) {
            Ok(Ok(())) => {
                self.tally.add(&self.disk.tally());
                return Ok(Report {
                    tally: self.tally,
                    disk_calls: self.disk.calls(),
                });
            }
            Ok(Err(Interruption::Violated(violation))) => return Err(violation),
            Ok(Err(Interruption::Failed(error))) => (Invariant::Recovers, error.to_string()),
            Ok(Err(Interruption::Crashed)) => unreachable!("a crash is followed by a start"),
            Err(_) => (Invariant::NoPanic, "the message is printed above".into()),
        };
        Err(Violation { invariant, detail })
    }

    fn take_steps(&mut self, steps: &[u64]) -> Step {
        self.pass_time(0);
        self.disk.kill();
        self.restart()?;
        for &step in steps {
            self.random = Random::new(step);
            let outcome = self.step();
            self.go_on_after(outcome)?;
        }
        Ok(())
    }

    fn step(&mut self) -> Step {
        if self.random.one_in(self.setup.steps_per_fault) {
            return self.disturb();
        }
        let Setup {
            call_weight,
            flush_weight,
            chore_weight,
            ..
        } = self.setup;
        match self
            .random
            .below(call_weight + flush_weight + chore_weight + 1)
        {
            0 => {
                let millis = self.random.pick(&[1, 10, 40, 300]);
                self.pass_time(millis);
                if self.random.one_in(16) {
                    self.check_bounded()?;
                    self.check_digests()?;
                    self.read_pinned()?;
                }
            }
            draw if draw <= flush_weight => _ = self.advance_flush()?,
            draw if draw <= flush_weight + chore_weight => _ = self.advance_chore()?,
            _ => self.call()?,
        }
        self.process.store.drain_changes(|_, _| ());
        let live_bytes = self.process.store.usage().live_bytes;
        self.peak_live_bytes = self.peak_live_bytes.max(live_bytes);
        Ok(())
    }

    fn disturb(&mut self) -> Step {
        let kinds = if self.script.is_some() { 2 } else { 16 };
        let fault = self.random.pick(&Fault::ALL);
        match self.random.below(kinds) {
            0 => self.rest()?,
            1 => {
                self.close()?;
                self.restart()?;
            }
            2 if self.tally.count("write refused on a full disk") == 0 => self.fill_disk()?,
            2..6 => {
                self.crash();
                self.recover_from_crash()?;
            }
            6..10 => self
                .disk
                .plan(fault, Calls::FileSyncs, self.random.within(0..4)),
            _ => self.disk.plan(fault, Calls::All, self.random.within(0..20)),
        }
        Ok(())
    }

    /// Only a fault excuses an error.
    fn go_on_after(&mut self, outcome: Step) -> Step {
        match outcome {
            Err(Interruption::Failed(Error::Busy)) => self.tally.note("busy"),
            Err(Interruption::Failed(Error::Full(_))) if self.has_met_faults() => {}
            Err(Interruption::Failed(Error::Stopped(_))) if self.has_met_faults() => {
                self.tally.note("stopped by an error");
                self.check_stopped()?;
                self.crash();
                self.restart()?;
            }
            Err(Interruption::Crashed) => self.recover_from_crash()?,
            other => other?,
        }
        Ok(())
    }

    /// What one start has trimmed must not be found by the next.
    fn recover_from_crash(&mut self) -> Step {
        self.restart()?;
        if self.script.is_none() && self.random.one_in(2) {
            self.crash();
            self.restart()?;
        }
        Ok(())
    }

    /// Whatever was under way, a store that has stopped acknowledges nothing more.
    fn check_stopped(&mut self) -> Step {
        let safe = self.process.store.safe();
        for _ in 0..3 {
            _ = (
                self.process.advance_flush(),
                self.process.advance_chore(self.now),
            );
        }
        if self.process.store.safe() != safe || self.put_any(&[(0, 0)]).is_ok() {
            return Invariant::Durable.broken("the store went on after it had stopped");
        }
        Ok(())
    }

    /// Ends all faults, and brings the store to rest.
    fn calm_down(&mut self) -> Step {
        self.is_calm = true;
        self.disk.heal();
        if self.has_met_faults() {
            self.crash();
            self.restart()?;
        }
        self.rest()
    }
}
