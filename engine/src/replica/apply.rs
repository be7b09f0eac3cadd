//! A copy's side: the primary's changes, logged under the primary's revisions.

use super::{Change, Home, REVISION_MAX, Stamp};
use crate::error::{Error, Result};
use crate::expiry::{Expiry, Timestamp};
use crate::format::record::{HEADER_BYTES, KEY_BYTES_MAX, LOST_BYTES, VALUE_BYTES_MAX};
use crate::index::Column;
use crate::map::{Key, Lookup, Map};
use crate::store::{DISCARD_BYTES, Intent, Revision, Store};
use crate::value::Value;

impl Store {
    /// Makes a change that another copy of `part`, a narrowed map, has made. Nothing expires or
    /// is evicted, and the change is not [drained](Store::drain_changes) again. A put leaves an
    /// unreadable row with its key's hash where it is.
    pub fn apply(&mut self, part: Map, change: Change<'_>, now: Timestamp) -> Result<()> {
        self.check_running()?;
        let Some((_, partition)) = self.resolve(part) else {
            return Err(Error::BadChange("names no partition of this store"));
        };
        let home = |hash| Home {
            map: part.number,
            partition,
            hash,
        };
        let noted = self.replica.journal.len();
        match change {
            Change::Put {
                key,
                revision,
                expiry,
                value,
            } => self.apply_put(&part.key_in(partition, key), revision, expiry, &value, now)?,
            Change::Remove { stamp, revision } => {
                self.apply_removal(home(stamp.hash), stamp, revision)?;
            }
            Change::Clear { revision } => {
                self.admit_change(Intent::Delete, HEADER_BYTES as u64, revision)?;
                self.list_if_new(part.number);
                self.append_clear(part.number, Some(partition), revision.0);
            }
            Change::Lost { hash } => {
                self.admit(Intent::Write, LOST_BYTES)?;
                self.list_if_new(part.number);
                let place = self.insert_lost(home(hash));
                self.recount(home(hash), None, Some(place));
            }
        }
        self.replica.journal.truncate(noted);
        Ok(())
    }

    fn admit_change(&mut self, intent: Intent, bytes: u64, revision: Revision) -> Result<()> {
        if revision.0 > REVISION_MAX {
            return Err(Error::BadChange("has an impossible revision"));
        }
        self.admit(intent, bytes)?;
        self.raise_revision(revision);
        Ok(())
    }

    fn apply_put(
        &mut self,
        key: &Key,
        revision: Revision,
        expiry: Expiry,
        value: &Value,
        now: Timestamp,
    ) -> Result<()> {
        // The map's own limit is for the primary to enforce, whose settings may differ.
        Error::check_size("a key", key.bytes.len() as u64, KEY_BYTES_MAX as u64)?;
        Error::check_size("a value", value.len() as u64, VALUE_BYTES_MAX as u64)?;
        let bytes = Self::bytes_to_write(key, value.len());
        self.admit_change(Intent::Write, bytes, revision)?;
        self.list_if_new(key.map);

        let number = usize::from(key.map);
        let old = match key.look_up(&self.maps[number].index, &self.log, self.log.start()) {
            Lookup::Found(at, _) => Some(at),
            Lookup::Absent => None,
            Lookup::Unreadable(_) => {
                self.look_for_damage(key.into());
                None
            }
        };
        let at = self.append_put(key, old, revision.0, expiry, value, now);
        let map = &mut self.maps[number];
        if let Some(ranking) = &mut map.ranking {
            ranking.before_write(&mut map.index);
            let rank = ranking.rank_of_write(key, revision.0);
            map.index.set(at, Column::Rank, rank);
        }
        Ok(())
    }

    fn apply_removal(&mut self, home: Home, stamp: Stamp, revision: Revision) -> Result<()> {
        self.admit_change(Intent::Delete, DISCARD_BYTES, revision)?;
        let index = &self.maps[usize::from(home.map)].index;
        let found = index.find_map(home.partition, home.hash, |at, place| {
            (Stamp::read(&self.log, home.hash, place) == stamp).then_some(at)
        });
        match found {
            Some(at) => self.append_discard(home.map, at, revision.0),
            // The row may be there, with damage that hides its stamp.
            None => self.look_for_damage(home),
        }
        Ok(())
    }
}
