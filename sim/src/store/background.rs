//! Giving flushes and chores their turns, and checking that they keep up.

use larder_engine::{Error, Timestamp};

use super::Simulation;
use super::process::Progress;
use super::violation::{Interruption, Invariant, Step};

/// Far more than several passes of compaction over the largest store take.
const TURNS_MAX: usize = 100_000;
/// The promised 64 MiB, in segments of the default size.
const SLACK_SEGMENTS: u64 = 16;

impl Simulation {
    pub(super) fn advance_flush(&mut self) -> Step<Progress> {
        let progress = self.process.advance_flush()?;
        self.check_alive()?;
        if progress == Progress::Began {
            self.model.end_batch();
        }
        self.model.release_replies(self.process.store.safe());
        Ok(progress)
    }

    pub(super) fn advance_chore(&mut self) -> Step<Progress> {
        let progress = self.process.advance_chore(self.now)?;
        self.check_alive()?;
        Ok(progress)
    }

    pub(super) fn finish_background(&mut self) -> Step {
        while self.process.is_flushing() {
            self.advance_flush()?;
        }
        while self.process.is_in_chore() {
            self.advance_chore()?;
        }
        Ok(())
    }

    pub(super) fn pass_time(&mut self, millis: u64) {
        self.now = Timestamp(self.now.0 + millis);
        self.model.note_time(self.now);
    }

    /// Leaves the store alone until a whole second needs no flush. Everything is then on disk
    /// whatever the durability, and the manifest says so.
    pub(super) fn rest(&mut self) -> Step {
        let mut flushed = true;
        self.pass_time(1000);
        for _ in 0..TURNS_MAX {
            let (chore, flush) = (self.advance_chore()?, self.advance_flush()?);
            flushed |= flush != Progress::Idle;
            if (chore, flush) != (Progress::Idle, Progress::Idle) {
                continue;
            }
            if !std::mem::take(&mut flushed) {
                return self.note_rest();
            }
            self.pass_time(1000);
        }
        Invariant::Live.broken("background work never ends")
    }

    fn note_rest(&mut self) -> Step {
        if self.has_met_errors() {
            return Ok(());
        }
        if self.process.store.needs_flush() {
            return Invariant::Live.broken("there is no room to flush what was admitted");
        }
        self.model.settle();
        (self.peak_live_bytes, self.starts_since_rest) = (0, 0);
        self.check_bounded()
    }

    /// Repeats a call for as long as it is told that the store is busy.
    pub(super) fn insist(&mut self, mut call: impl FnMut(&mut Self) -> Step) -> Step {
        for _ in 0..TURNS_MAX {
            match call(self) {
                Err(Interruption::Failed(Error::Busy)) => {}
                other => return other,
            }
            self.pass_time(1);
            self.advance_chore()?;
            self.advance_flush()?;
        }
        Invariant::Live.broken("the store is busy for ever")
    }

    /// Freeing space takes time, so the bound follows the most that was live since the last rest.
    pub(super) fn check_bounded(&mut self) -> Step {
        let usage = self.process.store.usage();
        self.peak_live_bytes = self.peak_live_bytes.max(usage.live_bytes);
        let segment_bytes = self.setup.options.geometry.segment_bytes();
        // Header pages would outweigh these tiny segments, so they are not counted.
        let files = self.disk.files();
        let used: u64 = files
            .iter()
            .map(|(_, bytes)| bytes.saturating_sub(4096))
            .sum();
        // Each start wastes part of a segment, and gives the writers a new lead over compaction.
        let slack_segments = SLACK_SEGMENTS + 3 * self.starts_since_rest;
        // A write needs room for itself, and for compaction to move it.
        let bound = 2 * self.peak_live_bytes
            + slack_segments * segment_bytes
            + 4 * self.largest_write_bytes;
        if used > bound {
            return Invariant::Bounded.broken(format!("{used} bytes are over {bound}: {usage:?}"));
        }
        Ok(())
    }

    fn check_alive(&self) -> Step {
        if self.disk.crashes() > self.life.crashes {
            return Err(Interruption::Crashed);
        }
        Ok(())
    }
}
