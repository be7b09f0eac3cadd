//! What travels on a stream. The primary sends parcels of orders, and the copy sends replies.
//!
//! A parcel is a [`Label`], a frame of orders, and a frame for each large value. The copy applies
//! it as one batch, and takes it as a request for a lease.

use larder_engine::{Change, Expiry, Revision, Stamp, Store, Value};
use serde::{Deserialize, Serialize};

use crate::cluster::Epoch;
use crate::names::{MapName, Placement};

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Label {
    /// The most that applying the parcel adds to a log.
    pub log_bytes: u64,
    /// The size of a write that is waiting for room.
    pub wanted_bytes: u64,
    pub attachments: usize,
}

/// Tells the replies of one round of a comparison from those of any other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Round {
    pub partition: u16,
    pub number: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Order<'a> {
    /// The map that the next orders concern.
    In(&'a str, Placement),
    Change(u16, #[serde(borrow)] Delta<'a>),
    /// Follow this partition from here on, and say whether your copy has these digests.
    Compare {
        round: Round,
        epoch: Epoch,
        /// Of the partition's row, in the primary's table.
        version: u64,
        revision: Revision,
        digests: Vec<(MapName, u64)>,
    },
    /// Say what you hold in these hash ranges.
    List {
        round: Round,
        ranges: Vec<u32>,
    },
    /// Send the entries with these hashes, which the primary cannot read.
    Supply {
        round: Round,
        hashes: Vec<u32>,
    },
    Message {
        epoch: Epoch,
        #[serde(with = "serde_bytes")]
        topic: &'a [u8],
        #[serde(with = "serde_bytes")]
        payload: &'a [u8],
    },
}

/// A [`Change`] on the wire.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Delta<'a> {
    Put {
        #[serde(with = "serde_bytes")]
        key: &'a [u8],
        revision: Revision,
        expiry: Expiry,
        /// Absent if the value is the parcel's next attachment.
        #[serde(with = "serde_bytes")]
        value: Option<&'a [u8]>,
    },
    Remove(Stamp, Revision),
    Clear(Revision),
    Lost(u32),
}

/// Each is sent only once the copy's log is safe past what it reports, and all keep their order.
#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    /// This many parcels are safe, and the lease that the last asked for is granted.
    Acknowledged {
        parcels: u64,
        room: Room,
    },
    /// Whatever is acknowledged from here on says nothing of this partition.
    NotFollowing(u16),
    Equal {
        round: Round,
        revision: Revision,
    },
    Differs {
        round: Round,
        standing: Standing,
        maps: Vec<Summary>,
    },
    Listed {
        round: Round,
        stamps: Vec<Stamp>,
    },
    Supplied {
        round: Round,
        entries: Vec<Supplied>,
    },
}

/// What decides which of two in-sync copies that differ should lead.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Standing {
    pub latest: Revision,
    pub is_damaged: bool,
}

/// What a copy can take beyond the parcels that it has acknowledged.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Room {
    pub bytes: u64,
    /// Its disk has no room for a write of this size, for this reason.
    pub shortage: Option<(u64, String)>,
}

/// One map's part of a partition.
#[derive(Debug, Serialize, Deserialize)]
pub struct Summary {
    pub map: MapName,
    pub entries: u64,
    pub range_digests: Vec<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Supplied {
    #[serde(with = "serde_bytes")]
    pub key: Vec<u8>,
    pub revision: Revision,
    pub expiry: Expiry,
    #[serde(with = "serde_bytes")]
    pub value: Vec<u8>,
}

impl<'a> Delta<'a> {
    pub fn of(change: &'a Change) -> Self {
        match *change {
            Change::Put {
                key,
                revision,
                expiry,
                ref value,
            } => Self::Put {
                key,
                revision,
                expiry,
                value: match value {
                    Value::Small(bytes) => Some(bytes),
                    Value::Large(_) => None,
                },
            },
            Change::Remove { stamp, revision } => Self::Remove(stamp, revision),
            Change::Clear { revision } => Self::Clear(revision),
            Change::Lost { hash } => Self::Lost(hash),
        }
    }

    /// Returns `None` if its attachment is missing.
    pub fn into_change(
        self,
        attachments: &mut impl Iterator<Item = Value<'a>>,
    ) -> Option<Change<'a>> {
        Some(match self {
            Self::Put {
                key,
                revision,
                expiry,
                value,
            } => Change::Put {
                key,
                revision,
                expiry,
                value: value.map(Value::from).or_else(|| attachments.next())?,
            },
            Self::Remove(stamp, revision) => Change::Remove { stamp, revision },
            Self::Clear(revision) => Change::Clear { revision },
            Self::Lost(hash) => Change::Lost { hash },
        })
    }
}

impl<'a> Order<'a> {
    pub fn decode_all(mut frame: &'a [u8]) -> postcard::Result<Vec<Self>> {
        let mut orders = Vec::new();
        while !frame.is_empty() {
            let order;
            (order, frame) = postcard::take_from_bytes(frame)?;
            orders.push(order);
        }
        Ok(orders)
    }
}

impl Standing {
    pub fn of(partition: u16, store: &Store) -> Self {
        Self {
            latest: store.latest(partition),
            is_damaged: store.is_damaged(partition),
        }
    }

    /// A sound copy with later writes may have what our disk has lost. One with earlier writes
    /// cannot mend our damage, which may be in the later ones, so those must be undone.
    pub fn yields_to(self, other: Self) -> bool {
        !other.is_damaged
            && (other.latest > self.latest || self.is_damaged && other.latest < self.latest)
    }
}

impl Reply {
    pub fn round(&self) -> Option<Round> {
        match *self {
            Self::Equal { round, .. }
            | Self::Differs { round, .. }
            | Self::Listed { round, .. }
            | Self::Supplied { round, .. } => Some(round),
            Self::Acknowledged { .. } | Self::NotFollowing(_) => None,
        }
    }
}
