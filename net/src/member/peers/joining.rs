//! Opening a member's store and entering its cluster, in the order that loses nothing.

use std::sync::Arc;

use larder_engine::disk::Disk;
use larder_engine::{Durability, Error, Options, Store};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::Peers;
use crate::cluster::{Cluster, ClusterError, Loss};
use crate::cp::Objects;
use crate::forwarding::Calls;
use crate::member::state::State;
use crate::member::{Member, MemberError, MemberOptions, off_thread};

impl Member {
    /// Waits until the cluster is founded and has taken note of this start. A store that is gone,
    /// or too damaged to open, is replaced by an empty one, which the other members fill.
    pub async fn join(
        cluster: Cluster,
        disk: Arc<dyn Disk>,
        mut store_options: Options,
        options: MemberOptions,
    ) -> Result<Self, MemberError> {
        let charter = cluster.charter().await?;
        store_options.seed = Some(charter.seed);
        store_options.replicated = true;
        let (geometry, clock) = (store_options.geometry, options.clock.clone());
        let objects = Objects::new(disk.clone(), geometry, clock, Some(cluster.clone()));
        objects.recall().await?;
        let store = open_and_enter(&cluster, &disk, &store_options, &options).await?;
        note_durability(&cluster, store.durability()).await?;
        let state = State::alone(store, charter.partitions);
        let member = Self::assemble(state, Some(cluster.clone()), objects, options);
        member.take_part(cluster)?;
        Ok(member)
    }

    /// Waits until another member asks to join this lone one, and goes on as the first of a cluster.
    /// It serves all the while, which is safe since only a primary lets a copy count.
    pub(super) async fn grow(&self, cluster: &Cluster) -> Result<(), MemberError> {
        cluster.charter().await?;
        note_durability(cluster, self.durability()).await?;
        // Before anybody is let in, whose clients would have to wait for it.
        let prepare = |member: Self| move || member.0.state.lock().store.prepare_to_replicate();
        while off_thread(prepare(self.clone())).await {}
        cluster.enter(Loss::Nothing).await?;
        let mut table = cluster.table();
        while (table.partitions.iter()).any(|row| row.primary != Some(cluster.me())) {
            table = cluster.table_after(table.version).await;
        }
        let (member, cluster) = (self.clone(), cluster.clone());
        Ok(off_thread(move || member.take_part(cluster)).await?)
    }

    fn take_part(&self, cluster: Cluster) -> Result<(), Error> {
        let (me, table, contacts) = (cluster.me(), cluster.table(), cluster.contacts());
        let calls = Calls::new(table.members[&me].incarnation, table.partitions.len());
        let mut state = self.0.state.lock();
        state.share(me, table, contacts, &*self.0.options.clock)?;
        self.0.peers.get_or_init(|| Peers {
            cluster,
            me,
            calls: Mutex::new(calls),
            is_cut_off: false.into(),
            rerouted: Notify::new(),
            proposal_wanted: Notify::new(),
            finished: CancellationToken::new(),
        });
        Ok(())
    }
}

/// From here on, a relaxed store acknowledges writes that a power cut can take.
async fn note_durability(cluster: &Cluster, durability: Durability) -> Result<(), ClusterError> {
    let loss_if_cut_short = match durability {
        Durability::Sync => Loss::Nothing,
        Durability::Relaxed => Loss::LatestWrites,
    };
    if cluster.recorded_loss() != loss_if_cut_short {
        cluster.record_loss(loss_if_cut_short).await?;
    }
    Ok(())
}

async fn open_and_enter(
    cluster: &Cluster,
    disk: &Arc<dyn Disk>,
    store_options: &Options,
    options: &MemberOptions,
) -> Result<Store, MemberError> {
    let open = || {
        let (disk, store_options, now) =
            (disk.clone(), store_options.clone(), options.clock.wall());
        off_thread(move || Store::open(disk, store_options, now))
    };
    let opened = match cluster.has_entered_before() && larder_engine::is_vacant(disk)? {
        true => Err(Error::NoStore(disk.path().into())),
        false => open().await,
    };
    let cause = match opened {
        Ok(store) if Some(store.seed()) != store_options.seed => {
            return Err(MemberError::ForeignStore(disk.path().into()));
        }
        Ok(store) => {
            let loss = cluster.recorded_loss();
            if loss != Loss::Nothing {
                tracing::warn!("the last stop was not clean, so this copy may lack writes");
            }
            cluster.enter(loss).await?;
            return Ok(store);
        }
        Err(cause @ (Error::Damaged(_) | Error::NoStore(_) | Error::Io { action: "read", .. })) => {
            cause
        }
        Err(other) => return Err(other.into()),
    };

    // Nothing is erased until the table says that other copies stand in for it.
    let loss = match planted!(StayInSyncAfterLoss) {
        true => Loss::Nothing,
        false => Loss::Everything,
    };
    match cluster.enter(loss).await {
        Err(ClusterError::LastCopy { .. }) => return Err(MemberError::LastCopy(cause)),
        other => other?,
    }
    tracing::warn!(%cause, "starting with an empty store, which the other members will fill");
    let erased = disk.clone();
    off_thread(move || larder_engine::erase(&erased)).await?;
    Ok(open().await?)
}
