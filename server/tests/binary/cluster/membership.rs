//! Members that join, leave, move and are lost.

use std::fs;
use std::process::Command;

use nix::sys::signal::Signal;

use super::crowd::{Crowd, Tally};
use super::trio::{Reserved, fill, say};
use crate::harness::{LARDER, Member, assert_mentions, complaint, eventually, folder, serve};

fn keys(crowd: &Crowd, number: usize) -> usize {
    crowd.running[&number].nifi().key_set().unwrap().len()
}

#[test]
fn one_member_grows_to_five_shrinks_to_three_and_restarts_with_no_client_the_wiser() {
    let (mut crowd, tally) = (Crowd::of(1), &mut Tally::new());
    fill(&mut crowd.running[&0].nifi(), 0..2000);
    crowd.under_load(tally, &[0, 0], |crowd| crowd.join(1, &[]));
    crowd.under_load(tally, &[0, 1], |crowd| {
        (2..5).for_each(|number| crowd.join(number, &[]));
    });
    crowd.under_load(tally, &[1, 4], |crowd| {
        // One is removed through itself, and the other through a third.
        for (asked, leaver) in [(0, 0), (1, 3)] {
            let progress = crowd.order(asked, "remove", &crowd.address(leaver));
            assert!(progress.ends_with("is removed\n"), "{progress}");
            assert!(
                crowd
                    .running
                    .remove(&leaver)
                    .unwrap()
                    .await_exit()
                    .success()
            );
            crowd.await_balance();
        }
    });
    for [restarted, one, other] in [[1, 2, 4], [2, 4, 1], [4, 1, 2]] {
        crowd.under_load(tally, &[one, other], |crowd| {
            let log = crowd.stop(restarted, Signal::SIGTERM).log();
            assert!(
                !log.contains("before other members have taken over"),
                "{log}"
            );
            crowd.start(restarted, &[]);
            crowd.await_balance();
        });
    }
    assert_eq!(keys(&crowd, 4), 2200);
    assert_mentions(&complaint(&mut crowd.serve(0, &[])), &["has been removed"]);
}

#[test]
fn a_drained_member_holds_nothing_still_serves_and_can_be_filled_again() {
    let crowd = Crowd::of(2);
    fill(&mut crowd.running[&0].nifi(), 0..500);
    assert_mentions(&crowd.order(0, "drain", "1"), &["is drained"]);
    eventually("it has let go", || crowd.report(1)["entries"] == 0);
    assert_eq!(keys(&crowd, 1), 500);

    let refusal = |words: &[&str]| complaint(&mut crowd.ask(1, words));
    assert_mentions(&refusal(&["member", "drain", "0"]), &["only data member"]);
    assert_mentions(
        &refusal(&["member", "remove", "7"]),
        &["no member", &crowd.address(1)],
    );

    assert_mentions(&crowd.order(1, "undrain", "1"), &["holds its share"]);
    assert_eq!(crowd.report(1)["entries"], 500);
}

#[test]
fn a_web_page_cannot_change_a_members_role() {
    let crowd = Crowd::of(2);
    let post = |headers: &str| {
        let mut admin = crowd.running[&0].connect("admin");
        let request = format!("POST /members/1/drained HTTP/1.0\r\n{headers}\r\n\r\n");
        admin.send(request.as_bytes()).unwrap();
        String::from_utf8(admin.rest()).unwrap()
    };
    for headers in [
        "Host: 127.0.0.1",
        "Host: rebound.example\r\nLarder-Command: 1",
        "Host: 127.0.0.1\r\nLarder-Command: 1\r\nOrigin: http://page.example",
    ] {
        assert_mentions(&post(headers), &["403"]);
    }
    assert_eq!(crowd.row(1)["role"], "data");
    assert_mentions(&post("Host: [::1]:1\r\nLarder-Command: 1"), &["200 OK"]);
}

#[test]
fn a_wiped_directory_and_a_member_in_memory_rejoin_as_new_members() {
    let mut crowd = Crowd::of(3);
    fill(&mut crowd.running[&0].nifi(), 0..500);
    crowd.stop(0, Signal::SIGKILL);
    fs::remove_dir_all(crowd.data(0)).unwrap();
    for (flags, id) in [(&["--in-memory"][..], 3), (&[], 4)] {
        crowd.join(0, flags);
        assert_eq!(crowd.row(0)["id"], id);
        assert_eq!(crowd.report(0)["entries"], 500);
        crowd.stop(0, Signal::SIGKILL);
    }
}

#[test]
fn a_member_keeps_its_identity_at_a_new_address() {
    let mut crowd = Crowd::of(3);
    crowd.stop(2, Signal::SIGTERM);
    crowd.peers[2] = Reserved::new();
    crowd.start(2, &["--zone= East ", "--host-name=rack-9"]);
    crowd.await_balance();
    let row = crowd.row(2);
    assert_eq!(row["id"], 2);
    assert_eq!(row["address"], crowd.address(2));
    let table = crowd.ask(0, &["status"]).output().unwrap().stdout;
    assert_mentions(&String::from_utf8(table).unwrap(), &["east/rack-9"]);
}

