//! The members and their network, as an operator handles them.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Result, anyhow, ensure};

use crate::member::Member;
use crate::network::{HOSTS, Network, address};
use crate::shell::eventually;

pub const FOUNDERS: usize = 3;

pub struct Cluster {
    pub members: Vec<Member>,
    pub network: Network,
    binary: PathBuf,
    home: PathBuf,
}

impl Cluster {
    pub fn found(network: Network, binary: &Path, home: &Path) -> Result<Self> {
        let hosts = Vec::from_iter(0..FOUNDERS);
        let members = (hosts.iter()).map(|&host| Member::new(host, &hosts, binary, home));
        let mut cluster = Self {
            members: members.collect::<Result<_>>()?,
            network,
            binary: binary.into(),
            home: home.into(),
        };
        cluster.settle()?;
        Ok(cluster)
    }

    pub fn hosts(&self) -> Vec<usize> {
        self.members.iter().map(|it| it.host).collect()
    }

    pub fn vacant_hosts(&self) -> Vec<usize> {
        let taken = self.hosts();
        (0..HOSTS).filter(|host| !taken.contains(host)).collect()
    }

    /// Starts a new member, on an empty directory.
    pub fn join(&mut self, host: usize) -> Result<()> {
        let member = Member::new(host, &self.hosts(), &self.binary, &self.home)?;
        self.members.push(member);
        Ok(())
    }

    /// Waits until the others have forgotten it. One that runs must then exit cleanly.
    pub fn remove(&mut self, index: usize) -> Result<()> {
        let mut leaver = self.members.remove(index);
        let (host, address) = (leaver.host, address(leaver.host).to_string());
        let mut command = self.members[0].command(&["member", "remove", &address]);
        let mut command = command.stdout(Stdio::null()).spawn()?;
        let what = format!("host {host} is removed");
        let status = eventually(&what, || Ok(command.try_wait()?))?;
        ensure!(status.success(), "removing host {host} gave {status}");
        if leaver.is_running() {
            let status = leaver.await_exit()?;
            ensure!(status.success(), "host {host} left with {status}");
        }
        Ok(())
    }

    /// Ends every fault, and does not wait for the members to recover.
    pub fn heal(&mut self) -> Result<()> {
        self.network.heal()?;
        self.members.iter_mut().try_for_each(Member::revive)
    }

    /// Heals, and waits until each member sees just the others, and every copy in its place.
    pub fn settle(&mut self) -> Result<()> {
        self.heal()?;
        let (count, mut complaint) = (self.members.len(), String::new());
        let settled = eventually("the cluster is whole", || {
            self.members.iter_mut().try_for_each(Member::ensure_alive)?;
            for member in &self.members {
                let (is_well, report) = member.status()?;
                let length = |list: &str| report["cluster"][list].as_array().map(Vec::len);
                if !(is_well && length("members") == Some(count) && length("moving") == Some(0)) {
                    complaint = format!("; host {} last reported {report}", member.host);
                    return Ok(None);
                }
            }
            Ok(Some(()))
        });
        settled.map_err(|error| anyhow!("{error:#}{complaint}"))
    }
}
