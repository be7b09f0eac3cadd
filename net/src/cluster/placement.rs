//! Who should hold each partition's copies, and who should lead.
//!
//! It starts from where the copies are, so that little moves, and changes nothing in a placement
//! that it has made. Copies go to different zones, then to different hosts, and then evenly.

use std::collections::{BTreeMap, VecDeque};

use super::{MemberId, Site};

/// Each partition's holders, with the one that should lead first.
pub type Placement = Vec<Vec<MemberId>>;

/// Gives each partition `copies` of the `holders`, or all if there are fewer.
pub fn place(current: &Placement, holders: &BTreeMap<MemberId, &Site>, copies: usize) -> Placement {
    let mut plan = Plan {
        sets: current.clone(),
        loads: holders.keys().map(|&member| (member, 0)).collect(),
        sites: holders,
    };
    for set in &mut plan.sets {
        set.retain(|member| holders.contains_key(member));
        set.truncate(copies);
        for member in set {
            *plan.loads.entry(*member).or_default() += 1;
        }
    }
    for partition in 0..current.len() {
        plan.fill(partition, copies);
        plan.spread(partition);
    }
    while plan.even_out_copies() {}
    while plan.even_out_primaries() {}
    plan.sets
}

struct Plan<'a> {
    sets: Placement,
    loads: BTreeMap<MemberId, usize>,
    sites: &'a BTreeMap<MemberId, &'a Site>,
}

/// One step of a chain: in this partition, this member gives way to that one.
type Shift = (usize, MemberId, MemberId);

impl Plan<'_> {
    fn fill(&mut self, partition: usize, copies: usize) {
        while self.sets[partition].len() < copies
            && let Some(member) = self.best_newcomer(partition, None)
        {
            self.sets[partition].push(member);
            *self.loads.entry(member).or_default() += 1;
        }
    }

    /// Moves copies that share a zone or a host, as far as there is a better place.
    fn spread(&mut self, partition: usize) {
        let mut set = self.sets[partition].clone();
        set.sort_by_key(|member| std::cmp::Reverse(self.loads[member]));
        for from in set {
            let clashes = |member| self.clashes(partition, member, Some(from));
            if let Some(to) = self.best_newcomer(partition, Some(from))
                && clashes(to) < clashes(from)
            {
                self.move_copy((partition, from, to));
                return self.spread(partition);
            }
        }
    }

    fn even_out_copies(&mut self) -> bool {
        let chain = find_chain(&self.loads, |from, to| {
            // A backup is cheaper to move than a primary.
            let mut movable = (0..self.sets.len()).filter(|&partition| {
                let clashes = |member| self.clashes(partition, member, Some(from));
                let set = &self.sets[partition];
                set.contains(&from) && !set.contains(&to) && clashes(to) == clashes(from)
            });
            let backup = movable.clone().find(|&it| self.sets[it][0] != from);
            backup.or_else(|| movable.next())
        });
        // Two steps in one partition could undo its spreading, so later ones are found again.
        let is_sound = |chain: &&Vec<Shift>| {
            let repeats = |step: &Shift| chain.iter().filter(|it| it.0 == step.0).count() > 1;
            !chain.iter().any(repeats)
        };
        let steps = chain.iter().filter(is_sound).flatten();
        steps.map(|&step| self.move_copy(step)).count() > 0
    }

    fn even_out_primaries(&mut self) -> bool {
        let mut leads: BTreeMap<_, _> = self.loads.keys().map(|&it| (it, 0)).collect();
        for primary in self.sets.iter().filter_map(|set| set.first()) {
            *leads.entry(*primary).or_default() += 1;
        }
        let chain = find_chain(&leads, |from, to| {
            let can_pass = |set: &Vec<_>| set.first() == Some(&from) && set.contains(&to);
            self.sets.iter().position(can_pass)
        });
        for &(partition, _, to) in chain.iter().flatten() {
            self.sets[partition].sort_by_key(|&member| member != to);
        }
        chain.is_some()
    }

    fn best_newcomer(&self, partition: usize, leaver: Option<MemberId>) -> Option<MemberId> {
        let outsiders = (self.loads.iter()).filter(|(it, _)| !self.sets[partition].contains(it));
        let best = outsiders.min_by_key(|&(&it, load)| (self.clashes(partition, it, leaver), load));
        best.map(|(&member, _)| member)
    }

    /// With how many of a partition's other copies a member shares its zone, and its host.
    fn clashes(&self, partition: usize, member: MemberId, leaver: Option<MemberId>) -> [usize; 2] {
        let others = self.sets[partition]
            .iter()
            .filter(|&&it| Some(it) != leaver);
        self.sites[&member].clashes(others.map(|other| self.sites[other]))
    }

    fn move_copy(&mut self, (partition, from, to): Shift) {
        for member in self.sets[partition].iter_mut().filter(|it| **it == from) {
            *member = to;
        }
        *self.loads.entry(from).or_default() -= 1;
        *self.loads.entry(to).or_default() += 1;
    }
}

