//! Reading and writing one key, with one lookup.

use std::borrow::Cow;
use std::num::NonZeroU32;

use super::{Intent, Store};
use crate::error::{Damage, Error, Result};
use crate::expiry::{Deadline, Expiry, Lifetime, Timestamp};
use crate::format::record::{Body, Draft, KEY_BYTES_MAX, Kind, Record, Source, VALUE_BYTES_MAX};
use crate::index::{At, Column, Place, UNSET};
use crate::log::{Log, Segments};
use crate::map::{CATALOGUE, Key, Lookup, Map};
use crate::value::{LargeValue, SMALL_VALUE_BYTES_MAX, Value};

/// Above one, so that removals keep up with the writes that will need them.
const EXPIRIES_PER_WRITE: usize = 2;

/// Names one write. Revisions are positive, only rise, and are never used twice by a store.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Revision(pub u64);

/// What is known of a stored entry without reading its value.
#[derive(Debug, Clone, Copy)]
pub struct Found {
    /// The write that stored it.
    pub revision: Revision,
    /// When it ends.
    pub expiry: Expiry,
    /// The length of its value.
    pub value_bytes: usize,
    at: At,
    value_position: u64,
    /// The checksum of a large value, and how far into its record it starts.
    large: Option<(u32, NonZeroU32)>,
}

impl Found {
    #[inline]
    pub(super) fn new(at: At, record: &Record) -> Self {
        Self {
            revision: Revision(record.header.revision),
            expiry: record.expiry(),
            value_bytes: record.header.value_bytes as usize,
            at,
            value_position: record.position + record.header.value_offset() as u64,
            large: record
                .large_checksum()
                .zip(NonZeroU32::new(record.head.len() as u32)),
        }
    }

    #[inline]
    fn end(&self) -> u64 {
        self.value_position + self.value_bytes as u64
    }

    /// A small value was verified with its key, a moment ago.
    #[inline]
    pub(crate) fn value_in<'a>(&self, log: &'a Log) -> Value<'a> {
        if let Some((checksum, offset)) = self.large {
            let span = log.pin(self.value_position..self.end());
            return Value::Large(LargeValue {
                span,
                checksum,
                record_position: self.value_position - u64::from(offset.get()),
            });
        }
        Value::Small(
            match log.chunk(self.value_position).get(..self.value_bytes) {
                Some(bytes) => Cow::Borrowed(bytes),
                None => {
                    let gathered = log.gather(self.value_position, self.value_bytes);
                    Cow::Owned(gathered.expect("the record was just read"))
                }
            },
        )
    }
}

/// One key of a [`Store`], looked up and ready to be read or changed.
pub struct Entry<'s, 'k> {
    store: &'s mut Store,
    key: Key<'k>,
    now: Timestamp,
    found: Option<Found>,
}

impl Store {
    /// Looks up a key. An entry that has expired is removed first, so it cannot come back. In a
    /// partition that is not [led](Store::set_leading), it is found instead.
    #[inline]
    pub fn entry<'s, 'k>(&'s mut self, key: Key<'k>, now: Timestamp) -> Result<Entry<'s, 'k>> {
        let found = self.find(&key, now)?;
        Ok(Entry {
            store: self,
            key,
            now,
            found,
        })
    }

    /// Stores a value whatever is there. Unlike [`entry`](Store::entry), this works on a key
    /// whose record is damaged.
    #[inline]
    pub fn put(
        &mut self,
        key: Key,
        value: &Value,
        lifetime: Lifetime,
        now: Timestamp,
    ) -> Result<Revision> {
        let found = match self.find(&key, now) {
            Err(Error::Damaged(_)) => None,
            other => other?,
        };
        Entry {
            store: self,
            key,
            now,
            found,
        }
        .put(value, lifetime)
    }

