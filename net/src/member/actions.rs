//! What each action does to its key.

use std::borrow::Cow;

use larder_engine::{
    Entry, Error, Expiry, Intent, Key, Lifetime, SMALL_VALUE_BYTES_MAX, Store, Timestamp, Value,
};

use super::execute::{Execution, Halt};
use super::large::{Original, Work};
use super::locking::change_lock;
use crate::cluster::{Epoch, MemberId};
use crate::op::{
    Action, Condition, Edit, Fetched, Idleness, Outcome, Refusal, Report, Seen, Step, Watch,
};

impl Execution<'_> {
    #[inline]
    pub fn act(&mut self, store: &mut Store, key: Key, action: &Action) -> Result<Outcome, Halt> {
        let mut entry = match (store.entry(key, self.now), action) {
            (Ok(entry), _) => entry,
            // Writing a damaged key makes it readable again.
            (
                Err(error @ Error::Damaged(_)),
                Action::Put {
                    value,
                    when: Condition::Always,
                    lifetime,
                    fetch: false,
                },
            ) => {
                if store.has_new_damage() && !self.in_group {
                    return Err(error.into());
                }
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
            ..Report::default()
        };
        match action {
            Action::Get => {
                entry.hit();
                report.value = self.fetch(&entry, true)?;
            }
            Action::Touch => entry.hit(),
            Action::Peek => {}
            Action::Look => {
                report.value = self.fetch(&entry, true)?;
                let max = entry.found().and_then(|found| found.expiry.max_idle);
                let idleness = max.zip(entry.deadline());
                report.idleness = idleness.map(|(max, deadline)| Idleness { max, deadline }.into());
            }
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
                if let Some(source) = self.contents(&entry)? {
                    report.applied = self.copy(store, key, source, *to, *replace, *keep_source)?;
                }
            }
            Action::Renew(lifetime) => {
                if let Some((value, _)) = self.contents(&entry)? {
                    entry.put(&value, *lifetime)?;
                    report.applied = true;
                }
            }
            Action::Lock(locking) => report.applied = change_lock(entry, locking)?,
            Action::Edit(edit) => return self.edit(entry, &key, edit),
            Action::Step(step) => return self.step(entry, &key, step),
            Action::Watch => {
                let revision = report.found.map(|found| found.revision);
                let caller = self.call.filter(|call| call.link.is_some());
                return Ok(Outcome::Watching(Watch {
                    revision,
                    mark: self.watches.add(&key, caller.map(|call| call.caller)),
                    keeper: self.keeper_of(&key),
                }));
            }
        }
        Ok(Outcome::Key(report))
    }

    fn keeper_of(&self, key: &Key) -> Option<(MemberId, Epoch)> {
        self.gate.as_ref().map(|gate| gate.keeper(key.partition()))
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
            self.outcomes.copies().len(),
            self.options.request_bytes_max(),
        )?;
        Ok(entry.value().map(|value| self.outcomes.keep(value)))
    }

    #[inline]
    fn holds(&mut self, condition: &Condition, key: &Key, entry: &Entry) -> Result<bool, Halt> {
        let found = entry.found();
        let revision = found.map(|found| found.revision);
        Ok(match *condition {
            Condition::Always => true,
            Condition::Absent => found.is_none(),
            Condition::Present => found.is_some(),
            Condition::Revision(expected) => revision == Some(expected),
            Condition::Unchanged(watch) => {
                let is_unwritten = || {
                    self.keeper_of(key) == watch.keeper
                        && self.watches.mark(key) == Some(watch.mark)
                };
                revision == watch.revision && (revision.is_some() || is_unwritten())
            }
            Condition::Value { bytes, equal }
                if found.is_none_or(|found| found.value_bytes != bytes.len()) =>
            {
                !equal
            }
            Condition::Value { .. } | Condition::Digest { .. } => self.compare(condition, entry)?,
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

    fn compare(&mut self, condition: &Condition, entry: &Entry) -> Result<bool, Halt> {
        Ok(match self.prepared_for(entry, value_bytes_of(entry))? {
            Some(Work::Compared(holds)) => holds,
            _ => condition.holds_of_value(whole_value(entry)?.as_deref()),
        })
    }

    /// Returns `None` if work on this many bytes is to be done here and now.
    fn prepared_for(&mut self, entry: &Entry, bytes: usize) -> Result<Option<Work>, Halt> {
        let revision = entry.found().map(|found| found.revision);
        match self.prepared.take() {
            Some(prepared) if prepared.based_on == revision => Ok(Some(prepared.result)),
            _ if bytes <= SMALL_VALUE_BYTES_MAX || self.in_group => Ok(None),
            _ => {
                let value = entry.value().map(Value::into_owned);
                Err(Halt::Large(Box::new(Original { revision, value })))
            }
        }
    }

    /// What an entry holds, to be written again. A large value is verified first: copied to the
    /// end of the log with its damage, it could pass for a torn write after a crash, and take the
    /// writes that follow with it.
    fn contents(&mut self, entry: &Entry) -> Result<Option<(Value<'static>, Expiry)>, Halt> {
        let Some((found, value)) = entry.found().zip(entry.value()) else {
            return Ok(None);
        };
        if let (None, Value::Large(large)) = (self.prepared_for(entry, found.value_bytes)?, &value)
        {
            large.verify()?;
        }
        Ok(Some((value.into_owned(), found.expiry)))
    }

    fn expire(&mut self, entry: Entry, at: Option<Timestamp>) -> Result<(), Halt> {
        if at.is_some_and(|at| at <= self.now) {
            entry.delete()?;
        } else if let Some((value, expiry)) = self.contents(&entry)? {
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
        let old_bytes = value_bytes_of(&entry);
        step.unbounded().check_length(old_bytes)?;
        let stepped = step.apply(whole_value(&entry)?.as_deref())?;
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
        let old_bytes = value_bytes_of(&entry);
        edit.check_length(old_bytes)?;
        let new_bytes = edit.result_bytes_max(old_bytes);
        if matches!(edit, Edit::Append(_) | Edit::Overwrite { .. })
            && new_bytes > self.options.value_bytes_max
        {
            return Err(Refusal::GrownTooLong.into());
        }

        let (value, number) = match self.prepared_for(&entry, new_bytes)? {
            Some(Work::Edited(value, number)) => (value, number),
            _ => {
                let edited = edit.apply(whole_value(&entry)?.as_deref())?;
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
                    value,
                    applied: true,
                    ..Report::default()
                })
            }
        })
    }
}

/// Zero if the key is absent.
pub fn value_bytes_of(entry: &Entry) -> usize {
    entry.found().map_or(0, |found| found.value_bytes)
}

/// Reads and verifies the value here, under the lock, however large it is.
fn whole_value<'e>(entry: &'e Entry) -> Result<Option<Cow<'e, [u8]>>, Error> {
    entry.value().map(Value::into_bytes).transpose()
}