/// The shortest way to pass one unit of load from a member to one that has at least two fewer.
/// `passage` names a partition in which one member can give way to another.
fn find_chain(
    loads: &BTreeMap<MemberId, usize>,
    passage: impl Fn(MemberId, MemberId) -> Option<usize>,
) -> Option<Vec<Shift>> {
    let mut by_load: Vec<_> = loads.keys().copied().collect();
    by_load.sort_by_key(|member| loads[member]);
    let least = loads[by_load.first()?];
    let mut givers = by_load.iter().rev().filter(|it| loads[it] >= least + 2);
    givers.find_map(|&giver| {
        let mut reached = vec![giver];
        let mut chains = VecDeque::from([(giver, Vec::new())]);
        while let Some((from, chain)) = chains.pop_front() {
            for &to in &by_load {
                if reached.contains(&to) {
                    continue;
                }
                let Some(partition) = passage(from, to) else {
                    continue;
                };
                let chain = [&chain[..], &[(partition, from, to)]].concat();
                if loads[&to] + 2 <= loads[&giver] {
                    return Some(chain);
                }
                reached.push(to);
                chains.push_back((to, chain));
            }
        }
        None
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const PARTITIONS: usize = 271;

    fn site(host: u16, zone: Option<u16>) -> Site {
        Site {
            host: format!("host-{host}"),
            zone: zone.map(|zone| format!("zone-{zone}")),
        }
    }

    fn placed(current: &Placement, sites: &[Site], copies: usize) -> Placement {
        let holders = (0..).map(MemberId).zip(sites).collect();
        let placement = place(current, &holders, copies);
        assert_eq!(place(&placement, &holders, copies), placement);
        placement
    }

    fn hosts(count: u16) -> Vec<Site> {
        (0..count).map(|host| site(host, None)).collect()
    }

    fn unevenness<'a>(held: impl Iterator<Item = &'a MemberId>, members: u16) -> usize {
        let mut loads = vec![0; members.into()];
        held.for_each(|member| loads[usize::from(member.0)] += 1);
        loads.iter().max().unwrap() - loads.iter().min().unwrap()
    }

    fn moved(before: &Placement, after: &Placement) -> usize {
        let new = |(old, new): (&Vec<_>, &Vec<MemberId>)| {
            new.iter().filter(|it| !old.contains(*it)).count()
        };
        before.iter().zip(after).map(new).sum()
    }

    #[test]
    fn a_join_or_a_leave_moves_one_share_and_leaves_all_even() {
        for copies in 1..=4 {
            let mut before = placed(&vec![Vec::new(); PARTITIONS], &hosts(1), copies);
            let mut most = 1;
            for members in (2..=12).chain((1..12).rev()) {
                let after = placed(&before, &hosts(members), copies);
                let held = copies.min(members.into());
                assert!(after.iter().all(|set| set.len() == held));
                assert!(unevenness(after.iter().flatten(), members) <= 1);
                assert!(unevenness(after.iter().map(|set| &set[0]), members) <= 1);
                let share = (PARTITIONS * held).div_ceil(most.max(members).into());
                assert!(
                    moved(&before, &after) * 10 <= share * 12,
                    "{copies} {members}"
                );
                (before, most) = (after, members);
            }
        }
    }

    #[test]
    fn copies_go_to_different_zones_and_hosts_even_if_that_is_uneven() {
        let crowded = placed(&vec![Vec::new(); PARTITIONS], &vec![site(0, None); 3], 3);
        let zones = [0, 0, 0, 1, 1, 2].map(Some);
        let by_zone: Vec<_> = (0..).zip(zones).map(|(it, zone)| site(it, zone)).collect();
        let by_host = [0, 0, 0, 1, 1, 2].map(|host| site(host, None));
        for sites in [&by_zone[..], &by_host] {
            for set in placed(&crowded, sites, 3) {
                let mut domains: Vec<_> = set.iter().map(|it| zones[usize::from(it.0)]).collect();
                domains.sort_unstable();
                assert_eq!(domains, [0, 1, 2].map(Some));
            }
        }
    }
}
