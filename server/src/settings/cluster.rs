//! The settings that matter only in a cluster.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Result, bail, ensure};

use super::flags::ClusterFlags;
use super::members::{MemberAddress, address_to_listen_on};
use super::values::Port;
use super::{Door, Settings, check_unused};

pub struct ClusterSettings {
    /// Empty for a lone member, and for one that goes by what its directory remembers.
    pub members: Vec<MemberAddress>,
    pub backups: Option<u8>,
    peer_port: Option<Port>,
    port_offset: u16,
    peer_bind: Option<IpAddr>,
}

impl ClusterSettings {
    pub(super) fn new(flags: ClusterFlags, port_offset: u16, in_memory: bool) -> Result<Self> {
        let members = flags.members.concat();
        for (index, member) in members.iter().enumerate() {
            ensure!(
                !members[..index].contains(member),
                "--members names {member} twice; name each member once, with its own port if they \
                 share a host"
            );
        }
        ensure!(
            members.len() != 1,
            "--members names only one member; name them all, this one too, or leave it out to run \
             alone"
        );
        ensure!(
            members.is_empty() || !in_memory,
            "--in-memory cannot go with --members, since a member that restarts without its \
             directory is a stranger to the others; use --durability relaxed instead"
        );
        Ok(Self {
            members,
            backups: flags.backups,
            peer_port: flags.peer_port,
            port_offset,
            peer_bind: flags.peer_bind,
        })
    }
}

impl Settings {
    /// Where to listen for the others of `members`.
    pub fn peer_address(&self, members: &[MemberAddress]) -> Result<SocketAddr> {
        let cluster = &self.cluster;
        let port = match cluster.peer_port {
            None => Door::Peer.default_port(cluster.port_offset)?,
            Some(Port::Off | Port::Number(0)) => {
                bail!("the others must find this member; give --peer-port its port in --members")
            }
            Some(Port::Number(port)) => port,
        };
        check_unused(&self.addresses, Door::Peer, port)?;
        let ip = cluster.peer_bind;
        Ok((ip.unwrap_or(address_to_listen_on(members, port)), port).into())
    }
}
