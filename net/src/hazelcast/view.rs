//! The cluster as clients are shown it: its members, and which leads each partition.
//!
//! A client that knows several members expects to reach them all, and takes each event from the
//! one that made it. So unless every member can be reached, each poses as a cluster of one.

use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::NAME;
use super::wire::{List, Packed, Struct, Uuid, Write};
use crate::cluster::{MemberId, Table};

/// The release whose protocol is served, as major, minor and patch.
pub const RELEASE: (u8, u8, u8) = (5, 5, 0);

#[derive(Debug)]
pub struct View {
    pub version: i32,
    pub cluster: Uuid,
    pub me: Listed,
    /// Whether this member stands for all.
    pub is_alone: bool,
    listed: Vec<Listed>,
    /// All that a client may still have in its list.
    pub ever_admitted: Vec<Uuid>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Listed {
    pub uuid: Uuid,
    host: String,
    port: u16,
    partitions: Vec<i32>,
}

/// What a member knows of itself without a table.
pub struct Identity {
    pub seed: u64,
    pub host: String,
    pub port: u16,
    pub partitions: u16,
}

impl View {
    /// A lone member becomes the first of its cluster, and keeps its ids.
    pub fn alone(identity: &Identity, me: MemberId) -> Self {
        let me = Listed {
            uuid: identity.uuid_of(me),
            host: identity.host.clone(),
            port: identity.port,
            partitions: (0..identity.partitions.into()).collect(),
        };
        Self {
            version: 1,
            cluster: identity.uuid_named("the id of a cluster, for its clients"),
            is_alone: true,
            listed: vec![me.clone()],
            ever_admitted: vec![me.uuid],
            me,
        }
    }

    /// Lists the members that have a copy in sync. One that dies or stops drops out, which ends
    /// the clients' wait for it.
    pub fn of(table: &Table, identity: &Identity, me: MemberId) -> Self {
        let mut view = Self::alone(identity, me);
        view.version = (table.version + 1).try_into().unwrap_or(i32::MAX);
        let ids = (0..table.next_member.0).map(MemberId);
        view.ever_admitted = ids.map(|id| identity.uuid_of(id)).collect();

        let holds = |id: &MemberId| table.partitions.iter().any(|row| row.in_sync.contains(id));
        let holders = table.members.keys().copied().filter(holds);
        let listed: Option<Vec<_>> = holders.map(|id| Listed::of(id, table, identity)).collect();
        if let (Some(listed), Some(me)) = (listed, Listed::of(me, table, identity)) {
            (view.listed, view.me, view.is_alone) = (listed, me, false);
        }
        view
    }

    pub fn looks_like(&self, other: &Self) -> bool {
        (&self.listed, self.is_alone, &self.ever_admitted)
            == (&other.listed, other.is_alone, &other.ever_admitted)
    }

    pub fn members(&self) -> impl Write {
        let info = |member| {
            let (attributes, other_addresses, is_lite) = (List::default(), List::default(), false);
            let address = Listed::address(member);
            Struct((
                address,
                member.uuid,
                attributes,
                is_lite,
                Struct(RELEASE),
                other_addresses,
            ))
        };
        (self.version, Vec::from_iter(self.listed.iter().map(info)))
    }

    pub fn partitions(&self) -> impl Write {
        let owned = self.listed.iter().map(|it| Packed(it.partitions.clone()));
        (self.version, Vec::from_iter(owned), self.uuids())
    }

    /// All members are one group, for clients that connect to one group only.
    pub fn groups(&self) -> impl Write {
        (self.version, vec![self.uuids()])
    }

    pub fn groups_as_json(&self) -> String {
        let quoted = self.listed.iter().map(|it| format!(r#""{}""#, it.uuid));
        let (version, group) = (self.version, Vec::from_iter(quoted).join(","));
        format!(r#"{{"version":{version},"groups":[[{group}]]}}"#)
    }

    fn uuids(&self) -> Packed<Uuid> {
        Packed(self.listed.iter().map(|it| it.uuid).collect())
    }
}

impl Listed {
    /// Returns `None` if it has no port that other hosts can reach.
    fn of(id: MemberId, table: &Table, identity: &Identity) -> Option<Self> {
        let address = table.members.get(&id)?.client_addresses.get(NAME)?;
        let (host, port) = address.rsplit_once(':')?;
        let led = (0..).zip(&table.partitions).filter(|(_, row)| {
            let first = row.in_sync.first().copied();
            row.primary.or(first) == Some(id)
        });
        Some(Self {
            uuid: identity.uuid_of(id),
            host: host.trim_matches(['[', ']']).into(),
            port: port.parse().ok()?,
            partitions: led.map(|(number, _)| number).collect(),
        })
    }

    pub fn address(&self) -> impl Write {
        Struct((&*self.host, i32::from(self.port)))
    }
}

impl Identity {
    fn uuid_of(&self, member: MemberId) -> Uuid {
        self.uuid_named(&format!("the id of member {member}, for its clients"))
    }

    /// The same on every member, and after every restart.
    fn uuid_named(&self, name: &str) -> Uuid {
        Uuid(xxh3_128_with_seed(name.as_bytes(), self.seed).to_le_bytes())
    }
}
