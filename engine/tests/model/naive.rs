//! One map, written to be obviously right: a sorted table, searched whole for every victim.

use std::collections::{BTreeMap, VecDeque};

use larder_engine::{
    Eviction, Expiry, Lifetime, MapSettings, Revision, SMALL_VALUE_BYTES_MAX, Timestamp,
};

const HITS_MAX: u64 = 255;

#[derive(Debug, Default)]
pub struct Naive {
    pub settings: MapSettings,
    pub entries: BTreeMap<Vec<u8>, Entry>,
    /// Counts hits and writes.
    uses: u64,
    /// Under LFU: the level of the last victim, and the latest writes.
    level: u64,
    young: VecDeque<Revision>,
}

#[derive(Debug)]
pub struct Entry {
    pub value: Vec<u8>,
    pub revision: Revision,
    pub expiry: Expiry,
    last_used: Timestamp,
    standing: Standing,
}

/// The least is evicted first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Written(Revision),
    Used { level: u64, age: u64 },
    Young { hits: u64, age: u64 },
}

impl Naive {
    pub fn new(settings: MapSettings) -> Self {
        Self {
            settings,
            ..Self::default()
        }
    }

    pub fn expire(&mut self, now: Timestamp) {
        self.entries.retain(
            |_,
             Entry {
                 expiry, last_used, ..
             }| {
                let idle_end = expiry.max_idle.map(|idle| last_used.after(idle));
                [expiry.at, idle_end]
                    .into_iter()
                    .flatten()
                    .all(|end| now < end)
            },
        );
    }

    pub fn hit(&mut self, key: &[u8], now: Timestamp) {
        let Some(entry) = self.entries.get_mut(key) else {
            return;
        };
        self.uses += 1;
        entry.last_used = now;
        entry.standing = match (self.settings.eviction, entry.standing) {
            (Eviction::Fifo, standing) => standing,
            (Eviction::Lru, _) => Standing::Used {
                level: 0,
                age: self.uses,
            },
            (Eviction::Lfu, Standing::Written(_)) => Standing::Used {
                level: self.level + 2,
                age: self.uses,
            },
            (Eviction::Lfu, Standing::Used { level, age }) => Standing::Used {
                level: (level + 1).min(self.level + 1 + HITS_MAX),
                age,
            },
            (Eviction::Lfu, Standing::Young { hits, age }) => Standing::Young {
                hits: (hits + 1).min(HITS_MAX),
                age,
            },
        };
    }

    pub fn put(
        &mut self,
        key: &[u8],
        value: &[u8],
        lifetime: Lifetime,
        revision: Revision,
        now: Timestamp,
    ) {
        let MapSettings {
            ttl,
            max_idle,
            eviction,
            ..
        } = self.settings;
        let expiry = match (lifetime, self.entries.get(key)) {
            (Lifetime::Exactly(expiry), _) => expiry,
            (Lifetime::Until(at), _) => Expiry {
                at: Some(at),
                max_idle,
            },
            (Lifetime::Keep, Some(old)) => old.expiry,
            _ => Expiry {
                at: ttl.map(|ttl| now.after(ttl)),
                max_idle,
            },
        };
        self.uses += 1;
        let standing = match eviction {
            Eviction::Fifo => Standing::Written(revision),
            Eviction::Lru => Standing::Used {
                level: 0,
                age: self.uses,
            },
            Eviction::Lfu => Standing::Young {
                hits: 0,
                age: self.uses,
            },
        };
        let entry = Entry {
            value: value.into(),
            revision,
            expiry,
            last_used: now,
            standing,
        };
        self.entries.insert(key.into(), entry);
        if eviction == Eviction::Lfu {
            self.graduate();
            self.young.push_back(revision);
        }
        while self.is_over_limit() {
            self.evict_other_than(key);
        }
    }

    pub fn clear(&mut self) {
        if !self.entries.is_empty() {
            *self = Self::new(self.settings);
        }
    }

    /// Hits are not logged, so order falls back to age, and idle time starts again.
    pub fn reopen(&mut self, now: Timestamp) {
        (self.level, self.young) = Default::default();
        for entry in self.entries.values_mut() {
            (entry.standing, entry.last_used) = (Standing::Written(entry.revision), now);
        }
    }

    /// Only the newest eighth of the map is spared, and four leave it with each write at most.
    fn graduate(&mut self) {
        let surplus = self.young.len().saturating_sub(self.entries.len() / 8);
        for revision in self.young.drain(..surplus.min(4)) {
            if let Some(entry) = self
                .entries
                .values_mut()
                .find(|entry| entry.revision == revision)
                && let Standing::Young { hits, age } = entry.standing
            {
                entry.standing = Standing::Used {
                    level: self.level + 1 + hits,
                    age,
                };
            }
        }
    }

    fn evict_other_than(&mut self, written: &[u8]) {
        let others = self.entries.iter().filter(|(key, _)| *key != written);
        let (standing, victim) = others
            .map(|(key, entry)| (entry.standing, key.clone()))
            .min()
            .unwrap();
        if let Standing::Used { level, .. } = standing {
            self.level = level;
        }
        self.entries.remove(&victim);
    }

    fn is_over_limit(&self) -> bool {
        let bytes = self
            .entries
            .iter()
            .map(|(key, Entry { value, expiry, .. })| {
                let expiry_bytes =
                    8 * (usize::from(expiry.at.is_some()) + usize::from(expiry.max_idle.is_some()));
                let checksum_bytes = 4 * usize::from(value.len() > SMALL_VALUE_BYTES_MAX);
                (24 + expiry_bytes + checksum_bytes + key.len() + value.len()) as u64
            });
        self.settings
            .max_entries
            .is_some_and(|limit| self.entries.len() as u64 > limit)
            || self
                .settings
                .max_bytes
                .is_some_and(|limit| bytes.sum::<u64>() > limit)
    }
}
