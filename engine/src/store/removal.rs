//! Entries that leave without being named: expiry, eviction and clearing.
//!
//! Each is logged like any delete, so replay and compaction never consult a clock or a limit.

use std::time::Duration;

use super::{Cause, Intent, Store};
use crate::error::{Error, Result};
use crate::expiry::{Deadline, Expiry, Timestamp};
use crate::format::record::{Draft, HEADER_BYTES, Kind, Record, Target};
use crate::index::{At, Column, UNSET};
use crate::map::{Key, Map, MapState};
use crate::replica::Home;

pub(crate) const DISCARD_BYTES: u64 = (HEADER_BYTES + Target::BYTES) as u64;
/// Bounds one call's work when a great many entries must go. Chores see to the rest.
const REMOVALS_PER_CALL: usize = 1024;
/// How soon an entry that is due, but locked, is looked at again.
const REPRIEVE: Duration = Duration::from_millis(10);

impl Store {
    /// The number of entries in a map. Returns [`Error::Busy`] until all that have expired are
    /// removed, which each call brings closer.
    pub fn len(&mut self, map: Map, now: Timestamp) -> Result<u64> {
        self.expire_all(map, now)?;
        Ok(self.stored(map))
    }

    /// The same, but with those that have expired and are not yet removed.
    pub fn stored(&self, map: Map) -> u64 {
        self.maps[usize::from(map.number)]
            .index
            .len_within(map.only)
    }

    /// Removes every entry of a map, with one record, or one for each partition if the store is
    /// replicated.
    pub fn clear(&mut self, map: Map) -> Result<()> {
        self.check_running()?;
        let index = &self.maps[usize::from(map.number)].index;
        let mut scopes: Vec<_> = match map.only {
            None if self.options.replicated => (0..map.partitions).map(Some).collect(),
            only => vec![only],
        };
        scopes.retain(|&only| index.len_within(only) > 0);
        if !scopes.is_empty() {
            self.admit(Intent::Delete, (scopes.len() * HEADER_BYTES) as u64)?;
        }
        for only in scopes {
            let revision = self.next_revision();
            self.append_clear(map.number, only, revision);
        }
        self.observe(self.log.end());
        Ok(())
    }

    /// Whether chores expire and evict. They do at first.
    pub fn set_sweeping(&mut self, sweeping: bool) {
        self.sweeping = sweeping;
    }

    pub(crate) fn append_clear(&mut self, number: u16, only: Option<u16>, revision: u64) {
        let kind = only.map_or(Kind::Clear, |_| Kind::ClearPartition);
        let draft = Draft::bare(kind, number, only.unwrap_or(0), revision, &[]);
        self.log.append(&draft, None);
        let map = &mut self.maps[usize::from(number)];
        map.last_removal = self.log.end();
        match only {
            Some(partition) => map.index.clear_partition(partition),
            None => map.index.clear(),
        }
        if map.index.len() == 0 {
            map.configure(map.settings);
        }
        if let Some(partition) = only {
            self.note_clear(number, partition, revision);
        }
    }

    /// Readies a map for a question about all of it.
    pub(super) fn expire_all(&mut self, map: Map, now: Timestamp) -> Result<()> {
        self.check_running()?;
        // What is promised to happen at once cannot be asked to come back later.
        let limit = if self.space.is_reserved() {
            usize::MAX
        } else {
            REMOVALS_PER_CALL
        };
        self.expire_some(map.number, limit, now)?;
        if self.has_expired(map.number, now) {
            return Err(Error::Busy);
        }
        self.observe(self.log.end());
        Ok(())
    }

    /// Removes some of what is expired or over a limit, and says whether it got anywhere.
    pub(crate) fn sweep(&mut self, now: Timestamp) -> bool {
        if !self.sweeping {
            return false;
        }
        let mut swept = false;
        for number in (0..=u16::MAX).take(self.maps.len()) {
            if self.has_expired(number, now) {
                swept |= self.expire_some(number, REMOVALS_PER_CALL, now).is_ok();
            } else {
                swept |= self.evict_some(number, u64::MAX, REMOVALS_PER_CALL, now) > 0;
            }
        }
        swept
    }

    pub(super) fn expire_some(&mut self, map: u16, limit: usize, now: Timestamp) -> Result<()> {
        for _ in 0..limit {
            if !self.has_expired(map, now) {
                break;
            }
            let first = self.maps[usize::from(map)].index.least(Column::Deadline);
            self.expire_if_due(map, first.expect("a deadline is due"), None, now)?;
        }
        Ok(())
    }

    /// Says whether the entry was removed. `ends` is from its record, if that has been read.
    pub(super) fn expire_if_due(
        &mut self,
        map: u16,
        at: At,
        ends: Option<Timestamp>,
        now: Timestamp,
    ) -> Result<bool> {
        let index = &mut self.maps[usize::from(map)].index;
        let partition = index.partition(at);
        if !index.leads(partition) {
            return Ok(false);
        }
        let mut deadline = Deadline(index.get(at, Column::Deadline));
        if deadline == Deadline::FORGOTTEN {
            let record = Record::read(&self.log, index.row(at).place.position(self.log.start()));
            // Damage must not pass for expiry.
            let expiry = record.map(|record| record.expiry()).unwrap_or_default();
            let last_hit = self
                .replica
                .promoted_at(partition)
                .unwrap_or(self.opened_at);
            deadline = Deadline::new(expiry, last_hit);
            index.set(at, Column::Deadline, deadline.0);
        }
        if !deadline.is_due(now) && ends.is_none_or(|ends| ends > now) {
            return Ok(false);
        }
        if self.is_locked(map, at) {
            let reprieve = Expiry {
                at: Some(now.after(REPRIEVE)),
                max_idle: None,
            };
            let index = &mut self.maps[usize::from(map)].index;
            index.set(at, Column::Deadline, Deadline::new(reprieve, now).0);
            return Ok(false);
        }
        self.discard(map, at, Cause::Expiry)?;
        self.expired += 1;
        if planted!(ExpireByLocalClock) {
            self.replica.forget_last_change();
        }
        Ok(true)
    }

