//! Limits and names, from the flags, the variables and the file.

use std::process::Command;

use tempfile::TempDir;

use crate::harness::{Client, Member, assert_mentions, complaint, eventually, folder, serve};

fn with_file(parent: &TempDir, text: impl AsRef<[u8]>, flags: &[&str]) -> Command {
    let path = parent.path().join("larder.toml");
    std::fs::write(&path, text).unwrap();
    let mut command = serve(&parent.path().join("data"), flags);
    command.arg("--config").arg(path);
    command
}

/// How many of twenty keys a database keeps.
fn kept(client: &mut Client, database: &str) -> String {
    client.call(&["select", database]).unwrap();
    for key in 0..20 {
        assert_eq!(
            client.call(&["set", &key.to_string(), "value"]).unwrap(),
            "OK"
        );
    }
    client.call(&["dbsize"]).unwrap()
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    for (flags, variable, expected) in [
        (&[][..], None, "3"),
        (&[], Some("4"), "4"),
        (&["--max-entries=5"], Some("4"), "5"),
    ] {
        let parent = folder();
        let mut command = with_file(&parent, "max-entries = 3", flags);
        command.envs(variable.map(|value| ("LARDER_MAX_ENTRIES", value)));
        assert_eq!(
            kept(&mut Member::spawn(&mut command).connect("redis"), "0"),
            expected
        );
    }
}

#[test]
fn a_map_in_the_file_has_its_own_limits_however_the_file_was_saved() {
    let file = "\u{feff}Max_Entries = \" 3 \"\r\n[Maps.Redis-1]  \r\nmax-entries = 7\r\n\
                EVICTION = \"Fifo\"\r\n[maps.redis-2]\r\n[maps.redis-3]\r\nmax-bytes = \"100 b\"";
    let parent = folder();
    let member = Member::spawn(&mut with_file(&parent, file, &[]));
    let mut client = member.connect("redis");
    assert_eq!(
        ["0", "1", "2", "3"].map(|database| kept(&mut client, database)),
        ["3", "7", "20", "3"]
    );
}

#[test]
fn a_hazelcast_section_is_refused_if_it_cannot_mean_what_it_says() {
    for (file, mentions) in [
        ("[maps.sessions]", ["sessions", "hazelcast:NAME"]),
        ("[maps.'hazelcast:a*b*']", ["a*b*", "one at most"]),
        (
            "[maps.'hazelcast:a*']\nstale-reads = true",
            ["a*", "none with stale-reads"],
        ),
        (
            "[maps.' Hazelcast: Jars']\nbackups = 3",
            ["\"hazelcast:Jars\"", "--backups keeps 2"],
        ),
    ] {
        assert_mentions(&complaint(&mut with_file(&folder(), file, &[])), &mentions);
    }
}

#[test]
fn each_policy_evicts_its_own_victim() {
    for (policy, victim) in [("fifo", "a"), ("lru", "b"), ("lfu", "c")] {
        let data = folder();
        let member = Member::start(data.path(), &["--max-entries", "3", "--eviction", policy]);
        let mut client = member.nifi();
        // Every call but the first of each key is a hit.
        for key in ["a", "b", "c", "b", "b", "c", "a", "a", "d"] {
            client.ask("putIfAbsent", &[key.as_bytes(), b"v"]).unwrap();
        }
        assert!(
            client
                .ask("put", &[b"d", b"an overwrite evicts nothing"])
                .unwrap()
        );
        let mut keys = vec!["a", "b", "c", "d"];
        keys.retain(|key| !client.ask("containsKey", &[key.as_bytes()]).unwrap());
        assert_eq!(keys, [victim], "{policy}");
    }
}

#[test]
fn entries_expire_without_being_read() {
    let parent = folder();
    let file = "[maps.redis-0]\nmax-idle = \"50ms\"\n[maps.redis-1]\nttl = \"1h\"";
    let member = Member::spawn(&mut with_file(&parent, file, &["--ttl", "50ms"]));
    let mut client = member.connect("redis");
    assert!(member.nifi().ask("put", &[b"jam", b"plum"]).unwrap());
    for command in ["set idle v", "select 1", "set lasting v"] {
        assert_eq!(
            client.call(&Vec::from_iter(command.split(' '))).unwrap(),
            "OK"
        );
    }
    eventually("both expire", || {
        client
            .call(&["info", "stats"])
            .unwrap()
            .contains("expired_keys:2")
    });
    assert!((3500..=3600).contains(&client.call(&["ttl", "lasting"]).unwrap().parse().unwrap()));
}

#[test]
fn a_redis_database_can_be_nifis_map() {
    for (file, flags) in [
        ("", &["--redis-db", "2=nifi"][..]),
        ("[redis-db]\n2 = \"NiFi\"", &[]),
    ] {
        let parent = folder();
        let member = Member::spawn(&mut with_file(&parent, file, flags));
        let (mut nifi, mut redis) = (member.nifi(), member.connect("redis"));
        assert!(nifi.ask("put", &[b"jam", b"plum"]).unwrap());
        assert_eq!(redis.call(&["get", "jam"]).unwrap(), "nil");
        redis.call(&["select", "2"]).unwrap();
        assert_eq!(redis.call(&["getset", "jam", "fig"]).unwrap(), "plum");
        assert_eq!(nifi.get(b"jam").unwrap(), b"fig");
    }
}

#[test]
fn a_faulty_file_is_named_with_its_fault() {
    for (file, fault) in [
        (&b"max-entrys = 3"[..], "max-entries"),
        (b"ttl = 60", "with its unit"),
        (b"ttl = 60s", "line 1"),
        (b"[maps.nifi]\neviction = \"lifo\"", "[maps.nifi]"),
        (b"[maps.nifi]\nthreads = 2", "no setting \"threads\""),
        (b"[maps.nfi]", "no port serves"),
        (b"ttl = \"1h\"\nTTL = \"2h\"", "twice"),
        (b"\xff\xfet\0t\0l\0", "UTF-8"),
    ] {
        assert_mentions(&complaint(&mut with_file(&folder(), file, &[])), &[fault]);
    }
}
