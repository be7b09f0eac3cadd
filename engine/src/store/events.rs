//! Telling the caller what happens to the entries of the maps that it asks about.

use super::{Found, Store};
use crate::format::record::{Kind, Record};
use crate::index::At;
use crate::map::{Key, Map};
use crate::value::Value;

/// A change that this store made to one entry. Clearing a map makes none, and nor does
/// [following](Store::apply) another copy.
#[derive(Debug)]
pub struct Event {
    /// The number of the entry's map.
    pub map: u16,
    /// Its partition.
    pub partition: u16,
    /// Its key.
    pub key: Vec<u8>,
    /// What changed it.
    pub cause: Cause,
    /// Its value before, if it had one.
    pub old: Option<Value<'static>>,
    /// Its value afterwards, if it has one.
    pub new: Option<Value<'static>>,
}

/// What changed an entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// A put or a delete.
    Call,
    /// The map was at its limit.
    Eviction,
    /// Its time was up.
    Expiry,
}

impl Store {
    /// Says whether a map's changes are kept as events, until they are [taken](Store::take_events).
    pub fn set_reporting(&mut self, map: Map, is_reported: bool) {
        self.maps[usize::from(map.number)].is_reported = is_reported;
    }

    /// Whether there are events to take.
    #[inline]
    pub fn has_events(&self) -> bool {
        !self.events.is_empty()
    }

    /// The events since the last call, in order.
    pub fn take_events(&mut self) -> impl Iterator<Item = Event> {
        self.events.drain(..)
    }

    #[inline]
    pub(super) fn report_call(&mut self, key: &Key, old: Option<&Found>, new: Option<&Value>) {
        if self.maps[usize::from(key.map)].is_reported {
            self.report(key, Cause::Call, old, new);
        }
    }

    /// Reads the entry's record, which an eviction or an expiry otherwise need not.
    pub(super) fn report_discard(&mut self, map: u16, at: At, cause: Cause) {
        let state = &self.maps[usize::from(map)];
        if !state.is_reported {
            return;
        }
        let position = state.index.row(at).place.position(self.log.start());
        let record = Record::read(&self.log, position);
        // Nobody can have been served a damaged entry, and its key is not known.
        let Some(record) = record.filter(|record| record.header.kind == Kind::Put) else {
            return;
        };
        let (found, bytes) = (Found::new(at, &record), record.key().to_vec());
        let key = Key {
            bytes: &bytes,
            map,
            partition: state.index.partition(at),
            hash: state.index.row(at).hash,
        };
        self.report(&key, cause, Some(&found), None);
    }

    #[cold]
    fn report(&mut self, key: &Key, cause: Cause, old: Option<&Found>, new: Option<&Value>) {
        self.events.push(Event {
            map: key.map,
            partition: key.partition,
            key: key.bytes.into(),
            cause,
            old: old.map(|found| found.value_in(&self.log).into_owned()),
            new: new.map(|value| value.clone().into_owned()),
        });
    }
}
