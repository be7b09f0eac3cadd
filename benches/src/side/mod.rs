//! The servers that can be compared: how each is installed and started.

mod hazelcast;
mod java;
mod larder;
mod nifi;
mod redis;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

pub use self::larder::binary as larder_binary;
use crate::protocol::Protocol;
use crate::usage::Usage;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Side {
    Hazelcast,
    Larder,
    Nifi,
    Redis,
    Valkey,
}

impl Side {
    /// Builds or downloads the server, unless that was done before.
    pub fn install(self) -> Result<Box<dyn Program>> {
        Ok(match self {
            Self::Hazelcast => Box::new(hazelcast::Hazelcast::install(false)?),
            Self::Larder => Box::new(larder::Larder::install()?),
            Self::Nifi => Box::new(nifi::Nifi::install()?),
            Self::Redis => Box::new(redis::Redis::install("Redis")?),
            Self::Valkey => Box::new(redis::Redis::install("Valkey")?),
        })
    }
}

/// Every member is one of the CP subsystem's.
pub fn hazelcast_with_cp() -> Result<Box<dyn Program>> {
    Ok(Box::new(hazelcast::Hazelcast::install(true)?))
}

/// What has happened to a write by the time it is acknowledged.
#[derive(Clone, Copy, PartialEq)]
pub enum Durability {
    /// It is on the disk.
    Synced,
    /// The operating system has it.
    Relaxed,
    /// It will never leave the process.
    InMemory,
}

impl Durability {
    pub fn name(self) -> &'static str {
        match self {
            Self::Synced => "synced",
            Self::Relaxed => "relaxed",
            Self::InMemory => "in memory",
        }
    }
}

/// How one member is to be started.
pub struct Launch<'a> {
    pub protocol: Protocol,
    pub durability: Durability,
    pub data: PathBuf,
    pub ports: Ports,
    /// Those of every member, this one included.
    pub members: &'a [Ports],
}

#[derive(Clone, Copy)]
pub struct Ports {
    pub client: u16,
    /// For a server whose members do not meet on their clients' port.
    pub peer: u16,
}

/// An installed server.
pub trait Program {
    /// Its name and version.
    fn title(&self) -> &str;

    /// Its closest setting to `durability`, in its own words. Equal words mean equal servers.
    fn setting(&self, durability: Durability) -> &'static str;

    fn command(&self, launch: &Launch) -> Command;

    /// Text that it prints once it serves.
    fn ready_text(&self) -> &'static str;

    /// Whether it cannot be told to keep to loopback.
    fn listens_everywhere(&self) -> bool {
        false
    }

    /// The heap in use. Anonymous memory is a bound on it, since it includes all that is spare.
    fn heap_bytes(&self, pid: u32) -> Result<u64> {
        Ok(Usage::of(pid)?.anonymous_bytes)
    }
}

/// Where peers are installed and data is kept: ignored by git, and on a real file system.
pub fn work_directory() -> PathBuf {
    workspace().join("target/compare")
}

fn workspace() -> &'static Path {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.parent().expect("the package is in a workspace")
}

/// Runs a command to its end, and returns what it printed.
pub fn output_of(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = (command.stderr(Stdio::inherit()).output())
        .with_context(|| format!("cannot run {program}; is it installed?"))?;
    let text = String::from_utf8_lossy(&output.stdout).trim().to_owned();
    ensure!(output.status.success(), "{command:?} failed\n{text}");
    Ok(text)
}
