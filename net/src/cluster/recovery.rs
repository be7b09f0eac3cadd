//! Making a new cluster of the survivors, after a majority of the voters is lost for ever.
//!
//! [`recover`] gives each survivor's directory the new cluster's id, which shuts the lost out. At
//! their next start the survivors wait for each other, and all take the newest of their tables.

use std::collections::BTreeSet;
use std::sync::Arc;

use larder_engine::disk::Disk;
use tokio::time::sleep;
use xxhash_rust::xxh3::xxh3_128;

use super::addresses::ask_around;
use super::file::{self, ClusterFile};
use super::founding::ROUND_INTERVAL;
use super::message::Standing;
use super::seat::tidy;
use super::shared::Shared;
use super::state::Applied;
use super::{Charter, ClusterError, MEMBERS_MAX, MemberId, Role, Roster, Table, admission};
use crate::encode;

/// By this directory's table. Another survivor's may be newer, and so may a lost member's have been.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Recovery {
    /// The addresses of the members that are given up.
    pub lost: Vec<String>,
    /// Partitions that start empty.
    pub without_copy: Vec<u16>,
    /// Partitions that start from a copy that may lack acknowledged writes.
    pub without_copy_in_sync: Vec<u16>,
}

/// To be run on every survivor while it is stopped, with the same `survivors`: their addresses as
/// the table has them.
pub fn recover(
    disk: &Arc<dyn Disk>,
    survivors: &[String],
    dry_run: bool,
) -> Result<Recovery, ClusterError> {
    let refuse = |problem: &str| ClusterError::Recovery(problem.into());
    let mut state = file::peek(disk)?.unwrap_or_default();
    state.check_standing(disk.path())?;
    let Some(charter) = &mut state.charter else {
        return Err(refuse("this directory belongs to no cluster"));
    };
    // Any of these may have been committed, and a command may commit at any time.
    for entry in state.log.drain(..) {
        state.applied.apply(&entry);
    }
    let table = &state.applied.table;
    let survivors = survivors.iter().map(|address| member_at(table, address));
    let survivors = survivors.collect::<Result<BTreeSet<_>, _>>()?;
    if !(table.member_with(state.uid)).is_some_and(|me| survivors.contains(&me)) {
        return Err(refuse("this member must be one of the survivors"));
    }
    if (survivors.iter()).all(|it| table.members[it].role != Role::Data) {
        return Err(refuse("a data member must be one of the survivors"));
    }
    let recovery = report(table, &survivors);
    if !dry_run {
        // A second run may correct the list of the first.
        let old_id = state.recovering.map_or(charter.id, |(old_id, _)| old_id);
        charter.id = xxh3_128(&encode(&(old_id, &survivors)));
        let reached = crate::cp::log_end(disk);
        state.objects_reached = reached.map_err(|error| ClusterError::Store(error.into()))?;
        state.recovering = Some((old_id, survivors));
        ClusterFile::create(disk.clone(), &state)?;
    }
    Ok(recovery)
}

pub(super) async fn gather(
    shared: &Arc<Shared>,
    charter: Charter,
    survivors: BTreeSet<MemberId>,
) -> Result<(), ClusterError> {
    let state = shared.ledger.state().clone();
    let mut seats = state.applied.table.members.clone();
    seats.retain(|id, seat| survivors.contains(id) && seat.uid != state.uid);
    let addresses: Vec<_> = seats.values().map(|seat| seat.address.clone()).collect();
    let own_seat = |table: &Table| {
        let seat = table.members.values().find(|seat| seat.uid == state.uid);
        let path = shared.path.clone();
        seat.cloned().ok_or(ClusterError::Forgotten { path })
    };
    let mut newest = state.applied.clone();
    let mut furthest = (state.objects_reached, state.uid);
    while !seats.is_empty() {
        for answer in ask_around(shared, &addresses).await {
            match answer.standing {
                Ok(Standing::Recovering {
                    cluster,
                    uid,
                    applied,
                    objects_reached,
                }) if cluster == charter.id && applied.is_sound(&charter) => {
                    seats.retain(|_, seat| seat.uid != uid);
                    furthest = furthest.max((objects_reached, uid));
                    newest = std::cmp::max_by_key(newest, applied, |it| it.through);
                }
                Ok(Standing::Bound { cluster, .. }) if cluster == charter.id => {
                    let seat = own_seat(&newest.table)?;
                    if let Ok((_, applied)) = admission::apply(shared, &answer.address, seat).await
                    {
                        return shared.bind(charter, applied, "recovered a cluster").await;
                    }
                }
                _ => {}
            }
        }
        let missing = Vec::from_iter(seats.values().map(|seat| &*seat.address)).join(", ");
        shared.wait_for(Some(format!(
            "every survivor, recovered with the same list: {missing}"
        )));
        sleep(ROUND_INTERVAL).await;
    }
    own_seat(&newest.table)?;
    let mut table = keep_only(&newest.table, &survivors);
    let heir = (table.member_with(furthest.1)).or(table.members.keys().next().copied());
    table.objects.recover(heir, furthest.0.map(|(era, _)| era));
    let applied = Applied {
        roster_entry: newest.through,
        table: table.into(),
        ..newest
    };
    shared.bind(charter, applied, "recovered a cluster").await
}

fn member_at(table: &Table, address: &str) -> Result<MemberId, ClusterError> {
    let (address, seats) = (tidy(address), table.members.iter());
    // An older seat at one address is a wiped member's.
    let found = seats.clone().rfind(|(_, seat)| seat.address == address);
    found.map(|(&id, _)| id).ok_or_else(|| {
        let known = Vec::from_iter(seats.map(|(_, seat)| &*seat.address)).join(", ");
        ClusterError::Recovery(format!("{address} is none of the members, {known}"))
    })
}

fn report(table: &Table, survivors: &BTreeSet<MemberId>) -> Recovery {
    let survives = |member: MemberId| survivors.contains(&member);
    let lost = table.members.iter().filter(|&(&id, _)| !survives(id));
    Recovery {
        lost: lost.map(|(_, seat)| seat.address.clone()).collect(),
        without_copy: table.partitions_where(|it| !it.holders().any(survives)),
        without_copy_in_sync: table.partitions_where(|it| {
            it.holders().any(survives) && !it.in_sync.iter().copied().any(survives)
        }),
    }
}

fn keep_only(old: &Table, survivors: &BTreeSet<MemberId>) -> Table {
    let mut table = old.clone();
    table.version += 1;
    // The lost may have admitted members that no survivor heard of.
    table.next_member.0 = table.next_member.0.saturating_add(MEMBERS_MAX as u16);
    table.members.retain(|id, _| survivors.contains(id));
    table.roster = Roster::new(table.members.keys().copied().collect());
    let heir = (table.members.iter()).min_by_key(|(_, seat)| seat.role != Role::Data);
    let heir = heir.map(|(&id, _)| id);
    for partition in &mut table.partitions {
        partition.copies.retain(|it| survivors.contains(it));
        partition.in_sync.retain(|it| survivors.contains(it));
        if partition.copies.is_empty() {
            let kept = partition.in_sync.iter().copied().chain(heir);
            partition.copies = kept.take(1).collect();
        }
        if partition.in_sync.is_empty() {
            partition.in_sync = partition.copies.clone();
        }
        // The table may be out of date, so the copy with the latest write is to lead.
        partition.doubtful = partition.in_sync.clone();
        (partition.primary, partition.floor) = (None, 1);
        partition.version += 1;
    }
    table
}
