//! One member's part in a Raft group, whatever the group holds.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use larder_engine::planted;
use openraft::raft::{AppendEntriesRequest, AppendError, TransferLeaderRequest, VoteRequest};
use openraft::rt::WatchReceiver;
use openraft::{Config, EntryPayload, Precondition, SnapshotPolicy};
use parking_lot::Mutex;

use super::Keeper;
use super::storage::Adapter;
use super::types::Types;
use crate::cluster::contacts::HEARTBEAT_INTERVAL;
use crate::cluster::message::{RaftRequest, Response};
use crate::cluster::state::{Entry, EntryId, Payload, Vote};
use crate::cluster::{ClusterError, MemberId, Roster};

/// A follower stays loyal for the longer of these after a heartbeat, and campaigns a random time
/// between the two after that: 600 to 800 ms in all. A split vote costs one more random time.
const ELECTION_MILLIS_MIN: u64 = 200;
pub const ELECTION_TIME_MAX: Duration = Duration::from_millis(400);
/// Pre-votes sent within this of each other may have crossed.
const CROSSING: Duration = Duration::from_millis(50);

/// Clones share it. It does not keep its keeper alive, so a keeper may hold it.
#[derive(Clone)]
pub struct Group {
    me: MemberId,
    raft: openraft::Raft<Types, Adapter>,
    elections: Arc<Elections>,
}

/// When a group shortens its log.
pub struct Purging {
    /// None leaves snapshots to [`Group::take_snapshot`].
    pub entries_per_snapshot: Option<u64>,
    /// Behind a snapshot, for followers that lag.
    pub entries_kept: u64,
}

#[derive(Default)]
pub(super) struct Elections {
    /// Switches campaigning on and off.
    switch: OnceLock<Box<dyn Fn(bool) + Send + Sync>>,
    held_until: Mutex<Option<Instant>>,
    pub last_trial_at: Mutex<Option<Instant>>,
}

impl Group {
    pub async fn start(
        me: MemberId,
        keeper: Arc<dyn Keeper>,
        purging: Purging,
    ) -> Result<Self, ClusterError> {
        let elections = Arc::<Elections>::default();
        let it = Adapter {
            keeper,
            elections: elections.clone(),
        };
        let raft = openraft::Raft::new(me.0, config(purging), it.clone(), it.clone(), it);
        let raft = raft.await.map_err(stopped)?;
        let switched = raft.clone();
        let switch = move |is_on| switched.runtime_config().elect(is_on);
        _ = elections.switch.set(Box::new(switch));
        Ok(Self {
            me,
            raft,
            elections,
        })
    }

    /// What applying it gave, if this member leads and commits it.
    pub async fn write(&self, payload: Payload) -> Option<u64> {
        Some(self.raft.client_write(payload).await.ok()?.data)
    }

    /// Does nothing unless this member leads, and the latest roster is still that of `since`.
    pub async fn change_roster(&self, since: EntryId, to: &Roster) {
        let unchanged = Precondition::LastMembershipLogId {
            last_membership_log_id: Some(since.to_raft()),
        };
        let changing =
            (self.raft).append_membership(to.to_raft(), EntryPayload::Blank, [unchanged]);
        if let Err(error) = changing.await {
            tracing::debug!(%error, "could not change the roster");
        }
    }

    /// If the heir fails to take over, an ordinary election follows.
    pub async fn pass_leadership(&self, heir: MemberId) {
        _ = self.raft.trigger().transfer_leader(heir.0).await;
    }

    /// Without waiting for a leader to fall silent. It begins with a pre-vote.
    pub async fn campaign(&self) {
        _ = self.raft.trigger().elect(true).await;
    }

    pub async fn take_snapshot(&self) {
        _ = self.raft.trigger().snapshot().await;
    }

    /// The request must be sound. `last` is the end of this member's log.
    pub async fn respond(&self, request: RaftRequest, last: EntryId) -> Response {
        if self.outranks(&request, last) {
            tracing::debug!("declined a pre-vote that crossed its own");
            return Response::Declined;
        }
        self.handle(request).await.unwrap_or(Response::Declined)
    }

    /// Called often. An error means that Raft has stopped by itself.
    pub fn tend(&self) -> Result<(), ClusterError> {
        let mut held_until = self.elections.held_until.lock();
        if held_until.take_if(|it| *it <= Instant::now()).is_some() {
            self.raft.runtime_config().elect(true);
        }
        let running = self.raft.metrics().borrow_watched().running_state.clone();
        running.map_err(stopped)
    }

