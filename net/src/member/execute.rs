//! Carrying out ops. This is plain synchronous code, run while the member's lock is held.

use larder_engine::{
    Entry, Error, Expiry, Intent, Key, Lifetime, Revision, SMALL_VALUE_BYTES_MAX, Store, Timestamp,
    Value,
};
use xxhash_rust::xxh3::xxh3_64;

use super::MemberOptions;
use super::group::Cost;
use super::watches::Watches;
use crate::op::{
    Action, Condition, Edit, Fetched, Op, Outcome, Outcomes, Refusal, Report, Seen, Step, Watch,
};
use crate::topic::{TOPIC_BYTES_MAX, Topics};

/// Why an op has no outcome yet, or never will.
pub enum Halt {
    Refused(Box<Refusal>),
    /// Flushes and chores must catch up first.
    Busy,
    /// The edit is too large to make under the lock. It is to be made from this, and tried again.
    LargeEdit(Box<Original>),
}

pub struct Original {
    pub revision: Option<Revision>,
    pub value: Option<Value<'static>>,
}

/// A large edit, made while the lock was free. It stands if the entry has not changed since.
pub struct PreparedEdit {
    pub based_on: Option<Revision>,
    pub value: Value<'static>,
    pub number: Option<i64>,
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

/// Everything but the store that ops need.
pub struct Execution<'a> {
    pub watches: &'a mut Watches,
    pub topics: &'a Topics,
    pub outcomes: &'a mut Outcomes,
    pub prepared: Option<PreparedEdit>,
    pub options: &'a MemberOptions,
    pub now: Timestamp,
    pub in_group: bool,
}

