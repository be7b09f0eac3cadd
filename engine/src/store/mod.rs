//! The store: maps over one log, for a caller that does the waiting.

mod entry;
mod events;
mod lost;
mod open;
mod removal;
mod scan;
mod settings;
mod space;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use entry::unreadable;
pub use entry::{Entry, Found, Revision};
pub use events::{Cause, Event};
pub use open::Start;
pub(crate) use removal::DISCARD_BYTES;
pub use scan::{Page, Scanned};
pub use space::Intent;
pub(crate) use space::Space;

use crate::chores::Chores;
use crate::disk::Disk;
use crate::error::{Error, Result};
use crate::format::record::{HEADER_BYTES_MAX, Source};
use crate::index::{Column, Place, UNSET};
use crate::log::{Ending, Flush, Flushed, Log, Position, Span};
use crate::map::{CATALOGUE, Key, Map, MapState, grown, prefetch_entries};
use crate::options::{Durability, Geometry, Options};
use crate::replica::Replica;
use crate::value::SMALL_VALUE_BYTES_MAX;

const MAP_NAME_BYTES_MAX: u64 = 1024;

/// Named maps over one log. Apart from opening and closing, no call waits for a write or a sync,
/// so a server can keep the store behind a lock. The caller has three duties:
///
/// - Whenever it [needs a flush](Store::needs_flush), [begin](Store::begin_flush) one, run it and
///   finish it. All writes between two flushes survive a crash together or not at all.
/// - After each flush, and ten times a second, do the [chores](Store::next_chore).
/// - Tell nobody a result until [`safe`](Store::safe) reaches what the calls
///   [observed](Store::take_observed).
pub struct Store {
    pub(crate) log: Log,
    /// By map number.
    pub(crate) maps: Vec<MapState>,
    names: BTreeMap<String, Map>,
    pub(crate) options: Options,
    /// The highest revision issued.
    pub(crate) revision: u64,
    pub(crate) space: Space,
    pub(crate) chores: Chores,
    pub(crate) replica: Replica,
    events: Vec<Event>,
    sweeping: bool,
    started: Start,
    opened_at: crate::Timestamp,
    observed: u64,
    /// Why every call now fails.
    failure: Option<Error>,
    evicted: u64,
    expired: u64,
}

/// How much a store holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Entries in all maps, with any that have expired but are not yet removed.
    pub entries: u64,
    /// The size of their records.
    pub live_bytes: u64,
    /// The size of all segment files, spares included.
    pub log_bytes: u64,
    /// Entries evicted since the store was opened.
    pub evicted: u64,
    /// Entries expired since the store was opened.
    pub expired: u64,
}

impl Store {
    /// The map with this name. A new one is cut into `partitions`, from 1 to 4,096; one that has
    /// ever held an entry keeps its own count.
    pub fn map(&mut self, name: &str, partitions: u16) -> Result<Map> {
        assert!(Map::PARTITIONS.contains(&partitions));
        if let Some(&map) = self.names.get(name) {
            return Ok(map);
        }
        Error::check_size("a map name", name.len() as u64, MAP_NAME_BYTES_MAX)?;
        let number = u16::try_from(self.maps.len()).map_err(|_| Error::TooManyMaps)?;
        let map = Map::new(number, partitions, self.log.seed());
        let state = grown(&mut self.maps, number);
        state.partitions = partitions;
        state.configure(self.options.settings_of(name));
        state.unlisted = Some((name.into(), map));
        if self.options.replicated {
            self.replica.enrol(state);
        }
        self.names.insert(name.into(), map);
        Ok(map)
    }

    /// Every map, by name.
    pub fn maps(&self) -> impl Iterator<Item = (&str, Map)> {
        self.names.iter().map(|(name, &map)| (name.as_str(), map))
    }

    /// Where its files are.
    pub fn disk(&self) -> Arc<dyn Disk> {
        self.log.segments().volume.0.clone()
    }

    /// The sizes that it is built from.
    pub fn geometry(&self) -> Geometry {
        self.log.geometry()
    }

    /// What its keys are hashed with.
    pub fn seed(&self) -> u64 {
        self.log.seed()
    }

    /// When a write counts as [safe](Store::safe).
    pub fn durability(&self) -> Durability {
        self.options.durability
    }

    /// The state in which the store was found.
    pub fn started(&self) -> Start {
        self.started
    }

    /// How much the store holds.
    pub fn usage(&self) -> Usage {
        let maps = self.maps.iter().skip(usize::from(CATALOGUE) + 1);
        let geometry = self.log.geometry();
        let first = self.log.start() - geometry.offset_of(self.log.start());
        Usage {
            entries: maps.map(|map| map.index.len()).sum(),
            live_bytes: self.live_bytes(),
            log_bytes: self.log.segments().bytes_within(first..self.log.capacity())
                + self.chores.retired.len() as u64 * geometry.segment_bytes(),
            evicted: self.evicted,
            expired: self.expired,
        }
    }

