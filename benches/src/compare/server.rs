//! A running server with a directory of its own. Dropping it removes both.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal};
use tempfile::TempDir;

use super::isolation::Core;
use crate::generator::{self, Load, Measurement, Target};
use crate::protocol::Protocol;
use crate::side::{Durability, Program, work_directory};
use crate::usage::Usage;

const START_MAX: Duration = Duration::from_secs(60);
const STOP_MAX: Duration = Duration::from_secs(10);
const SETTLE_MAX: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(10);
const LOG: &str = "log";

pub struct Server {
    process: Child,
    target: Target,
    directory: TempDir,
}

impl Server {
    pub fn start(
        program: &dyn Program,
        protocol: Protocol,
        durability: Durability,
        core: Core,
    ) -> Result<Self> {
        fs::create_dir_all(work_directory())?;
        let directory = TempDir::with_prefix_in("run-", work_directory())?;
        let data = directory.path().join("data");
        fs::create_dir(&data)?;
        let log = File::create(directory.path().join(LOG))?;
        // Otherwise this server's syncs would wait for what the last one left unwritten.
        rustix::fs::syncfs(&log)?;

        let port = free_port()?;
        let mut command = program.command(protocol, durability, port, &data);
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
        let target = Target {
            protocol,
            port,
            pid: Some(process.id()),
        };
        let mut server = Self {
            process,
            target,
            directory,
        };
        server.await_text(program.ready_text())?;
        Ok(server)
    }

    pub fn run(&self, load: &Load) -> Result<Measurement> {
        generator::run(&self.target, load).with_context(|| {
            format!(
                "the load failed; the server's log ends:\n{}",
                self.log_end()
            )
        })
    }

    /// Waits for background work to end, so that one row is not charged for the one before it.
    pub fn settle(&self) -> Result<()> {
        const WINDOW: Duration = Duration::from_millis(50);
        let deadline = Instant::now() + SETTLE_MAX;
        while Instant::now() < deadline {
            let before = Usage::of(self.process.id())?;
            sleep(WINDOW);
            if Usage::of(self.process.id())?.since(before).cpu <= WINDOW / 5 {
                break;
            }
        }
        Ok(())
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

impl Drop for Server {
    fn drop(&mut self) {
        // Asking first lets it end its own children. Errors here mean that it is already gone.
        if self.is_running() {
            let _ = kill_process(Pid::from_child(&self.process), Signal::TERM);
        }
        let deadline = Instant::now() + STOP_MAX;
        while self.is_running() && Instant::now() < deadline {
            sleep(POLL);
        }
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Chosen here because not every server can choose one and tell us.
fn free_port() -> Result<u16> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    Ok(listener.local_addr()?.port())
}
