//! Enough of Redis Sentinel for a client that is given every member to follow a live one. Each
//! member is a sentinel, and the master is the member that leads Redis's databases.

use std::collections::BTreeSet;
use std::convert::Infallible;

use larder_engine::Position;
use parking_lot::Mutex;

use crate::cluster::Table;
use crate::member::Member;

const SWITCH_TOPIC: &[u8] = b"+switch-master";
/// What Redis's own examples call it.
const USUAL_NAME: &str = "mymaster";
const NAMES_MAX: usize = 64;
const NAME_BYTES_MAX: usize = 256;

/// The master answers to any name. A message about it must use the one that a client knows.
pub struct Sentinel {
    names: Mutex<BTreeSet<String>>,
    /// The last one that the table named.
    master: Mutex<Option<Address>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: String,
}

impl Default for Sentinel {
    fn default() -> Self {
        Self {
            names: Mutex::new([USUAL_NAME.into()].into()),
            master: Mutex::default(),
        }
    }
}

impl Sentinel {
    /// Returns false for a name that cannot be kept, or cannot stand in a message.
    pub fn note_name(&self, name: &str) -> bool {
        let mut names = self.names.lock();
        let is_word = name.len() <= NAME_BYTES_MAX && !name.contains(char::is_whitespace);
        if is_word && names.len() < NAMES_MAX {
            names.insert(name.into());
        }
        names.contains(name)
    }

    pub fn names(&self) -> BTreeSet<String> {
        self.names.lock().clone()
    }

    pub fn master(&self) -> Option<Address> {
        self.master.lock().clone()
    }

    /// Tells this member's subscribers of each new master.
    pub async fn watch(&self, member: &Member) -> Infallible {
        let Some(cluster) = member.cluster() else {
            return std::future::pending().await;
        };
        let mut table = cluster.table();
        loop {
            if let Some(new) = master_in(&table) {
                let old = self.master.lock().replace(new.clone());
                if let Some(old) = old.filter(|old| *old != new) {
                    self.announce(&old, &new, member);
                }
            }
            table = cluster.table_after(table.version).await;
        }
    }

    fn announce(&self, old: &Address, new: &Address, member: &Member) {
        for name in self.names() {
            let message = format!("{name} {} {} {} {}", old.host, old.port, new.host, new.port);
            member.with_topics(|topics| {
                topics.publish(SWITCH_TOPIC, message.as_bytes(), Position::default(), true)
            });
        }
    }
}

fn master_in(table: &Table) -> Option<Address> {
    let seat = table.members.get(&table.partitions.first()?.primary?)?;
    let (host, port) = seat.client_addresses.get("redis")?.rsplit_once(':')?;
    Some(Address {
        host: host.trim_matches(['[', ']']).into(),
        port: port.into(),
    })
}
