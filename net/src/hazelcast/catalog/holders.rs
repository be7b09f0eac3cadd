//! The clients that may hold locks on keys. Each has an entry that every member writes again and
//! again while the client is connected to it. A member that sees no such write for two minutes
//! frees the client's locks. So no date is trusted, and time without a cluster does not count.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use larder_engine::{Lifetime, Revision};
use tokio::time::Instant;

use super::{Caller, Walk};
use crate::hazelcast::fault::Fault;
use crate::hazelcast::wire::Uuid;
use crate::op::{Action, Condition, Lock, Op};

pub const HOLDER_RENEWAL_INTERVAL: Duration = Duration::from_secs(10);
/// Hazelcast's 120 s, from a renewal that may be one interval old when the client leaves.
const SILENCE_MAX: Duration = Duration::from_secs(130);
/// Only to be rid of it in the end.
const ENTRY_LIFETIME: Duration = Duration::from_hours(30 * 24);

/// For each client that had a lock at the last look: the revision of its entry, and since when.
#[derive(Default)]
pub struct Silences(BTreeMap<[u8; 16], (Option<Revision>, Instant)>);

impl Caller {
    pub async fn enrol_holder(&mut self, Uuid(client): Uuid) -> Result<(), Fault> {
        let put = Action::Put {
            value: [][..].into(),
            when: Condition::Always,
            lifetime: Lifetime::Until(self.member.now().after(ENTRY_LIFETIME)),
            fetch: false,
        };
        let enrolled = self.act_on(self.catalog.holders.key(&client), put).await;
        enrolled.map(drop).map_err(Fault::repeatable)
    }

    /// This writes nothing for a client that has never taken a lock.
    pub async fn renew_holders(&mut self, clients: &BTreeSet<Uuid>) -> Result<(), Fault> {
        let renewal = Action::Expire {
            at: Some(self.member.now().after(ENTRY_LIFETIME)),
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
    pub async fn free_abandoned_locks(&mut self, before: Silences) -> Result<Silences, Fault> {
        let held = self.member.held_locks();
        if !held.is_empty() {
            // Silence means nothing while no renewal could be written, as on a full disk.
            self.enrol_holder(Uuid::default()).await?;
        }
        let (mut walk, mut silences) = (Walk::of_entries(held), Silences::default());
        while let Some((locks, page)) = walk.next(self).await? {
            let partition = locks.partition().expect("a walk is through parts");
            let owned = std::iter::zip(&page.keys, &page.values);
            let owned = owned
                .filter_map(|(key, bytes)| Some((Lock::decode(bytes)?.owner.client, key, bytes)));
            // After the page was read, so that the holder of a new lock is seen to be back.
            let clients = BTreeSet::from_iter(owned.clone().map(|(client, ..)| client));
            self.note_silences(&clients, &before, &mut silences).await?;
            let abandoned =
                owned.filter(|(client, ..)| silences.0[client].1.elapsed() >= SILENCE_MAX);
            let removals = abandoned.map(|(_, key, bytes)| {
                let (when, fetch) = (Condition::Value { bytes, equal: true }, false);
                Op::Key(locks.key_in(partition, key), Action::Delete { when, fetch })
            });
            self.run(&Vec::from_iter(removals)).await?;
        }
        Ok(silences)
    }

    async fn note_silences(
        &mut self,
        clients: &BTreeSet<[u8; 16]>,
        before: &Silences,
        silences: &mut Silences,
    ) -> Result<(), Fault> {
        let keys = clients
            .iter()
            .map(|client| self.catalog.holders.key(client));
        let peeks = Vec::from_iter(keys.map(|key| Op::Key(key, Action::Peek)));
        for (client, outcome) in std::iter::zip(clients, self.run(&peeks).await?) {
            let revision = outcome.report()?.found.map(|found| found.revision);
            let unbroken = before.0.get(client).filter(|(last, _)| *last == revision);
            silences.0.insert(
                *client,
                unbroken.copied().unwrap_or((revision, Instant::now())),
            );
        }
        Ok(())
    }
}
