//! From a directory to a member, alone or in a cluster.

use std::fmt::Display;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use larder_engine::disk::{Directory, Disk, Memory};
use larder_engine::{Error, Store, Timestamp};
use larder_net::cluster::{self, Cluster, ClusterOptions};
use larder_net::{Member, MemberOptions};
use nix::sys::resource::{UsageWho, getrusage};

use crate::port::ClosedPort;
use crate::settings::members::MemberAddress;
use crate::settings::{Door, Settings};

/// A member that has its directory, and has yet to open its store.
pub struct Start<'a> {
    settings: &'a Settings,
    disk: Arc<dyn Disk>,
    peers: Option<(Cluster, SocketAddr)>,
}

impl<'a> Start<'a> {
    pub fn new(settings: &'a Settings) -> Result<Self> {
        let bind = |members: &[MemberAddress]| match members {
            [] => Ok(None),
            _ => ClosedPort::bind(Door::Peer, settings.peer_address(members)?).map(Some),
        };
        // If it can be known, the port first, so that a mistake in it leaves no directory behind.
        let port = bind(&settings.cluster.members)?;
        let disk: Arc<dyn Disk> = match &settings.data {
            Some(path) => Arc::new(Directory::open(path).map_err(explain)?),
            None => Arc::new(Memory::default()),
        };
        let port = match port {
            None => bind(&remembered_members(&disk)?)?,
            given => given,
        };
        ensure!(
            port.is_some() || settings.cluster.backups.is_none(),
            "a member that is alone has no backups; add --members, or drop --backups"
        );
        let peers = port.map(|port| meet_peers(settings, &disk, port));
        Ok(Self {
            peers: peers.transpose()?,
            settings,
            disk,
        })
    }

    /// Its cluster and its peer port, unless it is alone.
    pub fn peers(&self) -> Option<(Cluster, SocketAddr)> {
        self.peers.clone()
    }

    pub async fn alone(self) -> Result<Member> {
        let (started, disk, options) = (Instant::now(), self.disk, self.settings.store.clone());
        let open = move || Store::open(disk, options, Timestamp::now());
        let store = tokio::task::spawn_blocking(open).await?.map_err(explain)?;
        let member = Member::new(store, member_options(self.settings));
        log_opening(&member, self.settings, started);
        Ok(member)
    }

    /// Waits for the others for as long as it takes.
    pub async fn join(self, cluster: Cluster) -> Result<Member> {
        let (started, store) = (Instant::now(), self.settings.store.clone());
        let member = Member::join(cluster, self.disk, store, member_options(self.settings)).await;
        let member = member.map_err(plainly)?;
        log_opening(&member, self.settings, started);
        Ok(member)
    }
}

fn remembered_members(disk: &Arc<dyn Disk>) -> Result<Vec<MemberAddress>> {
    let Some((_, seat)) = cluster::remembered(disk).map_err(plainly)? else {
        ensure!(
            !Cluster::is_remembered(disk).map_err(plainly)?,
            "{} is a founder's, and its cluster is not founded yet; give --members again, or \
             choose an empty directory to run alone",
            disk.path().display()
        );
        return Ok(Vec::new());
    };
    Ok(vec![seat.address.parse().map_err(plainly)?])
}

fn meet_peers(
    settings: &Settings,
    disk: &Arc<dyn Disk>,
    port: ClosedPort,
) -> Result<(Cluster, SocketAddr)> {
    let members = settings.cluster.members.iter().map(ToString::to_string);
    let mut options = ClusterOptions::new(members.collect());
    options.backups = settings.cluster.backups.unwrap_or(options.backups);
    let address = port.address;
    let cluster = Cluster::start(disk.clone(), port.open()?, options);
    let cluster = cluster.map_err(plainly)?;
    if !address.ip().is_loopback() {
        tracing::warn!(%address, "peers are not authenticated: anyone who can reach the peer port can read and change every key");
    }
    if settings.cluster.members.len() == 2 {
        tracing::warn!("a cluster of two stops when either member does; three can lose one");
    }
    Ok((cluster, address))
}

fn member_options(settings: &Settings) -> MemberOptions {
    MemberOptions {
        value_bytes_max: settings.value_bytes_max,
        blocks_read: || {
            getrusage(UsageWho::RUSAGE_SELF).map_or(0, |usage| usage.block_reads() as u64)
        },
        ..MemberOptions::default()
    }
}

fn log_opening(member: &Member, settings: &Settings, started: Instant) {
    let (durability, entries, took) = (
        member.durability(),
        member.usage().entries,
        started.elapsed(),
    );
    match &settings.data {
        Some(path) => {
            tracing::info!(data = %path.display(), ?durability, entries, ?took, "opened the store");
        }
        None => tracing::warn!("the store is in memory, and will be lost when this member stops"),
    }
}

fn explain(error: Error) -> anyhow::Error {
    match error {
        Error::Io { .. } => anyhow!(
            "{error}; give --data a directory that this user can write, on a disk with room"
        ),
        other => plainly(other),
    }
}

/// Without its sources, which its message already quotes.
fn plainly(error: impl Display) -> anyhow::Error {
    anyhow!("{error}")
}
