//! `larder status`.

use std::process::Command;

use serde_json::{Value, json};

use super::trio::{ALL, Reserved, Trio, others};
use crate::harness::{LARDER, Member, assert_mentions, complaint, eventually, folder};

fn status_at(port: u16) -> Command {
    let mut command = Command::new(LARDER);
    command.args(["status", "--admin-port", &port.to_string()]);
    command
}

/// The words of a member's row in the table.
fn row(table: &str, address: &str) -> String {
    let row = table.lines().find(|line| line.starts_with(address));
    Vec::from_iter(row.unwrap().split_whitespace().skip(1)).join(" ")
}

#[test]
fn status_follows_a_cluster_from_its_founding_to_a_members_death() {
    let mut trio = Trio::new(&[]);
    trio.launch(&[0, 1]);
    trio.await_readiness(0, &[&trio.address(2)]);
    assert_eq!(trio.status(0, &[]).status.code(), Some(1));
    assert_mentions(&trio.table(0), &["Waiting for", "not founded yet"]);
    assert_eq!(trio.report(0)["state"], "waiting");

    trio.launch(&[2]);
    trio.await_health();
    for number in ALL {
        let cluster = &trio.report(number)["cluster"];
        assert_eq!(cluster["me"], number);
        assert_eq!(cluster["members"][number]["address"], trio.address(number));
        assert_eq!(cluster["cluster"], trio.report(0)["cluster"]["cluster"]);
        eventually("its own row is whole", || {
            let own_row = row(&trio.table(number), &trio.address(number));
            own_row.contains("self") && own_row.contains("271/271")
        });
    }

    let victim = trio.leader();
    let [witness, _] = others(victim);
    trio.kill(&[victim]);
    eventually("the others have taken over", || {
        let table = trio.table(witness);
        row(&table, &trio.address(victim)).ends_with("data silent voter 0 0/271 1")
            && (others(victim).iter()).any(|&it| row(&table, &trio.address(it)).contains("leader"))
    });
    assert_mentions(&trio.table(witness), &["271 of 271 short of copies"]);
    assert_eq!(trio.status(witness, &["--json"]).status.code(), Some(1));
    assert_eq!(
        trio.report(witness)["cluster"]["without_primary"],
        json!([])
    );
    assert_mentions(&trio.readiness(witness), &["200 OK"]);
}

#[test]
fn a_lone_member_has_a_status_too() {
    let data = folder();
    let member = Member::start(data.path(), &[]);
    assert!(member.nifi().ask("put", &[b"jam", b"plum"]).unwrap());
    let mut status = status_at(member.address("admin").port());
    let table = status.output().unwrap();
    assert!(table.status.success());
    let table = String::from_utf8(table.stdout).unwrap();
    assert_mentions(&table, &["ready", "1 on this member", "alone"]);

    let json = status.arg("--json").output().unwrap().stdout;
    let report: Value = serde_json::from_slice(&json).unwrap();
    let facts = ["state", "entries", "cluster"].map(|name| &report[name]);
    assert_eq!(facts, [&json!("ready"), &json!(1), &Value::Null]);
}

#[test]
fn status_says_when_it_has_not_reached_an_admin_port() {
    let (data, nobody) = (folder(), Reserved::new());
    let message = complaint(&mut status_at(nobody.address().port()));
    assert_mentions(&message, &["no member answers", "--admin-port"]);
    let member = Member::start(data.path(), &[]);
    let message = complaint(&mut status_at(member.address("nifi").port()));
    assert_mentions(&message, &["sent no status", "admin port"]);
}
