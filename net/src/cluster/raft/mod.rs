//! The Raft group that holds the table. Nothing outside this module names openraft.

mod network;
mod runtime;
mod storage;
mod types;

use std::sync::Arc;
use std::time::{Duration, Instant};

use larder_engine::planted;
use openraft::raft::{AppendEntriesRequest, AppendError, TransferLeaderRequest, VoteRequest};
use openraft::rt::WatchReceiver;
use openraft::{Config, EntryPayload, Precondition, SnapshotPolicy};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};

use self::network::Network;
use self::storage::Storage;
use self::types::Types;
use super::contacts::HEARTBEAT_INTERVAL;
use super::message::{RaftRequest, Response};
use super::shared::Shared;
use super::state::{Entry, EntryId, Vote, batch_bytes_max, log_bytes_max};
use super::{ClusterError, Command, MemberId, Roster, rounds};
use crate::encode;

/// A follower stays loyal for the longer of these after a heartbeat, and campaigns a random time
/// between the two after that: 600 to 800 ms in all. A split vote costs one more random time.
const ELECTION_MILLIS_MIN: u64 = 200;
const ELECTION_MILLIS_MAX: u64 = 400;
/// Pre-votes sent within this of each other may have crossed.
const CROSSING: Duration = Duration::from_millis(50);
/// The most that an entry adds to its command.
const ENTRY_HEADER_BYTES: usize = 21;

pub struct Raft {
    group: openraft::Raft<Types, Storage>,
    /// Bytes that this leader may yet have waiting for a commit.
    room: Arc<Semaphore>,
    elections_held_until: Mutex<Option<Instant>>,
    last_trial_at: Mutex<Option<Instant>>,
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
        let (network, storage) = (Network(shared.clone()), Storage::new(shared.clone()));
        let group = openraft::Raft::new(founded.me.0, config(), network, storage.clone(), storage);
        let group = group.await.map_err(stopped)?;
        let (stop, stopping) = (shared.stop.clone(), group.clone());
        tokio::spawn(shared.tasks.track_future(async move {
            stop.cancelled().await;
            _ = stopping.shutdown().await;
        }));
        shared.spawn(rounds::keep_planning(shared.clone()));
        shared.spawn(rounds::keep_shaping(shared.clone()));
        Ok(Self {
            group,
            room: Arc::new(Semaphore::new(batch_bytes_max(&founded.charter))),
            elections_held_until: Mutex::default(),
            last_trial_at: Mutex::default(),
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
            let written = group.client_write(command).await;
            drop(room);
            _ = done.send(written.ok().map(|response| response.data));
        });
        version.await.ok()?
    }

    /// Does nothing unless this member leads, and `from` is still the latest roster.
    pub async fn change_roster(&self, shared: &Shared, from: &Roster, to: Roster) {
        let applied = shared.ledger.state().applied.clone();
        if applied.table.roster != *from {
            return;
        }
        let unchanged = Precondition::LastMembershipLogId {
            last_membership_log_id: Some(applied.roster_entry.to_raft()),
        };
        let changing =
            (self.group).append_membership(to.to_raft(), EntryPayload::Blank, [unchanged]);
        if let Err(error) = changing.await {
            tracing::debug!(%error, "could not change the roster");
        }
    }

    /// If the heir fails to take over, an ordinary election follows.
    pub async fn pass_leadership(&self, shared: &Shared, heir: MemberId) {
        let mut leadership = shared.leadership.subscribe();
        _ = self.group.trigger().transfer_leader(heir.0).await;
        let election = Duration::from_millis(ELECTION_MILLIS_MAX);
        _ = tokio::time::timeout(election, leadership.changed()).await;
    }

    pub async fn respond(&self, shared: &Shared, request: RaftRequest) -> Response {
        if !request.is_sound(&shared.founded().charter) || !has_room(shared, &request) {
            tracing::debug!("declined a Raft request");
            return Response::Declined;
        }
        if self.outranks(shared, &request) {
            tracing::debug!("declined a pre-vote that crossed its own");
            return Response::Declined;
        }
        self.handle(request).await.unwrap_or(Response::Declined)
    }

    /// Called often. An error means that Raft has stopped by itself.
    pub fn tend(&self) -> Result<(), ClusterError> {
        let mut held_until = self.elections_held_until.lock();
        if held_until.take_if(|it| *it <= Instant::now()).is_some() {
            self.group.runtime_config().elect(true);
        }
        let running = self.group.metrics().borrow_watched().running_state.clone();
        running.map_err(stopped)
    }

    /// An election takes several saves, one after another. On slow disks each round would be cut
    /// short by the next, so a member that has saved a vote waits in proportion.
    fn hold_elections_after(&self, saving: Duration) {
        let election = 4 * saving.min(Duration::from_secs(1));
        if election > Duration::from_millis(ELECTION_MILLIS_MIN) {
            tracing::debug!(?election, "allowing for a slow disk in an election");
            let mut held_until = self.elections_held_until.lock();
            *held_until = Some(Instant::now() + election.mul_f64(1.0 + rand::random::<f64>()));
            self.group.runtime_config().elect(false);
        }
    }

    /// Two members that grant each other's pre-votes split the vote. If their logs are equal the
    /// lower id goes ahead; otherwise Raft itself refuses one of them.
    fn outranks(&self, shared: &Shared, request: &RaftRequest) -> bool {
        let &RaftRequest::Vote {
            vote,
            last,
            is_trial: true,
            ..
        } = request
        else {
            return false;
        };
        let has_crossed = (self.last_trial_at.lock()).is_some_and(|at| at.elapsed() < CROSSING);
        has_crossed
            && shared.founded().me < vote.candidate
            && last == Some(shared.ledger.state().last_entry())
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
                    true => self.group.pre_vote(request).await.ok()?,
                    false => self.group.vote(request).await.ok()?,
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
                match self.group.append_entries(request).await.ok()? {
                    Ok(_) => Response::Accepted,
                    Err(AppendError::Conflict { .. }) => Response::Conflict,
                    Err(AppendError::HigherVote(vote)) => Response::Vote(Vote::of(&vote)),
                }
            }
            RaftRequest::PassLeadership { vote, heir, last } => {
                let last = last.map(EntryId::to_raft);
                let request = TransferLeaderRequest::new(vote.to_raft(), heir.0, last);
                self.group
                    .handle_transfer_leader(request)
                    .await
                    .ok()?
                    .ok()?;
                Response::Accepted
            }
            RaftRequest::Snapshot { vote, applied } => {
                let installing =
                    (self.group).install_full_snapshot(vote.to_raft(), applied.to_raft());
                Response::Vote(Vote::of(&installing.await.ok()?.vote))
            }
        })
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

fn config() -> Arc<Config> {
    let config = Config {
        heartbeat_interval: HEARTBEAT_INTERVAL.as_millis() as u64,
        election_timeout_min: ELECTION_MILLIS_MIN,
        election_timeout_max: ELECTION_MILLIS_MAX,
        enable_pre_vote: Some(!planted!(NoPreVote)),
        // It would campaign without a pre-vote, and unseat its successor.
        enable_leader_restore: Some(false),
        snapshot_policy: SnapshotPolicy::LogsSinceLast(8),
        max_in_snapshot_log_to_keep: 8,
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
