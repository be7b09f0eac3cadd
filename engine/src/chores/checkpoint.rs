//! Copying the index to a file while writes go on, so that a restart need not read the whole log.

use crate::disk::{Medium, OpenFile, Volume};
use crate::error::{Error, Result};
use crate::format::checkpoint::{Block, CheckpointHeader, DRAFT_NAME, FILE_NAME};
use crate::format::page::PAGE_BYTES;
use crate::index::Cursor;
use crate::log::Log;
use crate::store::Store;

/// A checkpoint is due when the log has grown by a quarter of the live records, and by this much.
const INTERVAL_SEGMENTS_MIN: u64 = 8;
const STEP_BYTES_MAX: u64 = 512 << 10;
/// Twice the most that an entry takes in the file.
const OUTSIZED_BYTES_PER_ENTRY: u64 = 40;

/// The checkpoint that is on disk.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Published {
    pub replay_from: u64,
    pub bytes: u64,
}

pub(super) struct Checkpoints {
    last: Published,
    draft: Option<Draft>,
}

pub(super) struct Draft {
    header: CheckpointHeader,
    checksum: crc32fast::Hasher,
    file: Option<OpenFile>,
    /// The map and the place in it to copy next, until all is copied.
    next: Option<(usize, Cursor)>,
}

pub(super) struct Step {
    volume: Volume,
    draft: Draft,
    /// Blocks to add, or `None` to publish.
    blocks: Option<Vec<u8>>,
}

pub(super) enum Progress {
    Drafted(Draft),
    /// Published, or given up until the next is due.
    Ended(Published),
}

impl Checkpoints {
    pub fn new(last: Option<Published>, log: &Log) -> Self {
        Self {
            last: last.unwrap_or(Published {
                replay_from: log.start(),
                bytes: 0,
            }),
            draft: None,
        }
    }

    /// The position that the manifest must vouch for before a finished draft is published.
    pub fn awaited(&self) -> Option<u64> {
        self.draft
            .as_ref()
            .filter(|draft| draft.next.is_none())
            .map(|draft| draft.header.needs)
    }

    pub fn note(&mut self, progress: Progress) {
        match progress {
            Progress::Drafted(draft) => self.draft = Some(draft),
            Progress::Ended(last) => self.last = last,
        }
    }
}

impl Store {
    pub(super) fn plan_checkpoint(&mut self, closing: bool) -> Option<Step> {
        if self.chores.checkpoints.awaited().is_some_and(|needs| {
            needs > self.chores.manifest.synced && !planted!(CheckpointBeforeSync)
        }) {
            return None;
        }
        let mut draft = self
            .chores
            .checkpoints
            .draft
            .take()
            .or_else(|| self.begin_checkpoint(closing))?;
        let blocks = draft.next.is_some().then(|| self.copy_blocks(&mut draft));
        Some(Step {
            volume: self.volume(),
            draft,
            blocks,
        })
    }

    fn begin_checkpoint(&self, closing: bool) -> Option<Draft> {
        let (segments, last) = (self.log.segments(), self.chores.checkpoints.last);
        let segment_bytes = segments.geometry.segment_bytes();
        let interval = match closing {
            true => segment_bytes,
            false => (self.live_bytes() / 4).max(INTERVAL_SEGMENTS_MIN * segment_bytes),
        };
        let entries: u64 = self.maps.iter().map(|map| map.index.len()).sum();
        let due = segments.bytes_within(last.replay_from..self.log.end()) >= interval
            || last.bytes > entries * OUTSIZED_BYTES_PER_ENTRY + segment_bytes;
        (due && segments.volume.medium() != Medium::Memory).then(|| Draft {
            header: CheckpointHeader {
                seed: segments.seed,
                replay_from: self.log.end(),
                needs: self.log.end(),
                body_bytes: 0,
                body_checksum: 0,
            },
            checksum: crc32fast::Hasher::new(),
            file: None,
            next: Some((0, Cursor::default())),
        })
    }

    fn copy_blocks(&self, draft: &mut Draft) -> Vec<u8> {
        let step_bytes = STEP_BYTES_MAX.min(self.log.geometry().segment_bytes() / 8) as usize;
        let (base, replay_from) = (self.log.start(), draft.header.replay_from);
        let mut blocks = Vec::new();
        while let Some((map, cursor)) = draft.next.filter(|_| blocks.len() < step_bytes) {
            let Some(stretch) = self.maps[map].index.stretch(cursor) else {
                draft.next = (map + 1 < self.maps.len()).then_some((map + 1, Cursor::default()));
                continue;
            };
            draft.next = Some((map, stretch.next));
            let rows = stretch
                .rows
                .filter(|row| row.place.position(base) < replay_from)
                .collect();
            let block = Block {
                map: map as u16,
                partition: stretch.partition,
                range: stretch.range,
                rows,
            };
            if !block.rows.is_empty() {
                block.encode(&mut blocks);
            }
        }
        draft.header.needs = self.log.end();
        blocks
    }
}

impl Step {
    pub fn run(self) -> Result<Progress> {
        let (volume, replay_from) = (self.volume.clone(), self.draft.header.replay_from);
        match self.write() {
            Err(fatal @ Error::Stopped(_)) => Err(fatal),
            Err(cause) => {
                tracing::warn!(%cause, "skipping a checkpoint; the next start may be slower");
                volume.remove(DRAFT_NAME)?;
                Ok(Progress::Ended(Published {
                    replay_from,
                    bytes: 0,
                }))
            }
            progress => progress,
        }
    }

    fn write(self) -> Result<Progress> {
        let Self {
            volume,
            mut draft,
            blocks,
        } = self;
        let file = match draft.file.take() {
            Some(file) => file,
            None => volume.create(DRAFT_NAME, PAGE_BYTES as u64)?,
        };
        if let Some(blocks) = blocks {
            file.write_at(PAGE_BYTES as u64 + draft.header.body_bytes, &blocks)?;
            file.sync_draft()?;
            draft.checksum.update(&blocks);
            draft.header.body_bytes += blocks.len() as u64;
            return Ok(Progress::Drafted(Draft {
                file: Some(file),
                ..draft
            }));
        }
        let header = CheckpointHeader {
            body_checksum: draft.checksum.finalize(),
            ..draft.header
        };
        file.write_at(0, &header.encode())?;
        file.sync_draft()?;
        volume.rename(DRAFT_NAME, FILE_NAME)?;
        volume.sync()?;
        Ok(Progress::Ended(Published {
            replay_from: header.replay_from,
            bytes: header.body_bytes,
        }))
    }
}