    /// Gives a written entry its rank, after evicting what it displaces.
    pub(super) fn rank_and_evict(&mut self, key: &Key, at: At, revision: u64, now: Timestamp) {
        let map = &mut self.maps[usize::from(key.map)];
        let mut at = Some(at);
        map.ranking
            .as_mut()
            .expect("the map has a limit")
            .before_write(&mut map.index);
        if let Some(written) = at.filter(|_| map.is_over_limit()) {
            // An entry without a rank is nobody's victim.
            map.index.set(written, Column::Rank, UNSET);
            let place = map.index.row(written).place;
            self.evict_some(key.map, place.bytes(), usize::MAX, now);
            let index = &self.maps[usize::from(key.map)].index;
            at = index.pointing_to(key.partition, key.hash, place.position(self.log.start()));
        }
        let map = &mut self.maps[usize::from(key.map)];
        if let (Some(at), Some(ranking)) = (at, &mut map.ranking) {
            map.index
                .set(at, Column::Rank, ranking.rank_of_write(key, revision));
        }
    }

    pub(super) fn remove_logged(&mut self, number: u16, at: At, revision: u64) {
        let map = &mut self.maps[usize::from(number)];
        let counted = map
            .digests
            .is_some()
            .then(|| Home::of(number, &map.index, at));
        map.index.remove(at);
        map.last_removal = self.log.end();
        if let Some((home, place)) = counted {
            self.note_removal(home, place, revision);
        }
    }

    /// Evicts while the map is over a limit, expired entries first, until `bytes` are freed or
    /// `limit` steps taken. Returns the steps taken.
    fn evict_some(&mut self, number: u16, bytes: u64, limit: usize, now: Timestamp) -> usize {
        let enough = self.maps[usize::from(number)]
            .index
            .bytes()
            .saturating_sub(bytes);
        for steps in 0..limit {
            let map = &self.maps[usize::from(number)];
            if !map.is_over_limit() || map.index.bytes() <= enough {
                return steps;
            }
            let removed = if self.has_expired(number, now) {
                self.expire_some(number, 1, now).ok()
            } else {
                self.evict_one(number)
            };
            if removed.is_none() {
                return steps;
            }
        }
        limit
    }

    fn evict_one(&mut self, number: u16) -> Option<()> {
        let victim = self.choose_victim(number)?;
        let rank = self.maps[usize::from(number)].index.floor(Column::Rank);
        self.discard(number, victim, Cause::Eviction).ok()?;
        self.evicted += 1;
        let map = &mut self.maps[usize::from(number)];
        map.ranking.as_mut()?.after_eviction(&mut map.index, rank);
        Some(())
    }

    /// A locked entry whose turn has come is made new again.
    fn choose_victim(&mut self, number: u16) -> Option<At> {
        let locks = self.maps[usize::from(number)].locks;
        let locked = locks.map_or(0, |locks| self.maps[usize::from(locks)].index.len());
        for _ in 0..=locked {
            let first = self.maps[usize::from(number)].index.least(Column::Rank)?;
            if !self.is_locked(number, first) {
                return Some(first);
            }
            let map = &mut self.maps[usize::from(number)];
            let key = Key {
                bytes: &[],
                map: number,
                partition: map.index.partition(first),
                hash: map.index.row(first).hash,
            };
            let rank = map.ranking.as_mut()?.rank_of_write(&key, self.revision + 1);
            map.index.set(first, Column::Rank, rank);
        }
        None
    }

    /// Goes by the hash alone, so that no record need be read.
    fn is_locked(&self, map: u16, at: At) -> bool {
        let MapState { index, locks, .. } = &self.maps[usize::from(map)];
        locks.is_some_and(|locks| {
            let locks = &self.maps[usize::from(locks)].index;
            (locks.first_place(index.partition(at), index.row(at).hash)).is_some()
        })
    }

    #[inline]
    fn has_expired(&self, map: u16, now: Timestamp) -> bool {
        Deadline(self.maps[usize::from(map)].index.floor(Column::Deadline)).is_due(now)
    }

    fn discard(&mut self, map: u16, at: At, cause: Cause) -> Result<()> {
        self.admit(Intent::Discard, DISCARD_BYTES)?;
        self.report_discard(map, at, cause);
        let revision = self.next_revision();
        self.append_discard(map, at, revision);
        Ok(())
    }

    pub(crate) fn append_discard(&mut self, map: u16, at: At, revision: u64) {
        let index = &self.maps[usize::from(map)].index;
        let row = index.row(at);
        let target = Target {
            hash: row.hash,
            position: row.place.position(self.log.start()),
        };
        let target = target.encode();
        self.log.append(
            &Draft::bare(Kind::Discard, map, index.partition(at), revision, &target),
            None,
        );
        self.remove_logged(map, at, revision);
    }
}
