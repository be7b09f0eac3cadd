//! Bugs that a simulation can switch on, to prove that its checker finds them.
//! No other build has this module.

use std::cell::Cell;

/// A rule that the engine can be made to break.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bug {
    /// A write counts as safe once it is in memory.
    ReplyBeforeSync,
    /// A member does not hold its replies.
    ReplyWithoutWaiting,
    /// The directory is never synced.
    SkipDirectorySync,
    /// A failed sync is tried again, and believed.
    RetryFailedSync,
    /// A start believes pages that a failed sync left in the cache.
    TrustCacheAtStart,
    /// No tombstone is kept for a record that compaction is about to reach.
    DropTombstoneEarly,
    /// Records are read without their checksums.
    SkipChecksum,
    /// A segment is freed before the writes that made its records dead are synced.
    RecycleBeforeSync,
    /// A start goes on in a segment that may hold trimmed records.
    ReuseTrimmedSegment,
    /// A checkpoint is published and believed before the log is synced past it.
    CheckpointBeforeSync,
    /// A checkpoint's entries are believed in segments that have been recycled.
    CheckpointIntoRecycled,
    /// A member starts Raft without the vote that it saved.
    ForgetVote,
    /// Raft entries count towards a commit before they are on disk.
    AcknowledgeEntriesUnsaved,
    /// A member campaigns without first asking whether it could win.
    NoPreVote,
    /// An old copy of a member's directory takes part as though it were the newest.
    TrustOldDirectory,
    /// A fresh member founds a cluster without the founders that do not answer.
    FoundWithoutAll,
    /// A copy that is out of sync may be made primary.
    AppointOutOfSync,
}

thread_local! {
    static PLANTED: Cell<Option<Bug>> = const { Cell::new(None) };
}

/// Runs `work` with a bug in every store that this thread calls.
pub fn with<T>(bug: Bug, work: impl FnOnce() -> T) -> T {
    PLANTED.set(Some(bug));
    let result = work();
    PLANTED.set(None);
    result
}

/// Whether this thread is running with a bug.
pub fn is_active(bug: Bug) -> bool {
    PLANTED.get() == Some(bug)
}
