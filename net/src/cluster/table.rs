//! The table: who holds which copies, and who leads them. It is Raft's state machine.
//!
//! Every command is conditional, so one that is repeated or comes late does nothing.

use std::collections::BTreeMap;
use std::fmt;

use larder_engine::planted;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Table {
    /// Rises with each command.
    pub version: u64,
    pub members: BTreeMap<MemberId, Seat>,
    pub partitions: Vec<Partition>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct MemberId(pub u16);

/// Counts a member's starts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Incarnation(pub u64);

/// Counts a partition's primaries.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Epoch(pub u64);

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seat {
    pub incarnation: Incarnation,
    /// Drawn by the process that started it. Two copies of a directory may claim one incarnation.
    pub life: u64,
}

/// What a member is likely to fail together with.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Site {
    pub host: String,
    pub zone: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    /// Rises with each edit, and whenever the holder of a copy starts.
    pub version: u64,
    pub epoch: Epoch,
    pub primary: Option<MemberId>,
    /// The last primary stopped serving by itself, so no lease is left to wait out.
    pub handed_over: bool,
    /// Who should hold a copy, in the order in which they should lead.
    pub copies: Vec<MemberId>,
    /// Who has every acknowledged write: some of those, in the same order, and then any whose
    /// copies are moving away.
    pub in_sync: Vec<MemberId>,
    /// Nothing is acknowledged while fewer are in sync. It is half the copies, rounded up, once
    /// that many have been.
    pub floor: usize,
    /// Those of them that may have lost their latest writes. One leads only if all are doubtful.
    pub doubtful: Vec<MemberId>,
}

/// What a starting member's store may lack.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Loss {
    #[default]
    Nothing,
    /// It was relaxed, and did not stop cleanly.
    LatestWrites,
    /// It is gone, or too damaged to open.
    Everything,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Command {
    Start {
        member: MemberId,
        seat: Seat,
        loss: Loss,
    },
    /// Each edit names its partition, and the version of it that it was made for.
    Edit(Vec<(u16, u64, Edit)>),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Edit {
    /// From the planner.
    Appoint(MemberId),
    /// From the planner: who should hold the copies.
    Place(Vec<MemberId>),
    /// From the primary, which has stopped serving.
    HandOver(MemberId),
    /// From the primary.
    SetInSync {
        in_sync: Vec<MemberId>,
        doubtful: Vec<MemberId>,
    },
}

impl Table {
    /// The table of a new cluster. Its copies are in sync because all are empty.
    pub fn new(members: u16, partitions: u16, backups: u8) -> Self {
        let placed = |number: u16| {
            // Each round of primaries takes its backups from further on, so that the partitions of
            // a member that dies go to all the others.
            let (first, round) = (number % members, number / members);
            let others = (1..members).map(|step| 1 + (round + step - 1) % (members - 1));
            let offsets = std::iter::once(0).chain(others.take(backups.into()));
            let copies: Vec<_> = offsets
                .map(|offset| MemberId((first + offset) % members))
                .collect();
            Partition {
                version: 0,
                epoch: Epoch(0),
                primary: None,
                handed_over: false,
                in_sync: copies.clone(),
                floor: copies.len().div_ceil(2),
                copies,
                doubtful: Vec::new(),
            }
        };
        Self {
            version: 0,
            members: (0..members)
                .map(|number| (MemberId(number), Seat::default()))
                .collect(),
            partitions: (0..partitions).map(placed).collect(),
        }
    }

    pub fn apply(&mut self, command: &Command) {
        self.version += 1;
        match command {
            Command::Start { member, seat, loss } => self.start(*member, seat, *loss),
            Command::Edit(edits) => {
                for (number, version, edit) in edits {
                    let partition = self.partitions.get_mut(usize::from(*number));
                    if let Some(partition) = partition.filter(|it| it.version == *version) {
                        partition.edit(edit);
                    }
                }
            }
        }
    }

    /// Whether some partition has no other copy in sync.
    pub fn depends_on(&self, member: MemberId) -> bool {
        self.partitions.iter().any(|it| it.in_sync == [member])
    }

    fn start(&mut self, member: MemberId, seat: &Seat, loss: Loss) {
        let is_new = |old: &Seat| old.incarnation < seat.incarnation;
        if !self.members.get(&member).is_some_and(is_new)
            || loss == Loss::Everything && self.depends_on(member)
        {
            return;
        }
        self.members.insert(member, seat.clone());
        for partition in &mut self.partitions {
            if partition.is_held_by(member) {
                partition.note_start(member, loss);
            }
        }
    }
}

impl Partition {
    /// Everyone who has a copy, or is getting one.
    pub fn holders(&self) -> impl Iterator<Item = MemberId> {
        let moving = self.in_sync.iter().filter(|it| !self.copies.contains(it));
        self.copies.iter().chain(moving).copied()
    }

    pub fn is_held_by(&self, member: MemberId) -> bool {
        self.holders().any(|holder| holder == member)
    }

    pub fn may_be_led_by(&self, member: MemberId) -> bool {
        (self.in_sync.contains(&member) || planted!(AppointOutOfSync))
            && (!self.doubtful.contains(&member) || self.doubtful.len() == self.in_sync.len())
    }

    fn note_start(&mut self, member: MemberId, loss: Loss) {
        // What was proposed of the member's last incarnation must not commit now.
        self.version += 1;
        self.primary.take_if(|primary| *primary == member);
        if loss != Loss::Nothing {
            self.doubtful.retain(|&other| other != member);
        }
        match loss {
            Loss::LatestWrites if self.in_sync.contains(&member) => self.doubtful.push(member),
            Loss::Everything => self.in_sync.retain(|&other| other != member),
            Loss::LatestWrites | Loss::Nothing => {}
        }
    }

    fn edit(&mut self, edit: &Edit) {
        // Even if it is refused: its proposer waits for the version to pass.
        self.version += 1;
        match edit {
            Edit::Appoint(member) | Edit::HandOver(member) if self.may_be_led_by(*member) => {
                self.epoch.0 += 1;
                self.primary = Some(*member);
                self.handed_over = matches!(edit, Edit::HandOver(_));
            }
            Edit::SetInSync { in_sync, doubtful }
                if self.primary.is_some_and(|it| in_sync.contains(&it)) =>
            {
                self.set_in_sync(in_sync, doubtful);
            }
            Edit::Place(copies) if !copies.is_empty() => {
                self.copies = copies.clone();
                self.set_in_sync(&self.in_sync.clone(), &self.doubtful.clone());
            }
            Edit::Appoint(_) | Edit::HandOver(_) | Edit::SetInSync { .. } | Edit::Place(_) => {}
        }
    }

    fn set_in_sync(&mut self, in_sync: &[MemberId], doubtful: &[MemberId]) {
        self.in_sync = self.holders().filter(|it| in_sync.contains(it)).collect();
        self.doubtful = self.in_sync.clone();
        self.doubtful.retain(|member| doubtful.contains(member));
        let half = self.copies.len().div_ceil(2);
        self.floor = half.min(self.floor.max(self.in_sync.len()));
    }
}

impl MemberId {
    pub fn index(self) -> usize {
        self.0.into()
    }
}

impl fmt::Display for MemberId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const A: MemberId = MemberId(0);
    const B: MemberId = MemberId(1);
    const C: MemberId = MemberId(2);

    fn start(member: MemberId, incarnation: u64, loss: Loss) -> Command {
        let incarnation = Incarnation(incarnation);
        let seat = Seat {
            incarnation,
            life: 0,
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
        assert_eq!(table.members[&A], Seat::default());
    }
}
