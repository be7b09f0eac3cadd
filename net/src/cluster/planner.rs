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
        let is_silent = partition.primary.is_some_and(|it| !self.contacts.hears(it));
        if is_silent && !(self.table.roster).is_quorum(|it| self.contacts.hears_steadily(it)) {
            return None;
        }
        let reach_to_beat = match partition.primary.filter(|&it| self.is_ready(it)) {
            Some(primary) if self.is_connected(primary) => return None,
            Some(primary) => reach(primary),
            None => 0,
        };
        // Which doubtful copy has the most can be told only by comparing them all.
        if partition.doubtful.len() == partition.in_sync.len()
            && !partition
                .in_sync
                .iter()
                .all(|&it| self.contacts.is_seated(self.table, it))
        {
            return None;
        }
        let eligible = partition
            .holders()
            .filter(|&it| partition.may_be_led_by(it));
        let best = (eligible.clone())
            .filter(|&it| self.is_ready(it) && reach(it) > reach_to_beat)
            .min_by_key(|&it| (self.contacts.is_stopping(it), Reverse(reach(it))))?;
        let is_first = eligible.take(1).eq([best]);
        (is_first || self.contacts.well_for(best) >= Some(GRACE)).then_some(best)
    }

    fn is_connected(&self, member: MemberId) -> bool {
        (self.contacts.report(member)).is_some_and(|it| it.hears_majority)
    }

    fn is_ready(&self, member: MemberId) -> bool {
        self.contacts.is_ready(self.table, member)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::contacts::HEARTBEAT_INTERVAL;
    use crate::cluster::message::Report;

    fn reaching(reach: u8) -> Option<Report> {
        Some(Report {
            entered: true,
            well: true,
            reach,
            hears_majority: reach >= 3,
            ..Report::default()
        })
    }

    fn appointed(change: impl FnOnce(&mut Partition, &mut [Option<Report>; 3])) -> Option<u16> {
        appointed_after(10, change)
    }

    /// Member 4 plans for a partition that 0 leads, with copies on 1 and 2.
    fn appointed_after(
        heartbeats: u32,
        change: impl FnOnce(&mut Partition, &mut [Option<Report>; 3]),
    ) -> Option<u16> {
        let (mut table, mut reports) = (Table::new(5, 1, 2), [reaching(5); 3]);
        table.partitions[0].primary = Some(MemberId(0));
        change(&mut table.partitions[0], &mut reports);
        let mut contacts = Contacts::new(MemberId(4), Duration::ZERO);
        for heartbeat in 0..heartbeats {
            contacts.advance(heartbeat * HEARTBEAT_INTERVAL);
            for (member, report) in (0..).zip(reports) {
                report
                    .into_iter()
                    .for_each(|it| contacts.hear(MemberId(member), it));
            }
        }
        plan(&table, &contacts).pop().map(|edit| match edit {
            (0, 0, Edit::Appoint(member)) => member.0,
            other => panic!("{other:?}"),
        })
    }

    #[test]
    fn a_primary_that_reaches_a_majority_stays() {
        assert_eq!(appointed(|_, reports| reports[0] = reaching(3)), None);
    }

    #[test]
    fn a_silent_unwell_or_restarted_primary_is_replaced() {
        assert_eq!(appointed(|_, reports| reports[0] = None), Some(1));
        let changes: [fn(&mut Report); 2] = [|it| it.well = false, |it| it.mark.incarnation.0 = 1];
        for change in changes {
            assert_eq!(
                appointed(|_, reports| change(reports[0].as_mut().unwrap())),
                Some(1)
            );
        }
    }

    #[test]
    fn a_leader_that_has_only_just_heard_a_majority_blames_nobody_for_silence() {
        assert_eq!(appointed_after(5, |_, reports| reports[0] = None), None);
    }

    #[test]
    fn a_primary_without_a_majority_gives_way_only_to_a_better_connected_copy() {
        assert_eq!(
            appointed(|_, reports| *reports = [2, 3, 4].map(reaching)),
            Some(2)
        );
        assert_eq!(
            appointed(|_, reports| *reports = [2, 2, 2].map(reaching)),
            None
        );
    }

    #[test]
    fn no_copy_is_appointed_that_may_lack_a_write() {
        let appointed = appointed(|partition, reports| {
            reports[0] = None;
            partition.in_sync.remove(1);
            partition.doubtful.push(MemberId(2));
        });
        assert_eq!(appointed, None);
    }

    #[test]
    fn doubtful_copies_wait_for_each_other() {
        for (third, wanted) in [(None, None), (reaching(5), Some(0))] {
            let appointed = appointed(|partition, reports| {
                (partition.primary, partition.doubtful) = (None, partition.in_sync.clone());
                reports[2] = third;
            });
            assert_eq!(appointed, wanted);
        }
    }

    #[test]
    fn a_newcomer_takes_its_own_partitions_at_once_and_the_others_later() {
        assert_eq!(
            appointed_after(1, |partition, _| partition.primary = None),
            Some(0)
        );
        let without_the_first = |partition: &mut Partition, reports: &mut [_; 3]| {
            (partition.primary, reports[0]) = (None, None);
        };
        assert_eq!(appointed_after(4, without_the_first), None);
        assert_eq!(appointed_after(5, without_the_first), Some(1));
    }
}
