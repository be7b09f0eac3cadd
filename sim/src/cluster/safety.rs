//! The checks that are made at every step, on the tables that members apply and the events that
//! they log.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use larder_net::cluster::{MemberId, Table};

use super::journal::Event;
use super::violation::{Invariant, Violation};
use super::world::machine_at;

pub type Verdict = Result<(), Violation>;

#[derive(Default)]
pub struct Safety {
    cluster_id: Option<String>,
    /// By member.
    voters: Vec<Voter>,
    /// By term.
    leaders: BTreeMap<u64, usize>,
    /// The term of each applied entry, and a hash of the table after it, by index.
    entries: BTreeMap<u64, (u64, u64)>,
    /// Of the shared objects' group: a hash of the entry and the machine after it, by index.
    rounds: BTreeMap<u64, u64>,
    /// And its leaders, by term.
    object_leaders: BTreeMap<u64, usize>,
    /// By version.
    tables: BTreeMap<u64, Arc<Table>>,
    /// Members that have just erased their stores.
    emptied: BTreeSet<usize>,
    /// By partition and epoch.
    writers: BTreeMap<(u64, u64), usize>,
    /// The latest epoch that began with a handover, by partition.
    handovers: BTreeMap<u64, u64>,
}

#[derive(Clone, Default)]
struct Voter {
    vote: Option<Vote>,
    saved_through: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Vote {
    term: u64,
    /// The candidate is known to have won.
    is_committed: bool,
    candidate: u64,
}

impl Safety {
    pub fn introduce_member(&mut self) {
        self.voters.push(Voter::default());
    }

    pub fn latest_leader(&self) -> Option<usize> {
        self.leaders.values().next_back().copied()
    }

    /// It may have saved entries without living to say so.
    pub fn see_crash(&mut self, member: usize) {
        self.voters[member].saved_through = u64::MAX;
    }

    /// It comes back as a new member, which has promised nothing.
    pub fn see_wipe(&mut self, member: usize) {
        self.voters[member].vote = None;
        self.emptied.remove(&member);
    }

    pub fn see_table(&mut self, member: usize, table: &Arc<Table>) -> Verdict {
        for (number, partition) in (0..).zip(&table.partitions) {
            let is_in_sync = |primary| partition.in_sync.contains(&primary);
            require(
                partition.primary.is_none_or(is_in_sync),
                Invariant::Durable,
                || format!("the primary of partition {number} may lack writes: {partition:?}"),
            )?;
            if partition.handed_over {
                let epoch = self.handovers.entry(number).or_default();
                *epoch = partition.epoch.0.max(*epoch);
            }
        }
        let first = self
            .tables
            .entry(table.version)
            .or_insert_with(|| table.clone());
        require(first == table, Invariant::Raft, || {
            format!(
                "member {member} has a table {} unlike another's",
                table.version
            )
        })
    }

    /// It is about to serve, and has had no time to catch up.
    pub fn see_ready(&mut self, member: usize, id: MemberId, table: &Table) -> Verdict {
        let mut in_sync = table.partitions.iter().flat_map(|it| &it.in_sync);
        let is_trusted = self.emptied.remove(&member) && in_sync.any(|&it| it == id);
        require(!is_trusted, Invariant::Durable, || {
            format!("member {member} is in sync with an empty store")
        })
    }

    pub fn see_event(&mut self, event: &Event) -> Verdict {
        let member = event.member;
        let number = |name| {
            event
                .number(name)
                .unwrap_or_else(|| panic!("{event:?} lacks {name}"))
        };
        match event.message.as_str() {
            "saved a vote" | "recalled a vote" => {
                let vote = Vote {
                    term: number("term"),
                    is_committed: event.field("committed") == Some("true"),
                    candidate: number("candidate"),
                };
                return self.see_vote(member, vote);
            }
            "founded a cluster" => return self.see_founding(member, event.field("cluster")),
            "became Raft leader" => return see_leader(&mut self.leaders, member, number("term")),
            "applied an entry" => {
                let entry = (number("term"), number("hash"));
                return self.see_entry(member, number("index"), entry, number("quorum"));
            }
            "applied calls" => return self.see_round(member, number("index"), number("hash")),
            "now leads the locks and counters" => {
                let (leaders, term) = (&mut self.object_leaders, number("term"));
                return see_leader(leaders, member, term);
            }
            "wrote" => return self.see_write(member, number("partition"), number("epoch")),
            "gave up a copy that has moved" => {
                return self.see_drop(member, number("partition"), number("table"));
            }
            "saved entries" => self.voters[member].saved_through = number("through"),
            "installed a snapshot" => {
                let saved = &mut self.voters[member].saved_through;
                *saved = number("index").max(*saved);
            }
            message if message.starts_with("starting with an empty store") => {
                self.emptied.insert(member);
            }
            _ => {}
        }
        Ok(())
    }

