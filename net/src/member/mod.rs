//! A member: the store behind one lock, and the waiting that goes on around it.
//!
//! Connections parse, hash and encode outside the lock, and take it once for a batch of ops.
//! Nothing slow happens inside it. [`Member::run`] does the flushes and the chores.

mod actions;
mod background;
mod cold;
mod execute;
mod group;
mod large;
mod watches;

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use larder_engine::{Durability, Error, Key, Map, Position, Store, Timestamp, Usage};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

pub(crate) use cold::off_thread;

use self::cold::Coldness;
use self::execute::{Execution, Halt};
use self::large::Prepared;
use self::watches::Watches;
use crate::op::{Op, Outcomes, Refusal};
use crate::topic::Topics;

const PARTITIONS: u16 = 271;
/// Together these stay under the 30 s that NiFi waits, so that no answer comes after the client
/// has moved on to its next question.
const ADMISSION_DEADLINE: Duration = Duration::from_secs(8);
const SAFETY_DEADLINE: Duration = Duration::from_secs(20);
/// More would push the first lines out of the cache before they are used.
const PREFETCH_OPS_MAX: usize = 256;

/// A handle to a member. Clones share it.
#[derive(Clone)]
pub struct Member(Arc<Shared>);

#[derive(Debug, Clone, Copy)]
pub struct MemberOptions {
    /// The longest value that a client may store.
    pub value_bytes_max: usize,
    /// How many blocks the process has read from disk. Major faults would be no guide: they also
    /// count waits for pages that are being written.
    pub blocks_read: fn() -> u64,
}

impl Default for MemberOptions {
    fn default() -> Self {
        Self {
            value_bytes_max: 64 << 20,
            blocks_read: || 0,
        }
    }
}

impl MemberOptions {
    /// The most that one request or transaction may hold.
    pub fn request_bytes_max(&self) -> usize {
        (256 << 20).max(2 * self.value_bytes_max)
    }
}

/// How a new map is cut into partitions.
#[derive(Debug, Clone, Copy)]
pub enum Placement {
    /// Over all of them, by the hash of the key.
    Spread,
    /// Into one.
    Whole,
}

struct Shared {
    state: Mutex<State>,
    options: MemberOptions,
    durability: Durability,
    /// [`Store::safe`], readable without the lock.
    safe: AtomicU64,
    /// Why the store stopped, if it failed.
    failure: OnceLock<Error>,
    stopping: AtomicBool,
    /// Connections that have had ops carried out, and have yet to answer.
    owed_replies: AtomicUsize,
    coldness: Coldness,
    /// Wakes all who wait, after each flush, chore and tick.
    progress: Notify,
    flush_wanted: Notify,
    chore_wanted: Notify,
}

struct State {
    store: Store,
    watches: Watches,
    topics: Topics,
}

/// Nobody can say whether the writes that a reply depends on will last.
#[derive(Debug, thiserror::Error)]
pub enum Unknown {
    #[error("the disk has not synced for {} s; check it", SAFETY_DEADLINE.as_secs())]
    Late,
    #[error(transparent)]
    Failed(Error),
}

impl Member {
    /// Nothing becomes safe until the member is [run](Member::run).
    pub fn new(store: Store, options: MemberOptions) -> Self {
        Self(Arc::new(Shared {
            durability: store.durability(),
            safe: store.safe().0.into(),
            state: Mutex::new(State {
                store,
                watches: Watches::default(),
                topics: Topics::default(),
            }),
            options,
            failure: OnceLock::new(),
            stopping: false.into(),
            owed_replies: 0.into(),
            coldness: Coldness::new((options.blocks_read)()),
            progress: Notify::new(),
            flush_wanted: Notify::new(),
            chore_wanted: Notify::new(),
        }))
    }

    pub fn map(&self, name: &str, placement: Placement) -> Result<Map, Error> {
        let partitions = match placement {
            Placement::Spread => PARTITIONS,
            Placement::Whole => 1,
        };
        self.0.state.lock().store.map(name, partitions)
    }

    pub fn options(&self) -> &MemberOptions {
        &self.0.options
    }

    pub fn durability(&self) -> Durability {
        self.0.durability
    }

    pub fn usage(&self) -> Usage {
        self.0.state.lock().store.usage()
    }

