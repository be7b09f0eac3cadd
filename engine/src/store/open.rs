//! Opening and closing a store.

use std::sync::Arc;

use super::{Space, Store};
use crate::chores::Chores;
use crate::disk::{Disk, Volume};
use crate::error::{Error, Result};
use crate::expiry::Timestamp;
use crate::format::checkpoint;
use crate::format::manifest::{self, Manifest};
use crate::format::segment::SegmentHeader;
use crate::log::{Ending, Log, Preparation, Retired, Spare};
use crate::options::Options;
use crate::recovery::{self, Mode, Recovered};
use crate::replica::Replica;
use crate::vacancy::is_vacant;

/// Relaxed writes that a power cut took may have shown their revisions. Far fewer than this can
/// be unsynced at once.
const REVISIONS_SKIPPED_AFTER_CRASH: u64 = 1 << 32;

/// The state in which a store was found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Start {
    /// The directory was empty.
    Fresh,
    /// The store had been closed.
    Clean,
    /// The store had not been closed. Whatever followed its last whole batch was trimmed.
    Unclean {
        /// How far readable records reached beyond that batch.
        trimmed_bytes: u64,
    },
}

impl Store {
    /// Opens the store on a disk, or makes one if the disk is empty.
    pub fn open(disk: Arc<dyn Disk>, options: Options, now: Timestamp) -> Result<Self> {
        let volume = Volume(disk);
        if is_vacant(&volume.0)? {
            Manifest::new(options.seed.map_or_else(random_seed, Ok)?, options.geometry)
                .create(&volume)?;
        }
        let mut recovered = recovery::recover(&volume, &mut Mode::Open)?;
        for (name, map) in &recovered.names {
            recovered.maps[usize::from(map.number)].configure(options.settings_of(name));
        }
        recovered.rank_by_age();
        let mut store = Self::resume(volume, recovered, options, now)?;
        if store.options.replicated {
            store.take_census()?;
        }
        Ok(store)
    }

    /// Goes on in a fresh segment, so that nothing trimmed from the tail can return.
    fn resume(
        volume: Volume,
        recovered: Recovered,
        options: Options,
        now: Timestamp,
    ) -> Result<Self> {
        let Recovered {
            survey,
            maps,
            names,
            mut revision,
            checkpoint,
            ..
        } = recovered;
        let Manifest {
            seed,
            geometry,
            start,
            ..
        } = survey.manifest;
        if let Start::Unclean { trimmed_bytes } = survey.started {
            let end = survey.segments.damage(survey.end, "");
            tracing::warn!(
                file = %end.path.display(),
                offset = end.offset,
                trimmed_bytes,
                "the store was not closed; its log is kept up to the last whole batch"
            );
            revision += REVISIONS_SKIPPED_AFTER_CRASH;
        }

        // A checkpoint that does not fit the log now could seem to fit it later.
        if checkpoint.is_none() {
            volume.remove(checkpoint::FILE_NAME)?;
        }
        volume.remove(checkpoint::DRAFT_NAME)?;

        let mut retired: Vec<_> = survey
            .leftovers
            .into_iter()
            .map(Retired::Leftover)
            .collect();
        let header = SegmentHeader {
            seed,
            geometry,
            number: survey.fresh_number,
            follows: Some(survey.end),
        };
        let fresh = prepare_fresh(&volume, header, &mut retired)?;
        let mut log = Log::resume(survey.segments, start..survey.end, fresh);
        // An empty batch, so that the manifest can name a position inside the fresh segment.
        let opening = log
            .begin_flush(Ending::Synced, revision)
            .expect("the segment is empty");
        log.finish_flush(opening.run())?;

        let file = volume.open(manifest::FILE_NAME)?;
        let manifest = survey.manifest.next(log.start(), log.synced(), revision);
        manifest.write(&file, survey.spare_copy)?;

        let mut space = Space::default();
        space.note_record(recovered.largest_record_bytes);
        Ok(Self {
            chores: Chores::new(manifest, file, retired, checkpoint, &log, now),
            replica: Replica::default(),
            events: Vec::new(),
            sweeping: true,
            log,
            maps,
            names,
            options,
            revision,
            space,
            started: survey.started,
            opened_at: now,
            observed: 0,
            failure: None,
            evicted: 0,
            expired: 0,
        })
    }

    /// Syncs everything and records that the log ends here. No flush or chore may be running.
    /// A store that is dropped instead loses nothing that was safe, but opens more slowly.
    pub fn close(&mut self, now: Timestamp) -> Result<()> {
        self.check_running()?;
        assert!(!self.log.is_flushing());
        self.finish_chores(now)?;
        self.failure = Some(Error::Closed);
        Ok(())
    }
}

/// Takes the highest leftover first, so that a crash now leaves no hole among the old spares.
fn prepare_fresh(
    volume: &Volume,
    header: SegmentHeader,
    leftovers: &mut Vec<Retired>,
) -> Result<Spare> {
    loop {
        let preparation = Preparation {
            volume: volume.clone(),
            header,
            reuse: leftovers.pop(),
            urgent: true,
        };
        match preparation.run() {
            // That one was a stub that a full disk left. The next may have its space.
            Err(error) if error.is_storage_full() && !leftovers.is_empty() => {}
            other => return other,
        }
    }
}

fn random_seed() -> Result<u64> {
    getrandom::u64().map_err(|error| {
        Error::io(
            "draw a seed from",
            "the system".into(),
            std::io::Error::other(error.to_string()),
        )
    })
}
