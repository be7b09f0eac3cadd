//! Keeping enough spare segments ahead of the log, and giving the others back.

use std::sync::Arc;
use std::time::Duration;

use super::Work;
use crate::error::Error;
use crate::expiry::Timestamp;
use crate::format::segment::SegmentHeader;
use crate::log::{Preparation, Retired, Spare};
use crate::store::Store;

const RETRY_INTERVAL: Duration = Duration::from_millis(200);
/// Files kept beyond need, so that a steady load recycles them instead of making new ones.
const SURPLUS_SEGMENTS: u64 = 2;
/// With flushes this large, writing every block twice costs more than it saves.
const BULK_FLUSH_BYTES: u64 = 256 << 10;

impl Store {
    pub(super) fn plan_spares(&mut self, now: Timestamp) -> Option<Work> {
        let segment_bytes = self.log.geometry().segment_bytes();
        let (room, comfortable) = (
            self.log.room(),
            self.reserves(self.space.wanted_bytes).comfortable,
        );
        let retry_is_due = now.is_apart(self.chores.prepared_at, RETRY_INTERVAL);
        if room < comfortable {
            if self.chores.spare_failed && self.chores.retired.is_empty() && !retry_is_due {
                return None;
            }
            self.chores.prepared_at = now;
            let urgent = self.space.wanted_bytes > 0 && self.is_short_of_room();
            return Some(self.prepare_spare(urgent));
        }

        if self.space.shortage.take().is_some() {
            tracing::info!("there is room for the log again");
        }
        // A large write that was turned away gets time to come back for its room.
        if retry_is_due {
            self.space.wanted_bytes = 0;
        }
        let surplus = (room - comfortable) / segment_bytes + self.chores.retired.len() as u64;
        (surplus > SURPLUS_SEGMENTS).then(|| {
            let retired = self.chores.retired.pop();
            let retired = retired.unwrap_or_else(|| Retired::Compacted(self.log.take_last_spare()));
            self.space.reconsider();
            Work::Remove {
                volume: self.volume(),
                retired,
            }
        })
    }

    pub(super) fn prepare_spare(&mut self, urgent: bool) -> Work {
        let segments = self.log.segments();
        let (seed, geometry, number) = (segments.seed, segments.geometry, segments.next_number());
        Work::Prepare(Preparation {
            volume: self.volume(),
            header: SegmentHeader {
                seed,
                geometry,
                number,
                follows: None,
            },
            reuse: self.chores.retired.pop(),
            // Zeroing makes small syncs cheaper, and no relaxed writer waits for one.
            urgent: urgent || self.is_relaxed() || self.chores.flush_bytes >= BULK_FLUSH_BYTES,
        })
    }

    pub(super) fn note_spare(&mut self, spare: Spare) {
        self.log.add_spare(spare);
        self.chores.spare_failed = false;
    }

    pub(super) fn note_shortage(&mut self, cause: Arc<Error>) {
        self.chores.spare_failed = true;
        if self.space.shortage.replace(cause.clone()).is_none() {
            tracing::warn!(%cause, "the log cannot grow; writes will be refused until it can");
        }
    }
}
