//! Taking and releasing the locks on keys, and keeping others' writes from a locked key.

use larder_engine::{Entry, Error, Store, Value};

use super::execute::{Execution, Halt};
use crate::names::Names;
use crate::op::{Author, Barrier, Lock, Locking, Manner, Op, Outcome, Verdict};

impl Execution<'_> {
    /// Adds the outcome of an author, and that of its op.
    #[inline]
    pub fn by(
        &mut self,
        store: &mut Store,
        names: &Names,
        author: &Author,
        op: &Op,
    ) -> Result<(), Halt> {
        if self.is_barred(store, names, author, op)? && !planted!(IgnoreKeyLock) {
            (self.outcomes.list).extend([Outcome::Skipped, Outcome::Skipped]);
            return Ok(());
        }
        self.events.collect(store, Manner::Plain);
        let outcome = self.single(store, op);
        self.events.collect(store, author.manner);
        self.outcomes.list.extend([Outcome::Done, outcome?]);
        Ok(())
    }

    #[inline]
    fn is_barred(
        &self,
        store: &mut Store,
        names: &Names,
        author: &Author,
        op: &Op,
    ) -> Result<bool, Error> {
        match *op {
            _ if author.barred_by == Barrier::Nothing => Ok(false),
            Op::Key(key, _) if let Some(locks) = names.locks_of(key.map_number()) => {
                let entry = store.entry(locks.key_in(key.partition(), key.bytes()), self.now)?;
                Ok(lock_in(&entry)
                    .is_some_and(|lock| Barrier::OthersThan(lock.owner) != author.barred_by))
            }
            Op::Clear(map) if let Some(locks) = names.locks_of(map.number()) => {
                let locks = map.partition().map_or(locks, |only| locks.only(only));
                Ok(store.len(locks, self.now)? > 0)
            }
            _ => Ok(false),
        }
    }
}

/// Says whether it applied.
pub fn change_lock(entry: Entry, locking: &Locking) -> Result<bool, Error> {
    match locking.judge(lock_in(&entry)) {
        Verdict::Refuse => return Ok(false),
        Verdict::Repeat => {}
        Verdict::Keep(lock, lifetime) => {
            let mut value = [0; Lock::BYTES_MAX];
            let value = postcard::to_slice(&lock, &mut value).expect("a lock is no larger");
            entry.put(&Value::from(&*value), lifetime)?;
        }
        Verdict::Free => _ = entry.delete()?,
    }
    Ok(true)
}

#[inline]
fn lock_in(entry: &Entry) -> Option<Lock> {
    match entry.value()? {
        Value::Small(bytes) => Lock::decode(&bytes),
        Value::Large(_) => None,
    }
}
