//! A member: the store behind one lock, and the waiting that goes on around it.
//!
//! Connections parse, hash and encode outside the lock, and take it once for a batch of ops.
//! Nothing slow happens inside it. [`Member::run`] does the flushes and the chores, and in a
//! cluster talks to the other members.

mod actions;
mod background;
mod cold;
mod execute;
#[cfg(fuzzing)]
pub mod fuzz;
mod group;
mod large;
mod locking;
mod maps;
mod peers;
mod state;
mod waiting;
mod watches;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use larder_engine::{Durability, Error, Key, Store, Timestamp};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

pub(crate) use cold::off_thread;
pub use waiting::Unknown;

use self::cold::Coldness;
use self::peers::Peers;
use self::state::State;
use crate::clock::{Clock, SystemClock};
use crate::cluster::{Cluster, ClusterError};
use crate::cp::{ObjectOptions, Objects, ObjectsError};
use crate::mailbox::{Mail, Mailbox};
use crate::op::Watch;
use crate::topic::Topics;

const PARTITIONS: u16 = 271;

/// A handle to a member. Clones share it.
#[derive(Clone)]
pub struct Member(Arc<Shared>);

#[derive(Debug, Clone)]
pub struct MemberOptions {
    /// The longest value that a client may store.
    pub value_bytes_max: usize,
    /// How many blocks the process has read from disk. Major faults would be no guide: they also
    /// count waits for pages that are being written.
    pub blocks_read: fn() -> u64,
    pub clock: Arc<dyn Clock>,
    /// How fast a member fills the copies on each other member.
    pub repair_bytes_per_second: u64,
    /// Maps whose keys are read from this member's own copy, however far behind that may be.
    pub stale_read_maps: BTreeSet<String>,
    pub objects: ObjectOptions,
}

impl Default for MemberOptions {
    fn default() -> Self {
        Self {
            value_bytes_max: 64 << 20,
            blocks_read: || 0,
            clock: Arc::new(SystemClock),
            repair_bytes_per_second: 64 << 20,
            stale_read_maps: BTreeSet::new(),
            objects: ObjectOptions::default(),
        }
    }
}

impl MemberOptions {
    /// The most that one request or transaction may hold.
    pub fn request_bytes_max(&self) -> usize {
        (256 << 20).max(2 * self.value_bytes_max)
    }
}

/// Why a member cannot start, or has stopped.
#[derive(Debug, thiserror::Error)]
pub enum MemberError {
    #[error(transparent)]
    Store(#[from] Error),
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    #[error(transparent)]
    Objects(#[from] ObjectsError),
    #[error("{0}; and no other member has a copy in sync of all that this one held")]
    LastCopy(Error),
    #[error(
        "the store in {} is not this cluster's; move its files away, and it is filled from the other members",
        .0.display()
    )]
    ForeignStore(std::path::PathBuf),
}

struct Shared {
    state: Mutex<State>,
    options: MemberOptions,
    durability: Durability,
    /// Absent from a member that nobody can join.
    cluster: Option<Cluster>,
    /// Empty while the member stands alone.
    peers: OnceLock<Peers>,
    objects: Objects,
    /// [`Store::safe`], readable without the lock.
    safe: AtomicU64,
    /// Why the store stopped, if it failed.
    failure: OnceLock<Error>,
    stopping: AtomicBool,
    hurried: CancellationToken,
    /// Connections and calls that have had ops carried out, and have yet to answer.
    owed_replies: AtomicUsize,
    /// How many have been made.
    mailboxes: AtomicU64,
    coldness: Coldness,
    /// Wakes all who wait, after each flush, chore, acknowledgement and tick.
    progress: Notify,
    flush_wanted: Notify,
    chore_wanted: Notify,
}

impl Member {
    /// A member that stands alone. Nothing becomes safe until it is [run](Member::run).
    pub fn new(store: Store, options: MemberOptions) -> Self {
        Self::alone(store, None, options)
    }

    /// A member that stands alone until another asks `cluster` to let it join.
    pub fn open_to_others(store: Store, cluster: Cluster, options: MemberOptions) -> Self {
        Self::alone(store, Some(cluster), options)
    }

