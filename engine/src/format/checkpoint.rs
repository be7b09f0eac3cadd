//! The checkpoint file: a header page, then the index, one block per leaf.
//!
//! The index changes while it is being copied. So a checkpoint lists only entries written before
//! the copying began, and replay from that position puts the rest right.

use bytes::{Buf, BufMut};

use super::page::{self, Magic, PAGE_BYTES};
use super::record::PARTITIONS_MAX;
use crate::expiry::Deadline;
use crate::index::{HashRange, Place, Row};

pub const FILE_NAME: &str = "checkpoint";
pub const DRAFT_NAME: &str = "checkpoint.draft";
const MAGIC: &Magic = b"LarderCp";

#[derive(Debug, Clone, Copy)]
pub struct CheckpointHeader {
    pub seed: u64,
    /// The end of the log when the copying began.
    pub replay_from: u64,
    /// The end of the log when it finished. Entries deleted before here may be left out, so the
    /// checkpoint is good only with a log that reaches this far.
    pub needs: u64,
    pub body_bytes: u64,
    pub body_checksum: u32,
}

impl CheckpointHeader {
    pub fn encode(&self) -> Vec<u8> {
        let checksum = self.body_checksum.into();
        page::encode(
            MAGIC,
            &[
                self.seed,
                self.replay_from,
                self.needs,
                self.body_bytes,
                checksum,
            ],
        )
    }

    /// Verifies a whole file, and returns its header and body.
    pub fn decode(file: &[u8]) -> Option<(Self, &[u8])> {
        let [seed, replay_from, needs, body_bytes, checksum] = page::decode(MAGIC, file).ok()?;
        let body = &file[PAGE_BYTES..];
        let body_checksum = checksum as u32;
        let whole = body.len() as u64 == body_bytes && crc32fast::hash(body) == body_checksum;
        let header = Self {
            seed,
            replay_from,
            needs,
            body_bytes,
            body_checksum,
        };
        (whole && replay_from <= needs).then_some((header, body))
    }
}

/// The entries of one leaf, in hash order.
pub struct Block {
    pub map: u16,
    pub partition: u16,
    pub range: HashRange,
    pub rows: Vec<Row>,
}

impl Block {
    pub fn encode(&self, out: &mut Vec<u8>) {
        let has_deadlines = self
            .rows
            .iter()
            .any(|row| row.deadline != Deadline::NEVER.0);
        out.put_u16_le(self.map);
        out.put_u16_le(self.partition);
        out.put_u32_le(self.range.first());
        out.put_u8(self.range.depth());
        out.put_u8(has_deadlines.into());
        out.put_u32_le(self.rows.len() as u32);
        for row in &self.rows {
            out.put_u32_le(row.hash);
            out.put_u64_le(row.place.0);
            if has_deadlines {
                out.put_u64_le(Deadline(row.deadline).stored().0);
            }
        }
    }

    pub fn decode(body: &mut &[u8]) -> Option<Self> {
        let map = body.try_get_u16_le().ok()?;
        let partition = body.try_get_u16_le().ok()?;
        let range = HashRange::new(body.try_get_u32_le().ok()?, body.try_get_u8().ok()?)?;
        let has_deadlines = body.try_get_u8().ok()? == 1;
        let count = body.try_get_u32_le().ok()? as usize;
        let row_bytes = if has_deadlines { 20 } else { 12 };
        let rows = body.split_off(..count * row_bytes)?.chunks_exact(row_bytes);
        let rows: Vec<Row> = rows
            .map(|mut row| {
                let (hash, place) = (row.get_u32_le(), Place(row.get_u64_le()));
                let deadline = row.try_get_u64_le().unwrap_or(Deadline::NEVER.0);
                Row {
                    deadline,
                    ..Row::new(hash, place)
                }
            })
            .collect();
        let valid = partition < PARTITIONS_MAX
            && rows.is_sorted_by_key(|row| row.hash)
            && rows
                .iter()
                .all(|row| range.contains(row.hash) && row.place.bytes() > 0);
        valid.then_some(Self {
            map,
            partition,
            range,
            rows,
        })
    }
}
