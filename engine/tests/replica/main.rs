//! Two stores that share out the partitions, and follow each other's changes.

mod peer;
#[cfg(feature = "serde")]
mod serialize;
mod stories;
#[path = "../support/mod.rs"]
mod support;

use std::time::Duration;

use larder_engine::{Change, Eviction, Expiry, Lifetime, Map, MapSettings, Revision};
use peer::{MAPS, PARTITIONS, Peer, SPREAD, WHOLE};
use proptest::prelude::*;
use proptest::{collection, option, sample};
use support::config;

/// A map and one of its partitions.
type Part = (usize, u16);

#[derive(Debug, Clone)]
enum Op {
    Put(Part, u8, Written),
    Hit(Part, u8),
    Delete(Part, u8),
    Clear(Part),
    Wait { millis: u64 },
    Chore { peer: usize },
    Tidy { peer: usize },
    Reopen { peer: usize, closes: bool },
    ToggleLeading { partition: u16 },
    SwapRoles { partition: u16 },
}

#[derive(Debug, Clone)]
struct Written {
    bytes: usize,
    ttl: Option<Duration>,
    max_idle: Option<Duration>,
}

fn op() -> impl Strategy<Value = Op> {
    let part = || prop_oneof![4 => (Just(SPREAD), PARTITIONS), 1 => Just((WHOLE, 0))];
    let key = || prop_oneof![0..4_u8, 0..40_u8];
    let sometimes = || option::weighted(0.2, (1..60_u64).prop_map(Duration::from_millis));
    let bytes = prop_oneof![100 => 0..300_usize, 1 => 32_767..32_771_usize];
    let written = (bytes, sometimes(), sometimes()).prop_map(|(bytes, ttl, max_idle)| Written {
        bytes,
        ttl,
        max_idle,
    });
    prop_oneof![
        60 => (part(), key(), written).prop_map(|(part, key, written)| Op::Put(part, key, written)),
        15 => (part(), key()).prop_map(|(part, key)| Op::Hit(part, key)),
        10 => (part(), key()).prop_map(|(part, key)| Op::Delete(part, key)),
        2 => part().prop_map(Op::Clear),
        6 => (0..20_u64).prop_map(|millis| Op::Wait { millis }),
        10 => (0..2_usize).prop_map(|peer| Op::Chore { peer }),
        3 => (0..2_usize).prop_map(|peer| Op::Tidy { peer }),
        1 => (0..2_usize, any::<bool>()).prop_map(|(peer, closes)| Op::Reopen { peer, closes }),
        2 => PARTITIONS.prop_map(|partition| Op::ToggleLeading { partition }),
        2 => PARTITIONS.prop_map(|partition| Op::SwapRoles { partition }),
    ]
}

fn settings() -> impl Strategy<Value = MapSettings> {
    let eviction = sample::select(&[Eviction::Lfu, Eviction::Lru, Eviction::Fifo][..]);
    let limits = (
        option::of(1..40_u64),
        option::weighted(0.2, 33_000..40_000_u64),
    );
    (limits, eviction).prop_map(|((max_entries, max_bytes), eviction)| MapSettings {
        max_entries,
        max_bytes,
        eviction,
        ..MapSettings::default()
    })
}

struct Pair {
    peers: [Peer; 2],
    settings: MapSettings,
    /// By partition.
    roles: Vec<Role>,
}

#[derive(Clone, Copy)]
struct Role {
    primary: usize,
    is_led: bool,
    /// Of the last change that was sent.
    revision: Revision,
}

impl Pair {
    fn new(settings: MapSettings) -> Self {
        let role = |partition| Role {
            primary: usize::from(partition % 2),
            is_led: true,
            revision: Revision(0),
        };
        let mut pair = Self {
            peers: [
                Peer::new(settings),
                Peer::with_other_maps(settings, &["other"]),
            ],
            settings,
            roles: PARTITIONS.map(role).collect(),
        };
        pair.assign_roles();
        pair
    }

