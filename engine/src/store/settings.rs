//! The limits and lifetimes of maps, and changing them while the store is open.

use super::Store;
use crate::format::record::Source;
use crate::map::Map;
use crate::options::MapSettings;
use crate::recovery::age_of;

impl Store {
    /// The settings that a map is under.
    pub fn settings(&self, map: Map) -> MapSettings {
        self.maps[usize::from(map.number)].settings
    }

    /// What [`Options::maps`](crate::Options::maps) holds under exactly this name or pattern.
    pub fn settings_named(&self, pattern: &str) -> Option<MapSettings> {
        self.options.maps.get(pattern).copied()
    }

    /// Adds to [`Options::maps`](crate::Options::maps), until the store is closed. A map that
    /// gains a limit is read from end to end, to put its entries in order of age.
    pub fn configure(&mut self, pattern: &str, settings: MapSettings) {
        self.options.maps.insert(pattern.into(), settings);
        let (log, base) = (&self.log, self.log.start());
        for (name, map) in &self.names {
            let state = &mut self.maps[usize::from(map.number)];
            let settings = self.options.settings_of(name);
            if settings == state.settings {
                continue;
            }
            state.configure(settings);
            if settings.has_limit() {
                state.index.rank_in_turns(
                    std::iter::once(|_| true),
                    |place, lines| log.prefetch(place, base, lines),
                    |place| age_of(log, place.position(base)),
                );
            }
        }
    }

    /// Until the store is closed, an entry of `map` neither expires nor is evicted while `locks`
    /// has its key in the same partition.
    pub fn spare_locked(&mut self, map: Map, locks: Map) {
        self.maps[usize::from(map.number)].locks = Some(locks.number);
    }
}
