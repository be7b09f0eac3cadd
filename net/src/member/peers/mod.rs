//! A member among others: the tasks that move the bytes of [`crate::replication`] and
//! [`crate::forwarding`], and that keep both up with the cluster's table.

mod answering;
mod calling;
mod joining;
mod life;
mod relaying;
mod routing;
mod streams;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Member;
use crate::cluster::{Cluster, Link, MemberId, Purpose};
use crate::forwarding::Calls;
use crate::replication::{Breach, Context, CopyReport, Replication};

const REDIAL_INTERVAL: Duration = Duration::from_millis(50);
/// Long enough for partitions to go on without a member that has stopped answering.
const REDIAL_INTERVAL_WHEN_STUCK: Duration = Duration::from_secs(1);
const PROPOSAL_RETRY_INTERVAL: Duration = Duration::from_millis(20);
/// A member whose disk takes longer than this over a flush asks to be replaced.
const DISK_STALL_MAX: Duration = Duration::from_secs(4);

pub(super) struct Peers {
    pub cluster: Cluster,
    pub me: MemberId,
    calls: Mutex<Calls>,
    is_cut_off: AtomicBool,
    /// Wakes all who wait for a way to a primary: at each new table, new link and tick.
    rerouted: Notify,
    pub proposal_wanted: Notify,
    /// Ends the tasks.
    pub finished: CancellationToken,
}

impl Peers {
    pub fn is_cut_off(&self) -> bool {
        // The flag is a tick old, and must not refuse a client who was just told "ready".
        self.is_cut_off.load(Ordering::Relaxed) && self.cluster.contacts().is_cut_off()
    }
}

impl Member {
    /// The copies that this member holds of a cluster's partitions.
    pub fn copies(&self) -> Vec<CopyReport> {
        let state = self.0.state.lock();
        let shared = state.shared.iter();
        shared
            .flat_map(|shared| shared.replication.copies(&state.store, &state.names))
            .collect()
    }

    /// What has been sent to other members, or is about to be, and has no answer yet.
    pub fn queued_bytes(&self) -> u64 {
        self.0.peers.get().map_or(0, |peers| {
            let streamed = self.with_replication(|replication| replication.queued_bytes());
            let calls = peers.calls.lock();
            let called = calls.outlets.values().map(|outlet| outlet.waiting_bytes);
            streamed + called.sum::<u64>()
        })
    }

    /// How many entries comparisons have sent to other copies since the start.
    pub fn repaired_entries(&self) -> u64 {
        let state = self.0.state.lock();
        let shared = state.shared.as_ref();
        shared.map_or(0, |shared| shared.replication.repaired_entries())
    }

    fn start_peer_tasks(&self) {
        self.spawn(self.clone().follow_tables());
        self.spawn(self.clone().propose_edits());
        self.spawn(self.clone().watch_disk());
        self.spawn(self.clone().accept_links());
    }

    pub(super) fn tick_peers(&self) {
        let peers = self.peers();
        let contacts = peers.cluster.contacts();
        peers
            .is_cut_off
            .store(contacts.is_cut_off(), Ordering::Relaxed);
        self.replicate(|replication, context| replication.tick(contacts, context));
        peers.rerouted.notify_waiters();
    }

    #[inline]
    pub(super) fn peers(&self) -> &Peers {
        self.0.peers.get().expect("the member is in a cluster")
    }

    /// For questions, and for changes that the store has no part in.
    pub(super) fn with_replication<T>(&self, work: impl FnOnce(&mut Replication) -> T) -> T {
        let mut state = self.0.state.lock();
        let shared = state.shared.as_mut().expect("the member is in a cluster");
        work(&mut shared.replication)
    }

    fn replicate<T>(&self, work: impl FnOnce(&mut Replication, &mut Context) -> T) -> T {
        let done = self.change(|state| state.replicate(&*self.0.options.clock, work));
        done.expect("the member is in a cluster")
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let finished = self.peers().finished.clone();
        tokio::spawn(finished.run_until_cancelled_owned(task));
    }

