//! Which machines belong to the cluster, which seats are theirs, and an operator's ways to change
//! that.

use std::collections::BTreeSet;
use std::ops::Range;

use larder_net::cluster::{ClusterError, MemberId, Role, Seat, Table};
use madsim::runtime::Handle;
use parking_lot::MutexGuard;
use tokio::time::{sleep, timeout};

use super::{DEADLINE, World};
use crate::SimDisk;
use crate::cluster::network::machine_of;
use crate::cluster::time::{millis, now};
use crate::cluster::violation::Invariant;

/// How many members a newcomer is told of.
pub const SEEDS_MAX: usize = 4;

#[derive(Default)]
pub struct Roll {
    /// The machines that should be running.
    enrolled: BTreeSet<usize>,
    /// Those that an operator has asked to remove.
    dismissed: BTreeSet<usize>,
    /// Those that have entered the cluster with the disk that they have now.
    entered: BTreeSet<usize>,
    /// Seats whose disks were wiped. Their addresses are others' now.
    orphaned: BTreeSet<MemberId>,
}

impl Roll {
    pub fn of(founders: usize) -> Self {
        Self {
            enrolled: (0..founders).collect(),
            ..Self::default()
        }
    }
}

impl World {
    /// The machines that belong to the cluster, or are joining it.
    pub fn members(&self) -> std::vec::IntoIter<usize> {
        Vec::from_iter(self.roll().enrolled.iter().copied()).into_iter()
    }

    /// Spares too.
    pub fn machines(&self) -> Range<usize> {
        0..self.0.machines.len()
    }

    /// The members that nobody has asked to remove.
    pub fn staying(&self) -> Vec<usize> {
        let roll = self.roll();
        roll.enrolled.difference(&roll.dismissed).copied().collect()
    }

    /// A machine's seat in the newest table.
    pub fn seat(&self, member: usize) -> Option<(MemberId, Seat)> {
        let table = self.table()?;
        let mut seats = table.members.iter().rev();
        let (&id, seat) = seats.find(|(id, _)| self.occupant(&table, **id) == Some(member))?;
        Some((id, seat.clone()))
    }

    /// Starts a spare machine on an empty disk, and tells it of some members.
    pub fn join(&self, spare: usize) {
        self.inflict("add the member", spare);
        self.empty_disk(spare);
        self.machine(spare).seeds = self.members().take(SEEDS_MAX).collect();
        self.enrol(spare);
    }

    /// Cuts a member's power, and starts it with its old flags on an empty disk.
    pub fn wipe(&self, member: usize) {
        self.cut_power(member);
        self.inflict("wipe the disk of", member);
        self.expose(member, std::time::Duration::ZERO);
        self.empty_disk(member);
        self.start(member);
    }

    /// Cuts a member's power. Nothing but [`enrol`](Self::enrol) starts it again.
    pub fn abandon(&self, member: usize) {
        self.inflict("abandon", member);
        self.roll().enrolled.remove(&member);
        self.cut_power(member);
    }

    /// Abandons a member that is about to be removed, and so gives up even what it has synced.
    pub fn discard(&self, member: usize) {
        self.abandon(member);
        self.expose(member, std::time::Duration::ZERO);
    }

    pub fn enrol(&self, member: usize) {
        self.roll().enrolled.insert(member);
        self.start(member);
    }

