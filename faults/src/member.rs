//! One host's `larder serve`, with its directory and its log.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;
use serde_json::Value;

use crate::network::{address, namespace};
use crate::shell::{eventually, tethered};

pub struct Member {
    pub host: usize,
    pub data: PathBuf,
    log: PathBuf,
    binary: PathBuf,
    /// Its `--members`.
    leads: String,
    process: Option<Child>,
    is_frozen: bool,
}

impl Member {
    /// Starts on an empty directory, to found a cluster with these hosts or to join theirs.
    pub fn new(host: usize, leads: &[usize], binary: &Path, home: &Path) -> Result<Self> {
        let leads = leads.iter().map(|&it| address(it).to_string());
        let mut member = Self {
            host,
            data: home.join(namespace(host)),
            log: home.join(namespace(host)).with_extension("log"),
            binary: binary.into(),
            leads: Vec::from_iter(leads).join(","),
            process: None,
            is_frozen: false,
        };
        if member.data.exists() {
            fs::remove_dir_all(&member.data)?;
        }
        member.revive()?;
        Ok(member)
    }

    /// Starts or thaws it, if need be.
    pub fn revive(&mut self) -> Result<()> {
        if std::mem::take(&mut self.is_frozen) {
            kill(self.pid()?, Signal::SIGCONT)?;
        }
        if self.process.is_none() {
            let log = File::options().create(true).append(true).open(&self.log)?;
            let (name, mut command) = (namespace(self.host), tethered("ip"));
            command.args(["netns", "exec", &name]).arg(&self.binary);
            command.args([
                "serve",
                "--bind=0.0.0.0",
                "--redis-db=0=nifi",
                "--threads=2",
            ]);
            command.args(["--host-name", &name, "--members", &self.leads]);
            command.arg("--data").arg(&self.data);
            // The kernel sends SIGHUP to a group with a frozen process if its shell exits.
            command.process_group(0);
            self.process = Some(command.stdout(log.try_clone()?).stderr(log).spawn()?);
        }
        Ok(())
    }

    pub fn is_running(&self) -> bool {
        self.process.is_some() && !self.is_frozen
    }

    /// No fault here gives a member cause to end by itself.
    pub fn ensure_alive(&mut self) -> Result<()> {
        match self.process.as_mut().map(Child::try_wait).transpose()? {
            Some(Some(status)) => bail!("host {} ended by itself, with {status}", self.host),
            _ => Ok(()),
        }
    }

    /// Does not wait, so that several can get a signal at once.
    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        self.ensure_alive()?;
        Ok(kill(self.pid()?, signal)?)
    }

    pub fn kill(&mut self) -> Result<()> {
        self.signal(Signal::SIGKILL)?;
        self.await_death()
    }

    pub fn await_death(&mut self) -> Result<()> {
        let (host, status) = (self.host, self.await_exit()?);
        let was_killed = status.signal() == Some(Signal::SIGKILL as i32);
        ensure!(was_killed, "host {host} ended by itself, with {status}");
        Ok(())
    }

    /// Says whether it stopped cleanly, which it cannot in its first instant.
    pub fn stop(&mut self) -> Result<bool> {
        self.signal(Signal::SIGTERM)?;
        let (host, status) = (self.host, self.await_exit()?);
        let was_early = status.signal() == Some(Signal::SIGTERM as i32);
        ensure!(
            status.success() || was_early,
            "host {host} stopped with {status}"
        );
        Ok(status.success())
    }

    pub fn await_exit(&mut self) -> Result<ExitStatus> {
        let process = self.process.as_mut().context("it is not running")?;
        let what = format!("host {} exits", self.host);
        let status = eventually(&what, || Ok(process.try_wait()?))?;
        (self.process, self.is_frozen) = (None, false);
        Ok(status)
    }

    /// Says whether the kernel has stopped it.
    pub fn freeze(&mut self) -> Result<bool> {
        self.signal(Signal::SIGSTOP)?;
        self.is_frozen = true;
        let changes = WaitPidFlag::WSTOPPED | WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT;
        let change = waitid(Id::Pid(self.pid()?), changes)?;
        Ok(matches!(change, WaitStatus::Stopped(..)))
    }

    /// A `larder` command that asks this member.
    pub fn command(&self, words: &[&str]) -> Command {
        let mut command = tethered(&self.binary);
        command.args(words);
        command.arg(format!("--host={}", address(self.host)));
        command
    }

    /// Whether `larder status` finds all well, and its report.
    pub fn status(&self) -> Result<(bool, Value)> {
        let output = self.command(&["status", "--json"]).output()?;
        let report = serde_json::from_slice(&output.stdout).unwrap_or_default();
        Ok((output.status.success(), report))
    }

    pub fn log_bytes(&self) -> Result<u64> {
        Ok(self.log.metadata()?.len())
    }

    pub fn log_from(&self, offset: u64) -> Result<String> {
        let (mut log, mut text) = (File::open(&self.log)?, String::new());
        log.seek(SeekFrom::Start(offset))?;
        log.read_to_string(&mut text)?;
        Ok(text)
    }

    fn pid(&self) -> Result<Pid> {
        let process = self.process.as_ref().context("it is not running")?;
        Ok(Pid::from_raw(process.id().try_into()?))
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        if let Some(process) = &mut self.process {
            _ = process.kill();
            _ = process.wait();
        }
    }
}