    async fn follow_tables(self) {
        let peers = self.peers();
        let (mut table, mut linked) = (peers.cluster.table(), BTreeSet::from([peers.me]));
        let mut last = table.clone();
        loop {
            let members = table.members.keys().copied();
            let mut newcomers: Vec<_> = members.filter(|&peer| linked.insert(peer)).collect();
            if planted!(UnseededOrder) {
                let salt = std::process::id().into();
                newcomers.sort_by_key(|it| {
                    xxhash_rust::xxh3::xxh3_64_with_seed(&it.0.to_le_bytes(), salt)
                });
            }
            for peer in newcomers {
                self.spawn(self.clone().keep_link(peer, Purpose::Stream));
                self.spawn(self.clone().keep_link(peer, Purpose::Calls));
            }
            let (adopted, contacts) = (table.clone(), peers.cluster.contacts());
            self.replicate(|replication, context| replication.adopt(table, contacts, context));
            self.note_failovers(&last, &adopted);
            peers.rerouted.notify_waiters();
            self.0.progress.notify_waiters();
            table = peers.cluster.table_after(adopted.version).await;
            last = adopted;
        }
    }

    async fn propose_edits(self) {
        let peers = self.peers();
        loop {
            let version = peers.cluster.table().version;
            let Some(command) = self.with_replication(|replication| replication.proposal()) else {
                peers.proposal_wanted.notified().await;
                continue;
            };
            peers.cluster.propose(command).await;
            let _ = timeout(PROPOSAL_RETRY_INTERVAL, peers.cluster.table_after(version)).await;
            // Lets the table be adopted, which withdraws what has been granted.
            sleep(Duration::from_millis(1)).await;
        }
    }

    async fn watch_disk(self) {
        loop {
            let (end, since) = (self.0.state.lock().store.end(), Instant::now());
            loop {
                sleep(DISK_STALL_MAX / 4).await;
                if self.0.safe.load(Ordering::Acquire) >= end.0 {
                    break;
                }
                if since.elapsed() >= DISK_STALL_MAX {
                    tracing::warn!("the disk has stalled, so other members will lead; check it");
                    self.peers().cluster.set_well(false);
                }
            }
            self.peers().cluster.set_well(true);
        }
    }

    async fn accept_links(self) {
        loop {
            let (purpose, link) = self.peers().cluster.accept().await;
            let member = self.clone();
            self.spawn(async move {
                let peer = link.peer;
                let Err(breach) = match purpose {
                    Purpose::Stream => member.follow_stream(link).await,
                    Purpose::Calls => member.answer_calls(link).await,
                    Purpose::Objects => return member.objects().accept(link),
                };
                report(peer, purpose, &breach);
            });
        }
    }

    /// A member that lost its power and was then removed never closes or replaces its links.
    async fn until_forgotten(&self, peer: MemberId) {
        let cluster = &self.peers().cluster;
        let mut table = cluster.table();
        while !table.has_forgotten(peer) {
            table = cluster.table_after(table.version).await;
        }
    }

    async fn keep_link(self, peer: MemberId, purpose: Purpose) {
        let cluster = &self.peers().cluster;
        while cluster.table().members.contains_key(&peer) {
            let mut pause = REDIAL_INTERVAL;
            if cluster.contacts().hears(peer)
                && let Ok(link) = cluster.dial(peer, purpose).await
            {
                let Err(breach) = self.use_link(link, purpose).await;
                report(peer, purpose, &breach);
                if !matches!(breach, Breach::Link(_) | Breach::Silent | Breach::Replaced) {
                    pause = REDIAL_INTERVAL_WHEN_STUCK;
                }
            }
            sleep(pause).await;
        }
    }

    async fn use_link(&self, link: Link, purpose: Purpose) -> Result<Infallible, Breach> {
        match purpose {
            Purpose::Stream => self.lead_stream(link).await,
            Purpose::Calls => self.make_calls(link).await,
            Purpose::Objects => unreachable!("their group dials its own links"),
        }
    }
}

fn report(member: MemberId, purpose: Purpose, cause: &Breach) {
    match cause {
        Breach::Link(_) | Breach::Silent | Breach::Replaced => {
            tracing::debug!(%member, ?purpose, %cause, "a link ended");
        }
        _ => tracing::warn!(%member, ?purpose, %cause, "gave up a link"),
    }
}

fn encode(message: &impl serde::Serialize) -> bytes::Bytes {
    crate::encode(message).into()
}
