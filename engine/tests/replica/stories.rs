//! What leading means, and what a copy keeps ready for the day that it leads.

use std::time::Duration;

use larder_engine::{
    Change, Cursor, Error, Eviction, Expiry, Intent, KEY_BYTES_MAX, Lifetime, Map, MapSettings,
    Revision, Stamp, Store, Timestamp,
};

use crate::peer::{PARTITIONS, Peer, SPREAD, WHOLE};

fn limited(max_entries: u64, eviction: Eviction) -> Peer {
    Peer::new(MapSettings {
        max_entries: Some(max_entries),
        eviction,
        ..MapSettings::default()
    })
}

fn unlimited() -> Peer {
    Peer::new(MapSettings::default())
}

fn spread(peer: &Peer) -> [Map; 4] {
    [0, 1, 2, 3].map(|partition| peer.part(SPREAD, partition))
}

fn fill(peer: &mut Peer, part: Map, keys: impl Iterator<Item = u8>) {
    keys.for_each(|key| _ = peer.put(part, key, b"plum", Lifetime::OfMap));
}

fn held(peer: &Peer) -> [u64; 4] {
    spread(peer).map(|part| peer.store.held(part))
}

fn put(key: &[u8], revision: u64) -> Change<'_> {
    Change::Put {
        key,
        revision: Revision(revision),
        expiry: Expiry::default(),
        value: b"plum"[..].into(),
    }
}

#[test]
fn a_limit_is_shared_out_among_the_partitions_that_are_led() {
    let mut peer = limited(40, Eviction::Fifo).leading(0..1);
    for part in spread(&peer) {
        fill(&mut peer, part, 0..30);
    }
    peer.tidy();
    assert_eq!(held(&peer), [10, 30, 30, 30]);

    // Shares are pooled, and the oldest entries go wherever they are.
    peer.store.set_leading(1, true);
    peer.tidy();
    assert_eq!(held(&peer), [0, 20, 30, 30]);
    assert_eq!(peer.keys(peer.part(SPREAD, 1)), Vec::from_iter(10..30));

    peer.store.set_leading(0, false);
    peer.tidy();
    assert_eq!(held(&peer), [0, 10, 30, 30]);
}

#[test]
fn a_share_is_at_least_one_entry() {
    let mut peer = limited(2, Eviction::Lru).leading(2..3);
    let part = peer.part(SPREAD, 2);
    fill(&mut peer, part, 0..5);
    peer.tidy();
    assert_eq!(peer.keys(part), [4]);
}

#[test]
fn a_limit_in_bytes_is_shared_too() {
    const RECORD_BYTES: u64 = 24 + 1 + 4;
    let settings = MapSettings {
        max_bytes: Some(20 * RECORD_BYTES),
        ..MapSettings::default()
    };
    let mut peer = Peer::new(settings).leading(3..4);
    for part in spread(&peer) {
        fill(&mut peer, part, 0..30);
    }
    assert_eq!(held(&peer), [30, 30, 30, 5]);
}

#[test]
fn a_map_made_later_is_led_where_the_others_are() {
    let mut peer = limited(2, Eviction::Lru).leading(1..2);
    peer.maps[SPREAD] = peer.store.map("later", PARTITIONS.end).unwrap();
    for part in spread(&peer) {
        fill(&mut peer, part, 0..3);
    }
    assert_eq!(held(&peer), [3, 1, 3, 3]);
}

#[test]
fn nothing_expires_in_a_partition_until_it_is_led() {
    let mut peer = unlimited().leading(0..1);
    let [led, followed, ..] = spread(&peer);
    for part in [led, followed] {
        peer.put(part, 1, b"plum", Lifetime::Until(Timestamp(2000)));
    }
    peer.now = Timestamp(3000);
    assert_eq!(peer.store.len(led, peer.now).unwrap(), 0);
    peer.tidy();
    assert!(peer.hit(followed, 1));

    peer.store.set_leading(1, true);
    assert!(!peer.hit(followed, 1));
}

#[test]
fn chores_remove_nothing_while_sweeping_is_held_back() {
    let mut peer = unlimited().leading(PARTITIONS);
    let part = peer.part(WHOLE, 0);
    peer.put(part, 1, b"plum", Lifetime::Until(Timestamp(2000)));
    peer.now = Timestamp(3000);
    for (sweeping, held) in [(false, 1), (true, 0)] {
        peer.store.set_sweeping(sweeping);
        peer.tidy();
        assert_eq!(peer.store.held(part), held);
    }
}

