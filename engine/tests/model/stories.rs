//! The rules of eviction and expiry, one by one, without the model.

use std::time::Duration;

use larder_engine::{Eviction, Lifetime, MapSettings};

use crate::subject::Subject;

fn limited(eviction: Eviction, entries: u64) -> Subject {
    Subject::new(
        MapSettings {
            max_entries: Some(entries),
            eviction,
            ..MapSettings::default()
        },
        1,
    )
}

/// A capital letter writes that key, and a small one hits it. Returns the keys that remain.
fn play(subject: &mut Subject, script: &str) -> String {
    for letter in script.bytes() {
        let key = [letter.to_ascii_uppercase()];
        if letter.is_ascii_uppercase() {
            subject.put(&key, b"", Lifetime::OfMap).unwrap();
        } else {
            subject.get(&key, true);
        }
    }
    String::from_utf8(subject.keys(100, |_| ()).concat()).unwrap()
}

#[test]
fn each_policy_picks_the_victim_that_nifi_would() {
    assert_eq!(play(&mut limited(Eviction::Fifo, 3), "ABCbbcaaD"), "BCD");
    assert_eq!(play(&mut limited(Eviction::Lru, 3), "ABCbbcaaD"), "ACD");
    assert_eq!(play(&mut limited(Eviction::Lfu, 3), "ABCbbcaaD"), "ABD");
}

#[test]
fn an_overwrite_evicts_nothing_and_makes_its_entry_new() {
    for eviction in [Eviction::Fifo, Eviction::Lru, Eviction::Lfu] {
        let mut subject = limited(eviction, 3);
        assert_eq!(play(&mut subject, "ABCA"), "ABC");
        assert_eq!(play(&mut subject, "D"), "ACD");
    }
    assert_eq!(play(&mut limited(Eviction::Lfu, 3), "ABCaaabcAD"), "BCD");
}

#[test]
fn under_lfu_new_keys_get_their_chance_among_old_ones_with_hits() {
    let mut subject = limited(Eviction::Lfu, 64);
    for key in 0..64_u32 {
        subject
            .put(&key.to_le_bytes(), b"", Lifetime::OfMap)
            .unwrap();
        (0..3).for_each(|_| _ = subject.get(&key.to_le_bytes(), true));
    }
    for key in 64..2000_u32 {
        subject
            .put(&key.to_le_bytes(), b"", Lifetime::OfMap)
            .unwrap();
        assert!(
            subject.get(&(key - 7).to_le_bytes(), false).is_some(),
            "{key}"
        );
        assert!(
            subject.get(&40_u32.to_le_bytes(), true).is_some(),
            "the hot key went"
        );
    }
    assert_eq!(
        subject.get(&1_u32.to_le_bytes(), false),
        None,
        "old hits never faded"
    );
}

#[test]
fn hits_put_off_max_idle_but_not_the_ttl() {
    let [ttl, max_idle] = [25, 10].map(|millis| Some(Duration::from_millis(millis)));
    let mut subject = Subject::new(
        MapSettings {
            ttl,
            max_idle,
            ..MapSettings::default()
        },
        1,
    );
    play(&mut subject, "AB");
    for (millis, expected) in [(9, "AB"), (1, "A"), (9, "A"), (5, "A"), (1, "")] {
        subject.now.0 += millis;
        assert_eq!(play(&mut subject, "a"), expected);
    }
}
