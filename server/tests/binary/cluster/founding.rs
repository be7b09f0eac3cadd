//! Founding a cluster, and each way to start a member wrongly.

use std::io::ErrorKind;
use std::process::Command;
use std::{fs, net};

use nix::sys::signal::Signal;

use super::trio::{ALL, Reserved, Trio, fill, say};
use crate::harness::{LARDER, Member, assert_mentions, complaint, folder, serve};

#[test]
fn founders_start_in_any_order_and_say_whom_they_wait_for() {
    for [first, second, last] in [[0, 1, 2], [2, 1, 0], [1, 0, 2]] {
        let mut trio = Trio::new(&[]);
        let awaited = trio.address(last);
        for number in [first, second] {
            trio.launch(&[number]);
            trio.await_readiness(number, &["503", "waiting", &awaited]);
        }
        let refusal = net::TcpStream::connect(trio.seats[first].redis.address()).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::ConnectionRefused);
        assert!(!trio.member(first).is_ready());

        trio.launch(&[last]);
        trio.member_mut(first).await_ready();
        assert_eq!(say(&mut trio.member(first).connect("redis"), "incr n"), "1");
        trio.await_health();
        assert_eq!(trio.redis().map(|mut it| say(&mut it, "get n")), ["1"; 3]);
    }
}

#[test]
fn a_waiting_member_stops_cleanly_and_may_still_be_a_founder() {
    let mut trio = Trio::new(&[]);
    trio.launch(&[1]);
    trio.await_readiness(1, &["waiting"]);
    assert!(trio.member_mut(1).stop(Signal::SIGTERM).success());
    assert_mentions(&complaint(&mut trio.command(1)), &["give --members again"]);
    trio.launch(&ALL);
    trio.await_health();
}

#[test]
fn the_list_may_come_from_a_file_in_any_order_and_spelling() {
    let (mut trio, parent) = (Trio::new(&[]), folder());
    let [a, b, c] = ALL.map(|it| trio.address(it).replace("127.0.0.1", "localhost"));
    let (path, shouted) = (parent.path().join("larder.toml"), b.to_uppercase());
    fs::write(&path, format!("Members = [' {c}', '{shouted}', '{a}']\r\n")).unwrap();
    trio.launch_with(0, &["--config", path.to_str().unwrap()]);
    trio.launch_with(1, &["--members", &format!("{a} , {shouted}, {c},")]);
    trio.launch_with(2, &["--members", &b, "--members", &format!("{a},{c}")]);
    trio.await_health();
    assert!(trio.member(0).address("peer").ip().is_loopback());
}

#[test]
fn a_directory_remembers_its_cluster() {
    let mut trio = Trio::start(&[]);
    assert_eq!(say(&mut trio.redis()[0], "set jam plum"), "OK");
    trio.kill(&ALL);
    trio.launch_with(0, &[]);
    trio.await_readiness(0, &["503", "waiting", &trio.address(1)]);
    trio.launch_with(1, &[]);
    trio.launch_with(2, &[]);
    trio.await_health();
    assert_eq!(say(&mut trio.redis()[2], "get jam"), "plum");
    assert!(trio.member(0).address("peer").ip().is_loopback());
}

#[test]
fn founders_with_different_lists_or_backups_say_so_and_wait() {
    let (mut trio, extra) = (Trio::new(&[]), Reserved::new());
    let longer = format!("{},{}", trio.members_flag(), extra.address());
    trio.launch(&[0, 1]);
    trio.launch_with(2, &[&longer]);
    trio.await_readiness(0, &["503", &trio.address(2), &extra.address().to_string()]);

    trio.kill(&[2]);
    trio.launch_with(2, &[&trio.members_flag(), "--backups=1"]);
    trio.await_readiness(0, &["503", &trio.address(2), "1 backups"]);

    trio.kill(&[2]);
    trio.launch(&[2]);
    trio.await_health();
}

#[test]
fn a_lone_members_data_is_not_taken_into_a_cluster() {
    let trio = Trio::new(&[]);
    let mut lone = Member::spawn(&mut trio.command(0));
    assert_eq!(say(&mut lone.connect("redis"), "set jam plum"), "OK");
    lone.stop(Signal::SIGTERM);

    let message = complaint(trio.command(0).arg(trio.members_flag()));
    assert_mentions(
        &message,
        &[trio.data(0).to_str().unwrap(), "start it alone"],
    );
    let lone = Member::spawn(&mut trio.command(0));
    assert_eq!(say(&mut lone.connect("redis"), "get jam"), "plum");
}

#[test]
fn mistaken_cluster_settings_get_a_remedy_and_leave_no_directory() {
    let (parent, three) = (folder(), Trio::new(&[]));
    let (data, members) = (parent.path().join("data"), three.members_flag());
    let twice = format!("{members}, {}", three.address(0));
    for (flags, remedy) in [
        (&["--members="][..], "HOST or HOST:PORT"),
        (&["--members=localhost;localhost:2"], "with commas"),
        (&[&twice], "twice"),
        (&[&members, "--backups=7"], "0 to 6"),
        (&[&members, "--found"], "goes with --discover"),
        (&["--discover=dns"], "dns:NAME"),
        (&["--cluster-name=a b"], "letters, digits"),
        (&["--repair-rate=0"], "or unlimited"),
        (&[&members, "--peer-port=off"], "--peer-port a port"),
        (&[&members, "--peer-port=1", "--redis-port=1"], "change one"),
    ] {
        assert_mentions(&complaint(&mut serve(&data, flags)), &[remedy]);
        assert!(!data.exists());
    }
    let message = complaint(&mut serve(&data, &["--witness"]));
    assert_mentions(&message, &["give it --members"]);
}

#[test]
fn check_reads_the_cluster_file_and_salvage_makes_a_lone_store() {
    let (mut trio, salvaged) = (Trio::start(&[]), folder());
    fill(&mut trio.member(1).nifi(), 0..100);
    trio.await_health();
    assert!(trio.member_mut(0).stop(Signal::SIGTERM).success());
    assert_mentions(&trio.check(0), &["cluster: ", "is sound"]);

    let path = trio.data(0).join("cluster");
    let scrambled = Vec::from_iter(fs::read(&path).unwrap().iter().map(|byte| !byte));
    fs::write(&path, scrambled).unwrap();
    assert_mentions(&trio.check(0), &[path.to_str().unwrap(), "is damaged"]);
    assert_mentions(
        &complaint(&mut trio.command(0)),
        &[path.to_str().unwrap(), "readable"],
    );

    let mut salvage = Command::new(LARDER);
    salvage
        .arg("salvage")
        .args([&trio.data(0), salvaged.path()]);
    let report = String::from_utf8(salvage.output().unwrap().stdout).unwrap();
    assert_mentions(&report, &["lone member"]);
    let lone = Member::start(salvaged.path(), &[]);
    assert_eq!(lone.nifi().key_set().unwrap().len(), 100);
}
