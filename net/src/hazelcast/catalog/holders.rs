//! The clients that may hold locks on keys. Each has an entry that any member keeps alive while
//! the client is connected to it. Once that has expired, the client's locks are freed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use larder_engine::{Lifetime, Timestamp};

use super::{Caller, Walk};
use crate::hazelcast::fault::Fault;
use crate::hazelcast::wire::Uuid;
use crate::op::{Action, Condition, Lock, Op};

pub const HOLDER_RENEWAL_INTERVAL: Duration = Duration::from_secs(10);
/// How long a client that is connected nowhere keeps its locks, as in Hazelcast.
const ABSENCE_MAX: Duration = Duration::from_secs(120);

impl Caller {
    pub async fn enrol_holder(&mut self, Uuid(client): Uuid) -> Result<(), Fault> {
        let put = Action::Put {
            value: [][..].into(),
            when: Condition::Always,
            lifetime: Lifetime::Until(self.end_of_grace()),
            fetch: false,
        };
        let enrolled = self.act(self.catalog.holders, &client, put).await;
        enrolled.map(drop).map_err(Fault::repeatable)
    }

    /// This writes nothing for a client that has never taken a lock.
    pub async fn renew_holders(&mut self, clients: &BTreeSet<Uuid>) -> Result<(), Fault> {
        let renewal = Action::Expire {
            at: Some(self.end_of_grace()),
            when: Condition::Present,
            fetch: false,
        };
        let keys = clients
            .iter()
            .map(|Uuid(client)| self.catalog.holders.key(client));
        let ops = Vec::from_iter(keys.map(|key| Op::Key(key, renewal.clone())));
        self.run(&ops).await.map(drop)
    }

    /// In the partitions that this member leads.
    pub async fn free_abandoned_locks(&mut self) -> Result<(), Fault> {
        let (mut walk, mut is_gone) = (Walk::of_entries(self.member.held_locks()), BTreeMap::new());
        while let Some((locks, page)) = walk.next(self).await? {
            let partition = locks.partition().expect("a walk is through parts");
            let mut removals = Vec::new();
            for (key, bytes) in std::iter::zip(&page.keys, &page.values) {
                let Some(client) = Lock::decode(bytes).map(|lock| lock.owner.client) else {
                    continue;
                };
                if !is_gone.contains_key(&client) {
                    let entry = self.act(self.catalog.holders, &client, Action::Get).await?;
                    is_gone.insert(client, entry.is_none());
                }
                if is_gone[&client] {
                    let (when, fetch) = (Condition::Value { bytes, equal: true }, false);
                    removals.push(Op::Key(
                        locks.key_in(partition, key),
                        Action::Delete { when, fetch },
                    ));
                }
            }
            self.run(&removals).await?;
            // One that was gone may be back before the next page is read.
            is_gone.retain(|_, is_gone| !*is_gone);
        }
        Ok(())
    }

    fn end_of_grace(&self) -> Timestamp {
        self.member
            .now()
            .after(ABSENCE_MAX + HOLDER_RENEWAL_INTERVAL)
    }
}
