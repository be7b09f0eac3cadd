//! Who may append, and when.
//!
//! Space is spare segments, which are already on disk, so an admitted write cannot meet a full
//! disk. As they run out, writes stop first, then deletes, and never compaction.

use std::sync::Arc;

use super::Store;
use crate::error::{Error, Result};
use crate::format::record::HEADER_BYTES_MAX;
use crate::map::Key;

/// The most that may wait in memory for a flush.
const UNWRITTEN_BYTES_MAX: u64 = 16 << 20;
/// Spares kept beyond the reserves, so that writers seldom wait for one.
const SEGMENTS_AHEAD: u64 = 3;

/// What room is wanted for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// Storing values, and perhaps removing some.
    Write,
    /// Only removing.
    Delete,
    /// An expiry or an eviction. Reads and writes cause these, so they wait for nothing but room.
    Discard,
}

#[derive(Default)]
pub(crate) struct Space {
    /// Anything may be appended up to here without working the reserves out again.
    open_until: u64,
    /// Inside [`Store::atomically`].
    reserved: bool,
    /// The largest record since the store was opened.
    largest_record_bytes: u64,
    /// The largest write turned away since the spares last sufficed.
    pub wanted_bytes: u64,
    /// Why the last spare could not be made.
    pub shortage: Option<Arc<Error>>,
}

/// The room that must be left after an append.
pub(crate) struct Reserves {
    delete: u64,
    write: u64,
    /// What chores keep ready.
    pub comfortable: u64,
    /// On a full disk, compaction runs for this many dead bytes. Deletes make more than this
    /// before they run out of room, and a pass of compaction makes less.
    pub worth_compacting: u64,
}

impl Space {
    #[inline]
    pub fn note_record(&mut self, bytes: u64) {
        self.largest_record_bytes = self.largest_record_bytes.max(bytes);
    }

    pub fn is_reserved(&self) -> bool {
        self.reserved
    }

    /// Makes the next append work the reserves out again.
    pub fn reconsider(&mut self) {
        self.open_until = 0;
    }
}

impl Store {
    /// The most log that writing one entry takes.
    #[inline]
    pub fn bytes_to_write(key: &Key, value_bytes: usize) -> u64 {
        (HEADER_BYTES_MAX + key.bytes.len() + value_bytes) as u64
    }

    /// Runs `work` only if there is room for about `bytes`. No call inside it then fails for want
    /// of room, so its writes are made together.
    pub fn atomically<T>(
        &mut self,
        intent: Intent,
        bytes: u64,
        work: impl FnOnce(&mut Self) -> T,
    ) -> Result<T> {
        self.check_running()?;
        self.admit(intent, bytes)?;
        Ok(self.overdraw(work))
    }

    /// Like [`atomically`](Store::atomically), but never refused. It draws on the reserves, so it
    /// is only for a small record that must go with writes already made.
    pub fn overdraw<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.space.reserved, true);
        let result = work(self);
        self.space.reserved = outer;
        result
    }

    /// How many bytes a write could have now: at least `wanted_bytes`, or else it fails as that
    /// write would, and chores set about making the room.
    pub fn room_for_writes(&mut self, wanted_bytes: u64) -> Result<u64> {
        self.check_running()?;
        self.admit_after_counting(Intent::Write, wanted_bytes)?;
        // A write counts twice, since compaction must be able to move it.
        let spare_bytes = self.log.room() - self.reserves(0).write;
        Ok(wanted_bytes.max(spare_bytes / 2))
    }

    #[inline]
    pub(crate) fn admit(&mut self, intent: Intent, bytes: u64) -> Result<()> {
        if self.log.end() + bytes <= self.space.open_until || self.space.reserved {
            return Ok(());
        }
        self.admit_after_counting(intent, bytes)
    }

    fn admit_after_counting(&mut self, intent: Intent, bytes: u64) -> Result<()> {
        let (end, room, reserves) = (self.log.end(), self.log.room(), self.reserves(bytes));
        let reserve = if intent == Intent::Write {
            reserves.write
        } else {
            reserves.delete
        };
        if room < bytes + reserve {
            self.space.wanted_bytes = self.space.wanted_bytes.max(bytes);
            return Err(match &self.space.shortage {
                Some(cause) if !self.is_reclaiming() => Error::Full(cause.clone()),
                _ => Error::Busy,
            });
        }
        let flushed_until = self.log.written() + UNWRITTEN_BYTES_MAX;
        let paced_until = self.paced_until();
        let keeps_up = match intent {
            Intent::Write => end < flushed_until.min(paced_until),
            Intent::Delete => end < flushed_until,
            Intent::Discard => true,
        };
        if !keeps_up {
            return Err(Error::Busy);
        }
        // The reserves grow with the data, so they are not trusted for long.
        let trusted = room
            .saturating_sub(reserves.write)
            .min(self.log.geometry().segment_bytes() / 8);
        self.space.open_until = (end + trusted).min(flushed_until).min(paced_until);
        Ok(())
    }

    pub(crate) fn reserves(&self, next_record_bytes: u64) -> Reserves {
        let segment_bytes = self.log.geometry().segment_bytes();
        let live_bytes = self.live_bytes();
        let largest = self
            .space
            .largest_record_bytes
            .min(live_bytes)
            .max(next_record_bytes);
        let padding = self.padding_of_a_pass(live_bytes);
        // Compaction frees nothing until it has moved a whole segment and the record that runs
        // out of it, and a restart wastes the rest of another.
        let delete = 2 * segment_bytes + largest + padding;
        let worth_compacting = segment_bytes + 2 * padding;
        let write = delete + worth_compacting + segment_bytes;
        let comfortable = write + next_record_bytes + SEGMENTS_AHEAD * segment_bytes;
        Reserves {
            delete,
            write,
            comfortable,
            worth_compacting,
        }
    }

    /// Whether a write of `wanted_bytes` would be turned away for want of spares.
    pub(crate) fn is_short_of_room(&self) -> bool {
        let bytes = self.space.wanted_bytes;
        self.log.room() < bytes + self.reserves(bytes).write
    }
}
