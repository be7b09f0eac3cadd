//! Carrying out ops. This is plain synchronous code, run while the member's lock is held.

use larder_engine::{Entry, Error, Store, Timestamp};

use super::MemberOptions;
use super::group::Cost;
use super::large::{Original, Prepared};
use super::watches::Watches;
use crate::event::{self, Events};
use crate::forwarding::Call;
use crate::names::Names;
use crate::op::{Action, Fetched, Op, Outcome, Outcomes, Refusal};
use crate::replication::{Closed, Gate};
use crate::topic::{Message, TOPIC_BYTES_MAX, Topics};

/// A page of values ends with the one that takes it past this.
const PAGE_BYTES_MAX: u64 = 256 << 10;

/// Why an op has no outcome yet, or never will.
pub enum Halt {
    Refused(Box<Refusal>),
    /// Flushes, chores or other copies must catch up first.
    Busy,
    /// This member does not serve the op's partition, or not at the moment.
    Elsewhere,
    /// The value is too large to work on under the lock.
    Large(Box<Original>),
}

impl<Cause: Into<Refusal>> From<Cause> for Halt {
    #[cold]
    fn from(cause: Cause) -> Self {
        match cause.into() {
            Refusal::Store(Error::Busy) => Self::Busy,
            refusal => Self::Refused(Box::new(refusal)),
        }
    }
}

impl Halt {
    #[cold]
    fn at_gate(closed: Closed) -> Self {
        match closed {
            Closed::Elsewhere => Self::Elsewhere,
            Closed::Busy => Self::Busy,
            Closed::Refused(refusal) => refusal.into(),
        }
    }
}

/// Everything but the store that ops need.
pub struct Execution<'a> {
    pub watches: &'a mut Watches,
    pub topics: &'a Topics,
    pub events: &'a mut Events,
    /// Absent on a lone member.
    pub gate: Option<Gate<'a>>,
    pub outcomes: &'a mut Outcomes,
    pub prepared: Option<Prepared>,
    /// What the ops came in, if they were forwarded.
    pub call: Option<&'a Call>,
    pub options: &'a MemberOptions,
    pub now: Timestamp,
    pub in_group: bool,
}

