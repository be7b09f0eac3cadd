//! What a member is told about its cluster.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::net::TcpStream;

use super::charter::NAME_BYTES_MAX;
use super::seat::{is_address, tidy};
use super::{BACKUPS_MAX, ClusterError, MEMBERS_MAX, Role, Seat, Site};
use crate::clock::{Clock, SystemClock};
use crate::connection::Stream;

pub type Discover = Arc<dyn Fn() -> BoxFuture<'static, Vec<String>> + Send + Sync>;

#[derive(Clone)]
pub struct ClusterOptions {
    pub name: String,
    /// The `host:port` of every founder, this one too, or of any members to join, in any order. It
    /// may be empty if the disk remembers a cluster, or with `discover`.
    pub members: Vec<String>,
    /// More addresses to ask, again and again while the member finds no cluster or no majority.
    /// They are never founders.
    pub discover: Option<Discover>,
    /// The `host:port` by which peers reach this member, if it is not to find that out by itself.
    pub advertise: Option<String>,
    pub site: Site,
    /// Counts only when the member founds or joins.
    pub is_witness: bool,
    /// Where it listens for each protocol. Unless that names one address of a network, the host is
    /// taken to be the one by which peers reach it.
    pub client_addresses: BTreeMap<String, SocketAddr>,
    /// A member that is silent this long has its copies and its vote given to others.
    pub replace_after: Duration,
    /// Fixed at founding.
    pub backups: u8,
    /// Fixed at founding.
    pub partitions: u16,
    pub clock: Arc<dyn Clock>,
    /// Every peer connection goes through it, so that a simulation can break them.
    pub wrap: Arc<dyn Fn(TcpStream) -> Box<dyn Stream> + Send + Sync>,
}

impl ClusterOptions {
    pub fn new(members: Vec<String>) -> Self {
        Self {
            name: "larder".into(),
            members,
            discover: None,
            advertise: None,
            site: Site::default(),
            is_witness: false,
            client_addresses: BTreeMap::new(),
            replace_after: Duration::from_secs(600),
            backups: 2,
            partitions: 271,
            clock: Arc::new(SystemClock),
            wrap: Arc::new(|stream| Box::new(stream)),
        }
    }

    /// Checks them, and makes equal lists look equal.
    pub(super) fn tidied(mut self) -> Result<Self, ClusterError> {
        for address in self.members.iter_mut().chain(&mut self.advertise) {
            *address = tidy(address);
        }
        self.members.sort();
        self.check().map_err(ClusterError::Options)?;
        Ok(self)
    }

    /// This member's seat, as it would be before its first start.
    pub(super) fn seat(&self, uid: u128, address: &str) -> Seat {
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
        let on_host = |(protocol, bound): (&String, &SocketAddr)| {
            let address = match bound.ip().is_unspecified() || bound.ip().is_loopback() {
                true => format!("{host}:{}", bound.port()),
                false => bound.to_string(),
            };
            (protocol.clone(), address)
        };
        Seat {
            uid,
            address: address.into(),
            site: self.site.clone(),
            role: match self.is_witness {
                true => Role::Witness,
                false => Role::Data,
            },
            client_addresses: self.client_addresses.iter().map(on_host).collect(),
            ..Seat::default()
        }
    }

    fn check(&self) -> Result<(), String> {
        let mut addresses = self.members.iter().chain(&self.advertise);
        if let Some(address) = addresses.find(|it| !is_address(it)) {
            Err(format!("the member `{address}` is not a HOST:PORT"))
        } else if let Some(pair) = self.members.windows(2).find(|pair| pair[0] == pair[1]) {
            Err(format!("the member {} is listed twice", pair[0]))
        } else if self.members.len() > MEMBERS_MAX {
            Err(format!("it may have at most {MEMBERS_MAX} members"))
        } else if self.backups > BACKUPS_MAX {
            Err(format!("it may have at most {BACKUPS_MAX} backups"))
        } else if self.partitions == 0 {
            Err("it needs at least one partition".into())
        } else if !(1..=NAME_BYTES_MAX).contains(&self.name.len()) {
            Err(format!("its name must have 1 to {NAME_BYTES_MAX} bytes"))
        } else {
            Ok(())
        }
    }
}