    /// Starts fetching what looking up some dozens of keys will read, so that their cache misses
    /// overlap.
    #[inline]
    pub fn prefetch<'k>(&self, keys: impl Iterator<Item = Key<'k>> + Clone) {
        let entries = keys.map(|key| (key.map, key.partition, key.hash));
        prefetch_entries(&self.maps, entries, &self.log, self.log.start());
    }

    /// About the size of a key's record, without reading it. Zero if the key is certainly absent.
    pub fn record_bytes(&self, key: &Key) -> u64 {
        let index = &self.maps[usize::from(key.map)].index;
        let place = index.first_place(key.partition, key.hash);
        place.map_or(0, |place| place.bytes())
    }

    /// Adds the parts of the log that looking up `key` would read. When data may be cold, load
    /// them without holding the store, so that nobody else waits for the disk.
    pub fn spans_of(&self, key: &Key, spans: &mut Vec<Span>) {
        let index = &self.maps[usize::from(key.map)].index;
        index.find_map(key.partition, key.hash, |_, place| {
            spans.extend(self.pin_head(place, key.bytes.len()));
            None::<()>
        });
    }

    /// As much of a record as a lookup reads, unless it has never left memory.
    pub(crate) fn pin_head(&self, place: Place, key_bytes: usize) -> Option<Span> {
        let head_bytes_max = (HEADER_BYTES_MAX + key_bytes + SMALL_VALUE_BYTES_MAX) as u64;
        let position = place.position(self.log.start());
        let head = position..position + place.bytes().min(head_bytes_max);
        (position < self.log.written()).then(|| self.log.pin(head))
    }

    /// How far the log must be [safe](Store::safe) before the results of the calls since the last
    /// `take_observed` may be told to anyone.
    #[inline]
    pub fn take_observed(&mut self) -> Position {
        Position(std::mem::take(&mut self.observed))
    }

    /// The position after all that has been written.
    #[inline]
    pub fn end(&self) -> Position {
        Position(self.log.end())
    }

    /// How far the log is as durable as the options promise.
    #[inline]
    pub fn safe(&self) -> Position {
        Position(match self.options.durability {
            _ if planted!(ReplyBeforeSync) => self.log.end(),
            Durability::Sync => self.log.synced(),
            Durability::Relaxed => self.log.written(),
        })
    }

    /// Whether there is something to flush, and no flush is running.
    #[inline]
    pub fn needs_flush(&self) -> bool {
        let waiting = self.log.end() > self.log.written() || self.chores.wants_seal;
        waiting && !self.log.is_flushing() && self.failure.is_none()
    }

    /// Takes everything written so far as one batch. Returns `None` if no flush is needed, or if
    /// chores must first make room for it.
    pub fn begin_flush(&mut self) -> Option<Flush> {
        if !self.needs_flush() {
            return None;
        }
        let unsealed_bytes = self.log.end() - self.log.sealed();
        let seal = self.chores.wants_seal || unsealed_bytes >= self.log.geometry().segment_bytes();
        let ending = match self.options.durability {
            Durability::Sync => Ending::Synced,
            Durability::Relaxed if seal => Ending::Sealed,
            Durability::Relaxed => Ending::Open,
        };
        let flush = self.log.begin_flush(ending, self.revision)?;
        self.chores.wants_seal = false;
        self.chores.flush_bytes = (3 * self.chores.flush_bytes + flush.bytes()) / 4;
        Some(flush)
    }

    /// Takes note of a flush. An error stops the store.
    pub fn finish_flush(&mut self, flushed: Flushed) -> Result<()> {
        // A chore that failed meanwhile may have used up the error that this flush should have met.
        self.check_running()?;
        let finished = self.log.finish_flush(flushed);
        finished.map_err(|error| self.stop(error))
    }

    /// Begins, runs and finishes a flush, if one can begin.
    pub fn flush(&mut self) -> Result<()> {
        match self.begin_flush() {
            Some(flush) => self.finish_flush(flush.run()),
            None => self.check_running(),
        }
    }

    /// Whether calls on a map would give the same results at any time.
    #[inline]
    pub(crate) fn is_timeless(&self, map: Map) -> bool {
        self.maps[usize::from(map.number)]
            .index
            .floor(Column::Deadline)
            == UNSET
    }

    pub(crate) fn live_bytes(&self) -> u64 {
        self.maps.iter().map(|map| map.index.bytes()).sum()
    }

    #[inline]
    pub(crate) fn check_running(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    pub(crate) fn stop(&mut self, error: Error) -> Error {
        self.failure.get_or_insert(error.fatal()).clone()
    }

    #[inline]
    fn observe(&mut self, position: u64) {
        self.observed = self.observed.max(position);
    }

    #[inline]
    fn next_revision(&mut self) -> u64 {
        self.revision += 1;
        self.revision
    }
}
