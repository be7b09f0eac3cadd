//! Maps and their keys.
//!
//! Records name their map by number. Map 0 is the catalogue, whose entries lead from a name to
//! that number, and which is logged, compacted and recovered like any other map.

use std::ops::Range;

use bytes::Buf;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::eviction::Ranking;
use crate::format::record::{Kind, Record, Source};
use crate::index::{At, Index, Place};
use crate::options::MapSettings;
use crate::prefetch::Prefetch;
use crate::replica::Digests;

pub(crate) const CATALOGUE: u16 = 0;
/// Simulated maps are small, and their ranges should still hold several entries.
const RANGES_PER_MAP: u32 = if cfg!(madsim) { 32 } else { 1 << 16 };
const RANGES_PER_PARTITION_MIN: u32 = if cfg!(madsim) { 4 } else { 256 };

/// A named key space in one store.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Map {
    pub(crate) number: u16,
    pub(crate) partitions: u16,
    pub(crate) seed: u64,
    pub(crate) only: Option<u16>,
}

impl Map {
    /// Hashes a key. This needs no access to the store.
    #[inline]
    pub fn key(self, bytes: &[u8]) -> Key<'_> {
        let hash = xxh3_64_with_seed(bytes, self.seed);
        let partition = (((hash >> 32) * u64::from(self.partitions)) >> 32) as u16;
        Key {
            bytes,
            map: self.number,
            partition,
            hash: hash as u32,
        }
    }

    /// Hashes a key that the caller places. Panics unless the map has that partition.
    #[inline]
    pub fn key_in(self, partition: u16, bytes: &[u8]) -> Key<'_> {
        assert!(partition < self.partitions, "the map has no such partition");
        Key {
            partition,
            ..self.key(bytes)
        }
    }

    /// The same map, narrowed: counting, clearing and scanning it concern one partition alone.
    pub fn only(self, partition: u16) -> Self {
        Self {
            only: Some(partition),
            ..self
        }
    }

    /// The partition that it is narrowed to, if any.
    pub fn partition(self) -> Option<u16> {
        self.only
    }

    /// How many partitions the whole map has.
    pub fn partitions(self) -> u16 {
        self.partitions
    }

    /// Tells it from the store's other maps. Another store may number the same name differently.
    pub fn number(self) -> u16 {
        self.number
    }

    /// How many ranges of hashes each partition has a digest for: a power of two.
    pub fn ranges(self) -> u32 {
        ranges_for(self.partitions)
    }

    pub(crate) fn new(number: u16, partitions: u16, seed: u64) -> Self {
        Self {
            number,
            partitions,
            seed,
            only: None,
        }
    }

    pub(crate) fn catalogue(seed: u64) -> Self {
        Self::new(CATALOGUE, 1, seed)
    }

    /// The value of the map's entry in the catalogue.
    pub(crate) fn encode(self) -> Vec<u8> {
        [self.number, self.partitions]
            .map(u16::to_le_bytes)
            .concat()
    }

    pub(crate) fn decode(mut value: &[u8], seed: u64) -> Option<Self> {
        let (number, partitions) = (value.try_get_u16_le().ok()?, value.try_get_u16_le().ok()?);
        let valid = number != CATALOGUE && Self::PARTITIONS.contains(&partitions);
        valid.then_some(Self::new(number, partitions, seed))
    }

    pub(crate) const PARTITIONS: Range<u16> = 1..crate::format::record::PARTITIONS_MAX + 1;
}

pub(crate) fn ranges_for(partitions: u16) -> u32 {
    (RANGES_PER_MAP / u32::from(partitions.max(1)))
        .next_power_of_two()
        .max(RANGES_PER_PARTITION_MIN)
}

/// A key of one map, hashed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Key<'a> {
    #[cfg_attr(
        feature = "serde",
        serde(serialize_with = "crate::serialize::as_bytes")
    )]
    pub(crate) bytes: &'a [u8],
    pub(crate) map: u16,
    #[cfg_attr(
        feature = "serde",
        serde(deserialize_with = "crate::serialize::partition")
    )]
    pub(crate) partition: u16,
    pub(crate) hash: u32,
}

impl<'a> Key<'a> {
    /// The key itself.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// Tells its map from the store's others.
    pub fn map_number(&self) -> u16 {
        self.map
    }

    /// The partition that it falls in.
    pub fn partition(&self) -> u16 {
        self.partition
    }

