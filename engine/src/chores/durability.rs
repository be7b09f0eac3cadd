//! Syncing a relaxed log, and keeping the manifest close behind the log.

use std::time::Duration;

use super::Work;
use crate::expiry::Timestamp;
use crate::format::manifest::Manifest;
use crate::log::Retired;
use crate::options::Durability;
use crate::store::Store;

/// Leaves time within the promised second for the next chore to come round, and for the sync.
const RELAXED_SYNC_INTERVAL: Duration = Duration::from_millis(750);
/// Damage to writes newer than the manifest can be mistaken for a torn tail.
const RECORD_INTERVAL: Duration = Duration::from_millis(100);

impl Store {
    pub(super) fn is_relaxed(&self) -> bool {
        self.options.durability == Durability::Relaxed
    }

    pub(super) fn plan_sync(&mut self, now: Timestamp) -> Option<Work> {
        let unsynced = self.log.synced()..self.log.sealed();
        if !unsynced.is_empty() {
            self.chores.synced_at = now;
            let through = unsynced.end;
            return Some(Work::Sync {
                files: self.log.files_of(unsynced),
                through,
            });
        }
        let overdue = now.is_apart(self.chores.synced_at, RELAXED_SYNC_INTERVAL);
        let awaited = self
            .chores
            .compaction
            .frees_a_segment_once_synced(&self.log)
            || self
                .chores
                .checkpoints
                .awaited()
                .is_some_and(|needs| needs > unsynced.end);
        if self.is_relaxed() && self.log.end() > unsynced.end && (overdue || awaited) {
            self.chores.wants_seal = true;
        }
        None
    }

    pub(super) fn plan_record(&mut self, now: Timestamp) -> Option<Work> {
        let (recorded, synced) = (self.chores.manifest, self.log.synced());
        let start = self.chores.compaction.safe_start(synced);
        let geometry = self.log.geometry();
        let frees_a_segment = geometry.segment_of(start) > geometry.segment_of(recorded.start);
        let awaited = self
            .chores
            .checkpoints
            .awaited()
            .is_some_and(|needs| needs <= synced);
        let overdue = now.is_apart(self.chores.recorded_at, RECORD_INTERVAL);
        let due = frees_a_segment || synced > recorded.synced && (overdue || awaited);
        due.then(|| {
            self.chores.recorded_at = now;
            self.record(false)
        })
    }

    pub(super) fn record(&mut self, closed: bool) -> Work {
        let synced = self.log.synced();
        let start = self.chores.compaction.safe_start(synced);
        let manifest = Manifest {
            closed,
            ..self.chores.manifest.next(start, synced, self.revision)
        };
        Work::Record {
            manifest,
            file: self.chores.manifest_file.clone(),
        }
    }

    pub(super) fn note_recorded(&mut self, manifest: Manifest) {
        self.chores.manifest = manifest;
        let freed = self.log.retire(manifest.start, manifest.synced);
        self.chores
            .retired
            .extend(freed.into_iter().map(Retired::Compacted));
    }
}
