//! openraft's calls, on a keeper's links.

use std::time::{Duration, Instant};

use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::VoteOf;
use openraft::{EmptyNode, RaftNetworkFactory, RaftNetworkV2};

use super::storage::Adapter;
use super::types::{RaftSnapshot, Types};
use crate::cluster::MemberId;
use crate::cluster::message::{RaftRequest, Response};
use crate::cluster::state::{Entry, EntryId, Snapshot, Vote};

/// A dead link ends a call sooner. This is for a peer that waits on its disk.
const CALL_TIME_MAX: Duration = Duration::from_secs(5);

pub struct Peer {
    group: Adapter,
    id: MemberId,
}

impl RaftNetworkFactory<Types> for Adapter {
    type Network = Peer;

    async fn new_client(&mut self, target: u16, _: &EmptyNode) -> Peer {
        Peer {
            group: self.clone(),
            id: MemberId(target),
        }
    }
}

impl Peer {
    async fn call(&self, request: RaftRequest) -> Response {
        (self.group.keeper.call(self.id, request, CALL_TIME_MAX)).await
    }

    async fn ask_for_vote(
        &self,
        request: VoteRequest<Types>,
        is_trial: bool,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        if is_trial {
            *self.group.elections.last_trial_at.lock() = Some(Instant::now());
        }
        let request = RaftRequest::Vote {
            vote: Vote::of(&request.vote),
            last: request.last_log_id.map(EntryId::of),
            is_trial,
            heir_of: request.leadership_transfer_from.as_ref().map(Vote::of),
        };
        match self.call(request).await {
            Response::Voted {
                vote,
                granted,
                last,
            } => {
                let last = last.map(EntryId::to_raft);
                Ok(VoteResponse::new(vote.to_raft(), last, granted))
            }
            _ => Err(unanswered().into()),
        }
    }
}

impl RaftNetworkV2<Types> for Peer {
    type SnapshotData = Snapshot;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        let (own_vote, previous) = (request.vote, request.prev_log_id);
        let last = request.last_log_id();
        let request = RaftRequest::Append {
            vote: Vote::of(&own_vote),
            previous: previous.map(EntryId::of),
            entries: request.entries.into_iter().map(Entry::of).collect(),
            committed: request.leader_commit.map(EntryId::of),
        };
        match (self.call(request).await, previous) {
            (Response::Accepted, _) => Ok(Ok(last)),
            (Response::Conflict, Some(log_id)) => {
                Ok(Err(AppendError::Conflict { log_id, hint: None }))
            }
            (Response::Vote(vote), _) if vote.to_raft() > own_vote => {
                Ok(Err(AppendError::HigherVote(vote.to_raft())))
            }
            _ => Err(unanswered().into()),
        }
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask_for_vote(request, false).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask_for_vote(request, true).await
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        let request = RaftRequest::PassLeadership {
            vote: Vote::of(request.from_leader()),
            heir: MemberId(*request.to_node_id()),
            last: request.last_log_id().copied().map(EntryId::of),
        };
        match self.call(request).await {
            Response::Accepted => Ok(Ok(())),
            _ => Err(unanswered().into()),
        }
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        snapshot: RaftSnapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let request = RaftRequest::Snapshot {
            vote: Vote::of(&vote),
            snapshot: snapshot.snapshot,
        };
        tokio::select! {
            biased;
            closed = cancel => Err(closed.into()),
            response = self.call(request) => match response {
                Response::Vote(vote) => Ok(SnapshotResponse::new(vote.to_raft())),
                _ => Err(unanswered().into()),
            }
        }
    }
}

fn unanswered() -> Unreachable<Types> {
    Unreachable::from_string("the peer did not answer")
}