impl Execution<'_> {
    /// Adds an outcome for each op that has none, until one must wait.
    pub fn run(&mut self, store: &mut Store, ops: &[Op]) -> Result<(), Halt> {
        while let Some(op) = ops.get(self.outcomes.list.len()) {
            let first = self.outcomes.list.len();
            let done = match op {
                Op::Group { len } => self.group(store, &ops[first + 1..][..*len]),
                single => self
                    .single(store, single)
                    .map(|outcome| self.outcomes.list.push(outcome)),
            };
            match done {
                Ok(()) => {}
                Err(Halt::Refused(refusal)) => refuse(self.outcomes, op, *refusal),
                Err(waiting) => {
                    self.outcomes.list.truncate(first);
                    return Err(waiting);
                }
            }
        }
        Ok(())
    }

    fn group(&mut self, store: &mut Store, ops: &[Op]) -> Result<(), Halt> {
        let cost = Cost::of(ops, store, self.options, self.now)?;
        self.in_group = true;
        let done = match cost.intent {
            Some(intent) => {
                let done = store.atomically(intent, cost.bytes, |store| self.members(store, ops));
                done.unwrap_or_else(|error| Err(error.into()))
            }
            // Reads need no room, and can start over if one must wait.
            None => self.members(store, ops),
        };
        self.in_group = false;
        done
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
    fn single(&mut self, store: &mut Store, op: &Op) -> Result<Outcome, Halt> {
        Ok(match *op {
            Op::Key(key, ref action) => self.act(store, key, action)?,
            Op::Count(map) => Outcome::Number(store.len(map, self.now)? as i64),
            Op::Clear(map) => store.clear(map).map(|()| Outcome::Done)?,
            Op::Scan { map, cursor, limit } => {
                Outcome::Page(store.scan(map, cursor, limit, self.now)?)
            }
            Op::Publish { topic, payload } => {
                Refusal::check_size("a topic's name", topic.len(), TOPIC_BYTES_MAX)?;
                let observed = self.outcomes.observed.max(store.take_observed());
                self.outcomes.observed = observed;
                Outcome::Number(self.topics.publish(topic, payload, observed) as i64)
            }
            Op::Group { .. } => unreachable!("groups are taken whole"),
        })
    }

    #[inline]
    fn act(&mut self, store: &mut Store, key: Key, action: &Action) -> Result<Outcome, Halt> {
        let mut entry = match (store.entry(key, self.now), action) {
            (Ok(entry), _) => entry,
            // The way to mend a damaged key is to write it again.
            (
                Err(Error::Damaged(_)),
                Action::Put {
                    value,
                    when: Condition::Always,
                    lifetime,
                    fetch: false,
                },
            ) => {
                store.put(key, value, *lifetime, self.now)?;
                return Ok(Outcome::Key(Report {
                    applied: true,
                    ..Report::default()
                }));
            }
            (Err(error), _) => return Err(error.into()),
        };
        let mut report = Report {
            found: entry.found().map(Seen::from),
            value: None,
            applied: false,
        };
        match action {
            Action::Get => {
                entry.hit();
                report.value = self.fetch(&entry, true)?;
            }
            Action::Touch => entry.hit(),
            Action::Peek => {}
            Action::Require(condition) => report.applied = self.holds(condition, &key, &entry)?,
            Action::Put {
                value,
                when,
                lifetime,
                fetch,
            } => {
                report.value = self.fetch(&entry, *fetch)?;
                report.applied = self.holds(when, &key, &entry)?;
                if report.applied {
                    entry.put(value, *lifetime)?;
                    self.note_write(&key, *lifetime);
                } else {
                    entry.hit();
                }
            }
            Action::Delete { when, fetch } => {
                report.value = self.fetch(&entry, *fetch)?;
                report.applied = self.holds(when, &key, &entry)? && entry.delete()?;
            }
            Action::Expire { at, when, fetch } => {
                report.value = self.fetch(&entry, *fetch)?;
                report.applied = self.holds(when, &key, &entry)?;
                if report.applied {
                    self.expire(entry, *at)?;
                } else if *fetch {
                    entry.hit();
                }
            }
            Action::Copy {
                to,
                replace,
                keep_source,
            } => {
                if let Some(source) = contents(&entry) {
                    report.applied = self.copy(store, key, source, *to, *replace, *keep_source)?;
                }
            }
            Action::Edit(edit) => return self.edit(entry, &key, edit),
            Action::Step(step) => return self.step(entry, &key, step),
            Action::Watch => {
                let revision = report.found.map(|found| found.revision);
                return Ok(Outcome::Watching(Watch {
                    revision,
                    writes: self.watches.add(&key),
                }));
            }
        }
        Ok(Outcome::Key(report))
    }

    /// A write that has already expired leaves an absent key as it was.
    #[inline]
    fn note_write(&mut self, key: &Key, lifetime: Lifetime) {
        if !matches!(lifetime, Lifetime::Until(at) if at <= self.now) {
            self.watches.note_write(key);
        }
    }

    #[inline]
    fn fetch(&mut self, entry: &Entry, wanted: bool) -> Result<Option<Fetched>, Halt> {
        if !wanted {
            return Ok(None);
        }
        Refusal::check_size(
            "a reply",
            self.outcomes.copied_bytes(),
            self.options.request_bytes_max(),
        )?;
        Ok(entry.value().map(|value| self.outcomes.keep(value)))
    }

    #[inline]
    fn holds(&self, condition: &Condition, key: &Key, entry: &Entry) -> Result<bool, Halt> {
        let found = entry.found();
        let revision = found.map(|found| found.revision);
        Ok(match *condition {
            Condition::Always => true,
            Condition::Absent => found.is_none(),
            Condition::Present => found.is_some(),
            Condition::Revision(expected) => revision == Some(expected),
            Condition::Unchanged(watch) => {
                revision == watch.revision && self.watches.writes(key) == Some(watch.writes)
            }
            Condition::Value { bytes, equal } => {
                let value = entry.value().filter(|value| value.len() == bytes.len());
                equal
                    == value
                        .map(Value::into_bytes)
                        .transpose()?
                        .is_some_and(|value| value == bytes)
            }
            Condition::Digest { hash, equal } => {
                let value = entry.value().map(Value::into_bytes).transpose()?;
                equal == value.is_some_and(|value| xxh3_64(&value) == hash)
            }
            Condition::Expires {
                after,
                before,
                at_all,
            } => found.is_some_and(|found| {
                let at = found.expiry.at;
                at_all.is_none_or(|wanted| at.is_some() == wanted)
                    && after.is_none_or(|after| at.is_none_or(|at| at > after))
                    && before.is_none_or(|before| at.is_some_and(|at| at < before))
            }),
        })
    }

    fn expire(&mut self, entry: Entry, at: Option<Timestamp>) -> Result<(), Halt> {
        if at.is_some_and(|at| at <= self.now) {
            entry.delete()?;
        } else if let Some((value, expiry)) = contents(&entry) {
            entry.put(&value, Lifetime::Exactly(Expiry { at, ..expiry }))?;
        }
        Ok(())
    }

    fn copy(
        &mut self,
        store: &mut Store,
        from: Key,
        (value, expiry): (Value, Expiry),
        to: Key,
        replace: bool,
        keep_source: bool,
    ) -> Result<bool, Halt> {
        if from == to || !replace && store.entry(to, self.now)?.found().is_some() {
            return Ok(false);
        }
        store.check_sizes(&to, value.len())?;
        let bytes = Store::bytes_to_write(&from, 0) + Store::bytes_to_write(&to, value.len());
        store.atomically(Intent::Write, bytes, |store| {
            // First, so that a rename in a full map evicts nothing.
            if !keep_source {
                store.entry(from, self.now)?.delete()?;
            }
            store.put(to, &value, Lifetime::Exactly(expiry), self.now)
        })??;
        self.watches.note_write(&to);
        Ok(true)
    }

    fn step(&mut self, entry: Entry, key: &Key, step: &Step) -> Result<Outcome, Halt> {
        let old_bytes = entry.found().map_or(0, |found| found.value_bytes);
        step.unbounded().check_length(old_bytes)?;
        let stepped = step.apply(entry.value().map(Value::into_bytes).transpose()?.as_deref())?;
        if stepped.applied {
            let lifetime = step
                .expiry
                .lifetime(entry.found().map(|found| found.expiry));
            entry.put(&Value::Small(stepped.value.to_bytes().into()), lifetime)?;
            self.note_write(key, lifetime);
        }
        Ok(Outcome::Stepped(Box::new(stepped)))
    }

    fn edit(&mut self, entry: Entry, key: &Key, edit: &Edit) -> Result<Outcome, Halt> {
        let revision = entry.found().map(|found| found.revision);
        let old_bytes = entry.found().map_or(0, |found| found.value_bytes);
        edit.check_length(old_bytes)?;
        let new_bytes = edit.result_bytes_max(old_bytes);
        if matches!(edit, Edit::Append(_) | Edit::Overwrite { .. })
            && new_bytes > self.options.value_bytes_max
        {
            return Err(Refusal::GrownTooLong.into());
        }

        let (value, number) = match self.prepared.take() {
            Some(prepared) if prepared.based_on == revision => (prepared.value, prepared.number),
            _ if new_bytes > SMALL_VALUE_BYTES_MAX && !self.in_group => {
                let value = entry.value().map(Value::into_owned);
                return Err(Halt::LargeEdit(Box::new(Original { revision, value })));
            }
            _ => {
                let edited =
                    edit.apply(entry.value().map(Value::into_bytes).transpose()?.as_deref())?;
                (Value::Small(edited.value.into()), edited.number)
            }
        };
        entry.put(&value, Lifetime::Keep)?;
        self.watches.note_write(key);
        Ok(match number {
            Some(number) => Outcome::Number(number),
            None => {
                let value = Some(self.outcomes.keep(value));
                Outcome::Key(Report {
                    found: None,
                    value,
                    applied: true,
                })
            }
        })
    }
}

fn contents(entry: &Entry) -> Option<(Value<'static>, Expiry)> {
    Some((entry.value()?.into_owned(), entry.found()?.expiry))
}

/// Gives an op, and all ops in it if it is a group, the same refusal.
pub fn refuse(outcomes: &mut Outcomes, op: &Op, refusal: Refusal) {
    let refused = std::iter::repeat_with(|| Outcome::Refused(refusal.clone().into()));
    outcomes.list.extend(refused.take(op.extent()));
}
