//! Any number of members on loopback, which come and go, and clients that keep count meanwhile.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use nix::sys::signal::Signal;
use serde_json::Value;
use tempfile::TempDir;

use super::trio::{Reserved, say};
use crate::harness::{Client, LARDER, Member, eventually, folder, serve};

const SEATS: usize = 5;
const KEYS_PER_CLIENT: usize = 100;

pub struct Crowd {
    pub peers: [Reserved; SEATS],
    pub running: BTreeMap<usize, Member>,
    home: TempDir,
}

impl Crowd {
    /// Member 0 starts alone, and the others join it one by one.
    pub fn of(count: usize) -> Self {
        let mut crowd = Self {
            peers: [(); SEATS].map(|()| Reserved::new()),
            running: BTreeMap::new(),
            home: folder(),
        };
        crowd.start(0, &[]);
        (1..count).for_each(|number| crowd.join(number, &[]));
        crowd
    }

    pub fn address(&self, number: usize) -> String {
        self.peers[number].address().to_string()
    }

    pub fn data(&self, number: usize) -> PathBuf {
        self.home.path().join(number.to_string())
    }

    /// Redis's database 0 is spread over all partitions.
    pub fn serve(&self, number: usize, flags: &[&str]) -> Command {
        let mut command = serve(&self.data(number), flags);
        let port = self.peers[number].address().port();
        command.env("LARDER_PEER_PORT", port.to_string());
        command.env("LARDER_REDIS_DB", "0=nifi");
        command
    }

    pub fn start(&mut self, number: usize, flags: &[&str]) {
        let member = Member::launch(&mut self.serve(number, flags));
        self.running.insert(number, member);
        self.running.get_mut(&number).unwrap().await_ready();
    }

    /// Gives it the address of one running member.
    pub fn join(&mut self, number: usize, flags: &[&str]) {
        let host = self.address(*self.running.keys().next().unwrap());
        self.start(number, &[&["--members", &host], flags].concat());
        self.await_balance();
    }

    pub fn stop(&mut self, number: usize, signal: Signal) -> Member {
        let mut member = self.running.remove(&number).unwrap();
        let is_clean = member.stop(signal).success();
        assert_eq!(is_clean, signal != Signal::SIGKILL, "{}", member.log());
        member
    }

    pub fn redis(&self, number: usize) -> Client {
        self.running[&number].connect("redis")
    }

    /// A command that asks a member's admin port.
    pub fn ask(&self, number: usize, words: &[&str]) -> Command {
        let port = self.running[&number].address("admin").port();
        let mut command = Command::new(LARDER);
        command.args(words).arg(format!("--admin-port={port}"));
        command
    }

    /// What `larder member` prints, if it succeeds.
    #[track_caller]
    pub fn order(&self, number: usize, verb: &str, target: &str) -> String {
        let output = self
            .ask(number, &["member", verb, target])
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn report(&self, number: usize) -> Value {
        let output = self.ask(number, &["status", "--json"]).output().unwrap();
        serde_json::from_slice(&output.stdout).unwrap_or_default()
    }

    /// A member's row in its own status.
    pub fn row(&self, number: usize) -> Value {
        let cluster = &self.report(number)["cluster"];
        let mut rows = cluster["members"].as_array().unwrap().iter();
        rows.find(|it| it["id"] == cluster["me"]).unwrap().clone()
    }

    /// Until those that run are all the members, hold their copies, and lead evenly to within one.
    pub fn await_balance(&self) {
        let is_balanced = |cluster: &Value| {
            let rows = cluster["members"].as_array().cloned().unwrap_or_default();
            let holders = Vec::from_iter(rows.iter().filter(|it| it["role"] == "data"));
            let share = 271 / holders.len().max(1) as u64;
            let is_empty = |name: &str| cluster[name].as_array().is_some_and(Vec::is_empty);
            let voters = rows.iter().filter(|it| it["votes"] == true).count();
            rows.len() == self.running.len()
                && (voters >= 3 || rows.len() < 3)
                && (holders.iter())
                    .all(|it| it["primaries"] == share || it["primaries"] == share + 1)
                && ["short_of_copies", "without_primary", "moving"].map(is_empty) == [true; 3]
        };
        eventually("the cluster is balanced", || {
            (self.running.keys()).all(|&number| is_balanced(&self.report(number)["cluster"]))
        });
    }

    /// Runs `change` while a client of each of `members` counts, in keys of its own. Every reply
    /// must be the next number, so an error, a lost write and a repeated one all show.
    pub fn under_load(
        &mut self,
        tally: &mut Tally,
        members: &[usize],
        change: impl FnOnce(&mut Self),
    ) {
        struct Finish<'a>(&'a AtomicBool);
        impl Drop for Finish<'_> {
            fn drop(&mut self) {
                self.0.store(true, Ordering::Relaxed);
            }
        }
        let is_finished = &AtomicBool::new(false);
        thread::scope(|scope| {
            let _finish = Finish(is_finished);
            for (&number, (name, counts)) in members.iter().zip(tally.0.iter_mut().enumerate()) {
                let mut client = self.redis(number);
                scope.spawn(move || {
                    let mut is_last_round = false;
                    while !is_last_round {
                        is_last_round = is_finished.load(Ordering::Relaxed);
                        for (key, count) in counts.iter_mut().enumerate() {
                            *count += 1;
                            let reply = say(&mut client, &format!("incr {name}-{key}"));
                            assert_eq!(reply, count.to_string(), "through member {number}");
                        }
                    }
                });
            }
            change(self);
        });
    }
}

/// What each of two clients has counted to.
pub struct Tally([[u64; KEYS_PER_CLIENT]; 2]);

impl Tally {
    pub fn new() -> Self {
        Self([[0; KEYS_PER_CLIENT]; 2])
    }
}

impl Drop for Crowd {
    fn drop(&mut self) {
        if thread::panicking() {
            for (number, member) in &self.running {
                eprintln!("The log of member {number}:\n{}", member.log());
                if member.is_ready() {
                    let table = self.ask(*number, &["status"]).output().unwrap().stdout;
                    eprintln!("{}", String::from_utf8_lossy(&table));
                }
            }
        }
    }
}
