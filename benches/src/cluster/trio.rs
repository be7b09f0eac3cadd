//! Three members on loopback. Dropping them kills them and removes their directories.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal};
use serde_json::Value;
use socket2::{Domain, Socket, Type};
use tempfile::TempDir;

use crate::generator::Target;
use crate::protocol::Protocol;
use crate::side::{larder_binary, work_directory};

pub const ALL: [usize; 3] = [0, 1, 2];

const PARTITIONS_EACH: u64 = 271 / 3;
const WAIT_MAX: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(25);

/// Members are numbered as their cluster numbers them.
pub struct Trio {
    binary: PathBuf,
    seats: Vec<Seat>,
    directory: TempDir,
}

struct Seat {
    process: Option<Child>,
    peer: Reserved,
    admin: Reserved,
    nifi: Reserved,
    redis: Reserved,
}

/// A port that is bound but not listening, so that it stays its member's across a restart.
struct Reserved {
    address: SocketAddr,
    _socket: Socket,
}

impl Trio {
    pub fn start() -> Result<Self> {
        fs::create_dir_all(work_directory())?;
        let mut trio = Self {
            binary: larder_binary()?,
            seats: ALL.iter().map(|_| Seat::new()).collect::<Result<_>>()?,
            directory: TempDir::with_prefix_in("cluster-", work_directory())?,
        };
        trio.seats.sort_by_key(|seat| seat.peer.address.to_string());
        ALL.iter().try_for_each(|&number| trio.launch(number))?;
        trio.await_balance()?;
        Ok(trio)
    }

    pub fn launch(&mut self, number: usize) -> Result<()> {
        let members = ALL.map(|it| self.seats[it].peer.address.to_string());
        let (mut command, seat) = (Command::new(&self.binary), &self.seats[number]);
        command.args([
            "serve",
            "--nifi-set-port=off",
            "--hazelcast-port=off",
            "--members",
            &members.join(","),
        ]);
        command.args([seat.peer.flag("peer"), seat.admin.flag("admin")]);
        command.args([seat.nifi.flag("nifi"), seat.redis.flag("redis")]);
        command.arg("--data");
        command.arg(self.directory.path().join(number.to_string()));
        let log = (File::options().create(true).append(true)).open(self.log_path(number))?;
        command.stdin(Stdio::null());
        command.stdout(log.try_clone()?).stderr(log);
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe {
            command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?));
        }
        let process = (command.spawn()).with_context(|| format!("cannot run {command:?}"))?;
        self.seats[number].process = Some(process);
        Ok(())
    }

    pub fn signal(&self, number: usize, signal: Signal) -> Result<()> {
        let process = self.seats[number].process.as_ref();
        let process = process.context("the member is not running")?;
        Ok(kill_process(Pid::from_child(process), signal)?)
    }

    pub fn kill(&mut self, numbers: &[usize]) -> Result<()> {
        for &number in numbers {
            self.signal(number, Signal::KILL)?;
        }
        for &number in numbers {
            if let Some(mut process) = self.seats[number].process.take() {
                process.wait()?;
            }
        }
        Ok(())
    }

    pub fn target(&self, number: usize, protocol: Protocol) -> Target {
        let port = match protocol {
            Protocol::Nifi => &self.seats[number].nifi,
            Protocol::Redis => &self.seats[number].redis,
        };
        Target {
            protocol,
            port: port.address.port(),
            pid: None,
        }
    }

    /// A number in a member's `larder status --json`, by its JSON pointer.
    pub fn figure(&self, number: usize, pointer: &str) -> Result<u64> {
        let (_, report) = self.status(number)?;
        let figure = report.pointer(pointer).and_then(Value::as_u64);
        figure.with_context(|| format!("member {number} reports no {pointer}: {report}"))
    }

    pub fn leader(&self) -> Result<usize> {
        Ok(self.figure(0, "/cluster/leader")? as usize)
    }

    pub fn await_ready(&self, number: usize) -> Result<()> {
        await_that(|| Ok(self.status(number)?.1["state"] == "ready"))
            .with_context(|| format!("waiting for member {number} to be ready"))
    }

    /// Until every member says that every copy is in sync.
    pub fn await_health(&self) -> Result<()> {
        (ALL.iter())
            .try_for_each(|&number| await_that(|| Ok(self.status(number)?.0)))
            .context("waiting for every copy to be in sync")
    }

    /// Until each member leads its share of the partitions again.
    pub fn await_balance(&self) -> Result<()> {
        self.await_health()?;
        ALL.iter().try_for_each(|&number| {
            let leads = format!("/cluster/members/{number}/primaries");
            await_that(|| Ok(self.figure(number, &leads)? >= PARTITIONS_EACH))
                .with_context(|| format!("waiting for member {number} to lead its share"))
        })
    }

    pub fn log_ends(&self) -> String {
        let end = |number| {
            let log = fs::read_to_string(self.log_path(number)).unwrap_or_default();
            let lines = Vec::from_iter(log.lines());
            let end = lines[lines.len().saturating_sub(20)..].join("\n");
            format!("the log of member {number} ends:\n{end}\n")
        };
        ALL.map(end).concat()
    }

    /// Whether the member finds the cluster healthy, and its report, which is null if it gave none.
    fn status(&self, number: usize) -> Result<(bool, Value)> {
        let port = self.seats[number].admin.flag("admin");
        let mut command = Command::new(&self.binary);
        let output = command.args(["status", "--json", &port]).output()?;
        let report = serde_json::from_slice(&output.stdout).unwrap_or_default();
        Ok((output.status.success(), report))
    }

    fn log_path(&self, number: usize) -> PathBuf {
        self.directory.path().join(format!("{number}.log"))
    }
}

impl Drop for Trio {
    fn drop(&mut self) {
        for number in ALL {
            // An error means that it is already gone.
            let _ = self.kill(&[number]);
        }
    }
}

impl Seat {
    fn new() -> Result<Self> {
        Ok(Self {
            process: None,
            peer: Reserved::new()?,
            admin: Reserved::new()?,
            nifi: Reserved::new()?,
            redis: Reserved::new()?,
        })
    }
}

impl Reserved {
    fn new() -> Result<Self> {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into())?;
        Ok(Self {
            address: socket.local_addr()?.as_socket().expect("it is IPv4"),
            _socket: socket,
        })
    }

    fn flag(&self, door: &str) -> String {
        format!("--{door}-port={}", self.address.port())
    }
}

pub fn others(number: usize) -> [usize; 2] {
    [(number + 1) % 3, (number + 2) % 3]
}

fn await_that(holds: impl Fn() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + WAIT_MAX;
    while !holds()? {
        ensure!(Instant::now() < deadline, "gave up after {WAIT_MAX:?}");
        sleep(POLL);
    }
    Ok(())
}
