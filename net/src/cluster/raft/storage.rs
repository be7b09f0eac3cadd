//! openraft's log and state machine, on a keeper.

use std::fmt::Debug;
use std::io;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;
use std::time::Instant;

use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, IOFlushed, RaftLogStorage, RaftStateMachine};
use openraft::type_config::alias::{EntryOf, LogIdOf, SnapshotMetaOf, StoredMembershipOf, VoteOf};
use openraft::{LogState, RaftLogReader, RaftSnapshotBuilder};

use super::Keeper;
use super::group::Elections;
use super::types::{RaftSnapshot, Types};
use crate::cluster::state::{Entry, Snapshot, Vote};

#[derive(Clone)]
pub struct Adapter {
    pub(super) keeper: Arc<dyn Keeper>,
    pub(super) elections: Arc<Elections>,
}

impl RaftLogReader<Types> for Adapter {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<EntryOf<Types>>> {
        let start = match range.start_bound() {
            Bound::Included(&first) => first,
            Bound::Excluded(&before) => before + 1,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last + 1,
            Bound::Excluded(&end) => end,
            Bound::Unbounded => u64::MAX,
        };
        let entries = self.keeper.entries(start..end, false);
        Ok(entries.into_iter().map(Entry::into_raft).collect())
    }

    async fn limited_get_log_entries(
        &mut self,
        start: u64,
        end: u64,
    ) -> io::Result<Vec<EntryOf<Types>>> {
        let entries = self.keeper.entries(start..end, true);
        Ok(entries.into_iter().map(Entry::into_raft).collect())
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        Ok(self.keeper.vote().map(Vote::to_raft))
    }
}

impl RaftLogStorage<Types> for Adapter {
    type LogReader = Self;

    /// openraft asks only as it starts.
    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        Ok(LogState {
            last_purged_log_id: Some(self.keeper.milestone().through.to_raft()),
            last_log_id: Some(self.keeper.last_entry().to_raft()),
        })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<Types>) -> io::Result<()> {
        let began = Instant::now();
        self.keeper.save_vote(Vote::of(vote)).await?;
        self.elections.hold_after(began.elapsed());
        Ok(())
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>> + Send,
        I::IntoIter: Send,
    {
        let entries = entries.into_iter().map(Entry::of).collect();
        (self.keeper).append(entries, Box::new(|| flushed.io_completed(Ok(()))));
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<Types>>) -> io::Result<()> {
        self.keeper.truncate_after(last.map_or(0, |it| it.index));
        Ok(())
    }

    async fn purge(&mut self, through: LogIdOf<Types>) -> io::Result<()> {
        self.keeper.purge_through(through.index);
        Ok(())
    }
}

impl RaftStateMachine<Types> for Adapter {
    type SnapshotData = Snapshot;
    type SnapshotBuilder = Self;

    async fn applied_state(
        &mut self,
    ) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        let meta = self.keeper.milestone().to_raft();
        Ok((meta.last_log_id, meta.last_membership))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            let result = self.keeper.apply(Entry::of(entry));
            if let Some(responder) = responder {
                responder.send(result);
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(
        &mut self,
        _: &SnapshotMetaOf<Types>,
        snapshot: Snapshot,
    ) -> io::Result<()> {
        self.keeper.install(snapshot).await
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<RaftSnapshot>> {
        Ok(Some(self.keeper.snapshot().into_raft()))
    }
}

impl RaftSnapshotBuilder<Types> for Adapter {
    type SnapshotData = Snapshot;

    async fn build_snapshot(&mut self) -> io::Result<RaftSnapshot> {
        Ok(self.keeper.take_snapshot().into_raft())
    }
}
