//! Background work, in small steps that take turns.
//!
//! Each step is planned while the store is held, run while it is not, and finished while it is
//! held again. Only one runs at a time.

mod checkpoint;
mod compaction;
mod durability;
mod scrub;
mod spares;

use std::sync::Arc;

pub(crate) use checkpoint::Published;

use self::checkpoint::Checkpoints;
use self::compaction::Compaction;
use self::scrub::Scrub;
use crate::disk::{OpenFile, Volume};
use crate::error::{Error, Result};
use crate::expiry::Timestamp;
use crate::format::manifest::Manifest;
use crate::log::{Log, Preparation, Retired, Spare};
use crate::store::Store;

/// One step of background work. [Run](Chore::run) it without holding the store.
#[must_use]
pub struct Chore(Work);

/// What became of a [`Chore`]. Hand it to [`Store::finish_chore`].
#[must_use]
pub struct ChoreDone(Result<Outcome>);

enum Work {
    /// Planning did it all.
    Nothing,
    Sync {
        files: Vec<OpenFile>,
        through: u64,
    },
    Record {
        manifest: Manifest,
        file: OpenFile,
    },
    Prepare(Preparation),
    Remove {
        volume: Volume,
        retired: Retired,
    },
    Compact(compaction::Reading),
    Checkpoint(checkpoint::Step),
    Scrub(compaction::Reading),
}

enum Outcome {
    Nothing,
    Synced(u64),
    Recorded(Manifest),
    Prepared(Spare),
    NoSpare(Arc<Error>),
    Compacted(compaction::Candidates),
    Checkpointed(checkpoint::Progress),
    Scrubbed(compaction::Candidates),
}

pub(crate) struct Chores {
    running: bool,
    /// Which planner goes first next time.
    turn: usize,
    /// What the manifest file holds.
    manifest: Manifest,
    manifest_file: OpenFile,
    recorded_at: Timestamp,
    synced_at: Timestamp,
    /// When a spare was last tried for.
    prepared_at: Timestamp,
    spare_failed: bool,
    /// The next relaxed flush should end where the log can be synced.
    pub wants_seal: bool,
    /// A moving average.
    pub flush_bytes: u64,
    pub retired: Vec<Retired>,
    compaction: Compaction,
    checkpoints: Checkpoints,
    scrub: Scrub,
}

impl Chores {
    pub fn new(
        manifest: Manifest,
        manifest_file: OpenFile,
        retired: Vec<Retired>,
        checkpoint: Option<Published>,
        log: &Log,
        now: Timestamp,
    ) -> Self {
        Self {
            running: false,
            turn: 0,
            manifest,
            manifest_file,
            recorded_at: now,
            synced_at: now,
            prepared_at: now,
            spare_failed: false,
            wants_seal: false,
            flush_bytes: 0,
            retired,
            compaction: Compaction::new(log),
            checkpoints: Checkpoints::new(checkpoint, log),
            scrub: Scrub::new(now),
        }
    }
}

impl Chore {
    /// Does the step's reading, writing and syncing.
    pub fn run(self) -> ChoreDone {
        ChoreDone(match self.0 {
            Work::Nothing => Ok(Outcome::Nothing),
            Work::Sync { files, through } => files
                .iter()
                .try_for_each(OpenFile::sync)
                .map(|()| Outcome::Synced(through)),
            // After the start both copies are equal, so either may go first.
            Work::Record { manifest, file } => manifest
                .write(&file, 0)
                .map(|()| Outcome::Recorded(manifest)),
            Work::Prepare(preparation) => match preparation.run() {
                Ok(spare) => Ok(Outcome::Prepared(spare)),
                Err(fatal @ Error::Stopped(_)) => Err(fatal),
                Err(error) => Ok(Outcome::NoSpare(Arc::new(error))),
            },
            // Synced one by one: recovery takes a hole among the spares for a lost segment.
            Work::Remove { volume, retired } => {
                let removed = volume.remove(&retired.file_name());
                removed
                    .and_then(|()| volume.sync())
                    .map(|()| Outcome::Nothing)
            }
            Work::Compact(reading) => reading.run().map(Outcome::Compacted),
            Work::Checkpoint(step) => step.run().map(Outcome::Checkpointed),
            Work::Scrub(reading) => reading.run().map(Outcome::Scrubbed),
        })
    }
}

impl Store {
    /// The next step of background work, if any is due and none is running. Even when there is
    /// none, the store may now [need a flush](Store::needs_flush).
    pub fn next_chore(&mut self, now: Timestamp) -> Option<Chore> {
        const PLANNERS: [fn(&mut Store, Timestamp) -> Option<Work>; 7] = [
            Store::plan_sync,
            Store::plan_record,
            Store::plan_spares,
            |store, now| store.sweep(now).then_some(Work::Nothing),
            |store, _| store.plan_compaction().map(Work::Compact),
            |store, _| store.plan_checkpoint(false).map(Work::Checkpoint),
            |store, now| store.plan_scrub(now).map(Work::Scrub),
        ];
        if self.chores.running || self.check_running().is_err() {
            return None;
        }
        let work = (0..PLANNERS.len()).find_map(|_| {
            let planner = PLANNERS[self.chores.turn];
            self.chores.turn = (self.chores.turn + 1) % PLANNERS.len();
            planner(self, now)
        })?;
        self.chores.running = true;
        Some(Chore(work))
    }

    /// Takes note of a chore. An error stops the store.
    pub fn finish_chore(&mut self, done: ChoreDone) -> Result<()> {
        self.chores.running = false;
        self.check_running()?;
        match done.0.map_err(|error| self.stop(error))? {
            Outcome::Nothing => {}
            Outcome::Synced(through) => self.log.note_synced(through),
            Outcome::Recorded(manifest) => self.note_recorded(manifest),
            Outcome::Prepared(spare) => self.note_spare(spare),
            Outcome::NoSpare(cause) => self.note_shortage(cause),
            Outcome::Compacted(candidates) => self.move_live(candidates),
            Outcome::Checkpointed(progress) => self.chores.checkpoints.note(progress),
            Outcome::Scrubbed(read) => self.note_scrubbed(&read),
        }
        self.space.reconsider();
        Ok(())
    }

    /// Plans, runs and finishes one chore, and says whether there was one.
    pub fn do_chore(&mut self, now: Timestamp) -> Result<bool> {
        match self.next_chore(now) {
            Some(chore) => self.finish_chore(chore.run()).map(|()| true),
            None => self.check_running().map(|()| false),
        }
    }

    /// The work of closing.
    pub(crate) fn finish_chores(&mut self, now: Timestamp) -> Result<()> {
        assert!(!self.chores.running);
        while self.log.sealed() < self.log.end() {
            self.chores.wants_seal = self.is_relaxed();
            self.flush()?;
            if self.needs_flush() {
                let spare = self.prepare_spare(true);
                self.work(spare)?;
                if let Some(cause) = self
                    .space
                    .shortage
                    .as_ref()
                    .filter(|_| self.chores.spare_failed)
                {
                    return Err(Error::Full(cause.clone()));
                }
            }
        }
        if let Some(sync) = self.plan_sync(now) {
            self.work(sync)?;
        }
        let record = self.record(true);
        self.work(record)?;
        while let Some(step) = self.plan_checkpoint(true) {
            self.work(Work::Checkpoint(step))?;
        }
        Ok(())
    }

    fn work(&mut self, work: Work) -> Result<()> {
        self.finish_chore(Chore(work).run())
    }

    fn volume(&self) -> Volume {
        self.log.segments().volume.clone()
    }
}
