//! How many changes a stream may have under way while it fills a copy.
//!
//! Clients' writes wait behind them, and share the processors with them. A rate in bytes cannot
//! bound that, so the number shrinks whenever acknowledgements become slow.

use std::time::Duration;

const CHANGES_MIN: u64 = 256;
const CHANGES_MAX: u64 = 4096;
/// How much longer than at its best an acknowledgement may take.
const DELAY_MAX: Duration = Duration::from_millis(20);

pub struct Pace {
    pub changes: u64,
    /// What the network and the copy's disk take by themselves.
    quickest: Duration,
    slowed_at: Duration,
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            changes: CHANGES_MIN,
            quickest: Duration::MAX,
            slowed_at: Duration::ZERO,
        }
    }
}

impl Pace {
    /// Takes note of the acknowledgement of some changes.
    pub fn note(&mut self, changes: u64, sent_at: Duration, now: Duration) {
        let took = now.saturating_sub(sent_at);
        self.quickest = self.quickest.min(took);
        if took <= 2 * self.quickest + DELAY_MAX {
            self.changes = CHANGES_MAX.min(self.changes + changes / 4);
        } else if sent_at >= self.slowed_at {
            // What was sent before the last slowing says nothing about this pace.
            (self.changes, self.slowed_at) = (CHANGES_MIN.max(self.changes / 2), now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(round_trips_millis: impl IntoIterator<Item = u64>) -> u64 {
        let (mut pace, mut now) = (Pace::default(), Duration::ZERO);
        for millis in round_trips_millis {
            let sent_at = now;
            now += Duration::from_millis(millis);
            pace.note(pace.changes, sent_at, now);
        }
        pace.changes
    }

    #[test]
    fn a_growing_delay_slows_the_filling_and_a_distant_copy_does_not() {
        assert_eq!(after([80; 20]), CHANGES_MAX);
        assert_eq!(after([2; 20].into_iter().chain([80])), CHANGES_MAX / 2);
        assert_eq!(after([2; 20].into_iter().chain([80; 20])), CHANGES_MIN);
    }
}
