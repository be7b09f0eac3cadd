//! What is fixed when a cluster is founded.

use std::fmt;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

use super::{ClusterError, MemberId, Table};

/// A heartbeat has a bit for each.
pub const MEMBERS_MAX: usize = 32;
pub const BACKUPS_MAX: u8 = 6;
/// The longest host name, and a port.
pub(super) const ADDRESS_BYTES_MAX: usize = 260;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Charter {
    pub id: u128,
    /// The hash seed of every member's store.
    pub seed: u64,
    pub partitions: u16,
    pub backups: u8,
    /// Sorted by address. `MemberId(n)` is the nth.
    pub founders: Vec<Founder>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Founder {
    pub address: String,
    /// Drawn when its directory was first used, so that a wiped one is somebody else.
    pub uid: u128,
}

/// What the founders must all have been told.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Terms {
    pub addresses: Vec<String>,
    pub partitions: u16,
    pub backups: u8,
}

impl Charter {
    /// Every founder that hears the same uids computes the same charter.
    pub(super) fn new(terms: &Terms, uids: &[u128]) -> Self {
        let bytes = super::encode(&(terms, uids));
        let founder = |(address, &uid): (&String, _)| Founder {
            address: address.clone(),
            uid,
        };
        Self {
            id: xxh3_128(&bytes),
            // The id is shown to anyone who asks for the status, and must not give the seed away.
            seed: xxh3_64_with_seed(&bytes, 1),
            partitions: terms.partitions,
            backups: terms.backups,
            founders: terms.addresses.iter().zip(uids).map(founder).collect(),
        }
    }

    pub fn members(&self) -> impl Iterator<Item = MemberId> + use<> {
        (0..self.founders.len() as u16).map(MemberId)
    }

    pub fn address(&self, member: MemberId) -> &str {
        &self.founders[member.index()].address
    }

    pub(super) fn has(&self, member: MemberId) -> bool {
        member.index() < self.founders.len()
    }

    pub(super) fn member_with(&self, uid: u128) -> Option<MemberId> {
        self.members()
            .find(|member| self.founders[member.index()].uid == uid)
    }

    pub(super) fn terms(&self) -> Terms {
        Terms {
            addresses: self.founders.iter().map(|it| it.address.clone()).collect(),
            partitions: self.partitions,
            backups: self.backups,
        }
    }

    pub(super) fn first_table(&self) -> Table {
        Table::new(self.founders.len() as u16, self.partitions, self.backups)
    }

    /// Whether a charter from a peer or the disk is one that founders could have computed.
    pub(super) fn is_sound(&self) -> bool {
        let uids: Vec<_> = self.founders.iter().map(|it| it.uid).collect();
        let terms = self.terms();
        !uids.is_empty() && terms.check().is_ok() && Self::new(&terms, &uids) == *self
    }

    /// Whether a table from a peer or the disk has this cluster's shape.
    pub(super) fn fits(&self, table: &Table) -> bool {
        let copies = self.founders.len().min(usize::from(self.backups) + 1);
        table.members.keys().copied().eq(self.members())
            && table.partitions.len() == usize::from(self.partitions)
            && table.partitions.iter().all(|it| {
                it.copies.len() == copies
                    && it.copies.iter().all(|&copy| self.has(copy))
                    && it.in_sync.iter().all(|copy| it.copies.contains(copy))
                    && it.doubtful.iter().all(|copy| it.in_sync.contains(copy))
                    && it.primary.is_none_or(|copy| it.copies.contains(&copy))
            })
    }
}

impl Terms {
    pub fn new(members: &[String], partitions: u16, backups: u8) -> Result<Self, ClusterError> {
        let mut addresses: Vec<_> = members.iter().map(|it| it.trim().to_lowercase()).collect();
        addresses.sort();
        let terms = Self {
            addresses,
            partitions,
            backups,
        };
        terms.check().map_err(ClusterError::Options)?;
        Ok(terms)
    }

    fn check(&self) -> Result<(), String> {
        let is_address = |address: &str| {
            address.len() <= ADDRESS_BYTES_MAX
                && address.rsplit_once(':').is_some_and(|(host, port)| {
                    !host.is_empty() && port.parse::<u16>().is_ok_and(|port| port != 0)
                })
        };
        if let Some(address) = self.addresses.iter().find(|it| !is_address(it)) {
            Err(format!("the member `{address}` is not a HOST:PORT"))
        } else if let Some(pair) = self.addresses.windows(2).find(|pair| pair[0] >= pair[1]) {
            Err(format!("the member {} is listed twice", pair[0]))
        } else if self.addresses.len() > MEMBERS_MAX {
            Err(format!("it may have at most {MEMBERS_MAX} members"))
        } else if self.backups > BACKUPS_MAX {
            Err(format!("it may have at most {BACKUPS_MAX} backups"))
        } else if self.partitions == 0 {
            Err("it needs at least one partition".into())
        } else {
            Ok(())
        }
    }
}

impl fmt::Display for Terms {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (members, backups) = (self.addresses.join(","), self.backups);
        let partitions = self.partitions;
        write!(
            out,
            "members {members} with {backups} backups and {partitions} partitions"
        )
    }
}
