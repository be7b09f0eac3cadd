//! Choosing primaries. It runs on the Raft leader, and only where a partition has no primary that
//! can work; a working one hands over by itself.

use std::cmp::Reverse;
use std::time::Duration;

use super::{Contacts, Edit, MemberId, Partition, Table};

/// Members that start together enter within this of each other. Without a wait, the first would
/// be given every partition.
const GRACE: Duration = Duration::from_millis(400);

pub fn plan(table: &Table, contacts: &Contacts) -> Vec<(u16, u64, Edit)> {
    let view = View { table, contacts };
    let numbered = (0..=u16::MAX).zip(&table.partitions);
    numbered
        .filter_map(|(number, partition)| {
            let successor = view.successor(partition)?;
            Some((number, partition.version, Edit::Appoint(successor)))
        })
        .collect()
}

struct View<'a> {
    table: &'a Table,
    contacts: &'a Contacts,
}

impl View<'_> {
    fn successor(&self, partition: &Partition) -> Option<MemberId> {
        let reach = |member| self.contacts.reach(member);
        let reach_to_beat = match partition.primary.filter(|&it| self.is_ready(it)) {
            Some(primary) if reach(primary) >= self.contacts.majority() => return None,
            Some(primary) => reach(primary),
            None => 0,
        };
        // Which doubtful copy has the most can be told only by comparing them all.
        if partition.doubtful.len() == partition.in_sync.len()
            && !partition.in_sync.iter().all(|&it| self.is_seated(it))
        {
            return None;
        }
        let eligible =
            (partition.in_sync.iter().copied()).filter(|&it| partition.may_be_led_by(it));
        let best = (eligible.clone())
            .filter(|&it| self.is_ready(it) && reach(it) > reach_to_beat)
            .min_by_key(|&it| Reverse(reach(it)))?;
        let is_first = eligible.take(1).eq([best]);
        (is_first || self.contacts.well_for(best) >= Some(GRACE)).then_some(best)
    }

    /// Heard in the incarnation that the table has.
    fn is_seated(&self, member: MemberId) -> bool {
        let seat = self.table.members.get(&member);
        seat.is_some_and(|seat| self.contacts.incarnation(member) == Some(seat.incarnation))
    }

    fn is_ready(&self, member: MemberId) -> bool {
        self.contacts.well_for(member).is_some() && self.is_seated(member)
    }
}
