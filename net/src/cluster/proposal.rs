//! Getting a command to the Raft leader.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::Command;
use super::message::{Request, Response};
use super::shared::Shared;

/// For a caller that has other things to do, and will try again.
pub const BRIEFLY: Duration = Duration::from_millis(300);
/// Long enough for slow disks.
pub const PATIENTLY: Duration = Duration::from_secs(5);
/// Keeps a caller that tries again at once from spinning.
const REFUSAL_PAUSE: Duration = Duration::from_millis(25);

/// Whether the command is committed and in this member's table. If not, it may yet be.
pub async fn propose(shared: &Arc<Shared>, command: Command, limit: Duration) -> bool {
    let proposing = async {
        match commit(shared, command, true).await {
            Some(version) => {
                shared.table_after(version.saturating_sub(1)).await;
                true
            }
            None => false,
        }
    };
    timeout(limit, proposing).await.unwrap_or(false)
}

/// The version of the table that the command made, if it is known to be committed.
pub async fn commit(shared: &Arc<Shared>, command: Command, may_relay: bool) -> Option<u64> {
    let mut leadership = shared.leadership.subscribe();
    let trying = async {
        let version = send(shared, command, may_relay).await;
        if version.is_none() {
            sleep(REFUSAL_PAUSE).await;
        }
        version
    };
    tokio::select! {
        biased;
        version = timeout(PATIENTLY, trying) => version.ok().flatten(),
        _ = leadership.changed() => None,
    }
}

async fn send(shared: &Arc<Shared>, command: Command, may_relay: bool) -> Option<u64> {
    let founded = shared.founded.get()?;
    let (leader, contacts) = (shared.leader(), shared.contacts());
    let peer = match leader.filter(|&leader| contacts.hears(leader)) {
        Some(leader) if leader == founded.me => {
            return shared.raft.get()?.write(shared, command).await;
        }
        // That one leads, or knows the leader of a later term, so this cannot go round.
        Some(leader) => leader,
        None if may_relay => contacts.relay()?,
        None => return None,
    };
    let request = Request::Propose(command);
    match shared.line(peer)?.call(request).await {
        Response::Committed { table_version } => Some(table_version),
        _ => None,
    }
}