    /// Refuses what no amount of room would let a write store.
    #[inline]
    pub fn check_sizes(&self, key: &Key, value_bytes: usize) -> Result<()> {
        Error::check_size("a key", key.bytes.len() as u64, KEY_BYTES_MAX as u64)?;
        Error::check_size("a value", value_bytes as u64, VALUE_BYTES_MAX as u64)?;
        if let Some(limit) = self.maps[usize::from(key.map)].settings.max_bytes {
            let bytes = Place::new(0, Self::bytes_to_write(key, value_bytes)).bytes();
            Error::check_size("for this map, an entry", bytes, limit)?;
        }
        Ok(())
    }

    #[inline]
    fn find(&mut self, key: &Key, now: Timestamp) -> Result<Option<Found>> {
        self.check_running()?;
        let map = &self.maps[usize::from(key.map)];
        let found = match key.look_up(&map.index, &self.log, self.log.start()) {
            Lookup::Found(at, record) => Found::new(at, &record),
            Lookup::Absent => {
                self.observe(map.last_removal);
                return Ok(None);
            }
            Lookup::Unreadable(place) => {
                self.look_for_damage(key.into());
                return Err(
                    unreadable(self.log.segments(), &self.log, place, self.log.start()).into(),
                );
            }
        };
        if found.expiry != Expiry::default()
            && self.expire_if_due(key.map, found.at, found.expiry.at, now)?
        {
            self.observe(self.log.end());
            return Ok(None);
        }
        self.observe(found.end());
        Ok(Some(found))
    }

    /// Logs a value and points the index to it, in place of `old`. It is left to be ranked.
    #[inline(always)]
    pub(crate) fn append_put(
        &mut self,
        key: &Key,
        old: Option<At>,
        revision: u64,
        expiry: Expiry,
        value: &Value,
        now: Timestamp,
    ) -> At {
        let checksummed;
        let value = match value {
            Value::Small(bytes) if bytes.len() > SMALL_VALUE_BYTES_MAX => {
                checksummed = Value::from(&bytes[..]);
                &checksummed
            }
            other => other,
        };
        let (body, large) = match value {
            Value::Small(bytes) => (Body::Small(bytes), None),
            Value::Large(large) => (
                Body::Large {
                    bytes: large.len(),
                    checksum: large.checksum,
                },
                Some(&large.span),
            ),
        };
        let draft = Draft::bare(Kind::Put, key.map, key.partition, revision, key.bytes);
        let place = self.log.append(
            &Draft {
                expiry,
                body,
                ..draft
            },
            large,
        );
        self.space.note_record(place.bytes());

        let map = &mut self.maps[usize::from(key.map)];
        let (at, replaced) = match old {
            Some(at) => (at, Some(map.index.replace(at, place))),
            None => (map.index.insert(key.partition, key.hash, place), None),
        };
        map.index
            .set(at, Column::Deadline, Deadline::new(expiry, now).0);
        if map.digests.is_some() {
            self.note_put(key.into(), replaced, place, revision);
        }
        at
    }

    #[inline]
    pub(crate) fn list_if_new(&mut self, number: u16) {
        if let Some((name, map)) = self.maps[usize::from(number)].unlisted.take() {
            self.list_map(&name, map);
        }
    }

    /// Replaces a damaged entry of the catalogue from memory, or the store would never open again.
    /// Returns false if the entry is no map's.
    #[cold]
    pub(crate) fn list_map_again(&mut self, damaged: At) -> bool {
        let index = &self.maps[usize::from(CATALOGUE)].index;
        let listed = self.names.iter().find(|(name, map)| {
            let key = Map::catalogue(map.seed).key(name.as_bytes());
            key.hash == index.row(damaged).hash
                && matches!(
                    key.look_up(index, &self.log, self.log.start()),
                    Lookup::Unreadable(_)
                )
        });
        let Some((name, &map)) = listed else {
            return false;
        };
        let name = name.clone();
        let revision = self.next_revision();
        self.append_discard(CATALOGUE, damaged, revision);
        self.list_map(&name, map);
        true
    }

