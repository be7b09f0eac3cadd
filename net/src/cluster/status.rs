//! What a member tells its operator about the cluster.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::shared::Shared;
use super::{MemberId, Partition, Role, Seat, Table};

/// Shorter waits are part of every start and election.
const LOG_AFTER: Duration = Duration::from_secs(2);
const LOG_INTERVAL: Duration = Duration::from_secs(30);

/// One member's view. Until the cluster is founded it has only addresses, and `waiting`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    /// The cluster's id, in hexadecimal.
    pub cluster: Option<String>,
    pub name: String,
    pub me: Option<MemberId>,
    pub members: Vec<MemberStatus>,
    /// The Raft leader, if it is heard.
    pub leader: Option<MemberId>,
    pub term: u64,
    pub partitions: u16,
    /// Partitions with fewer copies in sync and heard than they should have.
    pub short_of_copies: Vec<u16>,
    /// Partitions with a copy on its way from one member to another.
    pub moving: Vec<u16>,
    /// Partitions with no primary, or one that is not heard.
    pub without_primary: Vec<u16>,
    /// What the member is waiting for, and why. It reads on from "waiting for".
    pub waiting: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemberStatus {
    pub id: MemberId,
    pub address: String,
    pub role: Role,
    /// Not until a change of voters is complete.
    pub votes: bool,
    pub host: String,
    pub zone: Option<String>,
    pub heard: bool,
    pub incarnation: u64,
    /// How many partitions it leads, holds a copy of, and holds in sync.
    pub primaries: usize,
    pub copies: usize,
    pub in_sync: usize,
}

#[derive(Default)]
pub(super) struct Waiting {
    reason: Option<String>,
    log_at: Duration,
}

impl Shared {
    pub fn wait_for(&self, reason: Option<String>) {
        let (mut waiting, now) = (self.waiting.lock(), self.options.clock.steady());
        match (&waiting.reason, &reason) {
            (None, _) => waiting.log_at = now + LOG_AFTER,
            (Some(_), Some(reason)) if now >= waiting.log_at => {
                tracing::warn!(r#for = reason, "waiting");
                waiting.log_at = now + LOG_INTERVAL;
            }
            (Some(old), Some(new)) if old != new => {
                waiting.log_at = waiting.log_at.min(now + LOG_AFTER);
            }
            (Some(_), _) => {}
        }
        waiting.reason = reason;
    }

    pub fn wait_for_leader(&self) {
        let contacts = self.contacts();
        let missing = self.troubles(|peer| !contacts.hears(peer));
        self.wait_for(Some(if !contacts.hears_majority() {
            format!("a majority of the voters: {missing}")
        } else if missing.is_empty() {
            "a Raft leader, which takes a majority that have opened their data".into()
        } else {
            format!("a Raft leader, without {missing}")
        }));
    }

    pub fn waiting_for(&self) -> Option<String> {
        self.waiting.lock().reason.clone()
    }

    pub fn status(&self) -> Status {
        let (waiting, name) = (self.waiting_for(), self.options.name.clone());
        let Some(founded) = self.founded.get() else {
            let member = |(number, address): (_, &String)| MemberStatus {
                id: MemberId(number),
                address: address.clone(),
                ..MemberStatus::default()
            };
            return Status {
                name,
                members: (0..).zip(&self.options.members).map(member).collect(),
                partitions: self.options.partitions,
                waiting: waiting
                    .or_else(|| (!self.began_alone).then(|| "other members to answer".into())),
                ..Status::default()
            };
        };
        let (table, contacts) = (self.table(), self.contacts());
        let those = |is_chosen: &dyn Fn(&Partition) -> bool| table.partitions_where(is_chosen);
        let member = |(&id, seat): (_, &Seat)| MemberStatus {
            id,
            address: seat.address.clone(),
            role: seat.role,
            votes: (table.roster.sets().next()).is_some_and(|it| it.contains(&id))
                && table.objects.has_voter(id),
            host: seat.site.host.clone(),
            zone: seat.site.zone.clone(),
            heard: contacts.hears(id),
            incarnation: seat.incarnation.0,
            primaries: those(&|it| it.primary == Some(id)).len(),
            copies: those(&|it| it.copies.contains(&id)).len(),
            in_sync: those(&|it| it.in_sync.contains(&id)).len(),
        };
        let is_starting = self.entered.get().is_none();
        let term = self.ledger.state().vote.map_or(0, |vote| vote.term);
        Status {
            cluster: Some(format!("{:032x}", founded.charter.id)),
            me: Some(founded.me),
            name,
            members: table.members.iter().map(member).collect(),
            leader: self.leader().filter(|&leader| contacts.hears(leader)),
            term,
            partitions: founded.charter.partitions,
            short_of_copies: those(&|it| {
                it.in_sync
                    .iter()
                    .filter(|&&copy| contacts.hears(copy))
                    .count()
                    < it.copies.len()
            }),
            moving: those(&|it| it.holders().count() > it.copies.len()),
            without_primary: those(&|it| !it.primary.is_some_and(|it| contacts.hears(it))),
            waiting: waiting.or_else(|| is_starting.then(|| "this member to open its data".into())),
        }
    }
}

/// Every member logs what it learns of the others.
pub(super) fn log_changes(old: &Table, new: &Table) {
    for (member, was) in &old.members {
        let Some(seat) = new.members.get(member) else {
            tracing::info!(%member, address = was.address, "forgot a member");
            continue;
        };
        let address = &seat.address;
        if *address != was.address {
            tracing::info!(%member, address, was = was.address, "a member's address changed");
        }
        if seat.role != was.role {
            tracing::info!(%member, address, role = %seat.role, "a member's role changed");
        }
    }
    for (member, seat) in new.members.range(old.next_member..) {
        tracing::info!(%member, address = seat.address, role = %seat.role, "admitted a member");
    }
    let settled_voters = |it: &Table| it.roster.sets().next().cloned().unwrap_or_default();
    if settled_voters(old) != settled_voters(new) {
        let voters = settled_voters(new)
            .into_iter()
            .filter_map(|it| new.address(it));
        let voters = Vec::from_iter(voters).join(",");
        tracing::info!(voters, "the voters changed");
    }
}
