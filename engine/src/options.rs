//! The choices made when a store is opened.

use std::collections::BTreeMap;
use std::time::Duration;

/// How to open a store. The defaults sync every write and never evict.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// When a write counts as safe.
    pub durability: Durability,
    /// The settings of every map that `maps` does not name.
    pub map_defaults: MapSettings,
    /// Settings by map name, in which one `*` may stand for any text. An exact name wins, and then
    /// the longest pattern.
    pub maps: BTreeMap<String, MapSettings>,
    /// The sizes of a new store. An existing store keeps its own.
    pub geometry: Geometry,
    /// The hash seed of a new store; random if absent. Stores that copy each other share one.
    pub seed: Option<u64>,
    /// Keep digests and a journal of changes, so that partitions can be copied between stores.
    /// Opening then reads the whole log, and no partition is [led](crate::Store::set_leading).
    /// A [`Database`](crate::Database) ignores this.
    pub replicated: bool,
    /// How fast chores read the whole log for damage, once an hour. At zero they do not.
    pub scrub_bytes_per_second: u64,
}

impl Options {
    pub(crate) fn settings_of(&self, map: &str) -> MapSettings {
        let fits = |pattern: &str| {
            let (start, end) = pattern.split_once('*')?;
            map.strip_prefix(start)?.strip_suffix(end)
        };
        let by_pattern = || {
            let fitting = self.maps.iter().filter(|(it, _)| fits(it).is_some());
            let longest = fitting.max_by_key(|(pattern, _)| pattern.len());
            longest.map(|(_, settings)| settings)
        };
        let named = self.maps.get(map).or_else(by_pattern);
        *named.unwrap_or(&self.map_defaults)
    }
}

/// When a write counts as safe.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Durability {
    /// Once the disk has it. It survives a power cut.
    #[default]
    Sync,
    /// Once the operating system has it. It survives a killed process, and is synced within
    /// about a second.
    Relaxed,
}

/// The limits of one map.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct MapSettings {
    /// Evict to stay within this many entries.
    pub max_entries: Option<u64>,
    /// Evict to stay within this many bytes of records: keys, values and their headers.
    pub max_bytes: Option<u64>,
    /// Which entry is evicted.
    pub eviction: Eviction,
    /// How long an entry lives after it is written, unless the write says otherwise.
    pub ttl: Option<Duration>,
    /// How long an entry lives after its last hit or write.
    pub max_idle: Option<Duration>,
}

impl MapSettings {
    pub(crate) fn has_limit(&self) -> bool {
        self.max_entries.is_some() || self.max_bytes.is_some()
    }
}

/// Which entry leaves a map that is at its limit. An overwrite makes an entry new again.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Eviction {
    /// The one with the fewest hits. Old hits fade, and the newest eighth of the map is spared.
    Lfu,
    /// The one whose last hit or write is oldest.
    #[default]
    Lru,
    /// The one written first.
    Fifo,
}

/// The sizes that a store is built from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Geometry {
    segment_bits: u32,
    block_bits: u32,
}

impl Default for Geometry {
    fn default() -> Self {
        Self {
            segment_bits: 22,
            block_bits: 12,
        }
    }
}

impl Geometry {
    /// Segments of `segment_bytes`, on a disk where a torn write harms only the blocks of
    /// `block_bytes` that it touches.
    ///
    /// Returns `None` unless both are powers of two, a block has from 64 to 4,096 bytes, and a
    /// segment has from 32 blocks to 1 GiB.
    pub fn new(segment_bytes: u64, block_bytes: u64) -> Option<Self> {
        let valid = segment_bytes.is_power_of_two()
            && block_bytes.is_power_of_two()
            && (64..=4096).contains(&block_bytes)
            && (32 * block_bytes..=1 << 30).contains(&segment_bytes);
        valid.then(|| Self {
            segment_bits: segment_bytes.ilog2(),
            block_bits: block_bytes.ilog2(),
        })
    }

    /// The bytes of log in one segment file.
    pub fn segment_bytes(self) -> u64 {
        1 << self.segment_bits
    }

    /// The unit that each sync is padded to.
    pub fn block_bytes(self) -> u64 {
        1 << self.block_bits
    }

    pub(crate) fn segment_of(self, position: u64) -> u64 {
        position >> self.segment_bits
    }

    pub(crate) fn start_of(self, segment: u64) -> u64 {
        segment << self.segment_bits
    }

    pub(crate) fn offset_of(self, position: u64) -> u64 {
        position & (self.segment_bytes() - 1)
    }
}
