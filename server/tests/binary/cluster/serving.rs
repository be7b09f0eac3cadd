//! Any member serves any key.

use std::collections::BTreeSet;

use super::trio::{ALL, Trio, fill, others, say};
use crate::harness::{assert_mentions, eventually};

#[test]
fn what_one_member_is_told_the_others_know() {
    let trio = Trio::start(&[]);
    let (mut nifi, mut redis) = (trio.nifi(), trio.redis());
    for round in 0..90 {
        let (first, key) = (round % 3, format!("key-{round}"));
        let ([second, third], bytes) = (others(first), key.as_bytes());
        assert!(nifi[first].ask("putIfAbsent", &[bytes, b"plum"]).unwrap());
        assert!(!nifi[second].ask("putIfAbsent", &[bytes, b"fig"]).unwrap());
        assert_eq!(nifi[third].get(bytes).unwrap(), b"plum");
        assert!(nifi[second].ask("remove", &[bytes]).unwrap());
        assert!(!nifi[first].ask("containsKey", &[bytes]).unwrap());

        assert_eq!(say(&mut redis[first], &format!("set {key} 1 nx")), "OK");
        assert_eq!(say(&mut redis[second], &format!("incr {key}")), "2");
        assert_eq!(say(&mut redis[third], &format!("getdel {key}")), "2");
        assert_eq!(say(&mut redis[first], &format!("exists {key}")), "0");
    }
}

#[test]
fn a_watch_sees_a_write_through_another_member() {
    let trio = Trio::start(&[]);
    let mut redis = trio.redis();
    for (watcher, meddles) in ALL.into_iter().flat_map(|it| [(it, true), (it, false)]) {
        let [other, reader] = others(watcher);
        assert_eq!(say(&mut redis[other], "mset jam 1 jar 1"), "OK");
        assert_eq!(say(&mut redis[watcher], "watch jam"), "OK");
        if meddles {
            assert_eq!(say(&mut redis[other], "set jam 1"), "OK");
        }
        let replies = ["multi", "incr jam", "incr jar", "exec"];
        let [.., done] = replies.map(|command| say(&mut redis[watcher], command));
        let stored = say(&mut redis[reader], "mget jam jar");
        let expected = if meddles { ["nil", "1 1"] } else { ["2 2"; 2] };
        assert_eq!([done, stored], expected);
    }
}

#[test]
fn a_transaction_over_several_partitions_is_refused_whole() {
    let trio = Trio::start(&["--redis-db=0=nifi"]);
    for client in &mut trio.redis() {
        let refusal = say(client, "mset a 1 b 1 c 1 d 1 e 1 f 1");
        assert_mentions(&refusal, &["CROSSSLOT"]);
        assert_eq!(say(client, "dbsize"), "0");
    }
}

#[test]
fn each_member_lists_counts_and_empties_a_whole_map() {
    // Database 0 is spread over the partitions, and database 1 is in one.
    let trio = Trio::start(&["--redis-db=0=nifi"]);
    let (mut nifi, mut redis) = (trio.nifi(), trio.redis());
    let keys = BTreeSet::from_iter((0..600).map(|key| key.to_string()));
    for number in ALL {
        let [writer, reader] = others(number);
        fill(&mut nifi[writer], 0..600);
        let listed = nifi[number].key_set().unwrap().into_iter();
        let mut listed = Vec::from_iter(listed.map(|key| String::from_utf8(key).unwrap()));
        listed.sort();
        assert!(listed.iter().eq(&keys));

        let pairs = keys.iter().flat_map(|key| [key.as_str(); 2]);
        let mset = Vec::from_iter(["mset"].into_iter().chain(pairs));
        say(&mut redis[writer], "select 1");
        assert_eq!(redis[writer].call(&mset).unwrap(), "OK");
        for select in ["select 0", "select 1"] {
            assert_eq!(redis.each_mut().map(|it| say(it, select)), ["OK"; 3]);
            let client = &mut redis[number];
            assert_eq!(say(client, "dbsize"), "600");
            assert_eq!(say(client, "keys 5?").split(' ').count(), 10);
            let (mut scanned, mut cursor) = (BTreeSet::new(), "0".to_owned());
            while {
                let page = say(client, &format!("scan {cursor} count 50"));
                let mut words = page.split_whitespace().map(String::from);
                cursor = words.next().unwrap();
                scanned.extend(words);
                cursor != "0"
            } {}
            assert_eq!(scanned, keys);
            assert_eq!(say(client, "flushdb"), "OK");
            assert_eq!(say(&mut redis[reader], "dbsize"), "0");
        }
    }
}

