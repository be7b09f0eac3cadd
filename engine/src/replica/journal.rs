//! The primary's side: each write is counted in the digests, and noted until it is drained.
//!
//! A note of a put holds only its place. The key and the value are lent from the log.

use std::borrow::Cow;

use super::stamp::record_at;
use super::{Home, Stamp};
use crate::expiry::Expiry;
use crate::format::record::{Kind, Record, Source};
use crate::index::Place;
use crate::log::Log;
use crate::map::Map;
use crate::store::{Revision, Store};
use crate::value::{LargeValue, Value};

/// What one copy of a partition must do to follow another.
#[derive(Debug, Clone)]
pub enum Change<'a> {
    /// Stores a value.
    Put {
        /// The entry's key.
        key: &'a [u8],
        /// The write that stored it.
        revision: Revision,
        /// When it ends.
        expiry: Expiry,
        /// Its value.
        value: Value<'a>,
    },
    /// A delete, an expiry or an eviction: removes one row with this stamp, if there is one.
    Remove {
        /// The row.
        stamp: Stamp,
        /// The write that removed it, or zero if that is not known.
        revision: Revision,
    },
    /// Empties the partition.
    Clear {
        /// The write that emptied it.
        revision: Revision,
    },
    /// Adds an unreadable row, so that a key fails in one copy as it does in the other.
    Lost {
        /// The hash of the key.
        hash: u32,
    },
}

impl<'a> Change<'a> {
    /// What would make a row, given as much of its record as could be read.
    #[inline]
    pub(super) fn making(log: &Log, hash: u32, record: Option<&'a Record>) -> Self {
        let Some(record) = record.filter(|record| record.header.kind == Kind::Put) else {
            return Self::Lost { hash };
        };
        let value = match record.large_checksum() {
            None => Value::Small(Cow::Borrowed(record.small_value())),
            Some(checksum) => Value::Large(LargeValue {
                span: log.pin(record.position + record.head.len() as u64..record.end()),
                checksum,
                record_position: record.position,
            }),
        };
        Self::Put {
            key: record.key(),
            revision: Revision(record.header.revision),
            expiry: record.expiry(),
            value,
        }
    }
}

pub(super) struct Noted {
    map: u16,
    partition: u16,
    revision: Revision,
    deed: Deed,
}

enum Deed {
    Put { hash: u32, place: Place },
    Remove(Stamp),
    Clear,
}

impl Store {
    /// Hands over, in order, what puts, deletes, clears, expiry and eviction have done since the
    /// last call, each with its narrowed map. Call it before letting go of a replicated store.
    pub fn drain_changes(&mut self, mut each: impl FnMut(Map, Change<'_>)) {
        for noted in self.replica.journal.drain(..) {
            let partitions = self.maps[usize::from(noted.map)].partitions;
            let part = Map::new(noted.map, partitions, self.log.seed()).only(noted.partition);
            let revision = noted.revision;
            match noted.deed {
                Deed::Put { hash, place } => {
                    let record = record_at(&self.log, place);
                    each(part, Change::making(&self.log, hash, record.as_ref()));
                }
                Deed::Remove(stamp) => each(part, Change::Remove { stamp, revision }),
                Deed::Clear => each(part, Change::Clear { revision }),
            }
        }
    }

    pub(crate) fn note_put(&mut self, home: Home, old: Option<Place>, place: Place, revision: u64) {
        // The lookup has just verified the one record, and the other is still in memory.
        let stamped = |place: Place| {
            let record = Record::read_unverified(&self.log, place.position(self.log.start()));
            (Stamp::of(home.hash, record.as_ref()), place)
        };
        self.recount_stamped(home, old.map(stamped), Some(stamped(place)));
        let hash = home.hash;
        self.note(
            home.map,
            home.partition,
            revision,
            Deed::Put { hash, place },
        );
    }

    pub(crate) fn note_removal(&mut self, home: Home, place: Place, revision: u64) {
        if let Some(stamp) = self.recount(home, Some(place), None) {
            self.note(home.map, home.partition, revision, Deed::Remove(stamp));
        }
    }

    pub(crate) fn note_clear(&mut self, map: u16, partition: u16, revision: u64) {
        if let Some(digests) = &mut self.maps[usize::from(map)].digests {
            digests.clear(partition);
            self.note(map, partition, revision, Deed::Clear);
        }
    }

    /// Brings the digests, if there are any, up to an index in which a row has just come, gone
    /// or been pointed elsewhere. Returns the stamp that it had.
    #[inline]
    pub(super) fn recount(
        &mut self,
        home: Home,
        old: Option<Place>,
        new: Option<Place>,
    ) -> Option<Stamp> {
        let stamped = |place| (Stamp::read(&self.log, home.hash, place), place);
        let (old, new) = (old.map(stamped), new.map(stamped));
        self.recount_stamped(home, old, new);
        old.map(|(stamp, _)| stamp)
    }

    #[inline]
    fn recount_stamped(
        &mut self,
        home: Home,
        old: Option<(Stamp, Place)>,
        new: Option<(Stamp, Place)>,
    ) {
        let Some(digests) = &mut self.maps[usize::from(home.map)].digests else {
            return;
        };
        if old.is_some_and(|(stamp, place)| !digests.subtract(home.partition, stamp, place)) {
            let range = digests.range_of(home.hash);
            self.read_range(home.map, home.partition, range);
            self.replica.damaged.insert(home.partition);
        } else if let Some((stamp, place)) = new {
            digests.add(home.partition, stamp, place);
        }
    }

    #[inline]
    fn note(&mut self, map: u16, partition: u16, revision: u64, deed: Deed) {
        // It may have digests already, and yet nobody to drain its changes.
        if !self.options.replicated {
            return;
        }
        self.replica.note_revision(partition, revision);
        self.replica.journal.push(Noted {
            map,
            partition,
            revision: Revision(revision),
            deed,
        });
    }
}
