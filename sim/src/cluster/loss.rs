//! The loss that relaxed durability allows: a write that every in-sync copy had yet to sync when
//! its power was cut.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::checker::Span;

#[derive(Debug, Default)]
pub struct Losses {
    exposures: Vec<Exposure>,
    /// Every in-sync set that any partition has had.
    in_sync_sets: BTreeSet<Vec<usize>>,
}

#[derive(Debug)]
struct Exposure {
    member: usize,
    unsynced_since: Duration,
    lost_at: Duration,
}

impl Losses {
    /// A member's disk may have dropped what was written between two times.
    pub fn expose(&mut self, member: usize, unsynced_since: Duration, lost_at: Duration) {
        self.exposures.push(Exposure {
            member,
            unsynced_since,
            lost_at,
        });
    }

    pub fn see_in_sync(&mut self, members: Vec<usize>) {
        self.in_sync_sets.insert(members);
    }

    /// When a write made between two times may have been lost, if at all.
    pub fn threat_to(&self, asked: Duration, answered: Duration) -> Option<Span> {
        let covers = |it: &&Exposure| it.unsynced_since <= answered && asked <= it.lost_at;
        let covering = || self.exposures.iter().filter(covers);
        let span = Span {
            earliest: covering().map(|it| it.lost_at).min()?,
            latest: covering().map(|it| it.lost_at).max()?,
        };
        let is_exposed = |&member: &usize| covering().any(|it| it.member == member);
        let mut sets = self.in_sync_sets.iter();
        sets.any(|set| set.iter().all(is_exposed)).then_some(span)
    }
}