    /// Logs a new map's name ahead of its first entry.
    #[cold]
    fn list_map(&mut self, name: &str, map: Map) {
        let key = Map::catalogue(map.seed).key(name.as_bytes());
        let value = map.encode();
        let draft = Draft::bare(
            Kind::Put,
            key.map,
            key.partition,
            self.next_revision(),
            key.bytes,
        );
        let place = self.log.append(
            &Draft {
                body: Body::Small(&value),
                ..draft
            },
            None,
        );
        self.maps[usize::from(key.map)]
            .index
            .insert(key.partition, key.hash, place);
    }
}

/// Describes an entry whose record is damaged, or was when compaction came to it.
#[cold]
pub(crate) fn unreadable(
    segments: &Segments,
    log: &impl Source,
    place: Place,
    base: u64,
) -> Damage {
    let position = place.position(base);
    match Record::read(log, position) {
        Some(record) if record.header.kind == Kind::Lost => segments.lost(&record),
        _ => segments.unreadable(position..position + place.bytes()),
    }
}

impl Entry<'_, '_> {
    /// The stored entry, if there is one.
    #[inline]
    pub fn found(&self) -> Option<&Found> {
        self.found.as_ref()
    }

    /// Its value.
    #[inline]
    pub fn value(&self) -> Option<Value<'_>> {
        self.found
            .as_ref()
            .map(|found| found.value_in(&self.store.log))
    }

    /// When it ends, unless it has a hit before.
    pub fn deadline(&self) -> Option<Timestamp> {
        let index = &self.store.maps[usize::from(self.key.map)].index;
        Deadline(index.get(self.found?.at, Column::Deadline)).moment()
    }

    /// Counts a use of the entry, for eviction and max-idle.
    #[inline]
    pub fn hit(&mut self) {
        let Some(Found { at, expiry, .. }) = self.found else {
            return;
        };
        let map = &mut self.store.maps[usize::from(self.key.map)];
        if let Some(ranking) = &mut map.ranking {
            let rank = ranking.rank_after_hit(map.index.get(at, Column::Rank));
            map.index.set(at, Column::Rank, rank);
        }
        if expiry.max_idle.is_some() {
            map.index
                .set(at, Column::Deadline, Deadline::new(expiry, self.now).0);
        }
    }

    /// Stores a value. If that takes the map past a limit, other entries are evicted.
    #[inline]
    pub fn put(self, value: &Value, lifetime: Lifetime) -> Result<Revision> {
        let Self {
            store,
            key,
            now,
            found,
        } = self;
        store.check_sizes(&key, value.len())?;
        store.admit(Intent::Write, Store::bytes_to_write(&key, value.len()))?;
        store.list_if_new(key.map);

        let (number, revision) = (usize::from(key.map), store.next_revision());
        let settings = &store.maps[number].settings;
        let expiry = lifetime.resolve(settings, found.map(|found| found.expiry), now);
        let old = found.map(|found| found.at);
        let at = store.append_put(&key, old, revision, expiry, value, now);
        store.report_call(&key, found.as_ref(), Some(value));
        if store.maps[number].ranking.is_some() {
            store.rank_and_evict(&key, at, revision, now);
        }
        if store.maps[number].index.floor(Column::Deadline) != UNSET {
            // Without room they wait; the write itself is done.
            let _ = store.expire_some(key.map, EXPIRIES_PER_WRITE, now);
        }
        store.observe(store.log.end());
        Ok(Revision(revision))
    }

    /// Removes the entry, and says whether there was one.
    pub fn delete(self) -> Result<bool> {
        let Self {
            store, key, found, ..
        } = self;
        let Some(Found {
            at, value_position, ..
        }) = found
        else {
            return Ok(false);
        };
        store.admit(Intent::Delete, Store::bytes_to_write(&key, 0))?;
        let revision = store.next_revision();
        let tombstone = Draft::bare(Kind::Delete, key.map, key.partition, revision, key.bytes);
        if !(planted!(DropTombstoneEarly)
            && value_position < store.log.segments().end_of_segment(store.log.start()))
        {
            store.log.append(&tombstone, None);
        }
        store.remove_logged(key.map, at, revision);
        store.report_call(&key, found.as_ref(), None);
        store.observe(store.log.end());
        Ok(true)
    }
}
