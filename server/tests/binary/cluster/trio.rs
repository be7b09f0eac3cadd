//! Three directories, and the members that run on them.

use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Range;
use std::path::PathBuf;
use std::process::{Command, Output};

use nix::sys::signal::Signal;
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;
use tokio::net::TcpSocket;

use crate::harness::{Client, LARDER, Member, eventually, folder, nifi_request, serve};

pub const ALL: [usize; 3] = [0, 1, 2];

/// Members are numbered as their cluster numbers them.
pub struct Trio {
    pub seats: [Seat; 3],
    flags: Vec<String>,
}

/// What a member keeps from one life to the next.
pub struct Seat {
    member: Option<Member>,
    pub peer: Reserved,
    pub admin: Reserved,
    pub redis: Reserved,
    home: TempDir,
}

/// A port that is bound but not listening, so no other test gets it and connections are refused.
pub struct Reserved(TcpSocket);

impl Trio {
    /// Starts nobody.
    pub fn new(flags: &[&str]) -> Self {
        let mut seats = ALL.map(|_| Seat {
            member: None,
            peer: Reserved::new(),
            admin: Reserved::new(),
            redis: Reserved::new(),
            home: folder(),
        });
        seats.sort_by_key(|seat| seat.peer.address().to_string());
        let flags = flags.iter().map(ToString::to_string).collect();
        Self { seats, flags }
    }

    pub fn start(flags: &[&str]) -> Self {
        let mut trio = Self::new(flags);
        trio.launch(&ALL);
        trio.await_health();
        trio
    }

    pub fn address(&self, number: usize) -> String {
        self.seats[number].peer.address().to_string()
    }

    pub fn data(&self, number: usize) -> PathBuf {
        self.seats[number].home.path().join("data")
    }

    pub fn members_flag(&self) -> String {
        format!("--members={}", ALL.map(|it| self.address(it)).join(","))
    }

    /// `larder serve` without `--members`.
    pub fn command(&self, number: usize) -> Command {
        let (mut command, seat) = (serve(&self.data(number), &[]), &self.seats[number]);
        command.args(&self.flags).args([
            seat.peer.flag("peer"),
            seat.admin.flag("admin"),
            seat.redis.flag("redis"),
        ]);
        command
    }

    pub fn launch(&mut self, numbers: &[usize]) {
        for &number in numbers {
            self.launch_with(number, &[&self.members_flag()]);
        }
    }

    pub fn launch_with(&mut self, number: usize, flags: &[&str]) {
        self.seats[number].member = Some(Member::launch(self.command(number).args(flags)));
    }

    pub fn member(&self, number: usize) -> &Member {
        self.seats[number].member.as_ref().unwrap()
    }

    pub fn member_mut(&mut self, number: usize) -> &mut Member {
        self.seats[number].member.as_mut().unwrap()
    }

    pub fn redis(&self) -> [Client; 3] {
        ALL.map(|number| self.member(number).connect("redis"))
    }

    pub fn nifi(&self) -> [Client; 3] {
        ALL.map(|number| self.member(number).nifi())
    }

    pub fn signal(&self, numbers: &[usize], signal: Signal) {
        for &number in numbers {
            self.member(number).signal(signal);
        }
    }

    /// Returns once they have stopped, which is a little after the signal is sent.
    pub fn freeze(&self, numbers: &[usize]) {
        self.signal(numbers, Signal::SIGSTOP);
        for &number in numbers {
            let pid = Pid::from_raw(self.member(number).pid() as i32);
            waitpid(pid, Some(WaitPidFlag::WUNTRACED)).unwrap();
        }
    }

    pub fn kill(&mut self, numbers: &[usize]) {
        self.signal(numbers, Signal::SIGKILL);
        for &number in numbers {
            self.member_mut(number).await_exit();
        }
    }

    /// Until every member says that every copy is in sync, and that each leads its share.
    pub fn await_health(&mut self) {
        for number in ALL {
            self.member_mut(number).await_ready();
        }
        eventually("the cluster is healthy", || {
            ALL.iter().all(|&number| {
                let leads =
                    |report: Value| report["cluster"]["members"][number]["primaries"].as_u64();
                self.status(number, &[]).status.success() && leads(self.report(number)) >= Some(90)
            })
        });
    }

    pub fn status(&self, number: usize, flags: &[&str]) -> Output {
        let (mut command, port) = (Command::new(LARDER), self.seats[number].admin.flag("admin"));
        command.args(["status", &port]).args(flags);
        command.output().unwrap()
    }

    pub fn table(&self, number: usize) -> String {
        String::from_utf8(self.status(number, &[]).stdout).unwrap()
    }

    pub fn report(&self, number: usize) -> Value {
        serde_json::from_slice(&self.status(number, &["--json"]).stdout).unwrap()
    }

    /// What `larder check` says of a member's directory.
    pub fn check(&self, number: usize) -> String {
        let mut command = Command::new(LARDER);
        let output = command.arg("check").arg(self.data(number)).output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    }

    pub fn leader(&self) -> usize {
        let mut leader = None;
        eventually("there is a leader", || {
            leader = self.report(0)["cluster"]["leader"].as_u64();
            leader.is_some()
        });
        leader.unwrap() as usize
    }

    /// The answer to `/readyz`, which is empty until the admin port is open.
    pub fn readiness(&self, number: usize) -> String {
        let Ok(mut admin) = Client::connect(self.seats[number].admin.address()) else {
            return String::new();
        };
        admin.send(b"GET /readyz HTTP/1.0\r\n\r\n").unwrap();
        String::from_utf8(admin.rest()).unwrap()
    }

    #[track_caller]
    pub fn await_readiness(&self, number: usize, parts: &[&str]) {
        eventually(&format!("/readyz mentions {parts:?}"), || {
            let answer = self.readiness(number);
            parts.iter().all(|part| answer.contains(part))
        });
    }
}

impl Drop for Trio {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for (number, seat) in self.seats.iter().enumerate() {
                let log = seat.member.as_ref().map(Member::log).unwrap_or_default();
                eprintln!("The log of member {number}:\n{log}");
            }
        }
    }
}

impl Reserved {
    pub fn new() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        Self(socket)
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }

    fn flag(&self, door: &str) -> String {
        format!("--{door}-port={}", self.address().port())
    }
}

pub fn others(number: usize) -> [usize; 2] {
    [(number + 1) % 3, (number + 2) % 3]
}

/// A Redis command whose words hold no spaces.
#[track_caller]
pub fn say(client: &mut Client, command: &str) -> String {
    client.call(&Vec::from_iter(command.split(' '))).unwrap()
}

/// Stores each number under itself in NiFi's map.
pub fn fill(client: &mut Client, keys: Range<usize>) {
    for chunk in Vec::from_iter(keys.map(|key| key.to_string())).chunks(500) {
        let put = |key: &String| nifi_request("put", &[key.as_bytes(); 2]);
        let requests = Vec::from_iter(chunk.iter().flat_map(put));
        client.send(&requests).unwrap();
        assert_eq!(client.take(chunk.len()).unwrap(), vec![1; chunk.len()]);
    }
}
