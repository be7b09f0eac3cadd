//! Keeping the processes apart: from each other's cores, and from the network.

use std::process::Command;
use std::{fs, io};

use anyhow::{Context, Result, bail};
use rustix::process::getuid;
use rustix::thread::{CpuSet, UnshareFlags, sched_getaffinity, sched_setaffinity, unshare_unsafe};

use crate::side::output_of;

#[derive(Clone, Copy)]
pub struct Core(usize);

impl Core {
    /// The first and last cores that we may use, which are unlikely to be sibling threads.
    pub fn pair() -> Result<[Self; 2]> {
        let allowed = sched_getaffinity(None)?;
        let mut cores = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core));
        match (cores.next(), cores.next_back()) {
            (Some(first), Some(last)) => Ok([Self(first), Self(last)]),
            _ => bail!("a comparison needs two cores: one to serve, and one to make the load"),
        }
    }

    /// Confines this thread, and the threads and processes it starts, to the core.
    pub fn pin(self) -> io::Result<()> {
        let mut only = CpuSet::new();
        only.set(self.0);
        Ok(sched_setaffinity(None, &only)?)
    }
}

/// Moves this thread, and all that it starts, to a new network that has only loopback.
pub fn enter_private_network() -> Result<()> {
    let user = getuid();
    let mut flags = UnshareFlags::NEWNET;
    flags.set(UnshareFlags::NEWUSER, !user.is_root());
    // SAFETY: only unsharing the file table can invalidate descriptors, and the flags do not.
    unsafe { unshare_unsafe(flags) }
        .context("cannot make a network namespace: allow user namespaces, or run as root")?;
    if !user.is_root() {
        // `ip` keeps our rights over the new network only if it runs as the namespace's root.
        fs::write("/proc/self/uid_map", format!("0 {} 1", user.as_raw()))?;
    }
    output_of(Command::new("ip").args(["link", "set", "lo", "up"]))?;
    Ok(())
}
