//! A segment file: one header page, then a fixed stretch of the log.

use super::NUMBER_LIMIT;
use super::page::{self, Magic, PAGE_BYTES};
use crate::options::Geometry;

const MAGIC: &Magic = b"LarderSg";

/// Written once, before the segment takes any record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SegmentHeader {
    pub seed: u64,
    pub geometry: Geometry,
    pub number: u64,
    /// Set in the segment that a start opens: where the log ended before it. Other segments
    /// carry on from the end of the one numbered before them.
    pub follows: Option<u64>,
}

impl SegmentHeader {
    pub fn encode(&self) -> Vec<u8> {
        let fields = [
            self.seed,
            self.geometry.segment_bytes(),
            self.geometry.block_bytes(),
            self.number,
            self.follows.unwrap_or(u64::MAX),
        ];
        page::encode(MAGIC, &fields)
    }

    pub fn decode(file: &[u8]) -> Option<Self> {
        let [seed, segment_bytes, block_bytes, number, follows] = page::decode(MAGIC, file).ok()?;
        let geometry = Geometry::new(segment_bytes, block_bytes)?;
        let follows = (follows != u64::MAX).then_some(follows);
        let valid = number < geometry.segment_of(NUMBER_LIMIT)
            && follows.is_none_or(|end| end <= geometry.start_of(number));
        valid.then_some(Self {
            seed,
            geometry,
            number,
            follows,
        })
    }
}

pub fn file_bytes(geometry: Geometry) -> u64 {
    PAGE_BYTES as u64 + geometry.segment_bytes()
}

/// Where in its file a position of the log lies.
#[inline]
pub fn file_offset(geometry: Geometry, position: u64) -> u64 {
    PAGE_BYTES as u64 + geometry.offset_of(position)
}

pub fn file_name(number: u64) -> String {
    format!("{number:012}.segment")
}

pub fn number_of(name: &str) -> Option<u64> {
    let number = name.strip_suffix(".segment")?.parse().ok()?;
    (file_name(number) == name).then_some(number)
}
