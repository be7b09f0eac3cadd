//! The store against a naive model: answers, expiry and the exact order of eviction.

mod naive;
mod stories;
mod subject;
#[path = "../support/mod.rs"]
mod support;

use std::time::Duration;

use larder_engine::{Error, Eviction, Expiry, Lifetime, MapSettings, Revision, Timestamp};
use naive::Naive;
use proptest::prelude::*;
use proptest::{collection, option, sample};
use subject::Subject;
use support::config;

#[derive(Debug, Clone)]
enum Op {
    Get { key: u8, hits: bool },
    Put { key: u8, bytes: usize, life: Life },
    Delete { key: u8 },
    Clear,
    Scan { page_entries: usize },
    Wait { millis: u64 },
    Tidy,
    Reopen { closes: bool },
}

/// A [`Lifetime`], counted from the moment of the write.
#[derive(Debug, Clone, Copy)]
enum Life {
    OfMap,
    Keep,
    For(Duration),
    Exactly {
        ttl: Option<Duration>,
        max_idle: Option<Duration>,
    },
}

impl Life {
    fn from(self, now: Timestamp) -> Lifetime {
        match self {
            Self::OfMap => Lifetime::OfMap,
            Self::Keep => Lifetime::Keep,
            Self::For(ttl) => Lifetime::Until(now.after(ttl)),
            Self::Exactly { ttl, max_idle } => Lifetime::Exactly(Expiry {
                at: ttl.map(|ttl| now.after(ttl)),
                max_idle,
            }),
        }
    }
}

fn duration() -> impl Strategy<Value = Duration> {
    (1..60_u64).prop_map(Duration::from_millis)
}

fn op() -> impl Strategy<Value = Op> {
    let key = || prop_oneof![0..8_u8, 0..80_u8];
    let bytes = prop_oneof![100 => 0..200_usize, 1 => 32_767..32_771_usize];
    let life = prop_oneof![
        8 => Just(Life::OfMap),
        2 => Just(Life::Keep),
        1 => duration().prop_map(Life::For),
        1 => (option::of(duration()), option::of(duration()))
            .prop_map(|(ttl, max_idle)| Life::Exactly { ttl, max_idle }),
    ];
    prop_oneof![
        120 => (key(), prop::bool::weighted(0.8)).prop_map(|(key, hits)| Op::Get { key, hits }),
        120 => (key(), bytes, life).prop_map(|(key, bytes, life)| Op::Put { key, bytes, life }),
        15 => key().prop_map(|key| Op::Delete { key }),
        1 => Just(Op::Clear),
        5 => (0..20_usize).prop_map(|page_entries| Op::Scan { page_entries }),
        20 => (0..12_u64).prop_map(|millis| Op::Wait { millis }),
        5 => Just(Op::Tidy),
        3 => any::<bool>().prop_map(|closes| Op::Reopen { closes }),
    ]
}

prop_compose! {
    fn settings()(
        max_entries in option::of(1..40_u64),
        max_bytes in option::of(200..5000_u64),
        eviction in sample::select(&[Eviction::Lfu, Eviction::Lru, Eviction::Fifo]),
        ttl in option::weighted(0.2, duration()),
        max_idle in option::weighted(0.2, duration()),
    ) -> MapSettings {
        MapSettings { max_entries, max_bytes, eviction, ttl, max_idle }
    }
}

/// The store and the model, side by side.
struct Pair {
    subject: Subject,
    naive: Naive,
    last_revision: Revision,
}

impl Pair {
    fn apply(&mut self, op: &Op) {
        let Self { subject, naive, .. } = self;
        // Key 0 is the empty key.
        let bytes_of = |key: u8| vec![key; usize::from(key).min(1 + usize::from(key) % 5)];
        match *op {
            Op::Get { key, hits } => {
                let expected = naive.entries.get(&bytes_of(key));
                let expected =
                    expected.map(|entry| (entry.value.clone(), entry.revision, entry.expiry));
                assert_eq!(subject.get(&bytes_of(key), hits), expected);
                if hits {
                    naive.hit(&bytes_of(key), subject.now);
                }
            }
            Op::Put { key, bytes, life } => self.put(&bytes_of(key), bytes, life),
            Op::Delete { key } => {
                let expected = naive.entries.remove(&bytes_of(key)).is_some();
                assert_eq!(subject.delete(&bytes_of(key)), expected);
            }
            Op::Clear => {
                subject.clear();
                naive.clear();
            }
            Op::Scan { page_entries } => {
                let expected: Vec<_> = naive.entries.keys().cloned().collect();
                assert_eq!(subject.keys(page_entries, |_| ()), expected);
            }
            Op::Wait { millis } => {
                subject.now.0 += millis;
                naive.expire(subject.now);
                // LFU's spared eighth counts expired entries until they are removed.
                if naive.settings.eviction == Eviction::Lfu {
                    assert_eq!(subject.count(), naive.entries.len());
                }
            }
            Op::Tidy => subject.tidy(),
            Op::Reopen { closes } => {
                subject.reopen(closes);
                naive.reopen(subject.now);
            }
        }
    }

    fn put(&mut self, key: &[u8], bytes: usize, life: Life) {
        let (value, now) = (vec![self.last_revision.0 as u8; bytes], self.subject.now);
        let limit = self.naive.settings.max_bytes.unwrap_or(u64::MAX);
        // The longest header is assumed.
        let fits = (44 + key.len() + bytes) as u64 <= limit;
        match self.subject.put(key, &value, life.from(now)) {
            Err(Error::TooLarge { .. }) if !fits => {}
            outcome => {
                let revision = outcome.unwrap();
                assert!(fits && revision > self.last_revision);
                self.last_revision = revision;
                self.naive.put(key, &value, life.from(now), revision, now);
            }
        }
    }
}

proptest! {
    #![proptest_config(config(400))]

    #[test]
    fn every_answer_is_the_models(
        settings in settings(),
        partitions in 1..6_u16,
        ops in collection::vec(op(), 0..600),
    ) {
        let subject = Subject::new(settings, partitions);
        let mut pair = Pair { subject, naive: Naive::new(settings), last_revision: Revision(0) };
        ops.iter().for_each(|op| pair.apply(op));
        pair.apply(&Op::Scan { page_entries: 100 });
    }
}

proptest! {
    #![proptest_config(config(8))]

    #[test]
    fn a_scan_returns_each_lasting_key_once_while_the_map_grows_and_shrinks(
        partitions in 1..3_u16,
        lasting in 1..5000_u32,
        page_entries in 100..1000_usize,
        added_per_page in 1000..3000_u32,
    ) {
        let mut subject = Subject::new(MapSettings::default(), partitions);
        let put = |subject: &mut Subject, key: u32| {
            subject.put(&key.to_be_bytes(), b"", Lifetime::OfMap).unwrap();
        };
        (0..lasting).for_each(|key| put(&mut subject, key));
        let mut pages = 0;
        let keys = subject.keys(page_entries, |subject| {
            let first = lasting + pages % 6 * added_per_page;
            for key in first..first + added_per_page {
                match pages / 6 {
                    0 => put(subject, key),
                    1 => assert!(subject.delete(&key.to_be_bytes())),
                    _ => break,
                }
            }
            pages += 1;
        });
        prop_assert!(keys.is_sorted_by(|one, next| one < next), "a key came twice");
        prop_assert!((0..lasting).zip(&keys).all(|(key, found)| key.to_be_bytes() == found[..]));
        prop_assert!(keys.len() >= lasting as usize);
    }
}
