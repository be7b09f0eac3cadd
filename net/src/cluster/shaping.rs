//! Deciding who holds copies, who votes and who is forgotten. It runs on the Raft leader.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::roster::{is_majority, voters_among};
use super::{Contacts, Edit, MemberId, Role, Seat, Site, Table};

/// How long a partition waits below its floor before its silent members are replaced. A restart of
/// the process usually takes less.
const URGENT_AFTER: Duration = Duration::from_secs(3);

/// What a placement depends on, besides the last one.
pub type Holders = BTreeMap<MemberId, Site>;

pub struct Survey<'a> {
    pub table: &'a Table,
    pub contacts: &'a Contacts,
    pub replace_after: Duration,
}

impl Survey<'_> {
    /// Members whose copies should go elsewhere, if there is somewhere.
    pub fn overdue(&self) -> BTreeSet<MemberId> {
        let mut overdue: BTreeSet<_> = self.members().filter(|&it| self.is_dead(it)).collect();
        let is_gone = |&member: &MemberId| self.contacts.silent_for(member) >= URGENT_AFTER;
        for partition in &self.table.partitions {
            if partition.holders().filter(|it| !is_gone(it)).count() < partition.floor
                && !partition.in_sync.iter().all(is_gone)
            {
                overdue.extend(partition.copies.iter().copied().filter(is_gone));
            }
        }
        overdue
    }

    /// A member starts to count when it is ready, and stops when it is `replaced`. Only an operator
    /// lowers the number of copies, so the dead make up any shortfall.
    pub fn holders(&self, replaced: &BTreeSet<MemberId>) -> Holders {
        let mut loads = BTreeMap::<_, usize>::new();
        for &member in self.table.partitions.iter().flat_map(|it| &it.copies) {
            *loads.entry(member).or_default() += 1;
        }
        let is_placed = |id| loads.contains_key(id);
        let (mut holders, mut spare): (Vec<_>, Vec<_>) = (self.table.members.iter())
            .filter(|(id, seat)| seat.role == Role::Data && (seat.has_entered() || is_placed(*id)))
            .partition(|(id, _)| self.is_ready(**id) || is_placed(*id) && !replaced.contains(id));
        spare.sort_by_key(|(id, _)| std::cmp::Reverse(loads.get(id)));
        let copies = self.table.partitions.iter().map(|it| it.copies.len()).max();
        spare.truncate(copies.unwrap_or(0).saturating_sub(holders.len()));
        holders.append(&mut spare);
        let site = |(&id, seat): (&_, &Seat)| (id, seat.site.clone());
        holders.into_iter().map(site).collect()
    }

    /// The voters are spread over zones and hosts, and otherwise change as little as they can. The
    /// `leader` stays one unless it is leaving, or would be the only one and `resigns` or is a
    /// witness.
    pub fn voters(&self, leader: MemberId, resigns: bool) -> BTreeSet<MemberId> {
        let (seats, current) = (&self.table.members, &self.table.roster.voters);
        // A sole voter is a worse risk than newcomers who have yet to prove steady.
        let is_proven = |it| current.len() == 1 || self.contacts.is_fit(it);
        let is_able = |it| current.contains(&it) || is_proven(it) && self.is_ready(it);
        let mut candidates: Vec<_> = (self.members())
            .filter(|&it| seats[&it].role != Role::Leaving && is_able(it))
            .collect();
        let living = candidates.iter().filter(|&&it| !self.is_dead(it)).count();
        // Three stay three, since a lone voter's disk would hold the only copy of every promise.
        let wanted = voters_among(living.max(candidates.len().min(3)));
        let is_awaited = |it| {
            seats[&it].role != Role::Leaving && !candidates.contains(&it) && self.is_arriving(it)
        };
        if wanted < current.len() && self.members().any(is_awaited) {
            return current.clone();
        }
        let (is_sole, is_witness) = (wanted == 1, |it| seats[&it].role == Role::Witness);
        let gives_way = is_sole && (resigns || is_witness(leader));
        let mut voters = BTreeSet::new();
        while voters.len() < wanted {
            let rank = |member: MemberId| {
                let seat = &seats[&member];
                (
                    (member == leader) == gives_way,
                    self.is_dead(member) || is_sole && !self.is_running(member),
                    seat.site.clashes(voters.iter().map(|it| &seats[it].site)),
                    is_witness(member) == is_sole,
                    !current.contains(&member),
                    !self.contacts.hears(member),
                )
            };
            let Some(best) = candidates.iter().copied().min_by_key(|&it| rank(it)) else {
                break;
            };
            candidates.retain(|&it| it != best);
            voters.insert(best);
        }
        // A change that cannot commit would stop every other.
        match is_majority(&voters, |it| self.is_running(it)) {
            true => voters,
            false => current.clone(),
        }
    }

    /// A member that has left, or that was admitted long ago and never came.
    pub fn forgettable(&self) -> Option<MemberId> {
        self.members().find(|&member| {
            let seat = &self.table.members[&member];
            (seat.role == Role::Leaving || !seat.has_entered() && self.is_dead(member))
                && self.table.may_forget(member)
        })
    }

    /// Where only a removed member, which does not answer, could settle what the doubtful copies
    /// have lost, the partition goes on without it.
    pub fn write_offs(&self) -> Vec<(u16, u64, Edit)> {
        let is_lost = |member: &MemberId| {
            self.table.members[member].role == Role::Leaving
                && self.contacts.silent_for(*member) >= URGENT_AFTER
        };
        let numbered = (0..=u16::MAX).zip(&self.table.partitions);
        let edits = numbered.filter_map(|(number, row)| {
            let lost = *row.in_sync.iter().find(|it| is_lost(it))?;
            let mut left = row.in_sync.iter().filter(|it| !is_lost(it)).peekable();
            (left.peek().is_some() && left.all(|it| row.doubtful.contains(it))).then_some((
                number,
                row.version,
                Edit::WriteOff(lost),
            ))
        });
        edits.collect()
    }

    /// A voter that could lead in this member's place.
    pub fn heir(&self, leader: MemberId) -> Option<MemberId> {
        let voters = self.table.roster.voters.iter().copied();
        let others = voters.filter(|&it| it != leader && self.is_running(it));
        let staying = others.filter(|&it| !self.contacts.is_stopping(it));
        staying.max_by_key(|&it| (self.contacts.is_fit(it), self.contacts.reach(it)))
    }

    fn members(&self) -> impl Iterator<Item = MemberId> {
        self.table.members.keys().copied()
    }

    fn is_dead(&self, member: MemberId) -> bool {
        !self.contacts.hears(member) && self.contacts.silent_for(member) >= self.replace_after
    }

    /// If it is not fit yet, it soon may be.
    fn is_arriving(&self, member: MemberId) -> bool {
        match self.contacts.report(member) {
            Some(report) => !report.stopping && (report.well || !report.entered),
            None => self.contacts.silent_for(member) < URGENT_AFTER,
        }
    }

    fn is_running(&self, member: MemberId) -> bool {
        self.contacts.incarnation(member).is_some()
    }

    fn is_ready(&self, member: MemberId) -> bool {
        self.contacts.is_ready(self.table, member) && !self.contacts.is_stopping(member)
    }
}
