//! Starting and stopping, and each way that a start can be refused.

use std::fs;
use std::net::TcpListener;

use nix::sys::signal::Signal;

use crate::harness::{Member, assert_mentions, complaint, folder, serve};

#[test]
fn a_member_is_ready_and_stops_cleanly_on_either_signal() {
    let data = folder();
    for signal in [Signal::SIGTERM, Signal::SIGINT] {
        let mut member = Member::start(data.path(), &[]);
        let mut admin = member.connect("admin");
        admin.send(b"GET /readyz HTTP/1.0\r\n\r\n").unwrap();
        assert_mentions(&String::from_utf8(admin.rest()).unwrap(), &["200 OK"]);
        let first_life = member
            .nifi()
            .ask("putIfAbsent", &[b"jam", b"plum"])
            .unwrap();
        assert_eq!(first_life, signal == Signal::SIGTERM);
        assert!(member.stop(signal).success());
        assert!(!member.log().contains("WARN"), "{}", member.log());
    }
}

#[test]
fn a_start_after_a_kill_says_so() {
    let data = folder();
    Member::start(data.path(), &[]).stop(Signal::SIGKILL);
    assert_mentions(
        &Member::start(data.path(), &[]).log(),
        &["WARN", "not closed", "trimmed_bytes"],
    );
}

#[test]
fn a_port_in_use_names_its_flag_and_leaves_no_directory() {
    let (parent, taken) = (folder(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (data, port) = (
        parent.path().join("data"),
        taken.local_addr().unwrap().port().to_string(),
    );
    let message = complaint(&mut serve(&data, &["--redis-port", &port]));
    assert_mentions(&message, &[&port, "in use", "--redis-port"]);
    assert!(!data.exists());
}

#[test]
fn a_directory_in_use_is_refused() {
    let data = folder();
    let _first = Member::start(data.path(), &[]);
    assert_mentions(
        &complaint(&mut serve(data.path(), &[])),
        &["in use by another process", "stop"],
    );
}

#[test]
fn a_directory_that_cannot_be_written_is_refused() {
    let parent = folder();
    let file = parent.path().join("file");
    fs::write(&file, "").unwrap();
    for data in [file.join("below"), file] {
        assert_mentions(
            &complaint(&mut serve(&data, &[])),
            &[data.to_str().unwrap(), "--data"],
        );
    }
}

#[test]
fn somebody_elses_directory_is_left_alone() {
    for name in ["journal", "manifest"] {
        let data = folder();
        fs::write(data.path().join(name), "theirs").unwrap();
        assert_mentions(
            &complaint(&mut serve(data.path(), &[])),
            &["not a Larder directory", name],
        );
        assert_eq!(fs::read_dir(data.path()).unwrap().count(), 1);
    }
}

#[test]
fn a_directory_from_a_newer_release_is_left_alone() {
    let data = folder();
    Member::start(data.path(), &[]).stop(Signal::SIGTERM);
    let path = data.path().join("manifest");
    let mut manifest = fs::read(&path).unwrap();
    for page in manifest.chunks_mut(4096) {
        page[8] += 1;
        let checksum = crc32fast::hash(&page[..4092]);
        page[4092..].copy_from_slice(&checksum.to_le_bytes());
    }
    fs::write(&path, &manifest).unwrap();
    assert_mentions(
        &complaint(&mut serve(data.path(), &[])),
        &["format version 2", "newer Larder"],
    );
    assert_eq!(fs::read(&path).unwrap(), manifest);
}

#[test]
fn a_mistyped_flag_or_value_gets_a_remedy() {
    let data = folder();
    for (flags, remedy) in [
        (&["--max-entrys", "5"][..], "--max-entries"),
        (&["--eviction", "random"], "lfu, lru, fifo"),
        (&["--ttl", "5"], "with its unit"),
        (&["--max-entries", "0"], "above 0"),
        (&["--nifi-port", "70000"], "65535, or off"),
        (&["--nifi-port", "1", "--redis-port", "1"], "change one"),
        (&["--in-memory", "--data", "here"], "keep one"),
    ] {
        assert_mentions(&complaint(&mut serve(data.path(), flags)), &[remedy]);
    }
}

#[test]
fn memory_alone_leaves_nothing_on_disk() {
    let data = folder();
    let mut member = Member::start(data.path(), &["--in-memory"]);
    assert!(member.nifi().ask("put", &[b"jam", b"plum"]).unwrap());
    assert_eq!(member.nifi().get(b"jam").unwrap(), b"plum");
    assert!(member.stop(Signal::SIGTERM).success());
    assert_eq!(fs::read_dir(data.path()).unwrap().count(), 0);
}
