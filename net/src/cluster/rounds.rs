//! What a founded member does again and again.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::entering::check_standing;
use super::placement::place;
use super::planner::plan;
use super::proposal::{BRIEFLY, PATIENTLY, propose};
use super::shaping::{Holders, Survey};
use super::shared::Shared;
use super::{ClusterError, Command, Edit, MemberId, Table};
use crate::member::off_thread;

const WATCH_INTERVAL: Duration = Duration::from_millis(100);
const PLAN_INTERVAL: Duration = Duration::from_millis(50);
const SHAPE_INTERVAL: Duration = Duration::from_millis(100);

/// Reports peers that come and go, and stops a member that must not go on.
pub async fn keep_watch(shared: Arc<Shared>) {
    let me = shared.founded().me;
    let mut last = shared.contacts();
    loop {
        sleep(WATCH_INTERVAL).await;
        let (table, contacts) = (shared.table(), shared.contacts());
        for (&peer, seat) in table.members.iter().filter(|&(&id, _)| id != me) {
            let address = &seat.address;
            match (last.hears(peer), contacts.hears(peer)) {
                (false, true) => tracing::info!(%peer, address, "a member is heard"),
                (true, false) => tracing::warn!(%peer, address, "a member is silent"),
                (false, false) | (true, true) => {}
            }
        }
        if shared.entered.get().is_some() {
            match shared.leader() {
                Some(leader) if contacts.hears(leader) && contacts.hears_majority() => {
                    shared.wait_for(None);
                }
                _ => shared.wait_for_leader(),
            }
        }
        if let Err(error) = check(&shared).await {
            return shared.fail(error);
        }
        last = contacts;
    }
}

async fn check(shared: &Shared) -> Result<(), ClusterError> {
    check_standing(shared).await?;
    shared.raft.get().map_or(Ok(()), |raft| raft.tend())
}

/// Runs the planner whenever this member is the Raft leader.
pub async fn keep_planning(shared: Arc<Shared>) {
    loop {
        until_leading(&shared).await;
        let table = shared.table();
        let edits = plan(&table, &shared.contacts());
        let partitions = edits.len();
        if partitions == 0 {
            _ = timeout(PLAN_INTERVAL, shared.table_after(table.version)).await;
        } else if propose(&shared, Command::Edit(edits), BRIEFLY).await {
            tracing::info!(partitions, "appointed primaries");
        }
    }
}

/// Keeps the voters and the copies in step with the members, whenever this one is the Raft leader.
/// It has a task of its own, so that no failover waits for it.
pub async fn keep_shaping(shared: Arc<Shared>) {
    let (mut replaced, mut settled) = (BTreeSet::new(), None);
    loop {
        until_leading(&shared).await;
        let (table, contacts) = (shared.table(), shared.contacts());
        let survey = Survey {
            table: &table,
            contacts: &contacts,
            replace_after: shared.options.replace_after,
        };
        if contacts.hears_majority() && shared.entered.get().is_some() {
            shape_roster(&shared, &survey).await;
            // Votes come before copies, so that a cluster which looks whole can lose any member.
            if shared.table().roster != table.roster {
                continue;
            }
            write_off_copies(&shared, &survey).await;
            replaced.retain(|&it| !contacts.hears(it) && table.members.contains_key(&it));
            replaced.append(&mut survey.overdue());
            let wanted = (survey.holders(&replaced), table.placement());
            if settled.as_ref() != Some(&wanted)
                && place_copies(&shared, &table, &wanted.0, &replaced).await
            {
                settled = Some(wanted);
            }
            if let Some(member) = survey.forgettable() {
                propose(&shared, Command::Forget(member), BRIEFLY).await;
            }
        }
        _ = timeout(SHAPE_INTERVAL, shared.on_resigning.notified()).await;
    }
}

async fn shape_roster(shared: &Shared, survey: &Survey<'_>) {
    let (me, table) = (shared.founded().me, survey.table);
    let Some(raft) = shared.raft.get() else {
        return;
    };
    let resigns = shared.resigns.load(Relaxed);
    let members = table.members.keys().copied();
    let next = (table.roster).step_towards(survey.voters(me, resigns), members);
    if next != table.roster {
        _ = timeout(PATIENTLY, raft.change_roster(shared, &table.roster, next)).await;
    } else if (resigns || !table.roster.has_voter(me))
        && let Some(heir) = survey.heir(me)
    {
        tracing::info!(%heir, "passing on the Raft leadership");
        raft.pass_leadership(shared, heir).await;
    }
}

async fn write_off_copies(shared: &Arc<Shared>, survey: &Survey<'_>) {
    let edits = survey.write_offs();
    let partitions = edits.len();
    if partitions > 0 && propose(shared, Command::Edit(edits), BRIEFLY).await {
        tracing::warn!(
            partitions,
            "gave up waiting for a removed member; writes that only it had are lost"
        );
    }
}

/// Whether every copy was already where it belongs.
async fn place_copies(
    shared: &Arc<Shared>,
    table: &Table,
    holders: &Holders,
    replaced: &BTreeSet<MemberId>,
) -> bool {
    let (current, sites, copies) = (table.placement(), holders.clone(), table.copies_max());
    let placing = move || {
        let sites = sites.iter().map(|(&member, site)| (member, site)).collect();
        place(&current, &sites, copies)
    };
    let placement = off_thread(placing).await;
    let is_settled = placement == table.placement();
    let edits: Vec<_> = ((0..=u16::MAX).zip(&table.partitions).zip(placement))
        .filter(|((_, it), copies)| it.copies != *copies && table.may_place(it, copies))
        .map(|((number, it), copies)| (number, it.version, Edit::Place(copies)))
        .collect();
    let partitions = edits.len();
    if partitions > 0 && propose(shared, Command::Edit(edits), PATIENTLY).await {
        tracing::info!(partitions, members = holders.len(), "placed copies");
        let had_copies = |it| table.partitions.iter().any(|row| row.copies.contains(it));
        for member in replaced {
            if had_copies(member) && !holders.contains_key(member) {
                let address = table.address(*member);
                tracing::warn!(%member, address, "replaced a silent member");
            }
        }
    }
    is_settled
}

async fn until_leading(shared: &Shared) {
    let mut leadership = shared.leadership.subscribe();
    while shared.leader() != Some(shared.founded().me) {
        _ = leadership.changed().await;
    }
}
