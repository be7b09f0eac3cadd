//! Stopping, crashing and starting again.

use larder_engine::{Durability, Error, Start, Store, Timestamp};

use super::Simulation;
use super::model::Contents;
use super::process::Process;
use super::setup::MAPS;
use super::violation::{Interruption, Invariant, Step};
use crate::SimDisk;
use crate::disk::{Calls, Fault};

/// The disk's counts when the process started.
#[derive(Default)]
pub struct Life {
    pub crashes: u64,
    errors: u64,
    /// As of the last start that succeeded.
    cache_losses: u64,
}

fn errors(disk: &SimDisk) -> u64 {
    disk.count("error") + disk.count("lasting error")
}

fn cache_losses(disk: &SimDisk) -> u64 {
    disk.count("power cut") + disk.count("failed sync")
}

impl Simulation {
    pub(super) fn has_met_errors(&self) -> bool {
        errors(&self.disk) > self.life.errors
    }

    pub(super) fn has_met_faults(&self) -> bool {
        self.has_met_errors() || self.disk.crashes() > self.life.crashes
    }

    pub(super) fn close(&mut self) -> Step {
        self.finish_background()?;
        self.model.end_batch();
        self.process.store.close(self.now)?;
        self.model.settle();
        Ok(())
    }

    pub(super) fn crash(&mut self) {
        if self.random.one_in(2) {
            self.disk.kill();
        } else {
            self.disk.cut_power();
        }
    }

    /// Starts as often as it takes, and judges what the store then holds.
    pub(super) fn restart(&mut self) -> Step {
        if self.random.one_in(8) {
            self.now = Timestamp(self.now.0.saturating_sub(self.random.within(0..5000)));
        }
        loop {
            if self.has_met_faults() || self.script.is_none() {
                self.disk.heal();
                self.plan_fault_for_start();
            }
            match self.start() {
                Ok(()) => break,
                Err(_) if self.has_met_faults() => self.tally.note("start interrupted"),
                Err(error) => return Invariant::Recovers.broken(error),
            }
            self.crash();
        }
        let losses = cache_losses(&self.disk);
        if self.setup.options.durability == Durability::Relaxed && losses > self.life.cache_losses {
            self.model.withdraw_unsettled_promises();
        }
        self.life.cache_losses = losses;
        let found = match self.read_everything() {
            Err(Interruption::Failed(error)) => return Invariant::Recovers.broken(error),
            other => other?,
        };
        if self.model.recover(&found)? {
            self.tally.note("unsynced batch lost");
        }
        self.check_digests()
    }

    pub(super) fn start(&mut self) -> Result<(), Error> {
        let usage = self.process.store.usage();
        for (count, event) in [
            (usage.evicted, "life with evictions"),
            (usage.expired, "life with expiries"),
        ] {
            if count > 0 {
                self.tally.note(event);
            }
        }
        self.disk.kill();
        (self.life.crashes, self.life.errors) = (self.disk.crashes(), errors(&self.disk));
        self.starts_since_rest += 1;
        let store = Store::open(self.disk.mount(), self.setup.options.clone(), self.now)?;
        self.tally.note(match store.started() {
            Start::Fresh => "fresh start",
            Start::Clean => "clean start",
            Start::Unclean { trimmed_bytes: 0 } => "unclean start",
            Start::Unclean { .. } => "tail trimmed",
        });
        // A start removes a checkpoint that it did not use.
        let used_checkpoint = self
            .disk
            .files()
            .iter()
            .any(|(name, _)| name == "checkpoint");
        self.tally.note(if used_checkpoint {
            "checkpoint loaded"
        } else {
            "whole log replayed"
        });
        self.process = Process::new(store)?;
        Ok(())
    }

    fn plan_fault_for_start(&mut self) {
        let planned = match &mut self.script {
            Some(script) => script.pop_front(),
            None => (!self.is_calm && self.random.one_in(3))
                .then(|| (self.random.pick(&Fault::ALL), self.random.within(0..80))),
        };
        if let Some((fault, skipped)) = planned {
            self.disk.plan(fault, Calls::All, skipped);
        }
    }

    /// At the dawn of time, so that looking expires nothing.
    fn read_everything(&mut self) -> Step<Contents> {
        let mut found = Contents::new();
        for map in 0..MAPS.len() {
            found.append(&mut self.scan(map, Timestamp(0))?);
        }
        for name in self.model.names() {
            if self.look_up(name, Timestamp(0))?.as_ref() != found.get(&name) {
                return Invariant::Latest.broken(format!("a scan and a read differ on {name:?}"));
            }
        }
        self.process.store.take_observed();
        Ok(found)
    }
}
