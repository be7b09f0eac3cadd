//! Bugs that a simulation can switch on, to prove that its checker finds them.
//! No other build has this module. The feature `planted` knows the same bugs by name.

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
    /// A late repeat of an admission gives a forgotten member a new seat.
    AdmitUnconditionally,
    /// The only voter takes its own word that its directory is current.
    VouchForOneself,
    /// A copy that is out of sync may be made primary.
    AppointOutOfSync,
    /// A reply waits for the primary's disk, and not for its copies'.
    ReplyBeforeCopies,
    /// A copy acknowledges changes that it has not synced.
    AcknowledgeBeforeSync,
    /// A primary serves without asking whether it has been replaced.
    ReadWithoutLease,
    /// A new primary does not wait out the lease that it gave.
    LeadBeforeLeaseEnds,
    /// A primary counts acknowledgements from a copy that no longer follows it.
    CountRefusedWrites,
    /// A new primary serves before its copies equal it.
    ServeBeforeCopiesAreEqual,
    /// A primary goes on writing while it hands a partition over.
    WriteAfterHandOver,
    /// A primary that may have lost writes makes later copies equal to itself.
    LeadFromBehind,
    /// A doubtful primary lets a copy join the in-sync set before it has seen the other copies.
    VouchInDoubt,
    /// A member whose store is gone stays in the in-sync sets.
    StayInSyncAfterLoss,
    /// A member drops a copy on its own table's word, though a primary has shown it a later one.
    DropCopyOnStaleTable,
    /// An in-sync copy gets its difference in several batches.
    RepairInPieces,
    /// A copy grants room that its disk does not have.
    GrantRoomBlindly,
    /// A primary does not wait for a copy that falls behind.
    UnboundedStream,
    /// A forwarded write that is sent again is made again.
    ResendWithoutReceipt,
    /// A forwarded write whose answer is lost is reported as refused.
    CallUnknownARefusal,
    /// An expiry is not passed to the other copies, which are left to their own clocks.
    ExpireByLocalClock,
    /// Listeners hear of a change that could still be lost.
    EventBeforeSafe,
    /// Listeners are not told that a failover may have cost them events.
    MissEventsSilently,
    /// A write does not look whether its key is locked.
    IgnoreKeyLock,
    /// A refused request gets no reply, so later replies take its place.
    DropErrorReply,
    /// A batch of calls on the shared objects that is sent again is applied again.
    ApplyResendTwice,
    /// Each member judges the sessions by its own date.
    ExpireSessionByLocalClock,
    /// A start forgets the highest fence that was given.
    ReuseFenceAfterRestart,
    /// Peers are dialled in an order that the seed does not fix.
    UnseededOrder,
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
