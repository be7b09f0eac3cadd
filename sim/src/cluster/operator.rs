//! An operator who adds, drains, removes and replaces members, in calm and in storms.

use std::time::Duration;

use larder_engine::Durability;
use larder_net::cluster::{Role, Seat};
use tokio::time::sleep;

use super::steady::{PLANNED_PAUSE_MAX, unnoticed};
use super::storm;
use super::story::{PAUSE_MAX, become_healthy, recover};
use super::time::{millis, now};
use super::workload::Workload;
use super::world::World;
use crate::Random;

#[derive(Debug, Clone, Copy)]
enum Change {
    Join(usize),
    SetRole(usize, Role),
    Restart(usize),
    /// A restart at another address, which in a storm may follow a power cut.
    Move(usize),
    Wipe(usize),
    RemoveDead(usize),
    /// It stays away until its copies are elsewhere.
    Outwait(usize),
}

struct Operator {
    world: World,
    random: Random,
    is_calm: bool,
}

/// The course of a run whose setup has spare machines.
pub async fn reshape(world: &World, random: &mut Random) {
    let is_calm = random.one_in(3);
    let mut operator = Operator {
        world: world.clone(),
        random: world.random(),
        is_calm,
    };
    if is_calm {
        return operator.work_in_peace().await;
    }
    let workload = Workload::start(world, true);
    if !random.one_in(8) {
        world.settle().await;
        sleep(millis(random.within(0..500))).await;
    }
    let duration = millis(random.within(1500..5000));
    let working = operator.work_until(now() + duration, &workload);
    let raging = async {
        storm::rage(world, &workload, duration).await;
        world.heal();
    };
    tokio::join!(working, raging);
    recover(world, &workload).await;
}

impl Operator {
    /// One change at a time. Those that are planned must go unnoticed.
    async fn work_in_peace(&mut self) {
        let world = self.world.clone();
        let setup = world.setup();
        let is_quick = setup.weather.latency_micros.end <= 2000 && setup.disk_delay <= millis(4);
        become_healthy(&world).await;
        // Its large values would be a pause of their own.
        let workload = (!is_quick).then(|| Workload::start(&world, true));
        let pause_max = match is_quick {
            true => PLANNED_PAUSE_MAX,
            false => PAUSE_MAX,
        };
        for _ in 0..self.random.within(1..4) {
            let Some(change) = self.choose() else {
                break;
            };
            let (spared, pause_max) = match change {
                Change::SetRole(member, Role::Leaving)
                | Change::Restart(member)
                | Change::Move(member) => (Some(member), pause_max),
                Change::Join(_) | Change::SetRole(..) => (None, pause_max),
                Change::Wipe(member) | Change::RemoveDead(member) | Change::Outwait(member) => {
                    (Some(member), PAUSE_MAX)
                }
            };
            let changing = async {
                self.make(change).await;
                become_healthy(&world).await;
            };
            unnoticed(&world, spared, pause_max, changing).await;
        }
        if let Some(workload) = workload {
            workload.finish().await;
        }
    }

    /// Waits for no change to end, unless it cost a disk.
    async fn work_until(&mut self, end: Duration, workload: &Workload) {
        let gap_max_millis = self.random.pick(&[500, 1500, 3000]);
        while now() < end {
            if let Some(change) = self.choose() {
                workload.crowd(millis(10));
                self.make(change).await;
            }
            let gap = millis(self.random.within(1..gap_max_millis));
            sleep(gap.min(end.saturating_sub(now()))).await;
        }
    }

    fn choose(&mut self) -> Option<Change> {
        let (world, staying) = (self.world.clone(), self.world.staying());
        let mut changes = Vec::new();
        let is_spare = |it: &usize| world.members().all(|member| member != *it);
        let spares: Vec<_> = world.machines().filter(is_spare).collect();
        if !spares.is_empty() {
            changes.extend([Change::Join(self.random.pick(&spares)); 2]);
        }
        // A member whose removal was refused still counts as dismissed.
        if staying.is_empty() {
            return changes.pop();
        }
        let leader = world.leader().filter(|it| staying.contains(it));
        let anyone = self.random.pick(&staying);
        let member = self.random.pick(&[leader, None]).unwrap_or(anyone);
        if let Some((_, seat)) = world.seat(member).filter(|it| it.1.has_entered()) {
            let is_careful = world.setup().keeps_three_copies;
            let is_needed = is_careful && seat.role == Role::Data && self.holders() <= 3;
            // A storm needs a link to break.
            if !is_needed && (staying.len() > 2 || self.is_calm) {
                changes.push(Change::SetRole(member, Role::Leaving));
            }
            match seat.role {
                Role::Data if !is_needed => changes.push(Change::SetRole(member, Role::Drained)),
                Role::Drained => changes.extend([Change::SetRole(member, Role::Data); 2]),
                Role::Data | Role::Witness | Role::Leaving => {}
            }
            if !self.is_calm {
                changes.push(Change::Move(member));
            }
            if !is_careful || self.is_calm {
                changes.extend(self.possible_losses(member));
            }
        }
        (!changes.is_empty()).then(|| self.random.pick(&changes))
    }

