//! The commands other than `serve`.

use std::fs;
use std::path::Path;
use std::process::Command;

use nix::sys::signal::Signal;

use crate::harness::{LARDER, Member, assert_mentions, complaint, folder};

fn run(mut command: Command) -> (i32, String) {
    let output = command.output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
    )
}

fn offline(name: &str, paths: &[&Path]) -> Command {
    let mut command = Command::new(LARDER);
    command.arg(name).args(paths);
    command
}

#[test]
fn a_newcomer_can_put_get_list_and_delete() {
    let data = folder();
    let member = Member::start(data.path(), &[]);
    for (words, status, output) in [
        (&["put", "jam", "plum"][..], 0, ""),
        (&["put", "empty", ""], 0, ""),
        (&["put", "two\nlines\x1b", "-1"], 0, ""),
        (&["get", "jam"], 0, "plum\n"),
        (&["get", "jam", "--raw"], 0, "plum"),
        (&["get", "empty"], 0, "\n"),
        (&["keys"], 0, "empty\njam\ntwo\\x0alines\\x1b\n"),
        (&["get", "--escaped", "two\\x0alines\\x1b"], 0, "-1\n"),
        (&["delete", "jam"], 0, ""),
        (&["delete", "jam"], 1, ""),
        (&["get", "jam"], 1, ""),
    ] {
        assert_eq!(
            run(member.command(words)),
            (status, output.into()),
            "{words:?}"
        );
    }
}

#[test]
fn a_command_without_a_member_says_how_to_start_one() {
    let data = folder();
    let mut member = Member::start(data.path(), &[]);
    member.stop(Signal::SIGTERM);
    assert_mentions(
        &complaint(&mut member.command(&["keys"])),
        &["no member", "larder serve"],
    );
}

#[test]
fn damage_is_found_by_check_refused_by_a_member_and_left_behind_by_salvage() {
    let (data, saved) = (folder(), folder());
    let mut member = Member::start(data.path(), &[]);
    // Enough that the stop writes a checkpoint, and the next start does not read the records.
    let large = vec![b'~'; 5 << 20];
    for (key, value) in [
        ("jam", &b"older"[..]),
        ("jam", b"damson"),
        ("tea", b"assam"),
        ("large", &large),
    ] {
        assert!(member.nifi().ask("put", &[key.as_bytes(), value]).unwrap());
    }
    assert_mentions(
        &complaint(&mut offline("check", &[data.path()])),
        &["in use"],
    );
    member.stop(Signal::SIGTERM);
    let (status, report) = run(offline("check", &[data.path()]));
    assert_eq!(status, 0);
    assert_mentions(&report, &["map nifi: readable entries: 3", "sound"]);

    let segment = data.path().join("000000000001.segment");
    let mut bytes = fs::read(&segment).unwrap();
    let offset = bytes
        .windows(6)
        .position(|window| window == b"damson")
        .unwrap();
    bytes[offset] ^= 1;
    fs::write(&segment, bytes).unwrap();
    let (status, report) = run(offline("check", &[data.path()]));
    assert_eq!(status, 1);
    assert_mentions(
        &report,
        &[
            "000000000001.segment",
            "lost: in map nifi",
            "larder salvage",
        ],
    );

    let mut member = Member::start(data.path(), &["--redis-db=0=nifi"]);
    assert_mentions(
        &member.connect("redis").call(&["get", "jam"]).unwrap(),
        &["ERR", "1.segment"],
    );
    assert_eq!(member.nifi().get(b"tea").unwrap(), b"assam");
    member.stop(Signal::SIGTERM);

    assert_eq!(run(offline("salvage", &[data.path(), saved.path()])).0, 0);
    assert_mentions(
        &complaint(&mut offline("salvage", &[data.path(), saved.path()])),
        &["not empty"],
    );
    let member = Member::start(saved.path(), &[]);
    assert_eq!(run(member.command(&["keys"])).1, "large\ntea\n");
    assert!(member.nifi().get(b"large").unwrap() == large);
}

#[test]
fn a_damaged_large_value_is_not_written_again() {
    let data = folder();
    let mut member = Member::start(data.path(), &[]);
    member
        .connect("redis")
        .call(&["set", "large", &"~".repeat(100_000)])
        .unwrap();
    member.stop(Signal::SIGTERM);
    let segment = data.path().join("000000000001.segment");
    let mut bytes = fs::read(&segment).unwrap();
    bytes[50_000] ^= 1;
    fs::write(&segment, bytes).unwrap();

    let member = Member::start(data.path(), &[]);
    let mut client = member.connect("redis");
    for command in [["rename", "large", "other"], ["expire", "large", "100"]] {
        assert_mentions(&client.call(&command).unwrap(), &["ERR", "1.segment"]);
        client.call(&["multi"]).unwrap();
        client.call(&command).unwrap();
        assert_mentions(&client.call(&["exec"]).unwrap(), &["ERR", "1.segment"]);
    }
    assert_eq!(client.call(&["keys", "*"]).unwrap(), "large");
}
