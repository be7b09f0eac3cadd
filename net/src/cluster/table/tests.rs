//! Commands that come late, twice or in the wrong order.

use super::*;
use crate::cluster::Incarnation;

const A: MemberId = MemberId(0);
const B: MemberId = MemberId(1);
const C: MemberId = MemberId(2);

fn start(member: MemberId, incarnation: u64, loss: Loss) -> Command {
    let incarnation = Incarnation(incarnation);
    let seat = Seat {
        incarnation,
        address: format!("member-{member}:1"),
        ..Seat::default()
    };
    Command::Start { member, seat, loss }
}

fn edit(table: &Table, edit: Edit) -> Command {
    Command::Edit(vec![(0, table.partitions[0].version, edit)])
}

fn in_sync(in_sync: &[MemberId]) -> Edit {
    Edit::SetInSync {
        in_sync: in_sync.into(),
        doubtful: Vec::new(),
    }
}

fn led_by_a(members: &[MemberId]) -> Table {
    let mut table = Table::new(3, 1, 2);
    table.apply(&edit(&table, Edit::Appoint(A)));
    table.apply(&edit(&table, in_sync(members)));
    table
}

#[test]
fn copies_are_on_different_members_and_successors_are_spread() {
    for (members, backups) in [(1, 2), (2, 2), (3, 0), (3, 2), (5, 2), (9, 6)] {
        let mut successors = BTreeMap::<_, u32>::new();
        for mut partition in Table::new(members, 271, backups).partitions {
            if let [A, second, ..] = partition.copies[..] {
                *successors.entry(second).or_default() += 1;
            }
            partition.copies.sort();
            partition.copies.dedup();
            let wanted = members.min(u16::from(backups) + 1);
            assert_eq!(partition.copies.len(), usize::from(wanted));
        }
        if let Some(fewest) = successors.values().min() {
            assert_eq!(successors.len(), usize::from(members - 1));
            assert!(successors.values().all(|count| count - fewest <= 1));
        }
    }
}

#[test]
fn c4_a_repeated_edit_does_not_bring_a_copy_back() {
    let mut table = led_by_a(&[A, C]);
    let add = edit(&table, in_sync(&[A, B, C]));
    table.apply(&add);
    table.apply(&edit(&table, in_sync(&[A, C])));
    table.apply(&add);
    assert_eq!(table.partitions[0].in_sync, [A, C]);
}

#[test]
fn c4_a_copy_that_restarted_after_catching_up_is_not_added() {
    let mut table = led_by_a(&[A, C]);
    let add = edit(&table, in_sync(&[A, B, C]));
    table.apply(&start(B, 1, Loss::Everything));
    table.apply(&add);
    table.apply(&edit(&table, Edit::Appoint(B)));
    assert_eq!(table.partitions[0].in_sync, [A, C]);
    assert_eq!(table.partitions[0].primary, Some(A));
}

#[test]
fn c4_a_copy_that_was_wiped_after_catching_up_is_not_added() {
    let mut table = led_by_a(&[A, C]);
    let add = edit(&table, in_sync(&[A, B, C]));
    let (heir, mut seat) = (table.next_member, table.members[&B].clone());
    seat.uid = 9;
    table.apply(&Command::Admit {
        member: heir,
        seat: seat.clone(),
    });
    assert_eq!(table.members[&B].role, Role::Data);
    seat.incarnation.0 = 1;
    table.apply(&Command::Start {
        member: heir,
        seat,
        loss: Loss::Nothing,
    });
    assert_eq!(table.members[&B].role, Role::Leaving);
    table.apply(&edit(&table, Edit::Place(vec![A, heir, C])));
    table.apply(&add);
    assert_eq!(table.partitions[0].in_sync, [A, C]);
}

#[test]
fn a_member_is_forgotten_only_without_copies_and_vote_and_is_then_given_none() {
    let mut table = led_by_a(&[A, B, C]);
    let (member, from, to) = (C, Role::Data, Role::Leaving);
    table.apply(&Command::SetRole { member, from, to });
    table.apply(&edit(&table, Edit::Place(vec![A, B])));
    let mut voting = table.clone();
    table.roster = Roster::new([A, B].into());
    assert!(!table.may_forget(C));
    for table in [&mut table, &mut voting] {
        table.apply(&edit(table, in_sync(&[A, B])));
        table.apply(&Command::Forget(C));
    }
    assert!(table.has_forgotten(C) && !voting.has_forgotten(C));
    table.apply(&edit(&table, Edit::Place(vec![A, C])));
    assert_eq!(table.partitions[0].copies, [A, B]);
}

#[test]
fn a_start_ends_a_primarys_epoch_once() {
    let mut table = led_by_a(&[A, B, C]);
    table.apply(&start(A, 1, Loss::Nothing));
    assert_eq!(table.partitions[0].primary, None);
    table.apply(&edit(&table, Edit::Appoint(A)));
    table.apply(&start(A, 1, Loss::Nothing));
    assert_eq!(table.partitions[0].primary, Some(A));
    assert_eq!(table.partitions[0].epoch, Epoch(2));
}

#[test]
fn c2_a_copy_that_may_have_lost_writes_leads_only_if_all_may_have() {
    let mut table = led_by_a(&[A, C]);
    table.apply(&start(C, 1, Loss::LatestWrites));
    assert!(!table.partitions[0].may_be_led_by(C));
    table.apply(&start(A, 1, Loss::LatestWrites));
    assert!(table.partitions[0].may_be_led_by(C));
}

#[test]
fn the_last_copy_cannot_start_without_its_data() {
    let mut table = led_by_a(&[A, C]);
    table.apply(&start(C, 1, Loss::Everything));
    table.apply(&start(A, 1, Loss::Everything));
    assert_eq!(table.partitions[0].in_sync, [A]);
    assert!(!table.members[&A].has_entered());
}
