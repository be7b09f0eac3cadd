//! The cluster that one seed runs. Each seed draws its own, so that what is rare in one run is
//! common in another.

use std::time::Duration;

use larder_engine::{Durability, Eviction, Geometry, MapSettings, Options};
use larder_net::redis::RedisOptions;

use super::network::Weather;
use super::request::Space;
use super::time::millis;
use crate::Random;

#[derive(Debug, Clone)]
pub struct Setup {
    /// The founders.
    pub members: usize,
    /// Machines that may join later, numbered after the founders.
    pub spares: usize,
    /// The operator leaves three copies of everything, so that damage to one can be mended.
    pub keeps_three_copies: bool,
    pub witnesses: Vec<usize>,
    /// Machines are dealt out to this many zones, if any.
    pub zones: usize,
    pub replace_after: Duration,
    pub scrub_bytes_per_second: u64,
    pub cache_allows_stale_reads: bool,
    /// A random run calls the locks and counters too.
    pub uses_objects: bool,
    pub backups: u8,
    pub partitions: u16,
    pub durability: Durability,
    pub geometry: Geometry,
    /// The limit and the TTL of [`Space::Cache`].
    pub cache: MapSettings,
    pub cache_is_spread: bool,
    /// Members serve Hazelcast's protocol, and a random run uses [`Space::Grid`].
    pub has_grid: bool,
    pub weather: Weather,
    /// About how long a sync takes.
    pub disk_delay: Duration,
}

/// Three members with three copies of everything, on a good network.
impl Default for Setup {
    fn default() -> Self {
        Self {
            members: 3,
            spares: 0,
            keeps_three_copies: false,
            witnesses: Vec::new(),
            zones: 0,
            replace_after: Duration::from_secs(600),
            scrub_bytes_per_second: 0,
            cache_allows_stale_reads: false,
            uses_objects: false,
            backups: 2,
            partitions: 6,
            durability: Durability::Sync,
            geometry: Geometry::new(16 << 10, 128).expect("the sizes fit"),
            cache: MapSettings::default(),
            cache_is_spread: true,
            has_grid: false,
            weather: Weather::default(),
            disk_delay: millis(4),
        }
    }
}

impl Setup {
    pub fn draw(random: &mut Random) -> Self {
        let (segment_bytes, block_bytes) = random.pick(&[
            (4 << 10, 64),
            (16 << 10, 64),
            (16 << 10, 128),
            (64 << 10, 512),
        ]);
        let fixed = Self {
            members: random.pick(&[1, 2, 3, 3, 3, 3, 3, 3, 3, 3, 4, 5]),
            backups: random.pick(&[0, 1, 2, 2, 2, 2, 2, 2, 2, 3, 4]),
            partitions: match random.one_in(50) {
                true => 271,
                false => random.pick(&[1, 3, 3, 4, 5, 7, 16]),
            },
            durability: match random.one_in(4) {
                true => Durability::Relaxed,
                false => Durability::Sync,
            },
            geometry: Geometry::new(segment_bytes, block_bytes).expect("the sizes fit"),
            cache: MapSettings {
                max_entries: random.one_in(2).then(|| random.within(1..8)),
                eviction: random.pick(&[Eviction::Lfu, Eviction::Lru, Eviction::Fifo]),
                ttl: random.one_in(3).then(|| millis(random.within(50..3000))),
                ..MapSettings::default()
            },
            cache_is_spread: random.one_in(2),
            weather: Weather {
                latency_micros: 100..random.pick(&[500, 2000, 10_000]),
                loss_odds: None,
                split_odds: random.pick(&[None, Some(50), Some(5)]),
                buffer_bytes: random.pick(&[4 << 10, 32 << 10, 256 << 10]),
            },
            disk_delay: millis(random.pick(&[1, 4, 4, 12])),
            scrub_bytes_per_second: random.pick(&[0, 0, 0, 64 << 10]),
            has_grid: random.one_in(3),
            ..Self::default()
        };
        let shaped = match random.one_in(3) {
            true => fixed.with_spares(random),
            false => fixed,
        };
        Self {
            uses_objects: random.one_in(2),
            ..shaped
        }
    }

    /// For a run in which an operator changes the members.
    fn with_spares(mut self, random: &mut Random) -> Self {
        // A lone member has all 271 partitions, which makes its runs slow.
        if self.members == 1 && random.one_in(2) {
            self.members = 3;
        } else if self.members == 1 {
            self.partitions = 271;
        }
        self.spares = if self.members < 4 { 2 } else { 1 };
        if random.one_in(4) {
            self.witnesses = vec![1 + random.below(self.members + self.spares - 1)];
        }
        self.keeps_three_copies = self.floor() > 1 && random.one_in(3);
        self.zones = random.pick(&[0, 0, 2, 3]);
        self.replace_after = millis(random.pick(&[1500, 3000, 600_000]));
        self
    }

    pub fn copies(&self) -> usize {
        let witnesses = self.witnesses.iter().filter(|&&it| it < self.members);
        (self.members - witnesses.count()).min(1 + usize::from(self.backups))
    }

    /// The fewest copies that hold an acknowledged write.
    pub fn floor(&self) -> usize {
        self.copies().div_ceil(2)
    }

    /// How many members may be gone for good, whichever they are and whatever came before.
    pub fn dispensable(&self) -> usize {
        let minority = (self.members - 1) / 2;
        minority
            .min(self.floor() - 1)
            .min(self.copies() - self.floor())
    }

    pub(super) fn store_options(&self) -> Options {
        Options {
            durability: self.durability,
            geometry: self.geometry,
            scrub_bytes_per_second: self.scrub_bytes_per_second,
            maps: [(self.cache_name().into(), self.cache)].into(),
            ..Options::default()
        }
    }

    pub(super) fn redis_options(&self) -> RedisOptions {
        let aliases = [(Space::Spread, "nifi"), (Space::Cache, self.cache_name())];
        RedisOptions {
            databases: aliases
                .map(|(space, map)| (space.database(), map.into()))
                .into(),
            ..RedisOptions::default()
        }
    }

    pub(super) fn cache_name(&self) -> &'static str {
        if self.cache_is_spread {
            "nifi-set"
        } else {
            "cache"
        }
    }
}
