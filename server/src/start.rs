//! From a directory to a member, alone or in a cluster.

use std::fmt::Display;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use larder_engine::disk::{Directory, Disk, Memory};
use larder_engine::{Error, Store, Timestamp};
use larder_net::cluster::{self, Cluster, ClusterOptions};
use larder_net::{Member, MemberOptions};
use nix::sys::resource::{UsageWho, getrusage};
use tokio::net::TcpListener;
use tokio::time::sleep;

use crate::admin::Progress;
use crate::discovery::multicast::Beacon;
use crate::discovery::{self, Method};
use crate::port::ClosedPort;
use crate::settings::{Door, Settings};

const ADVISE_AFTER: Duration = Duration::from_secs(5);
const ADVICE_INTERVAL: Duration = Duration::from_secs(60);

/// A member that has its directory, and has yet to open its store.
pub struct Start<'a> {
    settings: &'a Settings,
    disk: Arc<dyn Disk>,
    options: ClusterOptions,
    /// The peer port.
    port: Option<ClosedPort>,
}

impl<'a> Start<'a> {
    /// `addresses` are those of the other ports.
    pub fn new(settings: &'a Settings, addresses: &[(Door, SocketAddr)]) -> Result<Self> {
        let (flags, mut options) = (&settings.cluster, settings.cluster.options()?);

        let bind = |last| {
            let address = settings.peer_address(last)?;
            let address =
                address.context("the others must reach this member; give --peer-port a port")?;
            ClosedPort::bind(Door::Peer, address)
        };
        // A trial first, so that a mistake in the port leaves no directory behind.
        if flags.expects_others() {
            bind(None)?;
        }
        let disk: Arc<dyn Disk> = match &settings.data {
            Some(path) => Arc::new(Directory::open(path).map_err(explain)?),
            None => Arc::new(Memory::default()),
        };
        let seat = cluster::remembered(&disk).map_err(plainly)?;
        let port = match seat {
            Some((_, seat)) => Some(bind(seat.address.parse().ok())?),
            None if flags.expects_others() => Some(bind(None)?),
            None if settings.data.is_none() => None,
            // Nobody asked for this port, so it must not keep a lone member from serving.
            None => bind_if_free(settings)
                .inspect_err(|error| tracing::warn!("no other member can join this one: {error}"))
                .unwrap_or_default(),
        };
        if let Some(&ClosedPort { address, .. }) = port.as_ref() {
            if !address.ip().is_loopback() {
                tracing::warn!(%address, "peers are not authenticated: anyone who can reach the peer port can read and change every key");
            }
            let shown = addresses.iter().filter(|(door, bound)| match door {
                // Its clients are sent to every member that they are shown.
                Door::Hazelcast => !bound.ip().is_loopback() || bound.ip() == address.ip(),
                door => *door == Door::Redis,
            });
            options.client_addresses = shown
                .map(|&(door, bound)| (door.name().into(), bound))
                .collect();
            let beacon = Beacon::new(&options.name, address, flags.advertise.as_ref());
            let discover = (flags.discover.as_ref()).map(|it| discovery::start(it, beacon));
            options.discover = discover.transpose()?;
        }
        Ok(Self {
            settings,
            disk,
            options,
            port,
        })
    }

    pub fn peer_address(&self) -> Option<SocketAddr> {
        self.port.as_ref().map(|port| port.address)
    }

    /// Waits for the others for as long as it takes.
    pub async fn finish(mut self, progress: &Progress) -> Result<Member> {
        let (settings, started) = (self.settings, Instant::now());
        let member = match (self.is_alone().await?, self.port.take()) {
            (false, Some(port)) => self.join(port.open()?, progress).await?,
            (_, port) => self.alone(port, progress).await?,
        };
        log_opening(&member, settings, started);
        Ok(member)
    }

    async fn is_alone(&self) -> Result<bool> {
        let flags = &self.settings.cluster;
        if Cluster::is_remembered(&self.disk).map_err(plainly)? {
            ensure!(
                flags.has_leads() || cluster::remembered(&self.disk)?.is_some(),
                "the member in {} has yet to found or join a cluster; give --members again, or \
                 choose an empty directory to run alone",
                self.disk.path().display()
            );
            return Ok(false);
        }
        if !flags.found {
            return Ok(!flags.has_leads());
        }
        // A first member whose directory was wiped must not begin a second cluster.
        let is_vacant = larder_engine::is_vacant(&self.disk).map_err(explain)?;
        Ok(!is_vacant || !cluster::finds_members(self.options.clone()).await)
    }

    async fn alone(self, port: Option<ClosedPort>, progress: &Progress) -> Result<Member> {
        ensure!(
            !self.options.is_witness,
            "a witness cannot be the first member; give it --members, or --discover without --found"
        );
        let (disk, options) = (self.disk.clone(), self.settings.store.clone());
        let open = move || Store::open(disk, options, Timestamp::now());
        let store = tokio::task::spawn_blocking(open).await?.map_err(explain)?;
        let options = member_options(self.settings);
        let Some(port) = port else {
            return Ok(Member::new(store, options));
        };
        let cluster = Cluster::start_alone(self.disk, port.open()?, self.options, store.seed());
        let cluster = cluster.map_err(plainly)?;
        progress.cluster.get_or_init(|| cluster.clone());
        Ok(Member::open_to_others(store, cluster, options))
    }

    async fn join(self, listener: TcpListener, progress: &Progress) -> Result<Member> {
        let settings = self.settings;
        let cluster = Cluster::start(self.disk.clone(), listener, self.options).map_err(plainly)?;
        let cluster = progress.cluster.get_or_init(|| cluster);
        if let Some(method) = settings.cluster.discover.clone() {
            tokio::spawn(advise(cluster.clone(), method));
        }
        let (store, options) = (settings.store.clone(), member_options(settings));
        let member = Member::join(cluster.clone(), self.disk, store, options).await;
        let member = member.map_err(plainly)?;
        if cluster.table().members.len() == 2 {
            tracing::warn!(
                "a cluster of two stops when either member does; add a third, or a --witness"
            );
        }
        Ok(member)
    }
}

fn bind_if_free(settings: &Settings) -> Result<Option<ClosedPort>> {
    let address = settings.peer_address(None)?;
    let port = address.map(|address| ClosedPort::bind(Door::Peer, address)?.claim());
    port.transpose()
}

async fn advise(cluster: Cluster, method: Method) {
    sleep(ADVISE_AFTER).await;
    while cluster.status().cluster.is_none() {
        tracing::warn!("has found no cluster to join; {}", method.advice());
        sleep(ADVICE_INTERVAL).await;
    }
}

fn member_options(settings: &Settings) -> MemberOptions {
    MemberOptions {
        value_bytes_max: settings.value_bytes_max,
        blocks_read: || {
            getrusage(UsageWho::RUSAGE_SELF).map_or(0, |usage| usage.block_reads() as u64)
        },
        repair_bytes_per_second: settings.cluster.repair_rate,
        stale_read_maps: settings.stale_read_maps.clone(),
        objects: settings.objects.clone(),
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
