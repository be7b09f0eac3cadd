//! What the table says of one member.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// Encoded, with room to spare for its counters. The `cluster` file sets this much aside for each.
pub(super) const SEAT_BYTES_MAX: usize = 1024;
/// The longest host name, and a port.
const ADDRESS_BYTES_MAX: usize = 260;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seat {
    /// Drawn when its directory was first used, so that a wiped one is somebody else.
    pub uid: u128,
    pub incarnation: Incarnation,
    /// Drawn by the process that started it. Two copies of a directory may claim one incarnation.
    pub life: u64,
    /// The `host:port` of its peer port, as of its last start.
    pub address: String,
    pub site: Site,
    pub role: Role,
    /// The `host:port` of each protocol that it serves, such as `redis`.
    pub client_addresses: BTreeMap<String, String>,
}

/// Never used twice in one cluster.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct MemberId(pub u16);

/// Counts a member's starts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Incarnation(pub u64);

/// What a member is likely to fail together with.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Site {
    pub host: String,
    pub zone: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    #[default]
    Data,
    /// It holds nothing, and is preferred as a voter.
    Witness,
    /// It stays, and holds nothing.
    Drained,
    /// It is forgotten once it holds nothing and does not vote.
    Leaving,
}

impl Seat {
    pub fn has_entered(&self) -> bool {
        self.incarnation > Incarnation(0)
    }

    pub(super) fn is_sound(&self) -> bool {
        is_address(&self.address) && crate::encode(self).len() <= SEAT_BYTES_MAX
    }
}

impl Site {
    /// With how many of the `others` it shares its zone, and its host.
    pub(super) fn clashes<'a>(&self, others: impl Iterator<Item = &'a Self>) -> [usize; 2] {
        others.fold([0; 2], |[zones, hosts], other| {
            [
                zones + usize::from(self.zone.is_some() && other.zone == self.zone),
                hosts + usize::from(other.host == self.host),
            ]
        })
    }
}

impl MemberId {
    pub fn index(self) -> usize {
        self.0.into()
    }
}

impl fmt::Display for MemberId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl fmt::Display for Role {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Data => "data",
            Self::Witness => "witness",
            Self::Drained => "drained",
            Self::Leaving => "leaving",
        })
    }
}

pub(super) fn is_address(address: &str) -> bool {
    address.len() <= ADDRESS_BYTES_MAX
        && address.rsplit_once(':').is_some_and(|(host, port)| {
            !host.is_empty() && port.parse::<u16>().is_ok_and(|port| port != 0)
        })
}

/// The one spelling of an address, by which it is compared.
pub(super) fn tidy(address: &str) -> String {
    address.trim().to_lowercase()
}
