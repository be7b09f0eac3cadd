//! Maps as members know them: by name, since each store numbers its own.

use larder_engine::{Error, Map, MapSettings, Store};
use serde::{Deserialize, Serialize};

/// Begins the names of the maps that a member keeps for itself. No limit applies to them.
const OWN_PREFIX: &str = "larder:";
/// Goes before a map's name, to make that of its locks.
const LOCKS_PREFIX: &str = "larder:locks:";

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
    pub partitions: u16,
    /// By map number.
    maps: Vec<Option<(MapName, Map)>>,
    /// By map number. Most maps never have any.
    locks: Vec<Option<Map>>,
}

impl Names {
    pub fn new(store: &mut Store, partitions: u16) -> Self {
        store.configure(&format!("{OWN_PREFIX}*"), MapSettings::default());
        let mut names = Self {
            partitions,
            maps: Vec::new(),
            locks: Vec::new(),
        };
        let stored = Vec::from_iter(store.maps().map(|(name, map)| (name.to_owned(), map)));
        for (name, map) in stored {
            names.note(&name, map);
            // With no number left for it, the locked map cannot be used either.
            let _ = names.pair_if_locks(store, &name, map);
        }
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
        self.pair_if_locks(store, name, map)?;
        Ok(map)
    }

    /// The map of another's locks, made if it is new.
    pub fn open_locks(&mut self, store: &mut Store, map: Map) -> Result<Map, Error> {
        let MapName { name, placement } = self.of(map.number()).clone();
        self.open(store, &format!("{LOCKS_PREFIX}{name}"), placement)
    }

    #[inline]
    pub fn locks_of(&self, number: u16) -> Option<Map> {
        *self.locks.get(usize::from(number))?
    }

    pub fn all_locks(&self) -> impl Iterator<Item = Map> {
        self.locks.iter().flatten().copied()
    }

    /// The maps that hold no client's entries.
    pub fn own(&self) -> impl Iterator<Item = Map> {
        let maps = self.maps.iter().flatten();
        maps.filter(|(known, _)| known.name.starts_with(OWN_PREFIX))
            .map(|&(_, map)| map)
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

    fn pair_if_locks(&mut self, store: &mut Store, name: &str, locks: Map) -> Result<(), Error> {
        let Some(name) = name.strip_prefix(LOCKS_PREFIX) else {
            return Ok(());
        };
        let map = store.map(name, locks.partitions())?;
        self.note(name, map);
        if map.partitions() == locks.partitions() {
            let number = usize::from(map.number());
            self.locks.resize(self.locks.len().max(number + 1), None);
            self.locks[number] = Some(locks);
            store.spare_locked(map, locks);
        }
        Ok(())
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
