//! openraft's log and state machine, on the ledger.
//!
//! The applied table is its own snapshot, so the disk needs only the entries that follow it. Those
//! before it stay in memory for a while, for followers that are a little behind.

use std::collections::VecDeque;
use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::sync::Arc;
use std::time::Instant;

use futures_util::{Stream, TryStreamExt};
use larder_engine::planted;
use openraft::storage::{EntryResponder, IOFlushed, RaftLogStorage, RaftStateMachine};
use openraft::type_config::alias::{EntryOf, LogIdOf, SnapshotMetaOf, StoredMembershipOf, VoteOf};
use openraft::{LogState, RaftLogReader, RaftSnapshotBuilder};
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use super::types::{TableSnapshot, Types};
use crate::cluster::Table;
use crate::cluster::shared::Shared;
use crate::cluster::state::{Applied, Entry, EntryId, State, Vote, batch_bytes_max};
use crate::encode;

#[derive(Clone)]
pub struct Storage {
    shared: Arc<Shared>,
    /// Entries that the table has applied, and that openraft has not yet purged. It is locked
    /// after the ledger.
    history: Arc<Mutex<VecDeque<Entry>>>,
}

impl Storage {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self {
            shared,
            history: Arc::default(),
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

    fn entries(&self, range: impl RangeBounds<u64>, bytes_max: usize) -> Vec<EntryOf<Types>> {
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
            .map(|entry| entry.clone().into_raft())
            .collect()
    }

    fn snapshot(&self) -> TableSnapshot {
        self.shared.ledger.state().applied.to_raft()
    }
}

impl RaftLogReader<Types> for Storage {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<EntryOf<Types>>> {
        Ok(self.entries(range, usize::MAX))
    }

    async fn limited_get_log_entries(
        &mut self,
        start: u64,
        end: u64,
    ) -> io::Result<Vec<EntryOf<Types>>> {
        Ok(self.entries(start..end, batch_bytes_max(&self.shared.founded().charter)))
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        Ok(self.shared.ledger.state().vote.map(Vote::to_raft))
    }
}

impl RaftLogStorage<Types> for Storage {
    type LogReader = Self;

    /// openraft asks only as it starts, when there is no history.
    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let state = self.shared.ledger.state();
        Ok(LogState {
            last_purged_log_id: Some(state.applied.through.to_raft()),
            last_log_id: Some(state.last_entry().to_raft()),
        })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<Types>) -> io::Result<()> {
        let (vote, began) = (Vote::of(vote), Instant::now());
        let (term, candidate, committed) = (vote.term, vote.candidate.0, vote.committed);
        self.promise(|state| state.vote = Some(vote));
        self.shared.save().await.map_err(io::Error::other)?;
        tracing::debug!(term, candidate, committed, "saved a vote");
        if let Some(raft) = self.shared.raft.get() {
            raft.hold_elections_after(began.elapsed());
        }
        let founded = self.shared.founded();
        if committed && vote.candidate == founded.me {
            tracing::info!(term, "became Raft leader");
        } else if committed {
            let table = self.shared.table();
            let address = table.address(vote.candidate);
            tracing::info!(term, leader = candidate, address, "the Raft leader changed");
        }
        self.shared.leadership.send_replace(Some(vote));
        Ok(())
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>> + Send,
        I::IntoIter: Send,
    {
        let mut through = 0;
        self.promise(|state| {
            state.log.extend(entries.into_iter().map(Entry::of));
            self.retire(state);
            through = state.last_entry().index;
        });
        if planted!(AcknowledgeEntriesUnsaved) {
            flushed.io_completed(Ok(()));
            return Ok(());
        }
        self.shared.ledger.save_then(move || {
            tracing::debug!(through, "saved entries");
            flushed.io_completed(Ok(()));
        });
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<Types>>) -> io::Result<()> {
        let through = last.map_or(0, |last| last.index);
        tracing::debug!(through, "dropped entries that were never committed");
        let mut state = self.shared.ledger.state();
        state.log.retain(|entry| entry.id.index <= through);
        Ok(())
    }

    async fn purge(&mut self, through: LogIdOf<Types>) -> io::Result<()> {
        let mut history = self.history.lock();
        history.retain(|entry| entry.id.index > through.index);
        Ok(())
    }
}

impl RaftStateMachine<Types> for Storage {
    type SnapshotData = Arc<Table>;
    type SnapshotBuilder = Self;

    async fn applied_state(
        &mut self,
    ) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        let meta = self.snapshot().meta;
        Ok((meta.last_log_id, meta.last_membership))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            let entry = Entry::of(entry);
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
            if let Some(responder) = responder {
                responder.send(version);
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMetaOf<Types>,
        table: Arc<Table>,
    ) -> io::Result<()> {
        let applied = Applied::of(meta, table.clone());
        let EntryId { term, index } = applied.through;
        self.promise(|state| {
            state.applied = applied;
            self.retire(state);
        });
        self.shared.save().await.map_err(io::Error::other)?;
        tracing::debug!(index, term, "installed a snapshot");
        self.shared.publish(table);
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<TableSnapshot>> {
        Ok(Some(self.snapshot()))
    }
}

impl RaftSnapshotBuilder<Types> for Storage {
    type SnapshotData = Arc<Table>;

    async fn build_snapshot(&mut self) -> io::Result<TableSnapshot> {
        Ok(self.snapshot())
    }
}
