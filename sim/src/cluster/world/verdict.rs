//! What is demanded of a cluster once its faults are over.

use larder_net::CopyReport;
use larder_net::cluster::MemberId;
use tokio::time::{sleep, timeout};

use super::roll::machine_at;
use super::{DEADLINE, World};
use crate::cluster::client::{Listing, Protocol};
use crate::cluster::request::{Key, Request, Space};
use crate::cluster::time::{millis, now};
use crate::cluster::violation::{Invariant, Violation};
use crate::cluster::workload::PADDING_BYTES_MAX;

/// Control, stream and calls, each way. The shared objects add one.
const LINKS_PER_PEER: usize = 6;
const PROBED_PARTITIONS_MAX: u16 = 16;

impl World {
    /// Ends every fault that can be ended, and starts every member. Clocks stay wrong.
    pub fn heal(&self) {
        self.mend_all();
        for member in self.machines() {
            self.resume(member);
            self.heal_disk(member);
            self.start(member);
        }
    }

    /// Waits until every member serves, every copy is in sync, and primaries are even.
    pub async fn settle(&self) {
        self.until_ok(|| {
            self.check_settled()
                .map_err(|it| Invariant::Live.broken(it))
        })
        .await;
        self.say("the cluster is settled");
    }

    /// Each of these members must soon serve a write and a read in every partition.
    pub async fn require_service(&self, members: &[usize]) {
        self.until("the members are ready", || {
            members.iter().all(|&it| self.member(it).is_some())
        })
        .await;
        let deadline = now() + DEADLINE;
        for &member in members {
            while self.setup().uses_objects
                && let Err(failure) = self.visitor().draw_through(member).await
            {
                if now() > deadline {
                    let detail = format!("member {member} of {members:?} still says: {failure}");
                    self.fail(Invariant::Live.broken(detail)).await;
                }
                sleep(millis(200)).await;
            }
            let mut client = self.client(member);
            loop {
                let probe = format!("probe{}.", now().as_micros());
                let keys = self.probed_partitions().map(|it| self.key_in(it, &probe));
                let asks = keys.map(|key| (key, Request::PutIfAbsent("here".into())));
                let answers = client
                    .pipeline(Protocol::Redis, &asks.collect::<Vec<_>>())
                    .await;
                let refusal = answers.into_iter().find(|answer| !answer.is_served());
                let Some(answer) = refusal.or(client.size(Space::Spread).await.err()) else {
                    break;
                };
                if now() > deadline {
                    let detail = format!("member {member} of {members:?} still says {answer:?}");
                    self.fail(Invariant::Live.broken(detail)).await;
                }
                sleep(millis(200)).await;
            }
        }
    }

    /// Demands a settled cluster whose copies agree and which keeps its bounds, and reads every
    /// key that was ever named, so that the history shows what was lost. No client may be writing.
    pub async fn verify(&self) {
        self.settle().await;
        self.read_everything().await;
        self.until_ok(|| self.check_copies()).await;
        self.check_sizes().await;
        self.check_topic().await;
        let bounds = || {
            self.members().try_for_each(|member| {
                let broken =
                    |problem| Invariant::Bounded.broken(format!("member {member} {problem}"));
                self.check_bounds(member).map_err(broken)
            })
        };
        self.until_ok(bounds).await;
    }

    fn probed_partitions(&self) -> impl Iterator<Item = u16> {
        let partitions = if self.members().len() > 1 {
            self.setup().partitions
        } else {
            1
        };
        (0..partitions).step_by(partitions.div_ceil(PROBED_PARTITIONS_MAX).into())
    }

    fn check_settled(&self) -> Result<(), String> {
        for number in self.members() {
            let Some(member) = self.member(number).filter(|it| it.is_serving()) else {
                let waiting = self.cluster(number).and_then(|it| it.status().waiting);
                let reason = waiting.or(self.failure(number)).unwrap_or_default();
                return Err(format!("member {number} does not serve: {reason}"));
            };
            let Some(cluster) = self.cluster(number).filter(|_| self.table().is_some()) else {
                continue;
            };
            let table = cluster.table();
            if self
                .table()
                .is_some_and(|newest| newest.version > table.version)
            {
                return Err(format!(
                    "member {number} is left at table {}",
                    table.version
                ));
            }
            self.check_shape(&table)?;
            let is_primary = |partition: u16| {
                table.partitions[usize::from(partition)].primary == Some(cluster.me())
            };
            let copies = member.copies();
            if let Some(copy) = copies
                .iter()
                .find(|it| is_primary(it.partition) && !it.serving)
            {
                return Err(format!(
                    "member {number} does not serve partition {}",
                    copy.partition
                ));
            }
        }
        Ok(())
    }

