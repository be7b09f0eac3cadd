//! The table: who holds which copies, and who leads them. It is Raft's state machine.
//!
//! Every command is conditional, so one that is repeated or comes late does nothing.

use std::collections::{BTreeMap, BTreeSet};

use larder_engine::planted;
use serde::{Deserialize, Serialize};

use super::{MEMBERS_MAX, MemberId, ObjectGroup, Role, Roster, Seat};

/// Placements that follow each other closely leave old copies behind. The `cluster` file has room
/// for this many times a partition's copies.
pub(super) const HOLDERS_PER_COPY_MAX: usize = 3;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Table {
    /// Rises with each command, and each roster.
    pub version: u64,
    pub backups: u8,
    pub members: BTreeMap<MemberId, Seat>,
    /// The id of the next to be admitted. A lower one that has no seat is forgotten.
    pub next_member: MemberId,
    pub roster: Roster,
    pub partitions: Vec<Partition>,
    pub objects: ObjectGroup,
}

/// Counts a partition's primaries.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Epoch(pub u64);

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
    /// It leaves the seat's role as it is.
    Start {
        member: MemberId,
        seat: Seat,
        loss: Loss,
    },
    /// Each edit names its partition, and the version of it that it was made for.
    Edit(Vec<(u16, u64, Edit)>),
    /// It names the next id, so that a late repeat cannot bring a forgotten member back.
    Admit { member: MemberId, seat: Seat },
    SetRole {
        member: MemberId,
        from: Role,
        to: Role,
    },
    /// From the planner.
    Forget(MemberId),
    /// At the first use of a shared object.
    FoundObjects,
    /// From the leader of their group in `term`, for this version of [`ObjectGroup`].
    ReserveVoters {
        version: u64,
        term: u64,
        voters: BTreeSet<MemberId>,
        is_settled: bool,
    },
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
    /// From the planner: the doubtful copies wait no longer for this one, which is lost for good.
    WriteOff(MemberId),
}

impl Table {
    /// The table of a new cluster of data members, which has only made-up addresses.
    pub fn new(members: u16, partitions: u16, backups: u8) -> Self {
        let seat = |number| Seat {
            uid: u128::from(number),
            address: format!("member-{number}:1"),
            ..Seat::default()
        };
        Self::of((0..members).map(seat).collect(), partitions, backups)
    }

    /// The table of a new cluster, which has a data member. Its copies are in sync because all are
    /// empty.
    pub(super) fn of(seats: Vec<Seat>, partitions: u16, backups: u8) -> Self {
        let seats: BTreeMap<_, _> = (0..).map(MemberId).zip(seats).collect();
        let holders = seats.iter().filter(|(_, seat)| seat.role == Role::Data);
        let holders: Vec<_> = holders.map(|(&id, _)| id).collect();
        let members = holders.len();
        let placed = |number: usize| {
            // Each round of primaries takes its backups from further on, so that the partitions of
            // a member that dies go to all the others.
            let (first, round) = (number % members, number / members);
            let others = (1..members).map(|step| 1 + (round + step - 1) % (members - 1));
            let offsets = std::iter::once(0).chain(others.take(backups.into()));
            let copies: Vec<_> = offsets
                .map(|offset| holders[(first + offset) % members])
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
            backups,
            next_member: MemberId(seats.len() as u16),
            roster: Roster::new(seats.keys().copied().collect()),
            partitions: (0..partitions.into()).map(placed).collect(),
            members: seats,
            objects: ObjectGroup::default(),
        }
    }

    pub fn apply(&mut self, command: &Command) {
        self.version += 1;
        match *command {
            Command::Start {
                member,
                ref seat,
                loss,
            } => self.start(member, seat, loss),
            Command::Edit(ref edits) => {
                for (number, version, edit) in edits {
                    self.edit(usize::from(*number), *version, edit);
                }
            }
            Command::Admit { member, ref seat } => self.admit(member, seat),
            Command::SetRole { member, from, to } => self.set_role(member, from, to),
            Command::Forget(member) if self.may_forget(member) => _ = self.members.remove(&member),
            Command::Forget(_) => {}
            Command::FoundObjects => self.objects.found(&self.roster.voters),
            Command::ReserveVoters {
                version,
                term,
                ref voters,
                is_settled,
            } => {
                if voters.iter().all(|it| self.members.contains_key(it)) {
                    self.objects.reserve(version, term, voters, is_settled);
                }
            }
        }
    }

    /// Whether some partition has no other copy in sync.
    pub fn depends_on(&self, member: MemberId) -> bool {
        self.partitions.iter().any(|it| it.in_sync == [member])
    }

    pub(super) fn member_with(&self, uid: u128) -> Option<MemberId> {
        let found = self.members.iter().find(|(_, seat)| seat.uid == uid);
        found.map(|(&id, _)| id)
    }

    pub(super) fn address(&self, member: MemberId) -> Option<&str> {
        self.members.get(&member).map(|seat| &*seat.address)
    }

    pub fn has_forgotten(&self, member: MemberId) -> bool {
        member < self.next_member && !self.members.contains_key(&member)
    }

    pub(super) fn has_room(&self) -> bool {
        self.members.len() < MEMBERS_MAX && self.next_member.0 < u16::MAX
    }

