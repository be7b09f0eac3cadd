//! What the table of a settled cluster looks like.

use std::collections::{BTreeMap, BTreeSet};

use larder_net::cluster::{MemberId, Role, Table};

use super::World;

impl World {
    pub(super) fn check_shape(&self, table: &Table) -> Result<(), String> {
        let seated = table.members.iter().map(|(&id, seat)| {
            let stays = seat.role != Role::Leaving && seat.has_entered();
            self.occupant(table, id).filter(|_| stays)
        });
        let mut seated: Vec<_> = seated.collect();
        seated.sort();
        if !seated.iter().copied().eq(self.members().map(Some)) {
            let members = self.members();
            return Err(format!("the seats are {seated:?}, for {members:?}"));
        }
        let (roster, odd) = (&table.roster, (seated.len().min(5) - 1) | 1);
        let voters = if odd > seated.len() { odd - 2 } else { odd };
        if roster.outgoing.is_some() || roster.voters.len() != voters {
            return Err(format!("the voters are left as {roster:?}"));
        }
        if !table.objects.rests_on(&roster.voters) {
            return Err(format!("the objects are left with {:?}", table.objects));
        }
        check_placement(table)
    }
}

fn check_placement(table: &Table) -> Result<(), String> {
    let holders = table.members.iter().filter(|it| it.1.role == Role::Data);
    let mut primaries: BTreeMap<_, usize> = holders.map(|(&id, _)| (id, 0)).collect();
    let copies = primaries.len().min(1 + usize::from(table.backups));
    let zones = |members: &mut dyn Iterator<Item = &MemberId>| {
        BTreeSet::from_iter(members.map(|id| &table.members[id].site.zone)).len()
    };
    let zones_min = zones(&mut primaries.keys()).min(copies);
    for (number, partition) in table.partitions.iter().enumerate() {
        let is_placed = partition.copies.len() == copies
            && partition.copies.iter().all(|it| primaries.contains_key(it))
            && zones(&mut partition.copies.iter()) == zones_min;
        let is_whole = partition.in_sync == partition.copies && partition.doubtful.is_empty();
        if !is_placed || !is_whole || partition.primary != Some(partition.copies[0]) {
            return Err(format!("partition {number} is left as {partition:?}"));
        }
        *primaries.entry(partition.copies[0]).or_default() += 1;
    }
    let fewest = primaries.values().min().copied().unwrap_or(0);
    match primaries.values().all(|&count| count <= fewest + 1) {
        true => Ok(()),
        false => Err(format!("the primaries are left as {primaries:?}")),
    }
}
