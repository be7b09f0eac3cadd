//! Maps as members know them: by name, since each store numbers its own.

use larder_engine::{Error, Map, Store};
use serde::{Deserialize, Serialize};

/// How a map is cut into partitions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Placement {
    /// Over all of them, by the hash of the key.
    Spread,
    /// Into the first. So do all such maps and the topics, which lets one transaction use them.
    Whole,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct MapName {
    pub name: String,
    pub placement: Placement,
}

/// The maps of one store.
#[derive(Debug)]
pub struct Names {
    partitions: u16,
    /// By map number.
    maps: Vec<Option<(MapName, Map)>>,
}

impl Names {
    pub fn new(store: &Store, partitions: u16) -> Self {
        let mut names = Self {
            partitions,
            maps: Vec::new(),
        };
        store.maps().for_each(|(name, map)| names.note(name, map));
        names
    }

    /// The map with this name, made if it is new. One that exists keeps its placement.
    pub fn open(
        &mut self,
        store: &mut Store,
        name: &str,
        placement: Placement,
    ) -> Result<Map, Error> {
        let partitions = match placement {
            Placement::Spread => self.partitions,
            Placement::Whole => 1,
        };
        let map = store.map(name, partitions)?;
        self.note(name, map);
        Ok(map)
    }

    #[inline]
    pub fn of(&self, number: u16) -> &MapName {
        let known = self.maps[usize::from(number)].as_ref();
        &known.expect("every map is opened by name").0
    }

    /// Each map's part of a partition.
    pub fn parts_of(&self, partition: u16) -> impl Iterator<Item = (&MapName, Map)> {
        let maps = self.maps.iter().flatten();
        maps.filter(move |(_, map)| partition < map.partitions())
            .map(move |(name, map)| (name, map.only(partition)))
    }

    fn note(&mut self, name: &str, map: Map) {
        let number = usize::from(map.number());
        self.maps.resize(self.maps.len().max(number + 1), None);
        self.maps[number].get_or_insert_with(|| {
            let placement = match map.partitions() {
                1 => Placement::Whole,
                _ => Placement::Spread,
            };
            let name = name.into();
            (MapName { name, placement }, map)
        });
    }
}
