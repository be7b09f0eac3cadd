//! The table's log and state machine, on the ledger and the control link.
//!
//! The applied table is its own snapshot, so the disk needs only the entries that follow it. Those
//! before it stay in memory for a while, for followers that are a little behind.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use larder_engine::planted;
use parking_lot::Mutex;
use tokio::time::timeout;
use xxhash_rust::xxh3::xxh3_64;

use super::Keeper;
use crate::cluster::MemberId;
use crate::cluster::message::{RaftRequest, Request, Response};
use crate::cluster::shared::Shared;
use crate::cluster::state::{Entry, EntryId, Milestone, Snapshot, State, Vote, batch_bytes_max};
use crate::encode;

pub struct TableKeeper {
    shared: Arc<Shared>,
    /// Entries that the table has applied, and that openraft has not yet purged. It is locked
    /// after the ledger.
    history: Mutex<VecDeque<Entry>>,
}

impl TableKeeper {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self {
            shared,
            history: Mutex::default(),
        }
    }

    /// Makes a change that a peer will be told of.
    fn promise(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.shared.ledger.state();
        change(&mut state);
        state.mark.promises += 1;
    }

    /// Moves the entries that the table has passed out of what is saved.
    fn retire(&self, state: &mut State) {
        let through = state.applied.through.index;
        let passed = state.log.partition_point(|it| it.id.index <= through);
        self.history.lock().extend(state.log.drain(..passed));
    }
}

impl Keeper for TableKeeper {
    fn vote(&self) -> Option<Vote> {
        self.shared.ledger.state().vote
    }

    fn save_vote(&self, vote: Vote) -> BoxFuture<'_, io::Result<()>> {
        Box::pin(async move {
            let (term, candidate, committed) = (vote.term, vote.candidate.0, vote.committed);
            self.promise(|state| state.vote = Some(vote));
            self.shared.save().await.map_err(io::Error::other)?;
            tracing::debug!(term, candidate, committed, "saved a vote");
            if committed && vote.candidate == self.shared.founded().me {
                tracing::info!(term, "became Raft leader");
            } else if committed {
                let table = self.shared.table();
                let address = table.address(vote.candidate);
                tracing::info!(term, leader = candidate, address, "the Raft leader changed");
            }
            self.shared.leadership.send_replace(Some(vote));
            Ok(())
        })
    }

    fn last_entry(&self) -> EntryId {
        self.shared.ledger.state().last_entry()
    }

    fn entries(&self, range: Range<u64>, for_sending: bool) -> Vec<Entry> {
        let bytes_max = match for_sending {
            true => batch_bytes_max(&self.shared.founded().charter),
            false => usize::MAX,
        };
        let state = self.shared.ledger.state();
        let history = self.history.lock();
        let mut bytes = 0;
        (history.iter().chain(&state.log))
            .filter(|entry| range.contains(&entry.id.index))
            .take_while(|entry| {
                let is_first = bytes == 0;
                bytes += encode(entry).len();
                is_first || bytes <= bytes_max
            })
            .cloned()
            .collect()
    }

    fn append(&self, entries: Vec<Entry>, saved: Box<dyn FnOnce() + Send>) {
        let mut through = 0;
        self.promise(|state| {
            state.log.extend(entries);
            self.retire(state);
            through = state.last_entry().index;
        });
        if planted!(AcknowledgeEntriesUnsaved) {
            return saved();
        }
        self.shared.ledger.save_then(move || {
            tracing::debug!(through, "saved entries");
            saved();
        });
    }

    fn truncate_after(&self, through: u64) {
        tracing::debug!(through, "dropped entries that were never committed");
        let mut state = self.shared.ledger.state();
        state.log.retain(|entry| entry.id.index <= through);
    }

    fn purge_through(&self, index: u64) {
        self.history.lock().retain(|entry| entry.id.index > index);
    }

    fn milestone(&self) -> Milestone {
        self.shared.ledger.state().applied.milestone()
    }

    /// The result is the version of the table that the entry made.
    fn apply(&self, entry: Entry) -> u64 {
        let table = {
            let mut state = self.shared.ledger.state();
            state.applied.apply(&entry);
            self.retire(&mut state);
            state.applied.table.clone()
        };
        let (index, term, version) = (entry.id.index, entry.id.term, table.version);
        tracing::debug!(
            index,
            term,
            // Whichever roster committed it, so many of these voters have saved it.
            quorum = table.roster.voters.len() / 2 + 1,
            hash = xxh3_64(&encode(&table)),
            "applied an entry"
        );
        self.shared.publish(table);
        version
    }

    fn snapshot(&self) -> Snapshot {
        Snapshot::Table(self.shared.ledger.state().applied.clone())
    }

    fn install(&self, snapshot: Snapshot) -> BoxFuture<'_, io::Result<()>> {
        let Snapshot::Table(applied) = snapshot else {
            unreachable!("the request was sound")
        };
        Box::pin(async move {
            let (EntryId { term, index }, table) = (applied.through, applied.table.clone());
            self.promise(|state| {
                state.applied = applied;
                self.retire(state);
            });
            self.shared.save().await.map_err(io::Error::other)?;
            tracing::debug!(index, term, "installed a snapshot");
            self.shared.publish(table);
            Ok(())
        })
    }

    fn call(
        &self,
        peer: MemberId,
        request: RaftRequest,
        limit: Duration,
    ) -> BoxFuture<'_, Response> {
        Box::pin(async move {
            // A leader without a majority must fall silent, or the few that it reaches would
            // refuse to vote for a member that has one.
            if !self.shared.contacts().hears_majority() {
                return Response::Declined;
            }
            let Some(line) = self.shared.line(peer) else {
                return Response::Declined;
            };
            let calling = timeout(limit, line.call(Request::Raft(request)));
            calling.await.unwrap_or(Response::Declined)
        })
    }
}
