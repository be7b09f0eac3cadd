//! The settings that matter only in a cluster, or to a lone member that may become one.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use larder_net::cluster::{ClusterOptions, Site};

use super::members::{self, MemberAddress, address_to_listen_on};
use super::values::{self, Port};
use super::{Door, Settings, check_unused};
use crate::discovery::{self, Method};

#[derive(Debug, Args)]
pub struct ClusterFlags {
    /// The peer address of a member to join, or of every founder of a new cluster. The port is 7557
    /// unless given [default: the cluster that the directory remembers, or else alone]
    #[arg(long, value_name = "HOST[:PORT],...", value_parser = members::list)]
    members: Vec<members::List>,

    /// Look for members to join, under a DNS name or on the local network
    #[arg(long, value_name = "dns:NAME[:PORT]|multicast", value_parser = discovery::method)]
    pub discover: Option<Method>,

    /// Begin a new cluster if --discover finds none; for the first member only
    #[arg(long, value_parser = values::switch)]
    pub found: bool,

    /// Members join only a cluster of their own name
    #[arg(long, value_name = "NAME", default_value = "larder", value_parser = values::name)]
    pub cluster_name: String,

    /// How many more members hold a copy of each key; fixed when the cluster is founded
    #[arg(long, value_name = "0..6", default_value = "2", value_parser = values::backups)]
    pub backups: u8,

    /// Join as a member that votes and holds no data
    #[arg(long, value_parser = values::switch)]
    witness: bool,

    /// Copies are spread over zones first, and then over hosts
    #[arg(long, value_name = "NAME", value_parser = values::name)]
    zone: Option<String>,

    /// The machine that this member would fail with [default: the host's name]
    #[arg(long, value_name = "NAME", value_parser = values::name)]
    host_name: Option<String>,

    /// How long a member may be silent before its copies are rebuilt on the others
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = values::duration)]
    replace_after: Duration,

    /// How much a member sends each second to fill another's copies, or unlimited
    #[arg(long, value_name = "SIZE", default_value = "64MiB", value_parser = values::repair_rate)]
    pub repair_rate: u64,

    /// For the other members; off keeps a lone member alone [default: 7557, plus --port-offset]
    #[arg(long, value_name = "PORT", value_parser = values::port)]
    peer_port: Option<Port>,

    /// The address that the peer port listens on [default: loopback if no member is known or sought
    /// elsewhere, or else all]
    #[arg(long, value_name = "ADDRESS", value_parser = values::address)]
    peer_bind: Option<IpAddr>,

    /// The address at which the others reach the peer port [default: found out when they meet]
    #[arg(long, value_name = "HOST[:PORT]")]
    pub advertise: Option<MemberAddress>,
}

impl ClusterFlags {
    pub(super) fn check(&self) -> Result<()> {
        let members = self.members.concat();
        for (index, member) in members.iter().enumerate() {
            ensure!(
                !members[..index].contains(member),
                "--members names {member} twice; name each member once, with its own port if they \
                 share a host"
            );
        }
        ensure!(
            !self.found || (self.discover.is_some() && members.is_empty()),
            "--found goes with --discover, and without --members; a member with neither starts \
             alone, and others can join it"
        );
        Ok(())
    }

    /// Whether it has been told where to look for other members.
    pub fn has_leads(&self) -> bool {
        !self.members.is_empty() || self.discover.is_some()
    }

    /// Whether a setting shows that a lone member is meant to be joined.
    pub fn expects_others(&self) -> bool {
        let has_address = self.peer_bind.is_some() || self.advertise.is_some();
        self.has_leads() || self.peer_port.map_or(has_address, |port| port != Port::Off)
    }

    /// Turns the peer port off, unless a setting shows that it is wanted.
    pub fn keep_alone_unless_told(&mut self) {
        if !self.expects_others() {
            self.peer_port = Some(Port::Off);
        }
    }

    /// All but discovery and the clients' ports, which need sockets.
    pub fn options(&self) -> Result<ClusterOptions> {
        let members = self.members.iter().flatten().map(ToString::to_string);
        let host = self.host_name.clone().map_or_else(host_name, Ok)?;
        Ok(ClusterOptions {
            name: self.cluster_name.clone(),
            advertise: self.advertise.as_ref().map(ToString::to_string),
            site: Site {
                host,
                zone: self.zone.clone(),
            },
            is_witness: self.witness,
            replace_after: self.replace_after,
            backups: self.backups,
            ..ClusterOptions::new(members.collect())
        })
    }
}

pub fn host_name() -> Result<String> {
    let name = nix::unistd::gethostname().context("the host has no name; give --host-name")?;
    Ok(name.to_string_lossy().to_lowercase())
}

impl Settings {
    /// Where to listen for other members, unless that is off. `last` is this member's address as its
    /// cluster knows it.
    pub fn peer_address(&self, last: Option<MemberAddress>) -> Result<Option<SocketAddr>> {
        let cluster = &self.cluster;
        let port = match cluster.peer_port {
            None => Door::Peer.default_port(self.port_offset)?,
            Some(Port::Off) => return Ok(None),
            Some(Port::Number(port)) => port,
        };
        check_unused(&self.addresses, Door::Peer, port)?;
        let mut known = cluster.members.concat();
        known.extend(last.into_iter().chain(cluster.advertise.clone()));
        let ip = match (cluster.peer_bind, address_to_listen_on(&known, port)) {
            (Some(ip), _) => ip,
            (None, ip) if ip.is_loopback() && cluster.discover.is_some() => {
                Ipv4Addr::UNSPECIFIED.into()
            }
            (None, ip) => ip,
        };
        Ok(Some((ip, port).into()))
    }
}