    fn check_copies(&self) -> Result<(), Violation> {
        let Some(table) = self.table() else {
            return Ok(());
        };
        let reports = self
            .machines()
            .map(|it| self.member(it).map(|it| it.copies()));
        let reports: Vec<_> = reports.map(Option::unwrap_or_default).collect();
        for (number, partition) in table.partitions.iter().enumerate() {
            let state_of = |holder: &MemberId| {
                let mut held = reports[machine_at(&table, *holder)].iter();
                let copy = held.find(|copy| usize::from(copy.partition) == number)?;
                Some((copy.entries, copy.digest))
            };
            let is_kept = |it: &&Vec<_>| {
                it.iter()
                    .any(|it: &CopyReport| usize::from(it.partition) == number)
            };
            if reports.iter().filter(is_kept).count() > partition.copies.len() {
                let detail = format!("a copy of partition {number} is left behind");
                return Err(Invariant::ReplicasAgree.broken(detail));
            }
            let states: Vec<_> = partition.copies.iter().map(state_of).collect();
            // A comparison that cannot be made is no pass.
            if states
                .iter()
                .any(|state| state.is_none() || *state != states[0])
            {
                return Err(Invariant::ReplicasAgree.broken(format!(
                    "the entries and digests of partition {number} on {:?} are {states:?}",
                    partition.copies
                )));
            }
        }
        Ok(())
    }

    async fn read_everything(&self) {
        let mut unread: Vec<Key> = self.history().keys().cloned().collect();
        let (deadline, mut random) = (now() + DEADLINE, self.random());
        loop {
            let mut client = self.client(random.pick(self.members().as_slice()));
            let answers = client.read_all(&unread).await;
            let asked = unread.into_iter().zip(answers);
            let refused: Vec<_> = asked.filter(|(_, answer)| !answer.is_served()).collect();
            let Some((key, answer)) = refused.first() else {
                return;
            };
            if now() > deadline {
                let invariant = match self.members().any(|it| self.machine(it).is_harmed) {
                    true => Invariant::DamageNeverServed,
                    false => Invariant::Live,
                };
                self.fail(invariant.broken(format!("{key} still gives {answer:?}")))
                    .await;
            }
            unread = refused.into_iter().map(|(key, _)| key).collect();
            sleep(millis(200)).await;
        }
    }

    /// Counts and lists agree, once nothing expires between the two.
    async fn check_sizes(&self) {
        let (deadline, mut random) = (now() + DEADLINE, self.random());
        let mut client = self.client(random.pick(self.members().as_slice()));
        for space in [Space::Spread, Space::Cache] {
            let limit = self
                .setup()
                .cache
                .max_entries
                .filter(|_| space == Space::Cache);
            // Each member keeps a share of the limit, which is at least one entry.
            let size_max = limit.map_or(usize::MAX, |it| it as usize + self.members().len());
            loop {
                let listed = client
                    .list(Listing::Keys, space, &[])
                    .await
                    .map(|it| it.len());
                let violation = match (client.size(space).await, listed) {
                    (Ok(size), _) if size > size_max => {
                        Invariant::Bounded.broken(format!("the cache has {size} keys"))
                    }
                    (Ok(size), Ok(listed)) if size == listed => break,
                    (size, listed) => Invariant::Linearizable.broken(format!(
                        "{space:?} counts {size:?} keys and lists {listed:?}"
                    )),
                };
                if now() > deadline {
                    self.fail(violation).await;
                }
                sleep(millis(100)).await;
            }
        }
    }

    /// A message is delivered at most once, so any one may be lost. But not all of them.
    async fn check_topic(&self) {
        let mut publisher = self.client(self.random().pick(self.members().as_slice()));
        let publishing = tokio::spawn(async move {
            loop {
                sleep(millis(20)).await;
                publisher
                    .publish(&format!("last{}", now().as_micros()))
                    .await;
            }
        });
        for member in self.members() {
            let hears = async { self.client(member).subscribe().await.ok()?.next().await };
            if !matches!(timeout(DEADLINE, hears).await, Ok(Some(_))) {
                self.fail(Invariant::Live.broken(format!("no message reaches member {member}")))
                    .await;
            }
        }
        publishing.abort();
    }

    fn check_bounds(&self, member: usize) -> Result<(), String> {
        let links = self.network().open_to_peers(member);
        let has_objects = self.table().is_some_and(|it| it.objects.is_founded());
        if links > (LINKS_PER_PEER + 2 * usize::from(has_objects)) * (self.members().len() - 1) {
            return Err(format!("keeps {links} connections to its peers"));
        }
        if let Some(queued @ 1..) = self.member(member).map(|it| it.queued_bytes()) {
            return Err(format!("keeps {queued} bytes queued, though all is quiet"));
        }
        self.machine(member)
            .check_disk_use(self.setup().geometry, PADDING_BYTES_MAX)
    }
}
