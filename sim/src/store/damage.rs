//! Damage, at rest or under a running store. It may fail any call, but never change an answer.

use larder_engine::Error;

use super::Simulation;
use super::setup::MAPS;
use super::violation::{Interruption, Invariant, Step};
use crate::disk::Harm;

/// Whether an error names the file, or names the two ends of a run of segments that holds it.
pub fn blames(error: &impl ToString, file: &str) -> bool {
    let message = error.to_string();
    let ends = message.match_indices(".segment");
    let named: Vec<_> = ends
        .map(|(at, suffix)| &message[at - 12..at + suffix.len()])
        .collect();
    message.contains(file) || matches!(named[..], [first, last] if (first..=last).contains(&file))
}

impl Simulation {
    /// The last thing that a run does, since the store may never open again.
    pub(super) fn suffer_damage(&mut self) -> Step {
        self.calm_down()?;
        self.process.pinned = None;
        match self.random.below(3) {
            0 => self.close()?,
            1 => self.crash(),
            _ => {
                let (file, bytes) = self.random.pick(&self.disk.files());
                let harm = self.flip_bits(&file, bytes);
                self.tally.note("damage while running");
                let outcome = self.work_around_damage(&file);
                return self.judge_damage(outcome, &file, &harm);
            }
        }
        let (file, harm) = self.disk.harm_at_random();
        let outcome = self
            .start()
            .map_err(Interruption::from)
            .and_then(|()| match harm {
                // The simulated sector stays bad even when its file is recycled under another name.
                Harm::Unreadable { .. } => self.read_around_damage(&file),
                _ => self.work_around_damage(&file),
            });
        self.judge_damage(outcome, &file, &harm)
    }

    /// Most bytes are dead, so one flip seldom meets an entry. Returns the last.
    fn flip_bits(&mut self, file: &str, bytes: u64) -> Harm {
        loop {
            let offset = self.random.within(0..bytes);
            let harm = Harm::FlipBit { offset, bit: 0 };
            self.disk.harm(file, &harm);
            if self.random.one_in(16) {
                return harm;
            }
        }
    }

    fn judge_damage(&mut self, outcome: Step, file: &str, harm: &Harm) -> Step {
        let detail = match outcome {
            Err(Interruption::Failed(error)) if blames(&error, file) => {
                self.tally.note("start refused for damage");
                return Ok(());
            }
            Err(Interruption::Failed(error)) => error.to_string(),
            Err(Interruption::Violated(violation)) => violation.to_string(),
            other => return other,
        };
        Invariant::DamageNeverServed.broken(format!("after {harm:?} in {file}: {detail}"))
    }

    /// Goes on for long enough that compaction meets the damage, and then starts again.
    fn work_around_damage(&mut self, file: &str) -> Step {
        self.read_around_damage(file)?;
        for _ in 0..self.random.pick(&[0, 100, 600]) {
            let outcome = self.insist(Self::call);
            self.excuse(outcome, file)?;
        }
        self.read_around_damage(file)?;
        self.rest()?;
        self.crash();
        self.start()?;
        self.read_around_damage(file)
    }

    fn read_around_damage(&mut self, file: &str) -> Step {
        // Otherwise it is a lookup or compaction that meets the damage first.
        if self.random.one_in(2) {
            self.check_digests()?;
        }
        for name in self.model.names() {
            let outcome = self.insist(|run| run.get(name));
            self.excuse(outcome, file)?;
        }
        for map in 0..MAPS.len() {
            let outcome = self.insist(|run| run.scan_and_judge(map));
            self.excuse(outcome, file)?;
        }
        self.check_digests()
    }

    fn excuse(&mut self, outcome: Step, file: &str) -> Step {
        match outcome {
            Err(Interruption::Failed(error @ (Error::Damaged(_) | Error::Io { .. })))
                if blames(&error, file) =>
            {
                self.tally.note("read refused for damage");
                Ok(())
            }
            other => other,
        }
    }
}
