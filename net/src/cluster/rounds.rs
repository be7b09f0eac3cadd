//! What a founded member does again and again.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::entering::refuse_old_directory;
use super::planner::plan;
use super::proposal::{BRIEFLY, propose};
use super::shared::Shared;
use super::{ClusterError, Command};

const WATCH_INTERVAL: Duration = Duration::from_millis(100);
const PLAN_INTERVAL: Duration = Duration::from_millis(50);

/// Reports peers that come and go, and stops a member that must not go on.
pub async fn keep_watch(shared: Arc<Shared>) {
    let founded = shared.founded();
    let mut last = shared.contacts();
    loop {
        sleep(WATCH_INTERVAL).await;
        let contacts = shared.contacts();
        for peer in founded.peers() {
            let address = founded.charter.address(peer);
            match (last.hears(peer), contacts.hears(peer)) {
                (false, true) => tracing::info!(%peer, address, "a member is heard"),
                (true, false) => tracing::warn!(%peer, address, "a member is silent"),
                (false, false) | (true, true) => {}
            }
        }
        if shared.entered.get().is_some() {
            match shared.leader() {
                Some(leader) if contacts.hears(leader) && contacts.hears_majority() => {
                    shared.wait_for(None);
                }
                _ => shared.wait_for_leader(),
            }
        }
        if let Err(error) = check(&shared).await {
            return shared.fail(error);
        }
        last = contacts;
    }
}

async fn check(shared: &Shared) -> Result<(), ClusterError> {
    refuse_old_directory(shared).await?;
    shared.raft.get().map_or(Ok(()), |raft| raft.tend())
}

/// Runs the planner whenever this member is the Raft leader.
pub async fn keep_planning(shared: Arc<Shared>) {
    let mut leadership = shared.leadership.subscribe();
    loop {
        if shared.leader() != Some(shared.founded().me) {
            _ = leadership.changed().await;
            continue;
        }
        let table = shared.table();
        let edits = plan(&table, &shared.contacts());
        let partitions = edits.len();
        if partitions == 0 {
            _ = timeout(PLAN_INTERVAL, shared.table_after(table.version)).await;
        } else if propose(&shared, Command::Edit(edits), BRIEFLY).await {
            tracing::info!(partitions, "appointed primaries");
        }
    }
}
