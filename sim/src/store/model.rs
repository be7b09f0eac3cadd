//! The checker: what the store should hold, and what a crash may leave of that.
//!
//! It does not predict evictions or the moment of an expiry. It lets such an entry vanish, and
//! then holds the store to whatever a client has been told.

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use larder_engine::{Position, Revision, Timestamp};

use super::violation::{Invariant, Step};

/// A key, by the number of its map and its own.
pub type Name = (usize, usize);
pub type Contents = BTreeMap<Name, Stored>;

/// An entry as a client sees it.
#[derive(Clone, PartialEq, Eq)]
pub struct Stored {
    pub revision: Revision,
    pub value: Rc<[u8]>,
}

impl fmt::Debug for Stored {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} bytes at {:?}", self.value.len(), self.revision)
    }
}

#[derive(Debug, Clone)]
pub struct Version {
    pub stored: Stored,
    pub may_vanish_from: Option<Timestamp>,
    pub expires_at: Option<Timestamp>,
}

/// The states of one key since it was last known to be on disk.
#[derive(Debug)]
struct History {
    /// Each with the count of changes, to any key, that it brought about.
    states: Vec<(usize, Option<Version>)>,
    /// The latest state that a client has been told of.
    acknowledged: usize,
}

impl History {
    fn starting_with(version: Option<Version>) -> Self {
        Self {
            states: vec![(0, version)],
            acknowledged: 0,
        }
    }

    fn after(&self, changes: usize) -> Option<&Version> {
        let count = self
            .states
            .partition_point(|(change, _)| *change <= changes);
        self.states[count - 1].1.as_ref()
    }
}

struct HeldReply {
    needs: Position,
    name: Name,
    state: usize,
}

pub struct Model {
    keys: BTreeMap<Name, History>,
    changes: usize,
    /// The counts of changes at which batches ended.
    batch_ends: Vec<usize>,
    held: Vec<HeldReply>,
    highest_revision: Revision,
    /// The clock can go back, but what it has expired stays expired.
    latest_time: Timestamp,
}

impl Model {
    pub fn new(names: impl Iterator<Item = Name>) -> Self {
        Self {
            keys: names
                .map(|name| (name, History::starting_with(None)))
                .collect(),
            changes: 0,
            batch_ends: vec![0],
            held: Vec::new(),
            highest_revision: Revision(0),
            latest_time: Timestamp(0),
        }
    }

    pub fn names(&self) -> Vec<Name> {
        self.keys.keys().copied().collect()
    }

    pub fn current(&self, name: Name) -> Option<&Version> {
        self.keys[&name].after(self.changes)
    }

    pub fn note_time(&mut self, now: Timestamp) {
        self.latest_time = self.latest_time.max(now);
    }

    pub fn put(&mut self, name: Name, version: Version) -> Step {
        let (revision, highest) = (version.stored.revision, self.highest_revision);
        if revision <= highest {
            return Invariant::FreshRevisions.broken(format!("{revision:?} follows {highest:?}"));
        }
        self.highest_revision = revision;
        self.change(name, Some(version));
        Ok(())
    }

    pub fn remove(&mut self, name: Name) {
        if self.current(name).is_some() {
            self.change(name, None);
        }
    }

    /// Judges what a lookup found.
    pub fn read(&mut self, name: Name, found: Option<&Stored>, now: Timestamp) -> Step {
        let expected = self.current(name);
        let expired = expected
            .and_then(|version| version.expires_at)
            .is_some_and(|at| at <= now);
        if !self.fits(expected, found) || expired && found.is_some() {
            let detail = format!("{name:?} is {found:?} at {now:?}, and should be {expected:?}");
            return Invariant::Latest.broken(detail);
        }
        if found.is_none() {
            self.remove(name);
        }
        Ok(())
    }

    /// A client will be told a key's present state once the log is safe as far as `needs`.
    pub fn hold_reply(&mut self, name: Name, needs: Position) {
        let state = self.keys[&name].states.len() - 1;
        self.held.push(HeldReply { needs, name, state });
    }

    pub fn release_replies(&mut self, safe: Position) {
        for reply in self.held.extract_if(.., |reply| reply.needs <= safe) {
            let history = self
                .keys
                .get_mut(&reply.name)
                .expect("every key has a history");
            history.acknowledged = history.acknowledged.max(reply.state);
        }
    }

    pub fn end_batch(&mut self) {
        self.batch_ends.push(self.changes);
    }

    /// Everything so far is promised to be on the disk itself.
    pub fn settle(&mut self) {
        let changes = self.changes;
        self.restart_from(|_, history| history.after(changes).cloned());
    }

    /// Relaxed durability promises nothing of the page cache once that is lost.
    pub fn withdraw_unsettled_promises(&mut self) {
        self.keys
            .values_mut()
            .for_each(|history| history.acknowledged = 0);
    }

    /// Judges what a start found, and goes on from there. Says whether any batch was lost.
    pub fn recover(&mut self, found: &Contents) -> Step<bool> {
        for (name, history) in &self.keys {
            let (allowed, found) = (&history.states[history.acknowledged..], found.get(name));
            if !allowed
                .iter()
                .any(|(_, state)| self.fits(state.as_ref(), found))
            {
                let promised = &allowed[0].1;
                let invariant = match promised {
                    Some(_) => Invariant::Durable,
                    None => Invariant::StaysGone,
                };
                return invariant.broken(format!("{name:?} is {found:?}, after {promised:?}"));
            }
        }
        let is_state_after = |changes: usize| {
            let mut keys = self.keys.iter();
            keys.all(|(name, history)| self.fits(history.after(changes), found.get(name)))
        };
        let Some(kept) = self
            .batch_ends
            .iter()
            .copied()
            .rfind(|&end| is_state_after(end))
        else {
            return Invariant::WholeBatches.broken("the state is that of no batch's end");
        };
        let lost_batch = self.batch_ends.last() != Some(&kept);
        self.restart_from(|name, history| found.get(&name).and(history.after(kept).cloned()));
        Ok(lost_batch)
    }

    fn fits(&self, expected: Option<&Version>, found: Option<&Stored>) -> bool {
        match (expected, found) {
            (Some(version), None) => version
                .may_vanish_from
                .is_some_and(|at| at <= self.latest_time),
            _ => expected.map(|version| &version.stored) == found,
        }
    }

    fn change(&mut self, name: Name, version: Option<Version>) {
        self.changes += 1;
        let history = self.keys.get_mut(&name).expect("every key has a history");
        history.states.push((self.changes, version));
    }

    fn restart_from(&mut self, state: impl Fn(Name, &History) -> Option<Version>) {
        for (&name, history) in &mut self.keys {
            *history = History::starting_with(state(name, history));
        }
        (self.changes, self.batch_ends) = (0, vec![0]);
        self.held.clear();
    }
}
