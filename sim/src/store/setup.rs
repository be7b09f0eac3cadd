//! The sizes, limits and habits that one seed runs with. Each seed draws its own, so that what is
//! rare in one run is common in another.

use std::time::Duration;

use larder_engine::{Durability, Eviction, Geometry, MapSettings, Options};

use crate::Random;

/// Each map's name and partition count.
pub const MAPS: [(&str, u16); 3] = [("plain", 1), ("spread", 5), ("limited", 2)];
pub const LIMITED: usize = 2;

#[derive(Debug, Clone)]
pub struct Setup {
    pub options: Options,
    pub keys_per_map: usize,
    pub values: Values,
    /// How often each kind of step is taken, against the others.
    pub call_weight: usize,
    pub flush_weight: usize,
    pub chore_weight: usize,
    /// About how many steps lie between two faults.
    pub steps_per_fault: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Values {
    UpTo(usize),
    /// Mostly small, with a few that span segments and have checksums of their own.
    SomeLarge,
    /// Records fill whole blocks, so that stale ones line up with new ones. Nothing is removed,
    /// since a tombstone would break the line.
    Aligned,
}

impl Setup {
    pub fn draw(random: &mut Random) -> Self {
        let (segment_bytes, block_bytes) = random.pick(&[
            (2048, 64),
            (4096, 64),
            (4096, 128),
            (8192, 64),
            (16384, 128),
        ]);
        let by_entries = random.one_in(2);
        let limited = MapSettings {
            max_entries: by_entries.then(|| random.within(1..20)),
            max_bytes: (!by_entries).then(|| random.within(500..5000)),
            eviction: random.pick(&[Eviction::Lfu, Eviction::Lru, Eviction::Fifo]),
            ttl: random.one_in(4).then_some(Duration::from_secs(5)),
            max_idle: random.one_in(4).then_some(Duration::from_secs(2)),
        };
        Self {
            options: Options {
                durability: random.pick(&[Durability::Sync, Durability::Sync, Durability::Relaxed]),
                maps: [(MAPS[LIMITED].0.into(), limited)].into(),
                geometry: Geometry::new(segment_bytes, block_bytes).expect("the sizes fit"),
                seed: Some(random.number()),
                replicated: random.one_in(3),
                ..Options::default()
            },
            keys_per_map: random.pick(&[3, 12, 40, 150]),
            values: random.pick(&[
                Values::UpTo(40),
                Values::UpTo(400),
                Values::UpTo(3000),
                Values::SomeLarge,
                Values::Aligned,
            ]),
            call_weight: random.pick(&[4, 8, 16]),
            flush_weight: random.pick(&[1, 4, 8]),
            chore_weight: random.pick(&[4, 8, 24]),
            steps_per_fault: random.pick(&[40, 200, 1000]),
        }
    }
}