#[test]
fn a_promotion_restarts_idle_clocks_but_moves_no_deadline() {
    let (mut primary, mut copy) = (unlimited().leading(PARTITIONS), unlimited());
    let part = primary.part(WHOLE, 0);
    let max_idle = Some(Duration::from_millis(500));
    for (key, at) in [
        (1, None),
        (2, Some(Timestamp(5200))),
        (3, Some(Timestamp(4000))),
    ] {
        primary.put(
            part,
            key,
            b"plum",
            Lifetime::Exactly(Expiry { at, max_idle }),
        );
    }
    primary.send_to(&mut copy);

    copy.store.restart_idle_clocks(0, Timestamp(5000));
    copy.store.set_leading(0, true);
    for (now, keys) in [(5199, &[1, 2][..]), (5499, &[1]), (5500, &[])] {
        copy.now = Timestamp(now);
        copy.tidy();
        assert_eq!(copy.keys(part), keys, "at {now}");
    }
}

#[test]
fn a_promoted_copy_evicts_what_was_written_first() {
    for eviction in [Eviction::Lfu, Eviction::Lru, Eviction::Fifo] {
        let (mut primary, mut copy) = (limited(16, eviction).leading(0..1), limited(16, eviction));
        let part = primary.part(WHOLE, 0);
        fill(&mut primary, part, 0..16);
        primary.send_to(&mut copy);

        copy.store.set_leading(0, true);
        fill(&mut copy, part, 16..20);
        assert_eq!(copy.keys(part), Vec::from_iter(4..20), "{eviction:?}");
    }
}

#[test]
fn under_lfu_a_hit_counts_however_long_its_entry_was_only_followed() {
    let mut peer = limited(32, Eviction::Lfu).leading(0..1);
    let [busy, followed, ..] = spread(&peer);
    fill(&mut peer, followed, 0..8);
    // Evictions raise the level from which hits are counted.
    fill(&mut peer, busy, 0..200);

    peer.store.set_leading(1, true);
    assert!(peer.hit(followed, 0) && peer.hit(followed, 0));
    fill(&mut peer, busy, 200..212);
    assert_eq!(peer.keys(followed), [0]);
}

#[test]
fn the_latest_revision_of_each_partition_survives_a_restart() {
    for closes in [false, true] {
        let (mut primary, mut copy) = (unlimited().leading(PARTITIONS), unlimited());
        let [written, deleted, cleared, _] = spread(&primary);
        for part in [written, deleted, cleared] {
            // Enough for a checkpoint, which leaves the tombstones behind it.
            primary.put(part, 1, &[0; 2000], Lifetime::OfMap);
        }
        let put = primary.put(written, 2, b"plum", Lifetime::OfMap).0;
        primary.delete(deleted, 1);
        primary.insist(|store, _| store.clear(cleared));
        primary.send_to(&mut copy);

        for peer in [&mut primary, &mut copy] {
            let latest = |peer: &Peer| [0, 1, 2, 3].map(|at| peer.store.latest(at).0);
            assert_eq!(latest(peer), [put, put + 1, put + 2, 0]);
            peer.reopen(closes);
            assert_eq!(latest(peer), [put, put + 1, put + 2, 0]);
        }
    }
}

#[test]
fn a_copy_writes_above_the_revisions_that_it_has_seen() {
    let mut peer = unlimited();
    let (part, far) = (peer.part(WHOLE, 0), 1 << 50);
    peer.insist(|store, now| store.apply(part, put(b"jam", far), now));
    assert!(peer.outbox.is_empty());
    assert!(peer.put(part, 1, b"plum", Lifetime::OfMap) > Revision(far));

    peer.store.raise_revision(Revision(2 * far));
    peer.store.raise_revision(Revision(1));
    assert_eq!(peer.store.revision(), Revision(2 * far));
}

#[test]
fn mending_raises_no_latest_revision_and_removes_only_the_row_named() {
    let mut peer = unlimited();
    let part = peer.part(WHOLE, 0);
    let apply = |peer: &mut Peer, change: Change| {
        peer.insist(|store, now| store.apply(part, change.clone(), now));
        peer.audit(part)
    };
    let remove = |stamp| Change::Remove {
        stamp,
        revision: Revision(0),
    };
    let old = apply(&mut peer, put(b"jam", 4))[0];
    let new = apply(&mut peer, put(b"jam", 5))[0];
    assert_eq!(apply(&mut peer, remove(old)), [new]);

    let both = apply(&mut peer, Change::Lost { hash: new.hash });
    assert!(matches!(both[..], [lost, kept] if lost.is_unreadable() && kept == new));
    assert_eq!(apply(&mut peer, remove(new)), both[..1]);
    assert_eq!(apply(&mut peer, remove(both[0])), []);
    assert_eq!(peer.store.latest(0), Revision(5));
}

