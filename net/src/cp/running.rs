//! A member's part in the group, once there is one: its start, and what it does again and again.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use larder_engine::Error;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::files::{Files, Recalled};
use super::replica::Replica;
use super::round::{Batch, BatchId};
use super::saver::FULL_DISK_RETRY_INTERVAL;
use super::{ObjectsError, Shared};
use crate::cluster::{Cluster, Command, EntryId, Group, Keeper, MemberId, ObjectGroup, Purging};
use crate::member::off_thread;

pub const TICK: Duration = Duration::from_millis(100);
/// A batch that the leader has is applied sooner, unless a disk is slow.
const RESEND_INTERVAL: Duration = Duration::from_millis(500);
/// After this many, a new link is the better bet.
const RESENDS_PER_LINK: u32 = 4;
const MARK_SAVING_INTERVAL: Duration = Duration::from_secs(1);
const GATHERING_ROUNDS_MAX: usize = 4;
const PURGING: Purging = Purging {
    entries_per_snapshot: None,
    entries_kept: if cfg!(madsim) { 4 } else { 512 },
};

pub struct Running {
    pub replica: Arc<Replica>,
    pub group: Group,
    /// On the leader, each member's batch for the next round.
    pub inbox: Mutex<BTreeMap<MemberId, Batch>>,
}

impl Shared {
    /// Waits until an object is used, here or on another member, and then takes part for good.
    pub(super) async fn take_part(self: &Arc<Self>) -> Result<(), ObjectsError> {
        self.recall().await?;
        let (me, record) = self.until_founded().await;
        let (files, recalled) = self.open_files().await?;
        // Each start makes a save, so no earlier life can have had this number.
        let life = recalled.standing.promises + 1;
        let replica = Arc::new(Replica::new(self.clone(), me, &record, recalled));
        self.start_saving(&replica, files);
        let mut saving = Box::pin(replica.saver.save());
        loop {
            match timeout(TICK, &mut saving).await {
                Ok(true) => break drop(saving),
                Ok(false) => return Ok(()),
                Err(_) => self.give_up_late_calls(),
            }
        }
        if let Some(cluster) = &self.cluster {
            cluster.save_object_promises().await?;
        }
        let running = Arc::new(Running {
            group: Group::start(me, replica.clone(), PURGING).await?,
            replica,
            inbox: Mutex::default(),
        });
        self.running.send_replace(Some(running.clone()));
        self.spawn(running.clone().keep_sending(life));
        self.spawn(running.clone().keep_leading());
        self.spawn(running.clone().keep_taking_snapshots());
        if let Some(cluster) = &self.cluster {
            self.spawn(running.clone().keep_links(cluster.clone()));
            self.spawn(running.clone().keep_shaping(cluster.clone()));
            self.spawn(running.clone().keep_saving_marks(cluster.clone()));
        }
        running.keep_watch().await
    }

    /// Reads the files, if there are any and that has not been done.
    pub(super) async fn recall(&self) -> Result<(), ObjectsError> {
        if self.opened.lock().is_none() && super::has_files(&self.disk)? {
            let (files, recalled) = self.open().await?;
            if let Some(cluster) = &self.cluster {
                cluster.recall_object_promises(recalled.standing.promises)?;
            }
            *self.opened.lock() = Some((files, recalled));
        }
        Ok(())
    }

    async fn until_founded(&self) -> (MemberId, ObjectGroup) {
        loop {
            let is_wanted = self.opened.lock().is_some() || self.outbox.lock().queued() > 0;
            let Some(cluster) = &self.cluster else {
                if is_wanted {
                    break;
                }
                self.outbox_changed.notified().await;
                continue;
            };
            let table = cluster.table();
            if table.objects.is_founded() {
                // The table is published a moment before the member's id.
                _ = cluster.charter().await;
                return (cluster.me(), table.objects.clone());
            } else if is_wanted && cluster.keep_objects_alone() {
                break;
            } else if is_wanted {
                if !cluster.propose(Command::FoundObjects).await {
                    sleep(TICK).await;
                }
                self.give_up_late_calls();
            } else {
                tokio::select! {
                    biased;
                    () = self.outbox_changed.notified() => {}
                    _ = cluster.table_after(table.version) => {}
                }
            }
        }
        (MemberId(0), ObjectGroup::of_lone_member())
    }

    async fn open_files(&self) -> Result<(Files, Recalled), Error> {
        if let Some(opened) = self.opened.lock().take() {
            return Ok(opened);
        }
        let mut has_warned = false;
        loop {
            match self.open().await {
                Err(error) if is_for_want_of_room(&error) => {
                    if !std::mem::replace(&mut has_warned, true) {
                        tracing::warn!(%error, "locks and counters must wait for room on the disk");
                    }
                    self.give_up_late_calls();
                    sleep(FULL_DISK_RETRY_INTERVAL).await;
                }
                opened => return opened,
            }
        }
    }

    async fn open(&self) -> Result<(Files, Recalled), Error> {
        let (disk, geometry) = (self.disk.clone(), self.geometry);
        off_thread(move || Files::open(&disk, geometry)).await
    }

    fn start_saving(self: &Arc<Self>, replica: &Arc<Replica>, files: Files) {
        let (shared, replica) = (self.clone(), replica.clone());
        tokio::spawn(self.tasks.track_future(async move {
            let count = |promises| {
                let clusters = shared.cluster.iter();
                clusters.for_each(|cluster| cluster.count_object_promises(promises));
            };
            if let Err(error) = replica.saver.keep_saving(files, &shared.stop, count).await {
                shared.fail(error.into());
            }
        }));
    }

