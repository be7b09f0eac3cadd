//! What the clients of the shared objects have been told, and whether it can all be true.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use larder_net::cp::SessionId;

use crate::cluster::safety::{Verdict, require};
use crate::cluster::time::now;
use crate::cluster::violation::Invariant;

pub const PERMITS: i64 = 3;

#[derive(Default)]
pub struct Checker {
    /// Makes uids and values unique.
    last_token: u64,
    /// Increments that were asked for, and not refused.
    pub increments: i64,
    numbers: BTreeSet<i64>,
    /// The most that anybody has been told of the counter, the reference's version, or a fence.
    pub highest_count: i64,
    pub highest_version: u64,
    pub highest_fence: i64,
    /// Who wrote each version of the reference.
    writers: BTreeMap<u64, u64>,
    fences: BTreeSet<i64>,
    /// Until when each session is sure to be open.
    sessions: BTreeMap<SessionId, Duration>,
    /// By the token of the call that acquired them. Their release has not been sent.
    holds: BTreeMap<u64, Hold>,
}

/// Some of an object that has only so many: a lock has one.
#[derive(Debug, Clone, Copy)]
pub struct Hold {
    pub object: &'static str,
    pub session: Option<SessionId>,
    pub count: i64,
}

impl Checker {
    pub fn token(&mut self) -> u64 {
        self.last_token += 1;
        self.last_token
    }

    /// `floor` is the highest count that was known when it was asked for.
    pub fn see_number(&mut self, number: i64, floor: i64) -> Verdict {
        require(self.numbers.insert(number), Invariant::Linearizable, || {
            format!("the number {number} was given twice")
        })?;
        self.see_count(number, floor + 1)
    }

    pub fn see_count(&mut self, count: i64, floor: i64) -> Verdict {
        self.highest_count = self.highest_count.max(count);
        require(count >= floor, Invariant::Linearizable, || {
            format!("the counter gave {count}, where at least {floor} was due")
        })?;
        require(count <= self.increments, Invariant::RepliesMatch, || {
            format!(
                "the counter is {count} after {} increments",
                self.increments
            )
        })
    }

    /// It was read, or written by a compare-and-set of the version before.
    pub fn see_version(&mut self, version: u64, writer: u64, floor: u64) -> Verdict {
        self.highest_version = self.highest_version.max(version);
        let first = *self.writers.entry(version).or_insert(writer);
        require(
            first == writer && version >= floor,
            Invariant::Linearizable,
            || {
                format!(
                    "version {version} of the reference is {first}'s and {writer}'s, after {floor}"
                )
            },
        )
    }

    pub fn see_fence(&mut self, fence: i64, floor: i64) -> Verdict {
        self.highest_fence = self.highest_fence.max(fence);
        require(
            self.fences.insert(fence) && fence > floor,
            Invariant::Exclusive,
            || format!("the fence {fence} was given twice, or after {floor}"),
        )
    }

    pub fn see_session_open(&mut self, session: SessionId, until: Duration) -> Verdict {
        let is_new = self.sessions.insert(session, until).is_none();
        require(is_new, Invariant::Exclusive, || {
            format!("the session id {session} was given twice")
        })
    }

    pub fn see_session_refreshed(&mut self, session: SessionId, until: Duration) {
        (self.sessions.entry(session)).and_modify(|it| *it = until.max(*it));
    }

    pub fn see_session_ended(&self, session: SessionId) -> Verdict {
        require(
            !self.is_surely_open(Some(session)),
            Invariant::Exclusive,
            || {
                format!(
                    "session {session} ended before {:?}",
                    self.sessions[&session]
                )
            },
        )
    }

    /// Its owner is about to close it.
    pub fn give_up_session(&mut self, session: SessionId) {
        self.sessions.insert(session, Duration::ZERO);
    }

    pub fn see_acquired(&mut self, token: u64, hold: Hold, capacity: i64) -> Verdict {
        self.holds.insert(token, hold);
        let held = self.surely_held(hold.object);
        require(held <= capacity, Invariant::Exclusive, || {
            format!(
                "{held} of {} are held at once: {:?}",
                hold.object, self.holds
            )
        })
    }

    pub fn see_releasing(&mut self, token: u64) {
        self.holds.remove(&token);
    }

    fn surely_held(&self, object: &str) -> i64 {
        let holds = self.holds.values().filter(|it| it.object == object);
        (holds
            .filter(|it| self.is_surely_open(it.session))
            .map(|it| it.count))
        .sum()
    }

    fn is_surely_open(&self, session: Option<SessionId>) -> bool {
        session.is_none_or(|it| now() < self.sessions[&it])
    }
}
