//! A real file system that fills up.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::harness::{Client, LARDER, Member, assert_mentions, eventually, folder, serve_under};

fn set(client: &mut Client, key: usize) -> String {
    client
        .call(&["set", &key.to_string(), &value(key)])
        .unwrap()
}

fn value(key: usize) -> String {
    format!("{key:8}").repeat(2000)
}

/// Writes keys from `next` on, and returns the refusal.
fn fill(client: &mut Client, next: &mut usize) -> String {
    loop {
        match set(client, *next) {
            reply if reply == "OK" => *next += 1,
            refusal => return refusal,
        }
    }
}

#[test]
#[ignore = "needs unshare, and the right to make a mount namespace"]
fn a_full_disk_refuses_writes_serves_reads_and_deletes_and_recovers_by_itself() {
    let mount = folder();
    let script =
        r#"mount -t tmpfs -o size=96m small "$0" && fallocate -l 24m "$0/ballast" && exec "$@""#;
    let mut wrapper = Command::new("unshare");
    wrapper
        .args(["--map-root-user", "--mount", "sh", "-c", script])
        .arg(mount.path())
        .arg(LARDER);
    let member = Member::spawn(&mut serve_under(
        wrapper,
        &mount.path().join("data"),
        &["--redis-db=0=nifi"],
    ));
    let (mut client, mut next) = (member.connect("redis"), 0);

    assert_mentions(
        &fill(&mut client, &mut next),
        &["No space left", "free some disk space"],
    );
    assert!(next > 2000, "only {next} values fitted");
    assert!(
        member
            .nifi()
            .ask("put", &[b"refused", value(0).as_bytes()])
            .is_err()
    );
    eventually("the log says why", || {
        member.log().contains("dropped a client: no room")
    });
    assert_eq!(
        client
            .call(&["exists", "refused", &next.to_string()])
            .unwrap(),
        "0"
    );

    // Deleting makes room.
    let deleted = next / 2;
    for key in 0..deleted {
        assert!(client.call(&["getdel", &key.to_string()]).unwrap() == value(key));
    }
    eventually("writes resume after deletes", || {
        set(&mut client, next) == "OK"
    });
    fill(&mut client, &mut next);

    // So does somebody else.
    let ballast = format!(
        "/proc/{}/root{}/ballast",
        member.pid(),
        mount.path().display()
    );
    fs::remove_file(PathBuf::from(ballast)).unwrap();
    eventually("writes resume when space is freed", || {
        set(&mut client, next) == "OK"
    });
    for key in deleted..=next {
        assert!(
            client.call(&["get", &key.to_string()]).unwrap() == value(key),
            "key {key}"
        );
    }
}
