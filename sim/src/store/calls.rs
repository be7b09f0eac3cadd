//! What clients ask of the store. Every answer is judged, and held until the store calls it safe.

use std::rc::Rc;
use std::time::Duration;

use larder_engine::{
    Cursor, Error, Expiry, Intent, Lifetime, Map, SMALL_VALUE_BYTES_MAX, Store, Timestamp, Value,
};

use super::Simulation;
use super::model::{Contents, Model, Name, Stored, Version};
use super::setup::{LIMITED, MAPS, Values};
use super::violation::{Invariant, Step};

/// A record's header and one of these keys.
const OVERHEAD_BYTES: usize = 24 + 4;

fn key_of((_, number): Name) -> [u8; 4] {
    (number as u32).to_le_bytes()
}

fn hold_replies(model: &mut Model, store: &mut Store, names: &[Name]) {
    let needs = store.take_observed();
    names.iter().for_each(|&name| model.hold_reply(name, needs));
    model.release_replies(store.safe());
}

impl Simulation {
    pub(super) fn call(&mut self) -> Step {
        let name = self.any_name();
        match self.random.below(200) {
            draw if self.setup.values == Values::Aligned && draw < 54 => self.put_any(&[name; 12]),
            0 => self.clear(name.0),
            1 => self.clear_partition_of(name),
            2..4 => self.scan_and_judge(name.0),
            4..24 => {
                let names: Vec<_> = (0..self.random.below(8)).map(|_| self.any_name()).collect();
                self.put_any(&names)
            }
            24..54 => self.delete(name),
            54..94 => self.get(name),
            _ => self.put_any(&[name]),
        }
    }

    pub(super) fn any_name(&mut self) -> Name {
        // The lower of two, so that some keys are cold and compaction has to move them.
        let [one, other] = [(); 2].map(|()| self.random.below(self.setup.keys_per_map));
        let maps = if self.setup.values == Values::Aligned {
            LIMITED
        } else {
            MAPS.len()
        };
        (self.random.below(maps), one.min(other))
    }

    pub(super) fn get(&mut self, name: Name) -> Step {
        let found = self.look_up(name, self.now)?;
        self.model.read(name, found.as_ref(), self.now)?;
        hold_replies(&mut self.model, &mut self.process.store, &[name]);
        Ok(())
    }

    pub(super) fn look_up(&mut self, name: Name, now: Timestamp) -> Step<Option<Stored>> {
        let (process, key) = (&mut self.process, key_of(name));
        let mut entry = process.store.entry(process.maps[name.0].key(&key), now)?;
        entry.hit();
        let (Some(found), Some(value)) = (entry.found(), entry.value()) else {
            return Ok(None);
        };
        let bytes: Rc<[u8]> = value.clone().into_bytes()?.into();
        if let Value::Large(large) = value {
            process.pinned.get_or_insert((large, bytes.clone()));
        }
        Ok(Some(Stored {
            revision: found.revision,
            value: bytes,
        }))
    }

    pub(super) fn read_pinned(&mut self) -> Step {
        if let Some((large, expected)) = self.process.pinned.take() {
            self.tally.note("pinned value read");
            if large.load()? != expected[..] {
                return Invariant::Latest.broken("a pinned value has changed");
            }
        }
        Ok(())
    }

    pub(super) fn delete(&mut self, name: Name) -> Step {
        self.get(name)?;
        let (process, key) = (&mut self.process, key_of(name));
        let deleted = process
            .store
            .entry(process.maps[name.0].key(&key), self.now)?
            .delete()?;
        if deleted != self.model.current(name).is_some() {
            return Invariant::Latest.broken(format!("deleting {name:?} gave {deleted}"));
        }
        self.model.remove(name);
        hold_replies(&mut self.model, &mut process.store, &[name]);
        Ok(())
    }

    pub(super) fn put_any(&mut self, names: &[Name]) -> Step {
        let writes: Vec<_> = names
            .iter()
            .map(|&name| (name, self.any_value(name)))
            .collect();
        let lifetime = match self.random.below(12) {
            _ if self.setup.values == Values::Aligned => Lifetime::OfMap,
            0 => Lifetime::Until(Timestamp(self.now.0 + self.random.within(0..3000))),
            1 => Lifetime::Exactly(Expiry {
                at: None,
                max_idle: Some(Duration::from_secs(1)),
            }),
            _ => Lifetime::OfMap,
        };
        self.put(&writes, lifetime)
    }