    fn give_up_late_calls(&self) {
        let is_cut_off = (self.joined_cluster()).is_some_and(|it| it.contacts().is_cut_off());
        let replies = match is_cut_off {
            true => self.outbox.lock().abandon(),
            false => self.outbox.lock().expire(),
        };
        replies.give();
    }
}

impl Running {
    /// A member that does not lead drops it, and its sender tries again.
    pub fn take_batch(&self, batch: Batch) {
        if self.replica.own_term().is_some() {
            let mut inbox = self.inbox.lock();
            if (inbox.get(&batch.id.member)).is_none_or(|it| it.id < batch.id) {
                inbox.insert(batch.id.member, batch);
            }
            self.replica.round_wanted.notify_one();
        }
    }

    async fn keep_watch(&self) -> Result<(), ObjectsError> {
        let (replica, shared) = (&self.replica, &self.replica.shared);
        if replica.milestone().roster.is_quorum(|it| it == replica.me) {
            self.group.campaign().await;
        }
        loop {
            self.group.tend()?;
            if let Some(cluster) = shared.joined_cluster() {
                let (contacts, table) = (cluster.contacts(), cluster.table());
                let has_quorum = {
                    let state = replica.state();
                    let mut rosters = state
                        .pending_roster()
                        .into_iter()
                        .chain([&state.applied.roster]);
                    rosters.any(|roster| roster.is_quorum(|it| contacts.hears(it)))
                };
                replica.links.is_muted.store(!has_quorum, Relaxed);
                (replica.links).prune(|it| contacts.hears(it), |it| !table.has_forgotten(it));
                // A new group need not wait for a leader to fall silent.
                if replica.last_entry().index == 0 && cluster.is_leader(replica.me) {
                    self.group.campaign().await;
                }
            }
            shared.give_up_late_calls();
            shared.outbox_changed.notify_one();
            sleep(TICK).await;
        }
    }

    /// What peers have said of their saves is how an old directory is found out. The table may be
    /// quiet for months, and a crash must not make us forget it.
    async fn keep_saving_marks(self: Arc<Self>, cluster: Cluster) {
        let mut saved_through = [EntryId::default(); 2];
        loop {
            sleep(MARK_SAVING_INTERVAL).await;
            // Once more after the last entry, since the marks come later, with the heartbeats.
            let last = self.replica.last_entry();
            if saved_through[0] != last && cluster.save_object_promises().await.is_err() {
                return;
            }
            saved_through = [saved_through[1], last];
        }
    }

    async fn keep_taking_snapshots(self: Arc<Self>) {
        loop {
            self.replica.snapshot_wanted.notified().await;
            self.group.take_snapshot().await;
        }
    }

    async fn keep_sending(self: Arc<Self>, life: u64) {
        let (member, shared) = (self.replica.me, &self.replica.shared);
        for count in 0.. {
            // A call that was never sent can be refused for certain.
            while shared.outbox.lock().queued() == 0 || self.reachable_leader().is_none() {
                shared.outbox_changed.notified().await;
            }
            self.gather().await;
            let id = BatchId {
                member,
                life,
                count,
            };
            let batch = shared.outbox.lock().send(id);
            if let Some(batch) = batch {
                self.send_until_applied(batch).await;
            }
        }
    }

    /// Lets calls that have already arrived join the batch.
    async fn gather(&self) {
        let mut before = 0;
        for _ in 0..GATHERING_ROUNDS_MAX {
            let queued = self.replica.shared.outbox.lock().queued();
            if std::mem::replace(&mut before, queued) == queued {
                break;
            }
            tokio::task::yield_now().await;
        }
    }

    async fn send_until_applied(&self, batch: Batch) {
        let (links, shared) = (&self.replica.links, &self.replica.shared);
        let (mut sent, mut resends) = (None::<(_, Instant)>, 0);
        while shared.outbox.lock().is_sent(batch.id) {
            let leader = self.reachable_leader();
            sent.take_if(|(to, _)| Some(*to) != leader);
            if let Some(((leader, _), _)) = sent.take_if(|(_, at)| at.elapsed() >= RESEND_INTERVAL)
            {
                tracing::debug!(%leader, "sending calls again");
                resends += 1;
                if resends % RESENDS_PER_LINK == 0 {
                    links.hang_up(leader);
                    continue;
                }
            }
            if let Some((leader, term)) = leader.filter(|_| sent.is_none()) {
                sent = Some(((leader, term), Instant::now()));
                match leader == self.replica.me {
                    true => self.take_batch(batch.clone()),
                    false => links.send(leader, batch.clone()),
                }
            }
            shared.outbox_changed.notified().await;
        }
    }

    /// With its term.
    fn reachable_leader(&self) -> Option<(MemberId, u64)> {
        let (leader, term) = self.replica.leader()?;
        let is_reached = leader == self.replica.me || self.replica.links.reaches(leader);
        (is_reached && !self.replica.links.is_muted.load(Relaxed)).then_some((leader, term))
    }
}

fn is_for_want_of_room(error: &Error) -> bool {
    match error {
        Error::Io { source, .. } => source.kind() == ErrorKind::StorageFull,
        Error::Stopped(cause) => is_for_want_of_room(cause),
        other => matches!(other, Error::Full(_) | Error::Busy),
    }
}