    fn take(&mut self, op: &Op) {
        let mut deleted_from = None;
        match *op {
            Op::Put(
                part,
                key,
                Written {
                    bytes,
                    ttl,
                    max_idle,
                },
            ) => {
                let (peer, map) = self.primary_of(part);
                let at = ttl.map(|ttl| peer.now.after(ttl));
                peer.put(
                    map,
                    key,
                    &vec![key; bytes],
                    Lifetime::Exactly(Expiry { at, max_idle }),
                );
            }
            Op::Hit(part, key) => {
                let (peer, map) = self.primary_of(part);
                peer.hit(map, key);
            }
            Op::Delete(part, key) => {
                let (peer, map) = self.primary_of(part);
                peer.delete(map, key);
                deleted_from = Some(part);
            }
            Op::Clear(part) => {
                let (peer, map) = self.primary_of(part);
                peer.insist(|store, _| store.clear(map));
                assert_eq!(peer.store.held(map), 0);
            }
            Op::Wait { millis } => self.peers.iter_mut().for_each(|peer| peer.now.0 += millis),
            Op::Chore { peer } => _ = self.peers[peer].do_chore(),
            Op::Tidy { peer } => {
                self.peers[peer].tidy();
                self.assert_within_share(peer);
            }
            Op::Reopen { peer, closes } => self.peers[peer].reopen(closes),
            Op::ToggleLeading { partition } => self.roles[usize::from(partition)].is_led ^= true,
            Op::SwapRoles { partition } => {
                let role = &mut self.roles[usize::from(partition)];
                role.primary ^= 1;
                let promoted = &mut self.peers[role.primary];
                promoted.store.restart_idle_clocks(partition, promoted.now);
            }
        }
        self.assign_roles();
        self.exchange(deleted_from);
    }

    fn primary_of(&mut self, (map, partition): Part) -> (&mut Peer, Map) {
        let peer = &mut self.peers[self.roles[usize::from(partition)].primary];
        let part = peer.part(map, partition);
        (peer, part)
    }

    fn leads(&self, peer: usize, partition: u16) -> bool {
        let role = self.roles[usize::from(partition)];
        role.is_led && role.primary == peer
    }

    fn assign_roles(&mut self) {
        for (peer, partition) in (0..2).flat_map(|peer| PARTITIONS.map(move |at| (peer, at))) {
            let leading = self.leads(peer, partition);
            self.peers[peer].store.set_leading(partition, leading);
        }
    }

    /// A copy that is busy does chores, which may make changes of their own.
    fn exchange(&mut self, deleted_from: Option<Part>) {
        while let Some(sender) = (0..2).find(|&peer| !self.peers[peer].outbox.is_empty()) {
            for sent in &self.peers[sender].outbox {
                let role = &mut self.roles[usize::from(sent.partition)];
                assert_eq!(role.primary, sender, "{sent:?}");
                let revision = match sent.change {
                    Change::Put { revision, .. } | Change::Clear { revision } => revision,
                    Change::Remove { revision, .. } => {
                        let was_asked = deleted_from == Some((sent.map, sent.partition));
                        assert!(role.is_led || was_asked, "{sent:?}");
                        revision
                    }
                    Change::Lost { .. } => panic!("nothing was damaged"),
                };
                assert!(std::mem::replace(&mut role.revision, revision) < revision);
            }
            let [from, to] = self.peers.get_disjoint_mut([sender, 1 - sender]).unwrap();
            from.send_to(to);
        }
        for (map, partition) in parts() {
            let [one, other] = self.peers.each_ref().map(|peer| {
                let part = peer.part(map, partition);
                (peer.store.held(part), peer.store.digest(part))
            });
            assert_eq!(one, other);
        }
    }

    fn assert_within_share(&self, number: usize) {
        let (peer, limit) = (&self.peers[number], self.settings.max_entries);
        for (map, (_, partitions)) in MAPS.into_iter().enumerate() {
            let led = (0..partitions).filter(|&partition| self.leads(number, partition));
            let held: Vec<_> = led.map(|at| peer.store.held(peer.part(map, at))).collect();
            let share = limit.map(|limit| limit * held.len() as u64 / u64::from(partitions));
            assert!(share.is_none_or(|share| held.iter().sum::<u64>() <= share.max(1)));
        }
    }

    fn assert_equal_contents(&mut self) {
        for (map, partition) in parts() {
            let last_sent = self.roles[usize::from(partition)].revision;
            let [one, other] = self.peers.each_mut().map(|peer| {
                peer.store.set_sweeping(false);
                let part = peer.part(map, partition);
                let (mut listed, latest) = (peer.list(part), peer.store.latest(partition));
                assert!(listed.iter().all(|&(_, revision, ..)| revision <= latest));
                assert!(latest <= last_sent);
                listed.sort_by_key(|&(_, revision, ..)| revision);
                (listed, peer.audit(part))
            });
            assert_eq!(one, other);
        }
    }
}

fn parts() -> impl Iterator<Item = Part> {
    (0..MAPS.len()).flat_map(|map| (0..MAPS[map].1).map(move |partition| (map, partition)))
}

proptest! {
    #![proptest_config(config(48))]

    #[test]
    fn a_copy_stays_equal_to_its_primary(
        settings in settings(),
        ops in collection::vec(op(), 0..1200),
    ) {
        let mut pair = Pair::new(settings);
        ops.iter().for_each(|op| pair.take(op));
        pair.assert_equal_contents();
    }
}
