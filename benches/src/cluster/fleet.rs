//! Members on loopback. Dropping them kills them and removes their directories.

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
use crate::side::{larder_binary, output_of, work_directory};
use crate::usage::Usage;

const WAIT_MAX: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(25);

/// The founders are numbered as their cluster numbers them.
pub struct Fleet {
    binary: PathBuf,
    founders: usize,
    flags: &'static [&'static str],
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

impl Fleet {
    /// Starts the founders. The `spares` join when they are launched.
    pub fn found(founders: usize, spares: usize, flags: &'static [&'static str]) -> Result<Self> {
        fs::create_dir_all(work_directory())?;
        let seats = (0..founders + spares).map(|_| Seat::new());
        let mut fleet = Self {
            binary: larder_binary()?,
            founders,
            flags,
            seats: seats.collect::<Result<_>>()?,
            directory: TempDir::with_prefix_in("cluster-", work_directory())?,
        };
        fleet.seats.sort_by_key(|it| it.peer.address.to_string());
        (0..founders).try_for_each(|number| fleet.launch(number))?;
        fleet.await_balance()?;
        Ok(fleet)
    }

    pub fn running(&self) -> Vec<usize> {
        let numbers = 0..self.seats.len();
        (numbers.filter(|&it| self.seats[it].process.is_some())).collect()
    }

    pub fn launch(&mut self, number: usize) -> Result<()> {
        let (mut command, seat) = (Command::new(&self.binary), &self.seats[number]);
        command.args(["serve", "--nifi-set-port=off", "--hazelcast-port=off"]);
        command.args(self.flags);
        if number > 0 || self.founders > 1 {
            let founders = self.seats[..self.founders].iter();
            let members = Vec::from_iter(founders.map(|it| it.peer.address.to_string()));
            command.args(["--members", &members.join(",")]);
        }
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
        Ok(kill_process(
            Pid::from_child(self.process(number)?),
            signal,
        )?)
    }

    pub fn stop(&mut self, number: usize) -> Result<()> {
        self.signal(number, Signal::TERM)?;
        self.await_exit(number)
    }

    /// Returns once its copies are elsewhere and it has ended.
    pub fn remove(&mut self, number: usize) -> Result<()> {
        let host = self.running().into_iter().find(|&it| it != number);
        let host = &self.seats[host.context("no other member runs")?];
        let address = self.seats[number].peer.address.to_string();
        let arguments = ["member", "remove", &address, &host.admin.flag("admin")];
        output_of(Command::new(&self.binary).args(arguments))?;
        self.await_exit(number)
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
            Protocol::Hazelcast => {
                unreachable!("`compare` starts its own members for this protocol")
            }
            Protocol::Nifi => &self.seats[number].nifi,
            Protocol::Redis => &self.seats[number].redis,
        };
        Target {
            protocol,
            port: port.address.port(),
            pids: Vec::new(),
        }
    }

    pub fn usage(&self, number: usize) -> Result<Usage> {
        Usage::of(self.process(number)?.id())
    }

    /// A number in a member's `larder status --json`, by its JSON pointer.
    pub fn figure(&self, number: usize, pointer: &str) -> Result<u64> {
        let (_, report) = self.status(number)?;
        let figure = report.pointer(pointer).and_then(Value::as_u64);
        figure.with_context(|| format!("member {number} reports no {pointer}: {report}"))
    }

    /// The sum of a figure over the running members.
    pub fn total(&self, pointer: &str) -> Result<u64> {
        let figures = self.running().into_iter();
        figures.map(|number| self.figure(number, pointer)).sum()
    }

    /// How many partitions each member leads, as the first that runs has it.
    pub fn primaries(&self) -> Result<Vec<u64>> {
        let (_, report) = self.status(self.running()[0])?;
        let members = report["cluster"]["members"].as_array().into_iter();
        Ok(Vec::from_iter(
            members.flatten().filter_map(|it| it["primaries"].as_u64()),
        ))
    }

    pub fn leader(&self) -> Result<usize> {
        Ok(self.figure(0, "/cluster/leader")? as usize)
    }

    pub fn await_ready(&self, number: usize) -> Result<()> {
        await_that(|| Ok(self.status(number)?.1["state"] == "ready"))
            .with_context(|| format!("waiting for member {number} to be ready"))
    }

    /// Whether every member says that all who run belong, and that every copy is in its place.
    pub fn is_healthy(&self) -> Result<bool> {
        let running = self.running();
        for &number in &running {
            let (is_well, report) = self.status(number)?;
            let length = |list: &str| report["cluster"][list].as_array().map_or(0, Vec::len);
            let members = report["cluster"]["members"].as_array().into_iter();
            let holds_nothing = members.flatten().any(|it| it["copies"] == 0);
            if !is_well
                || holds_nothing
                || length("members").max(1) != running.len()
                || length("moving") > 0
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn await_health(&self) -> Result<()> {
        await_that(|| self.is_healthy()).context("waiting for every copy to be in sync")
    }

    /// Until primaries are even to within one, too.
    pub fn await_balance(&self) -> Result<()> {
        self.await_health()?;
        let is_even = || {
            let led = self.primaries()?;
            Ok(led.iter().max().copied() <= led.iter().min().map(|fewest| fewest + 1))
        };
        await_that(is_even).context("waiting for each member to lead its share")
    }

    pub fn log_ends(&self) -> String {
        let end = |number| {
            let log = fs::read_to_string(self.log_path(number)).unwrap_or_default();
            let lines = Vec::from_iter(log.lines());
            let end = lines[lines.len().saturating_sub(20)..].join("\n");
            format!("the log of member {number} ends:\n{end}\n")
        };
        (0..self.seats.len()).map(end).collect()
    }

    fn process(&self, number: usize) -> Result<&Child> {
        let process = self.seats[number].process.as_ref();
        process.with_context(|| format!("member {number} is not running"))
    }

    fn await_exit(&mut self, number: usize) -> Result<()> {
        let mut status = None;
        await_that(|| {
            let process = self.seats[number].process.as_mut();
            status = process.context("it is not running")?.try_wait()?;
            Ok(status.is_some())
        })?;
        self.seats[number].process = None;
        ensure!(
            status.is_some_and(|it| it.success()),
            "member {number} ended with {status:?}"
        );
        Ok(())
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

impl Drop for Fleet {
    fn drop(&mut self) {
        for number in self.running() {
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

pub fn await_that(mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + WAIT_MAX;
    while !holds()? {
        ensure!(Instant::now() < deadline, "gave up after {WAIT_MAX:?}");
        sleep(POLL);
    }
    Ok(())
}