    pub(super) fn copies_max(&self) -> usize {
        usize::from(self.backups) + 1
    }

    pub(super) fn placement(&self) -> Vec<Vec<MemberId>> {
        self.partitions.iter().map(|it| it.copies.clone()).collect()
    }

    pub(super) fn partitions_where(&self, is_chosen: impl Fn(&Partition) -> bool) -> Vec<u16> {
        let numbered = (0..=u16::MAX).zip(&self.partitions);
        let chosen = numbered.filter(|(_, partition)| is_chosen(partition));
        chosen.map(|(number, _)| number).collect()
    }

    /// Whether it is a data member, and no other could take its copies.
    pub(super) fn is_last_holder(&self, member: MemberId) -> bool {
        let holders = self.members.iter().filter(|&(&id, seat)| {
            seat.role == Role::Data && (id == member || seat.has_entered() || self.uses(id))
        });
        holders.map(|(&id, _)| id).eq([member])
    }

    pub(super) fn may_forget(&self, member: MemberId) -> bool {
        let seat = self.members.get(&member);
        seat.is_some_and(|it| it.role == Role::Leaving || !it.has_entered())
            && !self.roster.has_voter(member)
            && !self.objects.voters.contains(&member)
            && !self.uses(member)
    }

    pub(super) fn may_place(&self, partition: &Partition, copies: &[MemberId]) -> bool {
        let moving = partition.in_sync.iter().filter(|it| !copies.contains(it));
        (1..=self.copies_max()).contains(&copies.len())
            && copies.len() + moving.count() <= HOLDERS_PER_COPY_MAX * self.copies_max()
            && (copies.iter().enumerate())
                .all(|(index, it)| self.members.contains_key(it) && !copies[..index].contains(it))
    }

    /// Whether a table from a peer or the disk is one that commands could have made.
    pub(super) fn is_sound(&self) -> bool {
        self.members.len() <= MEMBERS_MAX
            && (self.members.iter()).all(|(&id, seat)| id < self.next_member && seat.is_sound())
            && self.roster.is_sound()
            && self.objects.is_sound()
            && self.partitions.iter().all(|it| {
                self.may_place(it, &it.copies)
                    && it.in_sync.iter().all(|it| self.members.contains_key(it))
                    && it.doubtful.iter().all(|copy| it.in_sync.contains(copy))
                    && it.primary.is_none_or(|copy| it.is_held_by(copy))
            })
    }

    fn uses(&self, member: MemberId) -> bool {
        self.partitions.iter().any(|it| it.is_held_by(member))
    }

    fn admit(&mut self, member: MemberId, seat: &Seat) {
        if (member == self.next_member || planted!(AdmitUnconditionally))
            && self.has_room()
            && self.member_with(seat.uid).is_none()
            && seat.is_sound()
        {
            self.members.insert(self.next_member, seat.clone());
            self.next_member.0 += 1;
        }
    }

    fn set_role(&mut self, member: MemberId, from: Role, to: Role) {
        if !self.is_last_holder(member)
            && let Some(seat) = self.members.get_mut(&member)
            && seat.role == from
        {
            seat.role = to;
        }
    }

    fn start(&mut self, member: MemberId, seat: &Seat, loss: Loss) {
        let Some(old) = self.members.get(&member) else {
            return;
        };
        if old.incarnation >= seat.incarnation
            || !seat.is_sound()
            || loss == Loss::Everything && self.depends_on(member)
        {
            return;
        }
        let (is_first, uid, role) = (!old.has_entered(), old.uid, old.role);
        let seat = Seat {
            uid,
            role,
            ..seat.clone()
        };
        // A newcomer at an older member's address is that member, wiped. It is pushed out only now
        // that its heir can hold copies, so that their number never falls.
        let wiped: Vec<_> = (self.members.range(..member))
            .filter(|(_, it)| is_first && it.address == seat.address)
            .map(|(&id, it)| (id, it.role))
            .collect();
        self.members.insert(member, seat);
        for (id, role) in wiped {
            self.set_role(id, role, Role::Leaving);
        }
        for partition in &mut self.partitions {
            if partition.is_held_by(member) {
                partition.note_start(member, loss);
            }
        }
    }

    fn edit(&mut self, number: usize, version: u64, edit: &Edit) {
        let partition = self.partitions.get(number);
        if let Some(partition) = partition.filter(|it| it.version == version)
            && !matches!(edit, Edit::Place(copies) if !self.may_place(partition, copies))
        {
            self.partitions[number].edit(edit);
        }
    }
}

impl Partition {
    /// Everyone who has a copy, or is getting one.
    pub fn holders(&self) -> impl Iterator<Item = MemberId> + Clone {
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
            Edit::Place(copies) => {
                self.copies = copies.clone();
                self.set_in_sync(&self.in_sync.clone(), &self.doubtful.clone());
            }
            Edit::WriteOff(member) if self.in_sync != [*member] => {
                self.primary.take_if(|primary| primary == member);
                self.in_sync.retain(|other| other != member);
                self.doubtful.retain(|other| other != member);
            }
            Edit::Appoint(_) | Edit::HandOver(_) | Edit::SetInSync { .. } | Edit::WriteOff(_) => {}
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

#[cfg(test)]
mod tests;
