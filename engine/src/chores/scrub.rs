//! Reading the whole log now and then, so that damage is found while another copy is still good.

use std::collections::BTreeSet;
use std::time::Duration;

use super::compaction::{Candidates, Reading};
use crate::expiry::Timestamp;
use crate::store::Store;

/// A small log would otherwise be read over and over.
const PASS_INTERVAL: Duration = Duration::from_secs(if cfg!(madsim) { 2 } else { 3600 });

pub(super) struct Scrub {
    /// Absent between passes.
    cursor: Option<u64>,
    /// The next step waits this long after this moment.
    rest: (Duration, Timestamp),
    /// Where the damage that has been reported starts.
    reported: BTreeSet<u64>,
}

impl Scrub {
    pub fn new(now: Timestamp) -> Self {
        Self {
            cursor: None,
            rest: (PASS_INTERVAL, now),
            reported: BTreeSet::new(),
        }
    }
}

impl Store {
    pub(super) fn plan_scrub(&mut self, now: Timestamp) -> Option<Reading> {
        let (rate, scrub) = (self.options.scrub_bytes_per_second, &self.chores.scrub);
        if rate == 0 || !now.is_apart(scrub.rest.1, scrub.rest.0) {
            return None;
        }
        let from = scrub.cursor.unwrap_or(0).max(self.compacted_until());
        if from >= self.log.written() {
            self.chores.scrub.cursor = None;
            self.chores.scrub.rest = (PASS_INTERVAL, now);
            return None;
        }
        let step = Duration::from_secs_f64(self.step_bytes() as f64 / rate as f64);
        self.chores.scrub.rest = (step, now);
        Some(self.reading_from(from))
    }

    pub(super) fn note_scrubbed(&mut self, read: &Candidates) {
        self.chores.scrub.cursor = Some(read.end);
        for range in read.damage() {
            if !self.chores.scrub.reported.insert(range.start) {
                continue;
            }
            tracing::debug!("the scrub found damage");
            if self.options.replicated {
                self.mark_lost(range);
            } else {
                // Nothing can mend it, and a salvage may still learn its keys.
                let damage = self.log.segments().unreadable(range.clone());
                tracing::error!("{damage}; check the disk");
            }
        }
    }
}