    /// Several writes are admitted together.
    pub(super) fn put(&mut self, writes: &[(Name, Rc<[u8]>)], lifetime: Lifetime) -> Step {
        let (process, now) = (&mut self.process, self.now);
        let put_all = |store: &mut Store| -> Result<Vec<_>, Error> {
            let put = |(name, value): &(Name, Rc<[u8]>)| {
                let key = key_of(*name);
                store.put(
                    process.maps[name.0].key(&key),
                    &value[..].into(),
                    lifetime,
                    now,
                )
            };
            writes.iter().map(put).collect()
        };
        let bytes = writes
            .iter()
            .map(|(_, value)| 2 * OVERHEAD_BYTES + value.len())
            .sum::<usize>();
        self.largest_write_bytes = self.largest_write_bytes.max(bytes as u64);
        let revisions = match writes {
            [_] => put_all(&mut process.store)?,
            _ => match process
                .store
                .atomically(Intent::Write, bytes as u64, put_all)?
            {
                Ok(revisions) => revisions,
                Err(error) => return Invariant::WholeBatches.broken(error),
            },
        };
        for ((name, value), revision) in writes.iter().cloned().zip(revisions) {
            let version = self.version_of(name, Stored { revision, value }, lifetime);
            self.model.put(name, version)?;
            self.tally.note("write");
        }
        let names: Vec<_> = writes.iter().map(|(name, _)| *name).collect();
        hold_replies(&mut self.model, &mut self.process.store, &names);
        Ok(())
    }

    fn version_of(&self, name: Name, stored: Stored, lifetime: Lifetime) -> Version {
        let ttl = self.setup.options.maps[MAPS[LIMITED].0]
            .ttl
            .filter(|_| name.0 == LIMITED);
        let (expires_at, max_idle) = match lifetime {
            Lifetime::Until(at) => (Some(at), None),
            Lifetime::Exactly(expiry) => (expiry.at, expiry.max_idle),
            _ => (ttl.map(|ttl| self.now.after(ttl)), None),
        };
        // A hit by a clock that was set back can shorten an idle time.
        let may_vanish_at_once = name.0 == LIMITED || max_idle.is_some();
        let may_vanish_from = may_vanish_at_once.then_some(Timestamp(0)).or(expires_at);
        Version {
            stored,
            may_vanish_from,
            expires_at,
        }
    }

    fn any_value(&mut self, name: Name) -> Rc<[u8]> {
        let block_bytes = self.setup.options.geometry.block_bytes() as usize;
        let bytes = match self.setup.values {
            Values::Aligned => block_bytes * (1 + self.random.below(3)) - OVERHEAD_BYTES,
            _ if name.0 == LIMITED => self.random.below(200),
            Values::UpTo(bytes) => self.random.below(bytes),
            Values::SomeLarge if self.random.one_in(40) => {
                let far_over = self.random.below(8000);
                SMALL_VALUE_BYTES_MAX + self.random.pick(&[0, 1, far_over])
            }
            Values::SomeLarge => self.random.below(200),
        };
        let mut value = vec![0; bytes];
        self.random.fill(&mut value);
        value.into()
    }

    fn names_in(&self, map: usize) -> Vec<Name> {
        (0..self.setup.keys_per_map)
            .map(|number| (map, number))
            .collect()
    }

    fn clear(&mut self, map: usize) -> Step {
        self.clear_names(self.process.maps[map], &self.names_in(map))
    }

    fn clear_partition_of(&mut self, name: Name) -> Step {
        let map = self.process.maps[name.0];
        let partition_of = |name| map.key(&key_of(name)).partition();
        let mut names = self.names_in(name.0);
        names.retain(|&other| partition_of(other) == partition_of(name));
        self.tally.note("partition cleared");
        self.clear_names(map.only(partition_of(name)), &names)
    }

    fn clear_names(&mut self, map: Map, names: &[Name]) -> Step {
        self.process.store.clear(map)?;
        names.iter().for_each(|&name| self.model.remove(name));
        hold_replies(&mut self.model, &mut self.process.store, names);
        Ok(())
    }

    pub(super) fn scan_and_judge(&mut self, map: usize) -> Step {
        let (found, names) = (self.scan(map, self.now)?, self.names_in(map));
        for name in &names {
            self.model.read(*name, found.get(name), self.now)?;
        }
        hold_replies(&mut self.model, &mut self.process.store, &names);
        Ok(())
    }

    pub(super) fn scan(&mut self, map: usize, now: Timestamp) -> Step<Contents> {
        let (store, handle) = (&mut self.process.store, self.process.maps[map]);
        let (mut found, mut next) = (Contents::new(), Some(Cursor::default()));
        while let Some(cursor) = next {
            let page = store.scan(handle, cursor, 16, now)?;
            for entry in page.entries() {
                let entry = entry?;
                let value = entry.value().into_bytes()?.into();
                let stored = Stored {
                    revision: entry.revision(),
                    value,
                };
                let number = entry
                    .key()
                    .try_into()
                    .map(|key| u32::from_le_bytes(key) as usize);
                let known = number
                    .ok()
                    .filter(|&number| number < self.setup.keys_per_map);
                if known.is_none_or(|number| found.insert((map, number), stored).is_some()) {
                    let key = entry.key();
                    return Invariant::Latest.broken(format!("a scan repeats or invents {key:?}"));
                }
            }
            next = page.next;
        }
        if store.len(handle, now)? != found.len() as u64 {
            return Invariant::Latest.broken("a map's length disagrees with its scan");
        }
        Ok(found)
    }
}
