//! Damage that turns up while the store runs. It changes a digest, so a comparison can mend it.

use super::{Home, Stamp};
use crate::format::record::{Record, Source};
use crate::index::Place;
use crate::map::Key;
use crate::store::Store;
use crate::value::LargeValue;

impl Store {
    /// Whether [`take_damaged`](Store::take_damaged) has anything to say.
    #[inline]
    pub fn has_new_damage(&self) -> bool {
        !self.replica.damaged.is_empty()
    }

    /// The partitions in which an unreadable row has been met for the first time since the store
    /// began to open. Their digests already count it as unreadable, unless it is gone.
    pub fn take_damaged(&mut self) -> Vec<u16> {
        std::mem::take(&mut self.replica.damaged)
            .into_iter()
            .collect()
    }

    /// Makes an entry unreadable, if it still has this value, which has failed its checksum. Only
    /// a replicated store does so: one that nothing can mend is better off knowing the key.
    pub fn condemn(&mut self, value: &LargeValue) {
        let Some(record) = Record::read(&self.log, value.record_position)
            .filter(|record| record.large_checksum() == Some(value.checksum))
        else {
            return;
        };
        let home = Home::from(&Key::of(&record, self.log.seed()));
        let damaged = record.position..record.end();
        let map = self.maps.get(usize::from(home.map));
        let live = map.filter(|map| map.digests.is_some()).and_then(|map| {
            map.index
                .pointing_to(home.partition, home.hash, damaged.start)
        });
        if let (Some(at), Ok(())) = (live, self.check_running()) {
            self.append_lost(home.map, at, damaged);
        }
    }

    /// Counts and reports any row with this hash that is newly unreadable.
    #[cold]
    pub(crate) fn look_for_damage(&mut self, home: Home) {
        let map = &self.maps[usize::from(home.map)];
        let Some(digests) = &map.digests else {
            return;
        };
        let range = map.index.find_map(home.partition, home.hash, |_, place| {
            let is_new = !digests.counts_as_unreadable(home.partition, home.hash, place)
                && Stamp::read(&self.log, home.hash, place).is_unreadable();
            is_new.then(|| digests.range_of(home.hash))
        });
        if let Some(range) = range {
            self.read_range(home.map, home.partition, range);
        }
    }

    /// A row now points to a record that says that its own is lost.
    pub(crate) fn note_loss(&mut self, home: Home, old: Place, new: Place) {
        if self.counts_as_unreadable(home, old) == Some(false) {
            self.replica.damaged.insert(home.partition);
        }
        self.recount(home, Some(old), Some(new));
    }

    /// Compaction has copied a record. That changes no digest, unless it could not be read before.
    #[inline]
    pub(crate) fn note_move(&mut self, home: Home, old: Place, new: Place) {
        if self.counts_as_unreadable(home, old) == Some(true) {
            self.recount(home, Some(old), Some(new));
        }
    }

    /// `None` if the map has no digests.
    #[inline]
    fn counts_as_unreadable(&self, home: Home, place: Place) -> Option<bool> {
        let digests = self.maps[usize::from(home.map)].digests.as_ref()?;
        Some(digests.counts_as_unreadable(home.partition, home.hash, place))
    }
}