impl Execution<'_> {
    /// Adds an outcome for each op that has none, until one must wait.
    pub fn run(&mut self, store: &mut Store, names: &Names, ops: &[Op]) -> Result<(), Halt> {
        while let Some(op) = ops.get(self.outcomes.list.len()) {
            let first = self.outcomes.list.len();
            if let Some(gate) = &mut self.gate
                && let Err(closed) = gate.admit(&ops[first..][..op.extent()], store)
                && !self.may_read_own_copy(store, names, op)
            {
                return Err(Halt::at_gate(closed));
            }
            let done = match op {
                Op::Group { len } => self.group(store, &ops[first + 1..][..*len]),
                Op::By(author) => self.by(store, names, author, &ops[first + 1]),
                single => self
                    .single(store, single)
                    .map(|outcome| self.outcomes.list.push(outcome)),
            };
            // It was made for the first op, and must not be taken for a later one's.
            self.prepared = None;
            match done {
                // An answer holds all of its values at once, so a call stops at a large one.
                Ok(())
                    if self.call.is_some() && self.outcomes.list.last().is_some_and(is_pinned) =>
                {
                    break;
                }
                Ok(()) => {}
                // Another copy may have it, and the partition is about to be compared.
                Err(Halt::Refused(_)) if store.has_new_damage() => {
                    self.outcomes.list.truncate(first);
                    return Err(Halt::Elsewhere);
                }
                Err(Halt::Refused(refusal)) => self.outcomes.refuse(op.extent(), *refusal),
                Err(waiting) => {
                    self.outcomes.list.truncate(first);
                    return Err(waiting);
                }
            }
        }
        Ok(())
    }

    /// An entry that is due to expire is left to its primary, which alone may remove it.
    fn may_read_own_copy(&self, store: &mut Store, names: &Names, op: &Op) -> bool {
        let Op::Key(key, Action::Get | Action::Touch | Action::Peek) = *op else {
            return false;
        };
        let is_current = |entry: Entry| {
            let ends = entry.found().and_then(|found| found.expiry.at);
            ends.is_none_or(|ends| ends > self.now)
        };
        let stale_read_maps = &self.options.stale_read_maps;
        stale_read_maps.contains(&names.of(key.map_number()).name)
            && (self.gate.as_ref()).is_some_and(|gate| gate.has_copy(key.partition()))
            && store.entry(key, self.now).is_ok_and(is_current)
    }

    fn group(&mut self, store: &mut Store, ops: &[Op]) -> Result<(), Halt> {
        let cost = Cost::of(ops, store, self.options, self.now)?;
        let copied_bytes = self.outcomes.copies().len() + cost.copied_bytes;
        Refusal::check_size("a reply", copied_bytes, self.options.request_bytes_max())?;
        let first = self.outcomes.list.len() + 1;
        self.in_group = true;
        let done = match cost.intent {
            Some(intent) => {
                let done =
                    store.atomically(intent, cost.written_bytes, |store| self.members(store, ops));
                done.unwrap_or_else(|error| Err(error.into()))
            }
            // Reads need no room, and can start over if one must wait.
            None => self.members(store, ops),
        };
        self.in_group = false;
        done?;

        // Last, so that a message is held until all of its group is safe.
        for (outcome, op) in (first..).zip(ops) {
            if matches!(
                (op, &self.outcomes.list[outcome]),
                (Op::Publish { .. }, Outcome::Done)
            ) {
                self.outcomes.list[outcome] = self.single(store, op)?;
            }
        }
        Ok(())
    }

    /// Adds the outcome of a group, and those of its ops.
    fn members(&mut self, store: &mut Store, ops: &[Op]) -> Result<(), Halt> {
        let group = self.outcomes.list.len();
        self.outcomes.list.push(Outcome::Done);
        let mut rest = ops;
        while let Some(op) = rest.first() {
            let (these, later) = rest.split_at(op.extent());
            rest = later;
            if let Op::Group { .. } = op {
                self.members(store, &these[1..])?;
                continue;
            }
            let outcome = match self.single(store, op) {
                Err(Halt::Refused(refusal)) => Outcome::Refused(refusal),
                other => other?,
            };
            if let Op::Key(_, Action::Require(_)) = op {
                let verdict = match outcome.report() {
                    Ok(report) => (!report.applied).then_some(Outcome::Skipped),
                    Err(refusal) => Some(Outcome::Refused(refusal.into())),
                };
                if let Some(verdict) = verdict {
                    self.outcomes.list[group] = verdict;
                    self.outcomes
                        .list
                        .resize_with(group + 1 + ops.len(), || Outcome::Skipped);
                    break;
                }
            }
            self.outcomes.list.push(outcome);
        }
        Ok(())
    }

    #[inline]
    pub fn single(&mut self, store: &mut Store, op: &Op) -> Result<Outcome, Halt> {
        Ok(match *op {
            Op::Key(key, ref action) => self.act(store, key, action)?,
            Op::Count(map) => Outcome::Number(store.len(map, self.now)? as i64),
            Op::Clear(map) => {
                let had_entries = store.stored(map) > 0;
                store.clear(map)?;
                if had_entries {
                    self.events.add(store, map, event::Kind::Changed);
                }
                Outcome::Done
            }
            Op::Scan {
                map,
                cursor,
                limit,
                values,
            } => {
                let bytes_max = if values { PAGE_BYTES_MAX } else { u64::MAX };
                Outcome::Page(store.scan_within(map, cursor, limit, bytes_max, self.now)?)
            }
            Op::Notice(map, kind) => {
                self.events.add(store, map, kind);
                Outcome::Done
            }
            Op::Publish { topic, payload } => {
                Refusal::check_size("a topic's name", topic.len(), TOPIC_BYTES_MAX)?;
                if self.in_group {
                    return Ok(Outcome::Done);
                }
                Outcome::Number(self.publish(store, topic, payload) as i64)
            }
            Op::Group { .. } | Op::By(_) => unreachable!("it is taken with its ops"),
        })
    }

    /// Returns how many of this member's subscriptions match.
    fn publish(&mut self, store: &mut Store, topic: &[u8], payload: &[u8]) -> usize {
        if let Some(gate) = &mut self.gate {
            gate.announce(Message::new(topic, payload));
            return self.topics.listeners(topic);
        }
        let observed = &mut self.outcomes.needs.log;
        *observed = store.take_observed().max(*observed);
        self.topics.publish(topic, payload, *observed, true)
    }
}

fn is_pinned(outcome: &Outcome) -> bool {
    matches!(outcome, Outcome::Page(_)) || matches!(outcome.fetched(), Some(Fetched::Large(_)))
}