#[test]
fn an_entry_expires_from_every_copy() {
    let mut trio = Trio::start(&["--ttl=200ms"]);
    fill(&mut trio.member(0).nifi(), 0..300);
    let mut redis = trio.redis();
    assert_eq!(say(&mut redis[1], "set brief v"), "OK");
    assert_eq!(say(&mut redis[2], "set lasting v ex 3600"), "OK");
    eventually("only one entry is left on each member", || {
        ALL.iter().all(|&it| trio.report(it)["entries"] == 1)
    });

    trio.kill(&[0]);
    assert_eq!(say(&mut redis[1], "mget brief lasting"), "nil v");
    let seconds_left = say(&mut redis[2], "ttl lasting").parse().unwrap();
    assert!((3000..=3600).contains(&seconds_left));
}

#[test]
fn a_limit_holds_for_the_cluster_as_a_whole() {
    let trio = Trio::start(&["--max-entries=900", "--eviction=fifo"]);
    let (mut nifi, mut redis) = (trio.nifi(), trio.redis());
    for number in ALL {
        fill(&mut nifi[number], number * 2000..(number + 1) * 2000);
    }
    let kept = nifi[0].key_set().unwrap();
    assert!((850..=900).contains(&kept.len()), "{}", kept.len());
    let age = |key: &Vec<u8>| str::from_utf8(key).unwrap().parse::<usize>().unwrap();
    assert!(kept.iter().all(|key| age(key) >= 4000));

    for key in 0..910 {
        assert_eq!(say(&mut redis[key % 3], &format!("set {key} v")), "OK");
    }
    assert_eq!(say(&mut redis[1], "dbsize"), "900");
    assert_eq!(say(&mut redis[2], "mget 9 10"), "nil v");
}

#[test]
fn a_large_value_is_forwarded_and_copied() {
    let mut trio = Trio::start(&[]);
    let value = String::from_iter((0..600_000).map(|part| format!("{part:9},")));
    let (mut nifi, mut redis) = (trio.nifi(), trio.redis());
    for key in 0..6 {
        let stored = nifi[key % 3].ask("put", &[&[key as u8], value.as_bytes()]);
        assert!(stored.unwrap());
    }
    assert_eq!(redis[1].call(&["set", "jam", &value]).unwrap(), "OK");
    assert_eq!(say(&mut redis[2], "append jam !"), "6000001");

    trio.kill(&[0]);
    for number in others(0) {
        assert!((0..6).all(|key| nifi[number].get(&[key]).unwrap() == value.as_bytes()));
        assert!(say(&mut redis[number], "get jam").strip_suffix('!') == Some(&value));
    }
}

#[test]
fn subscribers_on_every_member_get_the_messages_in_one_order() {
    let trio = Trio::start(&[]);
    let (mut subscribers, mut publishers) = (trio.redis(), trio.redis());
    for subscriber in &mut subscribers {
        assert_eq!(say(subscriber, "subscribe news"), "subscribe news 1");
    }
    std::thread::scope(|threads| {
        for (number, publisher) in publishers.iter_mut().enumerate() {
            threads.spawn(move || {
                for item in 0..50 {
                    let command = format!("publish news {number}/{item}");
                    assert_eq!(say(publisher, &command), "1");
                }
            });
        }
    });
    let [first, second, third] =
        subscribers.map(|mut it| Vec::from_iter((0..150).map(|_| it.reply().unwrap())));
    assert_eq!(BTreeSet::from_iter(&first).len(), 150);
    assert_eq!([&second, &third], [&first; 2]);
}
