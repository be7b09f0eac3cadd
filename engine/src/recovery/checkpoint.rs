//! Loading a checkpoint. It is only a cache: any doubt, and the log rebuilds everything.

use super::{Mode, Recovered};
use crate::chores::Published;
use crate::error::{Error, Result};
use crate::format::checkpoint::{Block, CheckpointHeader, FILE_NAME};
use crate::format::record::RECORD_BYTES_MAX;
use crate::index::Place;
use crate::map::{MapState, grown};

impl Recovered {
    pub(super) fn load_checkpoint(&mut self, mode: &mut Mode) -> Result<()> {
        let volume = self.survey.segments.volume.clone();
        if !volume.list()?.iter().any(|name| name == FILE_NAME) {
            return Ok(());
        }
        let mapping = volume
            .open(FILE_NAME)
            .and_then(|file| file.map())
            .and_then(|mapping| {
                let loaded = mapping.load(0..mapping.len());
                loaded.map_err(|error| Error::io("read", volume.path_of(FILE_NAME), error))?;
                Ok(mapping)
            });
        let problem = match mapping {
            Ok(mapping) if self.install(mapping.bytes(0..mapping.len())).is_some() => return Ok(()),
            Ok(_) => "it is unreadable, or not this log's".into(),
            Err(error) => error.to_string(),
        };
        (self.maps, self.largest_record_bytes) = (vec![MapState::default()], 0);
        mode.report_harmless(volume.damage(FILE_NAME, 0, problem));
        Ok(())
    }

    fn install(&mut self, file: &[u8]) -> Option<()> {
        let manifest = self.survey.manifest;
        let (header, mut body) = CheckpointHeader::decode(file)?;
        let outruns_log = header.needs > self.survey.end && !planted!(CheckpointBeforeSync);
        if header.seed != manifest.seed || outruns_log {
            return None;
        }
        if header.replay_from < manifest.start {
            // Compaction has since moved everything that it lists.
            return Some(());
        }
        let log_bytes = (header.replay_from - manifest.start).min(RECORD_BYTES_MAX);
        while !body.is_empty() {
            let mut block = Block::decode(&mut body)?;
            // A record before the start of the log reads as far in the future. Its segment may
            // hold other keys by now, and replay meets the copy or the delete that freed it.
            block.rows.retain(|row| {
                row.place.position(manifest.start) < header.replay_from
                    || planted!(CheckpointIntoRecycled)
            });
            let sizes = block.rows.iter().map(|row| row.place.bytes());
            self.largest_record_bytes = sizes.fold(self.largest_record_bytes, u64::max);
            // Room is reserved by these sizes, so a false one could fill the disk.
            if self.largest_record_bytes > Place::new(0, log_bytes).bytes() {
                return None;
            }
            let index = &mut grown(&mut self.maps, block.map).index;
            index.install(block.partition, block.range, &block.rows)?;
        }
        self.checkpoint = Some(Published {
            replay_from: header.replay_from,
            bytes: header.body_bytes,
        });
        Some(())
    }
}
