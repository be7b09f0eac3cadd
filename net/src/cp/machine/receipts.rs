//! The results of recent calls, for clients that send them again.
//!
//! A client resends only its thread's last call, but may do so for minutes. And the first copy of a
//! resent call may still be on its way through another member, while the thread has long gone on:
//! were it taken for new, it would acquire a lock that nobody releases.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::cp::{Answer, Caller, SessionId};

/// Hazelcast's clients give up resending after two minutes.
const KEPT_FOR: Duration = Duration::from_secs(130);
/// At least so many of all threads' latest calls are kept, within that time.
const RECENT_CALLS: usize = 1 << 16;
/// And the last calls of so many threads. Node.js has a new one for each acquisition.
const RECENT_THREADS: usize = 1 << 18;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Receipts {
    by_thread: Generations<(Option<SessionId>, i64), (u128, Answer)>,
    by_uid: Generations<(u128, Option<SessionId>), Answer>,
    faded_at: Duration,
}

/// Forgets its older half in one step.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Generations<K: Ord, V> {
    new: BTreeMap<K, V>,
    old: BTreeMap<K, V>,
}

impl Receipts {
    pub fn get(&self, caller: &Caller) -> Option<Answer> {
        let last = self.by_thread.get(&(caller.session, caller.thread));
        let last = last.filter(|(uid, _)| *uid == caller.uid).map(|it| &it.1);
        (last.or_else(|| self.by_uid.get(&(caller.uid, caller.session)))).cloned()
    }

    pub fn put(&mut self, caller: &Caller, answer: &Answer) {
        let (session, uid) = (caller.session, caller.uid);
        (self.by_thread).put(
            (session, caller.thread),
            (uid, answer.clone()),
            RECENT_THREADS,
        );
        (self.by_uid).put((uid, session), answer.clone(), RECENT_CALLS);
    }

    pub fn fade(&mut self, now: Duration) {
        if now.saturating_sub(self.faded_at) >= KEPT_FOR {
            self.faded_at = now;
            self.by_thread.age();
            self.by_uid.age();
        }
    }
}

impl<K: Ord, V> Generations<K, V> {
    fn get(&self, key: &K) -> Option<&V> {
        self.new.get(key).or_else(|| self.old.get(key))
    }

    fn put(&mut self, key: K, value: V, kept: usize) {
        if self.new.len() >= kept {
            self.age();
        }
        self.new.insert(key, value);
    }

    fn age(&mut self) {
        self.old = std::mem::take(&mut self.new);
    }
}

impl<K: Ord, V> Default for Generations<K, V> {
    fn default() -> Self {
        let (new, old) = Default::default();
        Self { new, old }
    }
}