    /// The key of a put or a delete.
    #[inline]
    pub(crate) fn of(record: &'a Record, seed: u64) -> Self {
        let (bytes, header) = (record.key(), &record.header);
        let hash = xxh3_64_with_seed(bytes, seed) as u32;
        Self {
            bytes,
            map: header.map,
            partition: header.partition,
            hash,
        }
    }

    /// Finds the key in its map's index. `base` is the start of the log.
    #[inline]
    pub(crate) fn look_up<'s>(&self, index: &Index, log: &'s impl Source, base: u64) -> Lookup<'s> {
        let mut otherwise = Lookup::Absent;
        let found = index.find_map(self.partition, self.hash, |at, place| {
            match Record::read(log, place.position(base)) {
                Some(record) if record.header.kind == Kind::Put => {
                    return (record.key() == self.bytes).then_some(Lookup::Found(at, record));
                }
                _ => otherwise = Lookup::Unreadable(place),
            }
            None
        });
        found.unwrap_or(otherwise)
    }
}

pub(crate) enum Lookup<'a> {
    Found(At, Record<'a>),
    Absent,
    /// A damaged record has the key's hash, so the key cannot be called absent.
    Unreadable(Place),
}

/// All that is in memory of one map.
#[derive(Default)]
pub(crate) struct MapState {
    pub index: Index,
    pub partitions: u16,
    pub settings: MapSettings,
    /// The part of each limit that falls to the partitions that are led.
    entries_max: Option<u64>,
    bytes_max: Option<u64>,
    /// Present if the store is replicated, and this is not the catalogue.
    pub digests: Option<Digests>,
    /// Present if the map has a limit.
    pub ranking: Option<Ranking>,
    /// The catalogue entry of a new map. It is logged with the map's first entry, so that merely
    /// naming a map needs no disk.
    pub unlisted: Option<(String, Map)>,
    /// The end of the last record that removed an entry. Seeing a key absent depends on it.
    pub last_removal: u64,
    /// Its changes are kept as events.
    pub is_reported: bool,
    /// The map whose keys keep this one's from expiry and eviction.
    pub locks: Option<u16>,
}

impl MapState {
    pub fn configure(&mut self, settings: MapSettings) {
        self.settings = settings;
        self.ranking = settings
            .has_limit()
            .then(|| Ranking::new(settings.eviction));
        self.share_limits();
    }

    pub fn share_limits(&mut self) {
        let share = |limit: u64| match self.index.led_partitions() {
            Some(led) if led < self.partitions => {
                let share = u128::from(limit) * u128::from(led) / u128::from(self.partitions);
                (share as u64).max(1)
            }
            _ => limit,
        };
        self.entries_max = self.settings.max_entries.map(share);
        self.bytes_max = self.settings.max_bytes.map(share);
    }

    #[inline]
    pub fn is_over_limit(&self) -> bool {
        let led = self.index.led();
        self.entries_max.is_some_and(|limit| led.len > limit)
            || self.bytes_max.is_some_and(|limit| led.bytes > limit)
    }
}

/// Starts fetching the index for some entries, each given by its map, partition and hash.
#[inline]
pub(crate) fn prefetch_slots(maps: &[MapState], entries: impl Iterator<Item = (u16, u16, u32)>) {
    Prefetch::together(|lines| {
        for (map, partition, hash) in entries {
            if let Some(map) = maps.get(usize::from(map)) {
                map.index.prefetch(partition, hash, lines);
            }
        }
    });
}

/// The same, and then their records. `base` is the start of the log.
#[inline]
pub(crate) fn prefetch_entries(
    maps: &[MapState],
    entries: impl Iterator<Item = (u16, u16, u32)> + Clone,
    log: &impl Source,
    base: u64,
) {
    prefetch_slots(maps, entries.clone());
    Prefetch::together(|lines| {
        for (map, partition, hash) in entries {
            let map = maps.get(usize::from(map));
            if let Some(place) = map.and_then(|map| map.index.first_place(partition, hash)) {
                log.prefetch(place, base, lines);
            }
        }
    });
}

/// The item with this number, such as a map's or a partition's, made if need be.
#[inline]
pub(crate) fn grown<T: Default>(items: &mut Vec<T>, number: u16) -> &mut T {
    let number = usize::from(number);
    if number >= items.len() {
        items.resize_with(number + 1, T::default);
    }
    &mut items[number]
}