    pub async fn stop(&self) {
        _ = self.raft.shutdown().await;
    }

    /// Two members that grant each other's pre-votes split the vote. If their logs are equal the
    /// lower id goes ahead; otherwise Raft itself refuses one of them.
    fn outranks(&self, request: &RaftRequest, own_last: EntryId) -> bool {
        let &RaftRequest::Vote {
            vote,
            last,
            is_trial: true,
            ..
        } = request
        else {
            return false;
        };
        let last_trial_at = *self.elections.last_trial_at.lock();
        last_trial_at.is_some_and(|at| at.elapsed() < CROSSING)
            && self.me < vote.candidate
            && last == Some(own_last)
    }

    async fn handle(&self, request: RaftRequest) -> Option<Response> {
        Some(match request {
            RaftRequest::Vote {
                vote,
                last,
                is_trial,
                heir_of,
            } => {
                let mut request = VoteRequest::new(vote.to_raft(), last.map(EntryId::to_raft));
                request.leadership_transfer_from = heir_of.map(Vote::to_raft);
                let response = match is_trial {
                    true => self.raft.pre_vote(request).await.ok()?,
                    false => self.raft.vote(request).await.ok()?,
                };
                Response::Voted {
                    vote: Vote::of(&response.vote),
                    granted: response.vote_granted,
                    last: response.last_log_id.map(EntryId::of),
                }
            }
            RaftRequest::Append {
                vote,
                previous,
                entries,
                committed,
            } => {
                let request = AppendEntriesRequest {
                    vote: vote.to_raft(),
                    prev_log_id: previous.map(EntryId::to_raft),
                    entries: entries.into_iter().map(Entry::into_raft).collect(),
                    leader_commit: committed.map(EntryId::to_raft),
                };
                match self.raft.append_entries(request).await.ok()? {
                    Ok(_) => Response::Accepted,
                    Err(AppendError::Conflict { .. }) => Response::Conflict,
                    Err(AppendError::HigherVote(vote)) => Response::Vote(Vote::of(&vote)),
                }
            }
            RaftRequest::PassLeadership { vote, heir, last } => {
                let last = last.map(EntryId::to_raft);
                let request = TransferLeaderRequest::new(vote.to_raft(), heir.0, last);
                self.raft.handle_transfer_leader(request).await.ok()?.ok()?;
                Response::Accepted
            }
            RaftRequest::Snapshot { vote, snapshot } => {
                let installing =
                    (self.raft).install_full_snapshot(vote.to_raft(), snapshot.into_raft());
                Response::Vote(Vote::of(&installing.await.ok()?.vote))
            }
        })
    }
}

impl Elections {
    /// An election takes several saves, one after another. On slow disks each round would be cut
    /// short by the next, so a member that has saved a vote waits in proportion.
    pub fn hold_after(&self, saving: Duration) {
        let election = 4 * saving.min(Duration::from_secs(1));
        if election > Duration::from_millis(ELECTION_MILLIS_MIN)
            && let Some(switch) = self.switch.get()
        {
            tracing::debug!(?election, "allowing for a slow disk in an election");
            let mut held_until = self.held_until.lock();
            *held_until = Some(Instant::now() + election.mul_f64(1.0 + rand::random::<f64>()));
            switch(false);
        }
    }
}

fn config(purging: Purging) -> Arc<Config> {
    let config = Config {
        heartbeat_interval: HEARTBEAT_INTERVAL.as_millis() as u64,
        election_timeout_min: ELECTION_MILLIS_MIN,
        election_timeout_max: ELECTION_TIME_MAX.as_millis() as u64,
        enable_pre_vote: Some(!planted!(NoPreVote)),
        // It would campaign without a pre-vote, and unseat its successor.
        enable_leader_restore: Some(false),
        snapshot_policy: (purging.entries_per_snapshot)
            .map_or(SnapshotPolicy::Never, SnapshotPolicy::LogsSinceLast),
        max_in_snapshot_log_to_keep: purging.entries_kept,
        install_snapshot_timeout: 5000,
        backoff: Some("20ms 40ms ...100ms".into()),
        api_channel_size: Some(256),
        ..Config::default()
    };
    Arc::new(config.validate().expect("the settings are constants"))
}

fn stopped(error: impl ToString) -> ClusterError {
    ClusterError::Raft(error.to_string())
}
