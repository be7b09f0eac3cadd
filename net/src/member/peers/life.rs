//! A member's run in a cluster, from its first task to handing over at a stop.

use std::pin::pin;
use std::time::Duration;

use tokio::time::timeout;

use crate::cluster::{Cluster, Loss};
use crate::member::{Member, MemberError};

/// Under the 30 s that service managers commonly allow, with the rest of a stop.
const HAND_OVER_MAX: Duration = Duration::from_secs(20);

impl Member {
    pub(in crate::member) async fn run_in(
        &self,
        cluster: &Cluster,
        stop: impl Future<Output = ()>,
    ) -> Result<(), MemberError> {
        let mut ended = Ok(());
        let life = async {
            tokio::select! {
                biased;
                error = cluster.failed() => ended = Err(error.into()),
                stopped = self.serve_until(cluster, stop) => ended = stopped,
            }
        };
        let mut stopped = self.run_store(life).await.and(ended);
        if stopped.is_ok() && self.0.peers.get().is_some() {
            stopped = cluster.record_loss(Loss::Nothing).await.map_err(Into::into);
        }
        cluster.stop().await;
        stopped
    }

    async fn serve_until(
        &self,
        cluster: &Cluster,
        stop: impl Future<Output = ()>,
    ) -> Result<(), MemberError> {
        let mut stop = pin!(stop);
        if self.0.peers.get().is_none() {
            tokio::select! {
                biased;
                () = &mut stop => {
                    self.objects().step_down().await;
                    return Ok(());
                }
                grown = self.grow(cluster) => grown?,
            }
        }
        self.start_peer_tasks();
        stop.await;
        let handing_over = timeout(HAND_OVER_MAX, self.hand_over());
        match self.0.hurried.run_until_cancelled(handing_over).await {
            Some(Ok(())) => {}
            Some(Err(_)) => {
                tracing::warn!("stopping before other members have taken over; they may pause");
            }
            None => tracing::warn!("stopping without waiting to hand over; others may pause"),
        }
        Ok(())
    }

    /// Cuts short the hand-over with which a stop begins.
    pub fn hurry(&self) {
        self.0.hurried.cancel();
    }

    /// Serves on until no partition would miss this member.
    async fn hand_over(&self) {
        let peers = self.peers();
        peers.cluster.begin_stop();
        loop {
            peers.rerouted.notified().await;
            if peers.is_cut_off() || !self.with_replication(|it| it.is_needed()) {
                break;
            }
        }
        peers.cluster.step_down().await;
        self.objects().step_down().await;
        tracing::debug!("handed over before a stop");
    }
}