    fn alone(store: Store, cluster: Option<Cluster>, options: MemberOptions) -> Self {
        let clock = options.clock.clone();
        let objects = Objects::new(store.disk(), store.geometry(), clock, cluster.clone());
        Self::assemble(State::alone(store, PARTITIONS), cluster, objects, options)
    }

    fn assemble(
        state: State,
        cluster: Option<Cluster>,
        objects: Objects,
        options: MemberOptions,
    ) -> Self {
        Self(Arc::new(Shared {
            durability: state.store.durability(),
            safe: state.store.safe().0.into(),
            state: Mutex::new(state),
            cluster,
            peers: OnceLock::new(),
            objects,
            failure: OnceLock::new(),
            stopping: false.into(),
            hurried: CancellationToken::new(),
            owed_replies: 0.into(),
            mailboxes: 0.into(),
            coldness: Coldness::new((options.blocks_read)()),
            options,
            progress: Notify::new(),
            flush_wanted: Notify::new(),
            chore_wanted: Notify::new(),
        }))
    }

    pub fn options(&self) -> &MemberOptions {
        &self.0.options
    }

    pub fn cluster(&self) -> Option<&Cluster> {
        self.0.cluster.as_ref()
    }

    /// Counters, references, locks, semaphores and latches. They answer while the member runs.
    pub fn objects(&self) -> &Objects {
        &self.0.objects
    }

    pub fn now(&self) -> Timestamp {
        self.0.options.clock.wall()
    }

    pub fn durability(&self) -> Durability {
        self.0.durability
    }

    /// Secret, and the same on every member of a cluster for as long as its data lasts.
    pub(crate) fn seed(&self) -> u64 {
        self.0.state.lock().store.seed()
    }

    /// Whether it is in a cluster, and cannot reach a majority.
    #[inline]
    pub fn is_cut_off(&self) -> bool {
        self.0.peers.get().is_some_and(Peers::is_cut_off)
    }

    /// Mailboxes that one task empties may share a `bell`.
    pub fn mailbox<M: Mail>(&self, bell: Arc<Notify>) -> Arc<Mailbox<M>> {
        Mailbox::new(self.0.mailboxes.fetch_add(1, Ordering::Relaxed), bell)
    }

    pub fn is_serving(&self) -> bool {
        !self.0.stopping.load(Ordering::SeqCst)
    }

    pub fn with_topics<T>(&self, visit: impl FnOnce(&mut Topics) -> T) -> T {
        visit(&mut self.0.state.lock().topics)
    }

    /// Ends one [watch](crate::op::Action::Watch) of a key.
    pub fn release(&self, key: &Key, watch: Watch) {
        match (watch.keeper, self.0.peers.get()) {
            (Some((keeper, _)), Some(peers)) if keeper != peers.me => self.release_at(keeper, key),
            _ => self.0.state.lock().watches.release(key, None),
        }
    }

    /// A stop waits for the replies that are owed, since a client that loses one cannot know
    /// whether its write was made.
    pub(crate) fn owe_reply(&self) -> OwedReply {
        self.0.owed_replies.fetch_add(1, Ordering::SeqCst);
        OwedReply(self.clone())
    }

    /// Holds the lock for `work`, and then sets going whatever must follow from it.
    #[inline]
    fn change<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.0.state.lock();
        let result = work(&mut state);
        let has_news = state.replicate(&*self.0.options.clock, |replication, context| {
            replication.follow_store(context);
            replication.take_news()
        });
        state.pass_on_events();
        let needs_flush = state.store.needs_flush();
        drop(state);
        if needs_flush {
            self.0.flush_wanted.notify_one();
        }
        if has_news == Some(true) {
            self.peers().proposal_wanted.notify_one();
            self.0.progress.notify_waiters();
        }
        result
    }
}

/// Drop it once the reply is sent.
pub(crate) struct OwedReply(Member);

impl Drop for OwedReply {
    fn drop(&mut self) {
        self.0.0.owed_replies.fetch_sub(1, Ordering::SeqCst);
    }
}
