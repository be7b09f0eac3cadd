//! Whether a leader holds a round back for a moment, for the members of the last one.
//!
//! Callers that call again as soon as they are answered fall into two lots, each arriving during
//! the other's round. Waiting a moment joins them, which halves both the syncs and their latency.
//! Callers that do not come back make the wait a loss, so each miss puts the next try off for longer.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::cluster::MemberId;

pub const LINGER_MAX: Duration = Duration::from_millis(1);
const ROUNDS_SKIPPED_MIN: u32 = 4;
const ROUNDS_SKIPPED_MAX: u32 = 1024;

#[derive(Default)]
pub struct Lingering {
    expected: BTreeSet<MemberId>,
    rounds_to_skip: u32,
    /// What a miss last cost, less one for each hit since.
    penalty: u32,
}

impl Lingering {
    /// Whether to wait, given who has a batch for the next round.
    pub fn misses(&self, has_come: impl Fn(&MemberId) -> bool) -> bool {
        self.rounds_to_skip == 0 && !self.expected.iter().all(has_come)
    }

    pub fn note_wait(&mut self, all_came: bool) {
        if all_came {
            self.penalty = self.penalty.saturating_sub(1);
        } else {
            self.penalty = (2 * self.penalty).clamp(ROUNDS_SKIPPED_MIN, ROUNDS_SKIPPED_MAX);
            self.rounds_to_skip = self.penalty;
        }
    }

    pub fn note_round(&mut self, members: impl Iterator<Item = MemberId>) {
        self.expected = members.collect();
        self.rounds_to_skip = self.rounds_to_skip.saturating_sub(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn callers_that_take_turns_seldom_make_a_round_wait() {
        let (mut lingering, mut waits) = (Lingering::default(), 0);
        for caller in [0, 1].map(MemberId).into_iter().cycle().take(10_000) {
            if lingering.misses(|&it| it == caller) {
                lingering.note_wait(false);
                waits += 1;
            }
            lingering.note_round([caller].into_iter());
        }
        assert!((10..20).contains(&waits), "{waits}");
    }
}
