//! What a Raft group needs of its owner: a log, a state machine, and a way to the peers.

use std::io;
use std::ops::Range;
use std::time::Duration;

use futures_util::future::BoxFuture;

use crate::cluster::MemberId;
use crate::cluster::message::{RaftRequest, Response};
use crate::cluster::state::{Entry, EntryId, Milestone, Snapshot, Vote};

pub trait Keeper: Send + Sync {
    /// The last one saved.
    fn vote(&self) -> Option<Vote>;

    /// Ends once the vote is on disk.
    fn save_vote(&self, vote: Vote) -> BoxFuture<'_, io::Result<()>>;

    fn last_entry(&self) -> EntryId;

    /// With `for_sending` it may stop short, though not before the first.
    fn entries(&self, range: Range<u64>, for_sending: bool) -> Vec<Entry>;

    /// The entries can be read at once. `saved` is called when they are on disk, if ever.
    fn append(&self, entries: Vec<Entry>, saved: Box<dyn FnOnce() + Send>);

    fn truncate_after(&self, index: u64);

    /// Nobody will ask for these again.
    fn purge_through(&self, index: u64);

    /// How far the state machine has come. At a start, the log begins there.
    fn milestone(&self) -> Milestone;

    /// The result goes to whoever wrote the entry.
    fn apply(&self, entry: Entry) -> u64;

    /// It covers every purged entry.
    fn snapshot(&self) -> Snapshot;

    fn take_snapshot(&self) -> Snapshot {
        self.snapshot()
    }

    /// Ends once the snapshot is on disk.
    fn install(&self, snapshot: Snapshot) -> BoxFuture<'_, io::Result<()>>;

    /// Declined, too, if the peer is out of reach.
    fn call(
        &self,
        peer: MemberId,
        request: RaftRequest,
        limit: Duration,
    ) -> BoxFuture<'_, Response>;
}
