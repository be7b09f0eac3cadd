//! Who held the lock on which key, and who wrote it meanwhile.

use std::ops::Range;
use std::time::Duration;

use super::violation::{Invariant, Violation};

#[derive(Debug, Default)]
pub struct KeyLockHistory {
    tenures: Vec<Tenure>,
    /// Made by clients that had no lock.
    writes: Vec<(String, Range<Duration>)>,
}

#[derive(Debug)]
struct Tenure {
    key: String,
    /// From being told of the lock to asking to release it.
    held: Range<Duration>,
    /// At the soonest, by true clocks.
    lease_ends: Duration,
}

impl KeyLockHistory {
    pub fn begin(&mut self, key: &str, at: Duration, lease_ends: Duration) -> usize {
        self.tenures.push(Tenure {
            key: key.into(),
            held: at..Duration::MAX,
            lease_ends,
        });
        self.tenures.len() - 1
    }

    pub fn end(&mut self, tenure: usize, at: Duration) {
        self.tenures[tenure].held.end = at;
    }

    pub fn write(&mut self, key: &str, during: Range<Duration>) {
        self.writes.push((key.into(), during));
    }

    /// `doubt` is how much sooner a lease may end for clocks being apart. `may_be_lost` says
    /// whether relaxed durability excuses a lock that was granted at some moment.
    pub fn check(
        &self,
        doubt: Duration,
        may_be_lost: impl Fn(Duration) -> bool,
    ) -> Result<(), Violation> {
        let certain = self.tenures.iter().filter(|it| !may_be_lost(it.held.start));
        let certain = certain.map(|it| {
            let end = it.held.end.min(it.lease_ends.saturating_sub(doubt));
            (&it.key, it.held.start..end)
        });
        let certain = Vec::from_iter(certain.filter(|(_, held)| !held.is_empty()));
        for (number, (key, held)) in certain.iter().enumerate() {
            let mut later = certain[number + 1..].iter();
            let rival = later
                .find(|it| it.0 == *key && it.1.start < held.end)
                .map(|it| &it.1);
            let mut writes = self.writes.iter();
            let write =
                writes.find(|it| it.0 == **key && held.start < it.1.start && it.1.end < held.end);
            if let Some(other) = rival.or(write.map(|it| &it.1)) {
                let detail = format!("{key} was locked {held:?}, and another had it {other:?}");
                return Err(Invariant::Linearizable.broken(detail));
            }
        }
        Ok(())
    }
}