    pub fn is_serving(&self) -> bool {
        !self.0.stopping.load(Ordering::SeqCst)
    }

    pub fn with_topics<T>(&self, visit: impl FnOnce(&mut Topics) -> T) -> T {
        visit(&mut self.0.state.lock().topics)
    }

    /// Ends one [watch](crate::op::Action::Watch) of a key.
    pub fn release(&self, key: &Key) {
        self.0.state.lock().watches.release(key);
    }

    /// Carries out `ops` in order, and fills `outcomes` with one for each. Tell nobody of them
    /// [until they are safe](Member::until_safe).
    pub async fn execute(&self, ops: &[Op<'_>], outcomes: &mut Outcomes) {
        outcomes.clear();
        if self.0.coldness.is_cold() {
            self.warm(ops).await;
        }
        let (mut prepared, mut waiting_since) = (None, None);
        while let Err(halt) = self.attempt(ops, outcomes, prepared.take()) {
            let op = &ops[outcomes.list.len()];
            let overdue =
                waiting_since.get_or_insert_with(Instant::now).elapsed() > ADMISSION_DEADLINE;
            let refusal = match halt {
                Halt::Refused(refusal) => Some(*refusal),
                _ if overdue => Some(Error::Busy.into()),
                Halt::Busy => {
                    let progress = self.0.progress.notified();
                    self.0.chore_wanted.notify_one();
                    progress.await;
                    None
                }
                Halt::Large(original) => {
                    let made = self.prepare(op, *original).await;
                    made.map(|made| prepared = Some(made)).err()
                }
            };
            if let Some(refusal) = refusal {
                execute::refuse(outcomes, op, refusal);
            }
        }
        if ops.iter().any(|op| matches!(op, Op::Scan { .. })) {
            self.read_pages(outcomes).await;
        }
    }

    /// Waits until no crash can take back what was observed.
    pub async fn until_safe(&self, observed: Position) -> Result<(), Unknown> {
        #[cfg(madsim)]
        if larder_engine::planted::is_active(larder_engine::planted::Bug::ReplyWithoutWaiting) {
            return Ok(());
        }
        let is_safe = || self.0.safe.load(Ordering::Acquire) >= observed.0;
        if is_safe() {
            return Ok(());
        }
        let waiting_since = Instant::now();
        loop {
            let progress = self.0.progress.notified();
            // First, since a stalled flush may have kept this very thread from looking sooner.
            if waiting_since.elapsed() > SAFETY_DEADLINE {
                return Err(Unknown::Late);
            }
            if is_safe() {
                return Ok(());
            }
            if let Some(failure) = self.0.failure.get() {
                return Err(Unknown::Failed(failure.clone()));
            }
            progress.await;
        }
    }

    /// A stop waits for the replies that are owed, since a client that loses one cannot know
    /// whether its write was made.
    pub(crate) fn note_reply_owed(&self) {
        self.0.owed_replies.fetch_add(1, Ordering::SeqCst);
    }

    pub(crate) fn note_reply_settled(&self) {
        self.0.owed_replies.fetch_sub(1, Ordering::SeqCst);
    }

    fn attempt(
        &self,
        ops: &[Op],
        outcomes: &mut Outcomes,
        prepared: Option<Prepared>,
    ) -> Result<(), Halt> {
        let waiting = &ops[outcomes.list.len()..];
        if waiting.is_empty() {
            return Ok(());
        }
        if !self.is_serving() {
            return Err(Refusal::Stopping.into());
        }
        let mut state = self.0.state.lock();
        let State {
            store,
            watches,
            topics,
        } = &mut *state;
        if waiting.len() > 1 {
            store.prefetch(
                waiting
                    .iter()
                    .take(PREFETCH_OPS_MAX)
                    .filter_map(Op::key)
                    .copied(),
            );
        }
        // Read under the lock, so that time runs in the order that ops do.
        let now = Timestamp::now();
        let options = &self.0.options;
        let mut execution = Execution {
            watches,
            topics,
            outcomes,
            prepared,
            options,
            now,
            in_group: false,
        };
        let done = execution.run(store, ops);
        outcomes.observed = outcomes.observed.max(store.take_observed());
        let needs_flush = store.needs_flush();
        drop(state);
        if needs_flush {
            self.0.flush_wanted.notify_one();
        }
        done
    }
}
