//! Members that are given no address, each in a network namespace on a bridge that leads nowhere.

use std::fs;
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{LARDER, Member, assert_mentions, eventually, folder};

const HOSTS: usize = 5;

struct Network {
    name: String,
    home: TempDir,
}

impl Network {
    fn new(label: &str) -> Self {
        let name = format!("larder-{label}-{}", std::process::id());
        let network = Self {
            name,
            home: folder(),
        };
        let hub = network.namespace(HOSTS);
        ip(&format!("netns add {hub}"));
        ip(&format!(
            "-n {hub} link add name hub up type bridge mcast_snooping 0"
        ));
        let mut names = String::new();
        for host in 0..HOSTS {
            let (it, address) = (network.namespace(host), format!("192.0.2.{}", host + 1));
            ip(&format!("netns add {it}"));
            ip(&format!(
                "-n {hub} link add name to{host} up master hub type veth peer name eth0 netns {it}"
            ));
            ip(&format!("-n {it} address add {address}/24 dev eth0"));
            ip(&format!("-n {it} link set lo up"));
            ip(&format!("-n {it} link set eth0 up"));
            ip(&format!("-n {it} route add 224.0.0.0/4 dev eth0"));
            names += &format!("{address} members.test\n");
        }
        fs::write(network.home.path().join("hosts"), names).unwrap();
        network
    }

    fn namespace(&self, host: usize) -> String {
        format!("{}-{host}", self.name)
    }

    /// `ip netns exec` makes a mount namespace too, which keeps the list of names private.
    fn larder(&self, host: usize, words: &[&str]) -> Command {
        let mut command = Command::new("ip");
        command.args(["netns", "exec", &self.namespace(host), "sh", "-c"]);
        command.arg(r#"mount --bind "$0" /etc/hosts && exec "$@""#);
        command.arg(self.home.path().join("hosts"));
        command.arg(LARDER).args(words).env("RESOLV_MULTI", "on");
        command.env("LARDER_DATA", self.home.path().join(host.to_string()));
        command
    }

    fn cluster(&self, host: usize) -> Value {
        let report = self.larder(host, &["status", "--json"]).output().unwrap();
        let report: Value = serde_json::from_slice(&report.stdout).unwrap_or_default();
        report["cluster"].clone()
    }

    fn await_cluster(&self, hosts: &[usize]) -> Value {
        eventually(&format!("{hosts:?} are a cluster"), || {
            hosts.iter().all(|&host| {
                let members = self.cluster(host)["members"].as_array().cloned();
                let members = members.unwrap_or_default();
                let status = self.larder(host, &["status"]).output().unwrap().status;
                members.len() == hosts.len()
                    && members.iter().all(|it| it["in_sync"] == 271)
                    && status.success()
            })
        });
        self.cluster(hosts[0])["cluster"].clone()
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        for host in 0..=HOSTS {
            let words = ["netns", "delete", &self.namespace(host)];
            _ = Command::new("ip").args(words).status();
        }
    }
}

#[track_caller]
fn ip(words: &str) {
    let status = Command::new("ip").args(words.split(' ')).status().unwrap();
    assert!(status.success(), "ip {words}");
}

fn three_find_each_other_and_two_neighbours_stay_apart(label: &str, method: &str) {
    let network = Network::new(label);
    let launch = |host, flags: &[&str]| {
        Member::launch(
            network
                .larder(host, &["serve", "--discover", method])
                .args(flags),
        )
    };
    let early = launch(1, &[]);
    let _neighbour = launch(3, &["--cluster-name=other", "--found"]);
    eventually("it gives advice", || early.log().contains("--found"));
    assert_mentions(&early.log(), &["--members", "--cluster-name"]);
    assert!(!early.is_ready());

    let mut first = launch(0, &["--found"]);
    let _later = [launch(2, &[]), launch(4, &["--cluster-name=other"])];
    let id = network.await_cluster(&[0, 1, 2]);
    assert_ne!(network.await_cluster(&[3, 4]), id);
    let succeeds = |host, words: &[&str]| {
        network
            .larder(host, words)
            .output()
            .unwrap()
            .status
            .success()
    };
    assert!(succeeds(1, &["put", "jam", "plum"]));
    assert!(succeeds(2, &["get", "jam"]) && !succeeds(3, &["get", "jam"]));

    first.stop(Signal::SIGKILL);
    fs::remove_dir_all(network.home.path().join("0")).unwrap();
    let mut wiped = launch(0, &["--found"]);
    wiped.await_ready();
    assert_eq!(network.await_cluster(&[0, 1, 2]), id);
}

#[test]
#[ignore = "needs ip, and the right to make network namespaces"]
fn members_find_each_other_by_multicast() {
    three_find_each_other_and_two_neighbours_stay_apart("multicast", "multicast");
}

#[test]
#[ignore = "needs ip, and the right to make network namespaces"]
fn members_find_each_other_by_dns() {
    three_find_each_other_and_two_neighbours_stay_apart("dns", "dns:members.test");
}
