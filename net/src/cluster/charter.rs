//! What is fixed when a cluster is founded.

use std::fmt;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

use super::placement::place;
use super::{ClusterOptions, Role, Seat, Table};

pub const MEMBERS_MAX: usize = 64;
pub const BACKUPS_MAX: u8 = 6;
pub(super) const NAME_BYTES_MAX: usize = 64;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Charter {
    pub id: u128,
    /// Keeps neighbouring clusters from taking each other's newcomers.
    pub name: String,
    /// The hash seed of every member's store.
    pub seed: u64,
    pub partitions: u16,
    pub backups: u8,
}

/// What the founders must all have been told.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Terms {
    pub addresses: Vec<String>,
    pub partitions: u16,
    pub backups: u8,
}

impl Charter {
    /// Every founder that hears of the same seats computes the same charter and first table.
    pub(super) fn found(name: &str, terms: &Terms, seats: Vec<Seat>) -> (Self, Table) {
        let bytes = crate::encode(&(name, terms, &seats));
        let charter = Self {
            id: xxh3_128(&bytes),
            name: name.into(),
            // The id is shown to anyone who asks for the status, and must not give the seed away.
            seed: xxh3_64_with_seed(&bytes, 1),
            partitions: terms.partitions,
            backups: terms.backups,
        };
        let mut table = Table::of(seats, terms.partitions, terms.backups);
        let holders = table.members.iter().filter(|(_, it)| it.role == Role::Data);
        let sites = holders.map(|(&id, seat)| (id, &seat.site)).collect();
        let placement = place(&table.placement(), &sites, table.copies_max());
        for (partition, copies) in table.partitions.iter_mut().zip(placement) {
            (partition.in_sync, partition.copies) = (copies.clone(), copies);
        }
        (charter, table)
    }

    /// Whether a table from a peer or the disk has this cluster's shape.
    pub(super) fn fits(&self, table: &Table) -> bool {
        self.name.len() <= NAME_BYTES_MAX
            && self.partitions > 0
            && self.backups <= BACKUPS_MAX
            && table.backups == self.backups
            && table.partitions.len() == usize::from(self.partitions)
            && table.is_sound()
    }
}

impl Terms {
    pub fn of(options: &ClusterOptions) -> Self {
        Self {
            addresses: options.members.clone(),
            partitions: options.partitions,
            backups: options.backups,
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
