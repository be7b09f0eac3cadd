//! A full disk refuses writes, serves reads and deletes, and recovers by itself.

use larder_engine::{Error, Lifetime};

use super::Simulation;
use super::violation::{Interruption, Invariant, Step};

impl Simulation {
    pub(super) fn fill_disk(&mut self) -> Step {
        self.calm_down()?;
        let spare_bytes = self.random.within(0..20_000);
        self.disk.set_capacity(self.disk.used_bytes() + spare_bytes);
        match self.endure_full_disk() {
            Err(Interruption::Failed(error)) => Invariant::Live.broken(error),
            other => other,
        }?;
        self.is_calm = false;
        Ok(())
    }

    fn endure_full_disk(&mut self) -> Step {
        self.write_until_refused()?;
        for _ in 0..self.random.pick(&[0, 1, 8]) {
            self.restart_on_full_disk()?;
        }
        let names = self.model.names();
        for &name in &names {
            self.insist(|run| run.get(name))?;
        }
        let deletes_all = self.random.one_in(2);
        for &name in &names {
            if deletes_all || self.random.one_in(4) {
                self.insist(|run| run.delete(name))?;
                // A flush for each delete wastes the most room.
                self.advance_flush()?;
                self.finish_background()?;
                if self.random.one_in(50) {
                    self.restart_on_full_disk()?;
                }
            }
        }
        if deletes_all {
            // A crash may have undone some.
            names
                .iter()
                .try_for_each(|&name| self.insist(|run| run.delete(name)))?;
        } else {
            self.disk.set_capacity(u64::MAX);
        }
        self.rest()?;
        self.insist(|run| run.put(&[((0, 0), [7; 20].into())], Lifetime::OfMap))?;
        self.disk.set_capacity(u64::MAX);
        self.rest()
    }

    /// Each start uses up a spare, and needs a rest to earn it back.
    fn restart_on_full_disk(&mut self) -> Step {
        self.crash();
        self.restart()?;
        self.tally.note("start on a full disk");
        self.rest()
    }

    fn write_until_refused(&mut self) -> Step {
        let segment_bytes = self.setup.options.geometry.segment_bytes() as usize;
        let bytes_max = self
            .random
            .pick(&[segment_bytes / 8, segment_bytes, 2 * segment_bytes]);
        for _ in 0..300 {
            let name = (
                self.random.below(2),
                self.random.below(self.setup.keys_per_map),
            );
            let writes = [(name, vec![1; self.random.below(bytes_max)].into())];
            match self.insist(|run| run.put(&writes, Lifetime::OfMap)) {
                Err(Interruption::Failed(Error::Full(_))) => {
                    self.tally.note("write refused on a full disk");
                    if self.random.one_in(8) {
                        break;
                    }
                }
                other => other?,
            }
        }
        Ok(())
    }
}