#[test]
fn a_change_that_no_store_makes_is_refused_and_leaves_no_trace() {
    let mut peer = unlimited();
    let (map, end) = (peer.maps[SPREAD], peer.store.end());
    let elsewhere = Peer::with_other_maps(MapSettings::default(), &["a", "b"]).maps[WHOLE];
    let (long_key, revision) = (vec![0; KEY_BYTES_MAX + 1], Revision(u64::MAX));
    let stamp = Stamp {
        hash: 1,
        fingerprint: 1,
    };
    for (part, change) in [
        (map, put(b"jam", 1)),
        (map.only(PARTITIONS.end), put(b"jam", 1)),
        (map.only(u16::MAX), Change::Lost { hash: 1 }),
        (elsewhere.only(0), put(b"jam", 1)),
        (map.only(0), put(&long_key, 1)),
        (map.only(0), put(b"jam", revision.0)),
        (map.only(0), Change::Remove { stamp, revision }),
        (map.only(0), Change::Clear { revision }),
    ] {
        let refusal = peer
            .store
            .overdraw(|store| store.apply(part, change, peer.now));
        assert!(matches!(
            refusal,
            Err(Error::BadChange(_) | Error::TooLarge { .. })
        ));
        assert_eq!(peer.audit(part), []);
    }
    assert_eq!(peer.store.end(), end);
}

#[test]
fn a_narrowed_map_counts_scans_and_clears_one_partition() {
    let mut peer = unlimited().leading(PARTITIONS);
    let parts = spread(&peer);
    for (part, count) in parts.into_iter().zip([5, 12, 0, 7]) {
        fill(&mut peer, part, 0..count);
    }
    assert_eq!(peer.store.len(parts[1], peer.now).unwrap(), 12);
    assert_eq!(peer.keys(parts[1]), Vec::from_iter(0..12));
    assert_eq!(peer.keys(parts[2]), []);
    let beyond = peer
        .store
        .scan(parts[1], Cursor::start_of(2), 100, peer.now)
        .unwrap();
    assert_eq!((beyond.entries().count(), beyond.next), (0, None));

    peer.insist(|store, _| store.clear(parts[1]));
    peer.reopen(false);
    assert_eq!(held(&peer), [5, 0, 0, 7]);
}

#[test]
fn clearing_a_whole_map_clears_each_partition_of_its_copy() {
    let (mut primary, mut copy) = (unlimited().leading(PARTITIONS), unlimited());
    for part in spread(&primary) {
        fill(&mut primary, part, 0..3);
    }
    primary.send_to(&mut copy);
    assert_eq!(held(&copy), [3; 4]);

    let map = primary.maps[SPREAD];
    primary.insist(|store, _| store.clear(map));
    primary.send_to(&mut copy);
    assert_eq!(held(&copy), [0; 4]);
}

#[test]
fn the_room_that_is_offered_is_admitted_and_more_is_made_on_request() {
    let mut peer = unlimited();
    peer.tidy();
    let room = peer.store.room_for_writes(1).unwrap();
    assert!(room > 4096);
    peer.store.atomically(Intent::Write, room, |_| ()).unwrap();

    assert!(matches!(
        peer.store.room_for_writes(10 * room),
        Err(Error::Busy)
    ));
    peer.tidy();
    assert!(peer.store.room_for_writes(10 * room).unwrap() >= 10 * room);
}

#[test]
fn an_overdraft_is_admitted_when_a_write_is_not() {
    let mut peer = unlimited();
    let (map, now) = (peer.maps[WHOLE], peer.now);
    let put =
        |store: &mut Store| store.put(map.key(&[1]), &b"plum"[..].into(), Lifetime::OfMap, now);
    // No chore has made a spare yet.
    assert!(matches!(put(&mut peer.store), Err(Error::Busy)));
    peer.store.overdraw(put).unwrap();
    peer.reopen(false);
    assert_eq!(peer.keys(map), [1]);
}

#[test]
fn a_store_that_becomes_replicated_between_writes_has_true_digests() {
    const KEYS: u32 = 12_000;
    let mut peer = Peer::alone();
    let write = |peer: &mut Peer, number: u32, deletes: bool| {
        let (name, map) = (number.to_le_bytes(), peer.maps[number as usize % 2]);
        let value = b"plum"[..].into();
        peer.insist(|store, now| match deletes {
            true => store.entry(map.key(&name), now)?.delete().map(drop),
            false => (store.put(map.key(&name), &value, Lifetime::OfMap, now)).map(drop),
        });
    };
    (0..KEYS).for_each(|number| write(&mut peer, number, false));

    let mut steps = 0;
    while peer.store.prepare_to_replicate() {
        steps += 1;
        for number in (steps..KEYS + 500).step_by(397) {
            write(&mut peer, number, number % 3 == 0);
        }
        peer.tidy();
    }
    assert!(steps >= KEYS / 300, "it took only {steps} steps");
    assert!(peer.outbox.is_empty());

    peer.store.become_replica();
    for part in spread(&peer).into_iter().chain([peer.part(WHOLE, 0)]) {
        assert!(!peer.audit(part).is_empty());
    }
    assert_eq!(peer.store.latest(3), peer.store.revision());
}