    /// Its own table may be old, so any newer one is the judge.
    fn see_drop(&self, member: usize, partition: u64, version: u64) -> Verdict {
        let Some((_, table)) = self.tables.range(version..).next_back() else {
            return Ok(());
        };
        let mut ids = table.members.keys();
        let id = ids.rfind(|&&id| machine_at(table, id) == member);
        let in_sync = &table.partitions[partition as usize].in_sync;
        require(
            id.is_none_or(|id| !in_sync.contains(id)),
            Invariant::Durable,
            || format!("member {member} dropped its copy of partition {partition}, which counts"),
        )
    }

    fn see_founding(&mut self, member: usize, id: Option<&str>) -> Verdict {
        let id = id.expect("a cluster has an id");
        let first = self.cluster_id.get_or_insert_with(|| id.into());
        require(first == id, Invariant::Raft, || {
            format!("member {member} founded a second cluster")
        })
    }

    fn see_vote(&mut self, member: usize, vote: Vote) -> Verdict {
        let earlier = self.voters[member].vote.replace(vote);
        let rank = |vote: Vote| (vote.term, vote.is_committed);
        let follows = earlier.is_none_or(|it| it == vote || rank(it) < rank(vote));
        require(follows, Invariant::Raft, || {
            format!("member {member} cast {vote:?} after {earlier:?}")
        })
    }

    fn see_round(&mut self, member: usize, index: u64, hash: u64) -> Verdict {
        let first = *self.rounds.entry(index).or_insert(hash);
        require(first == hash, Invariant::Raft, || {
            format!("after entry {index}, member {member} has objects unlike another's")
        })
    }

    fn see_entry(&mut self, member: usize, index: u64, entry: (u64, u64), quorum: u64) -> Verdict {
        if let Some(first) = self.entries.insert(index, entry) {
            return require(first == entry, Invariant::Raft, || {
                format!("member {member} applied {entry:?} at {index}, and another {first:?}")
            });
        }
        let holders = self.voters.iter().filter(|it| it.saved_through >= index);
        require(holders.count() as u64 >= quorum, Invariant::Raft, || {
            format!("member {member} applied entry {index} before a majority had saved it")
        })
    }

    /// A deposed primary may write until it learns better, though never be acknowledged. One that
    /// hands over has no such excuse, since its heir waits for no lease.
    fn see_write(&mut self, member: usize, partition: u64, epoch: u64) -> Verdict {
        let first = *self.writers.entry((partition, epoch)).or_insert(member);
        require(first == member, Invariant::OneOwner, || {
            format!(
                "members {first} and {member} both wrote to partition {partition} in epoch {epoch}"
            )
        })?;
        require(
            self.handovers.get(&partition) != Some(&(epoch + 1)),
            Invariant::OneOwner,
            || format!("member {member} wrote to partition {partition} after handing it over"),
        )
    }
}

fn see_leader(leaders: &mut BTreeMap<u64, usize>, member: usize, term: u64) -> Verdict {
    let first = *leaders.entry(term).or_insert(member);
    require(first == member, Invariant::Raft, || {
        format!("members {first} and {member} both lead term {term}")
    })
}

pub fn require(holds: bool, invariant: Invariant, detail: impl FnOnce() -> String) -> Verdict {
    if holds {
        Ok(())
    } else {
        Err(invariant.broken(detail()))
    }
}