#[test]
fn two_members_and_a_witness_survive_the_loss_of_either() {
    let (mut crowd, tally) = (Crowd::of(2), &mut Tally::new());
    crowd.join(2, &["--witness"]);
    for [lost, left] in [[0, 1], [1, 0]] {
        crowd.under_load(tally, &[left, 2], |crowd| {
            _ = crowd.stop(lost, Signal::SIGKILL)
        });
        crowd.start(lost, &[]);
        crowd.await_balance();
    }
    assert_eq!(crowd.report(2)["entries"], 0);
}

#[test]
fn a_dead_members_copies_are_rebuilt_and_it_can_be_removed() {
    let mut crowd = Crowd::of(1);
    crowd.stop(0, Signal::SIGTERM);
    crowd.start(0, &["--replace-after=2s"]);
    (1..4)
        .for_each(|number| crowd.join(number, &["--replace-after=2s", "--repair-rate=unlimited"]));
    fill(&mut crowd.running[&0].nifi(), 0..500);
    crowd.stop(1, Signal::SIGKILL);
    eventually("the three hold everything", || {
        [0, 2, 3].map(|number| crowd.report(number)["entries"] == 500) == [true; 3]
    });
    crowd.order(0, "remove", "1");
    crowd.await_balance();
}

#[test]
fn another_clusters_directory_and_newcomer_are_refused_by_name() {
    let mut crowd = Crowd::of(2);
    crowd.stop(1, Signal::SIGTERM);
    let blue = ["--cluster-name=Blue", "--members", &crowd.address(0)];
    let message = complaint(&mut crowd.serve(1, &blue));
    assert_mentions(&message, &["\"larder\"", "\"blue\""]);

    let newcomer = Member::launch(&mut crowd.serve(2, &blue));
    eventually("it names both", || newcomer.log().contains("blue"));
    assert_mentions(&newcomer.log(), &["waiting", "larder"]);
    assert!(!newcomer.is_ready());
}

#[test]
fn a_second_signal_cuts_a_hand_over_short() {
    let mut crowd = Crowd::of(1);
    crowd.stop(0, Signal::SIGTERM);
    crowd.start(0, &["--repair-rate=1KB/s"]);
    let value = "v".repeat(50_000);
    let mut client = crowd.redis(0);
    (0..300).for_each(|key| _ = say(&mut client, &format!("set {key} {value}")));
    // At that rate, the newcomer cannot take over for hours.
    crowd.start(1, &["--members", &crowd.address(0)]);
    eventually("copying has begun", || crowd.row(1)["copies"] == 271);
    crowd.running[&0].signal(Signal::SIGTERM);
    eventually("it is stopping", || {
        crowd.running[&0].log().contains("stopping")
    });
    let log = crowd.stop(0, Signal::SIGINT).log();
    assert_mentions(&log, &["without waiting to hand over", "stopped"]);
}

#[test]
fn the_survivor_of_three_recovers_only_when_told_and_grows_again() {
    let mut crowd = Crowd::of(3);
    fill(&mut crowd.running[&0].nifi(), 0..500);
    crowd.await_balance();
    // The survivor goes first, so that nothing has moved.
    for number in [2, 0, 1] {
        crowd.stop(number, Signal::SIGKILL);
    }
    let recover = |survivor: usize| {
        let mut command = Command::new(LARDER);
        command.arg("recover").arg(crowd.data(2));
        command.args(["--survivors", &crowd.address(survivor)]);
        command
    };
    assert_mentions(&complaint(&mut recover(0)), &["one of the survivors"]);
    let file = || fs::read(crowd.data(2).join("cluster")).unwrap();
    let (before, dry_run) = (file(), recover(2).output().unwrap());
    assert_eq!((dry_run.status.code(), file() == before), (Some(1), true));
    let warning = String::from_utf8(dry_run.stdout).unwrap();
    assert_mentions(
        &warning,
        &["CAN LOSE", &crowd.address(0), "Nothing was changed"],
    );
    assert!(
        recover(2)
            .arg("--accept-data-loss")
            .output()
            .unwrap()
            .status
            .success()
    );

    crowd.start(2, &[]);
    assert_eq!(keys(&crowd, 2), 500);
    crowd.join(3, &[]);
    assert_eq!(crowd.report(3)["entries"], 500);
}

#[test]
fn a_member_that_is_cut_off_still_reads_a_map_with_stale_reads() {
    let (mut crowd, home) = (Crowd::of(1), folder());
    let file = home.path().join("larder.toml");
    fs::write(&file, "scrub-rate = 0\n[maps.NiFi]\nStale_Reads = true").unwrap();
    crowd.join(1, &["--config", file.to_str().unwrap()]);
    let mut client = crowd.redis(1);
    assert_eq!(say(&mut client, "set jam plum"), "OK");
    crowd.stop(0, Signal::SIGKILL);
    eventually("it is cut off", || crowd.report(1)["state"] == "cut-off");
    assert_eq!(say(&mut client, "get jam"), "plum");
    assert_eq!(say(&mut client, "select 1"), "OK");
    assert_mentions(&say(&mut client, "get jam"), &["CLUSTERDOWN"]);
}

#[test]
fn a_lone_member_serves_without_its_default_peer_port_if_that_is_taken() {
    let (data, taken) = (
        folder(),
        std::net::TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let offset = (taken.local_addr().unwrap().port() - 7557).to_string();
    let mut command = serve(data.path(), &["--port-offset", &offset]);
    let member = Member::spawn(command.env_remove("LARDER_PEER_PORT"));
    assert_mentions(&member.log(), &["no other member can join", "in use"]);
}
