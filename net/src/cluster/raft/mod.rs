//! Raft. Nothing outside this module names openraft.
//!
//! A [`Group`] runs on whatever a [`Keeper`] gives it. [`Raft`] is the group that holds the table,
//! and `crate::cp` has the other.

mod group;
mod keeper;
mod network;
mod runtime;
mod storage;
mod table_keeper;
mod types;

use std::sync::Arc;

use larder_engine::planted;
use tokio::sync::{Semaphore, oneshot};

pub use self::group::{ELECTION_TIME_MAX, Group, Purging};
pub use self::keeper::Keeper;
use self::table_keeper::TableKeeper;
use super::message::{RaftRequest, Response};
use super::shared::Shared;
use super::state::{Payload, Vote, batch_bytes_max, log_bytes_max};
use super::{ClusterError, Command, MemberId, Roster, rounds};
use crate::encode;

/// The most that an entry adds to its command.
const ENTRY_HEADER_BYTES: usize = 21;
const PURGING: Purging = Purging {
    entries_per_snapshot: Some(8),
    entries_kept: 8,
};

pub struct Raft {
    group: Group,
    /// Bytes that this leader may yet have waiting for a commit.
    room: Arc<Semaphore>,
}

impl Raft {
    pub async fn start(shared: &Arc<Shared>) -> Result<Self, ClusterError> {
        let founded = shared.founded();
        let vote = {
            let mut state = shared.ledger.state();
            if planted!(ForgetVote) {
                // Not the term of its log, which openraft would notice.
                state.vote = Some(Vote {
                    term: state.last_entry().term,
                    candidate: founded.me,
                    committed: false,
                });
            }
            state.vote
        };
        if let Some(vote) = vote {
            let (term, candidate, committed) = (vote.term, vote.candidate.0, vote.committed);
            tracing::debug!(term, candidate, committed, "recalled a vote");
        }
        // Its own leadership ended with its last life.
        let vote = vote.filter(|vote| vote.candidate != founded.me);
        shared.leadership.send_replace(vote);
        let keeper = Arc::new(TableKeeper::new(shared.clone()));
        let group = Group::start(founded.me, keeper, PURGING).await?;
        let (stop, stopping) = (shared.stop.clone(), group.clone());
        tokio::spawn(shared.tasks.track_future(async move {
            stop.cancelled().await;
            stopping.stop().await;
        }));
        shared.spawn(rounds::keep_planning(shared.clone()));
        shared.spawn(rounds::keep_shaping(shared.clone()));
        Ok(Self {
            group,
            room: Arc::new(Semaphore::new(batch_bytes_max(&founded.charter))),
        })
    }

    /// The version of the table that the command made, if this member leads and commits it.
    /// openraft puts concurrent commands into one append.
    pub async fn write(&self, shared: &Shared, command: Command) -> Option<u64> {
        let bytes = u32::try_from(encode(&command).len() + ENTRY_HEADER_BYTES).ok()?;
        let room = self.room.clone().try_acquire_many_owned(bytes).ok();
        let unapplied_bytes = encode(&shared.ledger.state().log).len();
        if room.is_none() || unapplied_bytes > batch_bytes_max(&shared.founded().charter) {
            tracing::debug!(bytes, "no room in the Raft log for a proposal");
            return None;
        }
        // The entry takes up room whether or not the caller goes on waiting.
        let (group, (done, version)) = (self.group.clone(), oneshot::channel());
        shared.spawn(async move {
            let written = group.write(Payload::Command(command)).await;
            drop(room);
            _ = done.send(written);
        });
        version.await.ok()?
    }

    /// Does nothing unless this member leads, and `from` is still the latest roster.
    pub async fn change_roster(&self, shared: &Shared, from: &Roster, to: Roster) {
        let applied = shared.ledger.state().applied.clone();
        if applied.table.roster == *from {
            self.group.change_roster(applied.roster_entry, &to).await;
        }
    }

    /// If the heir fails to take over, an ordinary election follows.
    pub async fn pass_leadership(&self, shared: &Shared, heir: MemberId) {
        let mut leadership = shared.leadership.subscribe();
        self.group.pass_leadership(heir).await;
        _ = tokio::time::timeout(ELECTION_TIME_MAX, leadership.changed()).await;
    }

    pub async fn respond(&self, shared: &Shared, request: RaftRequest) -> Response {
        if !request.is_sound(&shared.founded().charter) || !has_room(shared, &request) {
            tracing::debug!("declined a Raft request");
            return Response::Declined;
        }
        let last = shared.ledger.state().last_entry();
        self.group.respond(request, last).await
    }

    /// Called often. An error means that Raft has stopped by itself.
    pub fn tend(&self) -> Result<(), ClusterError> {
        self.group.tend()
    }
}

/// Whether the `cluster` file could hold the log after an append. If not, heartbeats still bring
/// the commits that make room.
fn has_room(shared: &Shared, request: &RaftRequest) -> bool {
    let RaftRequest::Append { entries, .. } = request else {
        return true;
    };
    entries.first().is_none_or(|first| {
        let state = shared.ledger.state();
        let kept = state.log.iter().filter(|it| it.id.index < first.id.index);
        let bytes: usize = kept.chain(entries).map(|it| encode(it).len()).sum();
        bytes <= log_bytes_max(&shared.founded().charter)
    })
}
