//! A running server, of one member or several, each with a directory of its own. Dropping it
//! removes them all.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal};
use tempfile::TempDir;

use super::isolation::Core;
use crate::generator::{self, Load, Measurement, Target};
use crate::protocol::{Partitions, Protocol};
use crate::side::{Durability, Launch, Ports, Program, work_directory};
use crate::usage::Usage;

const START_MAX: Duration = Duration::from_secs(120);
const STOP_MAX: Duration = Duration::from_secs(10);
const SETTLE_MAX: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(10);
const LOG: &str = "log";

pub struct Server {
    members: Vec<Member>,
    /// For each member's clients.
    ports: Vec<u16>,
    target: Target,
}

struct Member {
    process: Child,
    directory: TempDir,
}

impl Server {
    pub fn start(
        program: &dyn Program,
        protocol: Protocol,
        members: usize,
        durability: Durability,
        core: Core,
    ) -> Result<Self> {
        let all_ports = free_ports(members)?;
        let mut server = Self {
            members: Vec::new(),
            ports: all_ports.iter().map(|it| it.client).collect(),
            target: Target {
                protocol,
                port: all_ports[0].client,
                pids: Vec::new(),
            },
        };
        for &ports in &all_ports {
            fs::create_dir_all(work_directory())?;
            let directory = TempDir::with_prefix_in("run-", work_directory())?;
            let launch = Launch {
                protocol,
                durability,
                data: directory.path().join("data"),
                ports,
                members: &all_ports,
            };
            let member = Member::start(program, &launch, directory, core)?;
            server.target.pids.push(member.process.id());
            server.members.push(member);
        }
        for member in &mut server.members {
            member.await_text(program.ready_text())?;
        }
        if protocol == Protocol::Hazelcast {
            server.await_balance()?;
        }
        Ok(server)
    }

    pub fn ports(&self) -> &[u16] {
        &self.ports
    }

    pub fn pids(&self) -> &[u32] {
        &self.target.pids
    }

    pub fn run(&self, load: &Load) -> Result<Measurement> {
        generator::run(&self.target, load).with_context(|| {
            let logs: Vec<_> = self.members.iter().map(Member::log_end).collect();
            format!(
                "the load failed; the server's log ends:\n{}",
                logs.join("\n\n")
            )
        })
    }

    /// Waits for background work to end, so that one row is not charged for the one before it.
    pub fn settle(&self) -> Result<()> {
        const WINDOW: Duration = Duration::from_millis(50);
        let deadline = Instant::now() + SETTLE_MAX;
        while Instant::now() < deadline {
            let before = Usage::of_all(&self.target.pids)?;
            sleep(WINDOW);
            if Usage::of_all(&self.target.pids)?.since(before).cpu <= WINDOW / 5 {
                break;
            }
        }
        Ok(())
    }

    pub fn heap_bytes(&self, program: &dyn Program) -> Result<u64> {
        self.settle()?;
        self.target
            .pids
            .iter()
            .map(|&pid| program.heap_bytes(pid))
            .sum()
    }

    /// The generator reads the table once for each load, so it must not change under it.
    fn await_balance(&self) -> Result<()> {
        let deadline = Instant::now() + START_MAX;
        while !Partitions::ask(self.target.port)?.are_spread_over(self.members.len()) {
            ensure!(
                Instant::now() < deadline,
                "the members did not share out the partitions"
            );
            sleep(POLL * 10);
        }
        Ok(())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Asking first lets each end its own children, and asking all at once spares them a failover.
        for member in &mut self.members {
            if member.is_running() {
                // An error means that it is already gone.
                let _ = kill_process(Pid::from_child(&member.process), Signal::TERM);
            }
        }
        let deadline = Instant::now() + STOP_MAX;
        for member in &mut self.members {
            while member.is_running() && Instant::now() < deadline {
                sleep(POLL);
            }
            let _ = member.process.kill();
            let _ = member.process.wait();
        }
    }
}

impl Member {
    fn start(
        program: &dyn Program,
        launch: &Launch,
        directory: TempDir,
        core: Core,
    ) -> Result<Self> {
        fs::create_dir(&launch.data)?;
        let log = File::create(directory.path().join(LOG))?;
        // Otherwise this server's syncs would wait for what the last one left unwritten.
        rustix::fs::syncfs(&log)?;

        let mut command = program.command(launch);
        command.stdin(Stdio::null());
        command.stdout(log.try_clone()?).stderr(log);
        // SAFETY: the closure makes two system calls, and neither allocates nor locks.
        unsafe {
            command.pre_exec(move || {
                set_parent_process_death_signal(Some(Signal::KILL))?;
                core.pin()
            });
        }
        let process = (command.spawn()).with_context(|| format!("cannot run {command:?}"))?;
        Ok(Self { process, directory })
    }

    fn await_text(&mut self, text: &str) -> Result<()> {
        let deadline = Instant::now() + START_MAX;
        while !self.log().contains(text) {
            if self.process.try_wait()?.is_some() || Instant::now() > deadline {
                bail!("the server did not start:\n{}", self.log_end());
            }
            sleep(POLL);
        }
        Ok(())
    }

    fn log(&self) -> String {
        let bytes = fs::read(self.directory.path().join(LOG)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    fn log_end(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(20)..].join("\n")
    }

    fn is_running(&mut self) -> bool {
        matches!(self.process.try_wait(), Ok(None))
    }
}

/// Chosen here because not every server can choose one and tell us.
fn free_ports(members: usize) -> Result<Vec<Ports>> {
    // All are held until the last is chosen, so that they differ.
    let mut held = Vec::new();
    let mut free = || -> Result<u16> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let port = listener.local_addr()?.port();
        held.push(listener);
        Ok(port)
    };
    (0..members)
        .map(|_| {
            Ok(Ports {
                client: free()?,
                peer: free()?,
            })
        })
        .collect()
}