    fn holders(&self) -> usize {
        let table = self.world.table().expect("the cluster is founded");
        let holds = |seat: &&Seat| seat.role == Role::Data && seat.has_entered();
        table.members.values().filter(holds).count()
    }

    /// The ways to do without a member that the other copies and voters make survivable.
    fn possible_losses(&self, member: usize) -> Vec<Change> {
        let (world, setup) = (&self.world, self.world.setup());
        let table = world.table().expect("the member has a seat");
        let seats = || table.members.values();
        let holders = self.holders();
        let copies = holders.min(1 + usize::from(setup.backups));
        let has_copies = match self.is_calm {
            true => copies > 1,
            // A storm may leave any partition at its floor.
            false => copies > 2 && table.partitions.iter().all(|it| it.floor > 1),
        };
        let has_voters = table.roster.outgoing.is_none()
            && table.roster.voters.len() >= 3
            && table.objects.rests_on(&table.roster.voters)
            && seats().all(|it| it.role != Role::Leaving && it.has_entered())
            && seats().count() == world.staying().len();

        let mut changes = Vec::new();
        if has_copies && self.is_calm {
            changes.extend([Change::Restart(member), Change::Move(member)]);
        }
        if has_copies && has_voters {
            changes.push(Change::RemoveDead(member));
            // With its old flags, a member that began alone would begin alone again. And only at its
            // old address does the newcomer push the old seat out.
            if (setup.members > 1 || member > 0) && world.has_current_address(member) {
                changes.push(Change::Wipe(member));
            }
            // Doubtful copies wait for a silent member until it is removed.
            let may_doubt = setup.durability == Durability::Relaxed && !self.is_calm;
            if holders > copies && setup.replace_after < Duration::from_secs(10) && !may_doubt {
                changes.extend([Change::Outwait(member); 3]);
            }
        }
        changes
    }

    async fn make(&mut self, change: Change) {
        let world = self.world.clone();
        match change {
            Change::Join(spare) => world.join(spare),
            // It may be refused, and then nothing must come of it.
            Change::SetRole(member, role) => _ = world.set_role(member, role).await,
            Change::Restart(member) => {
                world.stop(member).await;
                sleep(millis(self.random.within(0..1000))).await;
                world.start(member);
            }
            Change::Move(member) => {
                match self.is_calm || self.random.one_in(2) {
                    true => {
                        world.resume(member);
                        world.stop(member).await;
                    }
                    false => world.cut_power(member),
                }
                world.change_address(member);
                sleep(millis(self.random.within(0..1000))).await;
                world.start(member);
            }
            Change::Wipe(member) => {
                let (id, _) = world.seat(member).expect("it has entered");
                world.wipe(member);
                let is_gone = || {
                    world
                        .table()
                        .is_some_and(|it| !it.members.contains_key(&id))
                };
                world.until("its old seat is forgotten", is_gone).await;
            }
            Change::RemoveDead(member) => {
                world.discard(member);
                sleep(millis(self.random.within(0..1500))).await;
                self.remove_dead(member).await;
            }
            Change::Outwait(member) => {
                let (id, _) = world.seat(member).expect("it has entered");
                world.abandon(member);
                let is_replaced = || {
                    let table = world.table().expect("the cluster is founded");
                    table.partitions.iter().all(|it| !it.is_held_by(id))
                };
                world.until("its copies are elsewhere", is_replaced).await;
                match self.random.one_in(2) {
                    true => world.enrol(member),
                    false => self.remove_dead(member).await,
                }
            }
        }
    }

    async fn remove_dead(&mut self, member: usize) {
        let world = self.world.clone();
        if world.set_role(member, Role::Leaving).await.is_err() {
            return world.enrol(member);
        }
        let is_gone = || world.seat(member).is_none();
        world.until("the dead member is forgotten", is_gone).await;
        if self.random.one_in(2) {
            world.inflict("bring back the removed member", member);
            world.enrol(member);
        }
    }
}
