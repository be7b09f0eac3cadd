//! What a connection remembers, so that a request on a key needs nothing else to become ops.

use std::collections::BTreeMap;
use std::time::Duration;

use larder_engine::{Expiry, Key, Lifetime, Map, MapSettings};
use tokio::time::Instant;

use super::catalog::HOLDER_RENEWAL_INTERVAL;
use super::query::partition_hash;
use super::waiting::Waiting;
use super::wire::{Data, Uuid};
use crate::member::Member;
use crate::op::Owner;

/// Clients spell "never" as the largest number, too.
const MILLIS_MAX: i64 = 1 << 60;

pub struct Session {
    pub member: Member,
    /// Absent until it has authenticated.
    pub client: Option<Uuid>,
    /// This member's id, as the source of messages.
    pub me: Uuid,
    /// By the client's name for each.
    pub maps: BTreeMap<Box<[u8]>, Opened>,
    pub waiting: Waiting,
    /// When the client was last put down as a holder of locks.
    pub enrolled_at: Option<Instant>,
}

/// A map, with the settings that it had at the connection's first use.
#[derive(Debug, Clone, Copy)]
pub struct Opened {
    pub map: Map,
    pub settings: MapSettings,
    /// Absent until the connection uses them.
    pub locks: Option<Map>,
}

impl Session {
    #[inline]
    pub fn owner(&self, thread: i64) -> Owner {
        let client = self.client.unwrap_or_default().0;
        Owner { client, thread }
    }

    pub fn is_enrolled(&self) -> bool {
        (self.enrolled_at).is_some_and(|at| at.elapsed() < HOLDER_RENEWAL_INTERVAL)
    }
}

impl Opened {
    /// Of each time in milliseconds, a negative one means the map's, and zero means never.
    #[inline]
    pub fn lifetime(&self, ttl: i64, max_idle: i64, member: &Member) -> Lifetime {
        let choose = |millis, of_map| if millis < 0 { of_map } else { span(millis) };
        Lifetime::Exactly(Expiry {
            at: choose(ttl, self.settings.ttl).map(|ttl| member.now().after(ttl)),
            max_idle: choose(max_idle, self.settings.max_idle),
        })
    }
}

/// Returns `None` for a time that never ends.
#[inline]
pub fn span(millis: i64) -> Option<Duration> {
    let ends = (1..MILLIS_MAX).contains(&millis);
    ends.then(|| Duration::from_millis(millis as u64))
}

/// Places a key where a client that knows the partition table sends it.
#[inline]
pub fn place(map: Map, Data(key): Data) -> Key {
    map.key_in(partition_of(key, map.partitions()), key)
}

#[inline]
pub fn partition_of(blob: &[u8], partitions: u16) -> u16 {
    let hash = partition_hash(blob).checked_abs().unwrap_or(0) as u32;
    (hash % u32::from(partitions)) as u16
}