    /// Asks one member after another, until one does it or says why not.
    pub async fn set_role(&self, member: usize, role: Role) -> Result<(), ClusterError> {
        let (id, _) = self.seat(member).expect("it has a seat");
        let fault = match role {
            Role::Leaving => "remove",
            Role::Drained => "drain",
            Role::Data | Role::Witness => "undrain",
        };
        self.inflict(fault, member);
        if role == Role::Leaving {
            self.roll().dismissed.insert(member);
        }
        let (deadline, mut random) = (now() + DEADLINE, self.random());
        while now() < deadline {
            let host = random.pick(self.members().as_slice());
            match self.ask_to_set_role(host, id, role).await {
                Some(Ok(())) => return Ok(()),
                // An earlier try was carried out.
                Some(Err(ClusterError::NoSuchMember(_))) if role == Role::Leaving => return Ok(()),
                Some(Err(
                    refusal @ (ClusterError::LastDataMember { .. }
                    | ClusterError::SilentLastCopy { .. }),
                )) => {
                    self.inflict("an operator was refused", &refusal);
                    return Err(refusal);
                }
                Some(Err(_)) | None => sleep(millis(100)).await,
            }
        }
        let detail = format!("no member would {fault} member {member}");
        self.fail(Invariant::Live.broken(detail)).await;
        unreachable!("a violation ends the run")
    }

    pub(super) fn is_enrolled(&self, member: usize) -> bool {
        self.roll().enrolled.contains(&member)
    }

    /// The machine that has a seat's directory, if any still does.
    pub(super) fn occupant(&self, table: &Table, id: MemberId) -> Option<usize> {
        (!self.roll().orphaned.contains(&id)).then(|| machine_at(table, id))
    }

    pub(super) fn see_seats(&self, old: Option<&Table>, table: &Table) {
        let tell = |what| self.journal().tell("table", what);
        let version = table.version;
        for (&id, seat) in &table.members {
            let occupant = self.occupant(table, id).filter(|_| seat.has_entered());
            self.roll().entered.extend(occupant);
            if old.and_then(|it| Some(it.members.get(&id)?.role)) != Some(seat.role) {
                let (machine, role) = (machine_at(table, id), seat.role);
                tell(format!("v{version} seat {id}: machine {machine}, {role}"));
            }
        }
        let seated = old.iter().flat_map(|it| it.members.keys());
        for id in seated.filter(|id| !table.members.contains_key(id)) {
            tell(format!("v{version} seat {id}: forgotten"));
        }
        if old.is_none_or(|it| it.roster != table.roster) {
            tell(format!("v{version} {:?}", table.roster));
        }
    }

    /// Does what an operator would with a member that says it was removed, if it may have been.
    pub(super) fn excuse_removal(&self, member: usize) -> bool {
        let mut roll = self.roll();
        if roll.dismissed.contains(&member) {
            roll.enrolled.remove(&member);
            drop(roll);
            self.inflict("a removed member ended", member);
            self.crash(member);
        } else if !roll.entered.contains(&member) {
            drop(roll);
            self.inflict("a newcomer was given up on", member);
            self.crash(member);
            self.empty_disk(member);
            self.start_soon(member);
        } else {
            return false;
        }
        true
    }

    async fn ask_to_set_role(
        &self,
        host: usize,
        id: MemberId,
        role: Role,
    ) -> Option<Result<(), ClusterError>> {
        let cluster = self.member(host).and(self.cluster(host))?;
        let node = Handle::current().get_node(self.machine(host).node)?;
        let asking = node.spawn(async move { cluster.set_role(id, role).await });
        timeout(millis(3000), asking).await.ok()?.ok()
    }

    fn empty_disk(&self, member: usize) {
        let seat = self.seat(member);
        let mut roll = self.roll();
        roll.orphaned.extend(seat.map(|(id, _)| id));
        roll.dismissed.remove(&member);
        roll.entered.remove(&member);
        drop(roll);
        let block_bytes = self.setup().geometry.block_bytes();
        let disk = SimDisk::new(self.random().number(), block_bytes);
        let mut machine = self.machine(member);
        (machine.disk, machine.disk_is_full) = (disk, false);
        drop(machine);
        self.journal().show(|safety| {
            safety.see_wipe(member);
            Ok(())
        });
    }

    fn roll(&self) -> MutexGuard<'_, Roll> {
        self.0.roll.lock()
    }
}

/// The machine at a seat's address.
pub fn machine_at(table: &Table, id: MemberId) -> usize {
    let address = table.members[&id].address.parse();
    machine_of(address.expect("members are known by their IP addresses"))
}
