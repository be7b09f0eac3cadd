//! Counts of what happened, to reject runs in which too little did.

use std::collections::BTreeMap;

/// How often each named event has happened.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Tally(BTreeMap<&'static str, u64>);

impl Tally {
    pub fn note(&mut self, event: &'static str) {
        *self.0.entry(event).or_default() += 1;
    }

    pub fn count(&self, event: &str) -> u64 {
        self.0.get(event).copied().unwrap_or(0)
    }

    pub fn counts(&self) -> impl Iterator<Item = (&'static str, u64)> {
        self.0.iter().map(|(&event, &count)| (event, count))
    }

    pub fn add(&mut self, other: &Self) {
        for (event, count) in &other.0 {
            *self.0.entry(event).or_default() += count;
        }
    }

    /// Panics unless each of the events has happened.
    #[track_caller]
    pub fn require(&self, events: &[&str]) {
        let missing: Vec<_> = events
            .iter()
            .filter(|event| self.count(event) == 0)
            .collect();
        assert!(missing.is_empty(), "never happened: {missing:?}\n{self:#?}");
    }
}
