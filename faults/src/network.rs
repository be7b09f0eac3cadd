//! A bridge that leads nowhere, with a network namespace for each host.
//!
//! This process moves into namespaces of its own first. So the machine's network and mounts are
//! never touched, and everything goes when the last process does.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use nix::sched::{CloneFlags, unshare};

use crate::shell::run;

pub const HOSTS: usize = 5;

/// Clients run on the bridge itself, so no cut comes between them and a member.
pub struct Network {
    cuts: usize,
}

/// What a cut drops, of all that one host sends to another.
#[derive(Debug, Clone, Copy)]
pub enum Traffic {
    /// TCP then soon stalls in both directions, for want of acknowledgements.
    All,
    /// Connections that the other host has opened go on working.
    Dialled,
}

/// The name of the counter of packets that a cut has dropped.
pub struct Cut(String);

impl Network {
    /// Only threads and processes that start later are inside.
    pub fn enter() -> Result<Self> {
        unshare(CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWNS)
            .context("cannot make namespaces; run this as root")?;
        run("mount --make-rprivate /")?;
        // Where `ip` keeps the namespaces that it names.
        run("mount -t tmpfs none /run")?;
        run("ip link add name hub up type bridge")?;
        run("ip address add 192.0.2.254/24 dev hub")?;
        for host in 0..HOSTS {
            let (it, address) = (namespace(host), address(host));
            run(&format!("ip netns add {it}"))?;
            run(&format!(
                "ip link add name to{host} up master hub type veth peer name eth0 netns {it}"
            ))?;
            run(&format!("ip -n {it} address add {address}/24 dev eth0"))?;
            run(&format!("ip -n {it} link set lo up"))?;
            run(&format!("ip -n {it} link set eth0 up"))?;
        }
        let network = Self { cuts: 0 };
        network.heal()?;
        Ok(network)
    }

    /// Each link is a sender and a receiver.
    pub fn cut(&mut self, links: &[(usize, usize)], traffic: Traffic) -> Result<Cut> {
        self.cuts += 1;
        let name = format!("cut{}", self.cuts);
        let links =
            (links.iter()).map(|&(from, to)| format!("{} . {}", address(from), address(to)));
        let links = Vec::from_iter(links).join(", ");
        let port = match traffic {
            Traffic::All => "",
            Traffic::Dialled => "tcp dport 7557 ",
        };
        run(&format!(
            "nft add counter bridge faults {name}; add rule bridge faults cuts \
             ip saddr . ip daddr {{ {links} }} {port}counter name {name} drop"
        ))?;
        Ok(Cut(name))
    }

    pub fn heal(&self) -> Result<()> {
        run(
            "nft add table bridge faults; delete table bridge faults; add table bridge faults; \
             add chain bridge faults cuts { type filter hook forward priority 0; }",
        )?;
        Ok(())
    }
}

impl Cut {
    /// It must be asked before the network heals.
    pub fn has_dropped_packets(&self) -> Result<bool> {
        let listing = run(&format!("nft --json list counter bridge faults {}", self.0))?;
        let listing: serde_json::Value = serde_json::from_str(&listing)?;
        let packets = listing["nftables"][1]["counter"]["packets"].as_u64();
        Ok(packets.context("nft lists no count of packets")? > 0)
    }
}

pub fn namespace(host: usize) -> String {
    format!("host{host}")
}

pub fn address(host: usize) -> Ipv4Addr {
    Ipv4Addr::new(192, 0, 2, 10 + host as u8)
}
