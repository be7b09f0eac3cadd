//! Random faults. Each seed draws some kinds and leaves out the rest, since one kind can mask
//! another. They overlap, and each undoes itself after a while.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::network::Weather;
use super::time::{millis, now};
use super::workload::Workload;
use super::world::World;
use crate::Random;
use crate::disk::{Calls, Fault, Harm};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Isolate,
    Halves,
    OneWay,
    OneLink,
    Flap,
    /// Links stall one by one, and are freed in another order.
    Swizzle,
    Reset,
    BadWeather,
    Kill,
    PowerCut,
    Stop,
    Pause,
    Slow,
    /// Paused and cut off at once, as a virtual machine is. It wakes with old beliefs.
    Freeze,
    CrashAtDiskCall,
    ClockJump,
    ClockRate,
    RestartIntoPast,
    FullDisk,
    DiskError,
    DiskStall,
    Damage,
}

const OF_LINKS: [Kind; 7] = [
    Kind::Isolate,
    Kind::Halves,
    Kind::OneWay,
    Kind::OneLink,
    Kind::Flap,
    Kind::Swizzle,
    Kind::Freeze,
];
const OF_MACHINES: [Kind; 14] = [
    Kind::Reset,
    Kind::BadWeather,
    Kind::Kill,
    Kind::PowerCut,
    Kind::Stop,
    Kind::Pause,
    Kind::Slow,
    Kind::CrashAtDiskCall,
    Kind::ClockJump,
    Kind::ClockRate,
    Kind::RestartIntoPast,
    Kind::FullDisk,
    Kind::DiskError,
    Kind::DiskStall,
];

/// Steps of recovery and of handovers, which faults and clients are aimed at.
const AIMS: [&str; 12] = [
    "saved a vote",
    "saved entries",
    "became Raft leader",
    "entered the cluster",
    "appointed primaries",
    "began to lead",
    "opened or froze a partition",
    "deferred to a later copy",
    "mended a copy in one batch",
    "a call's answer was lost",
    "the store was not closed",
    "wrote",
];
const CROWD_TIME: Duration = millis(30);

struct Strike {
    world: World,
    workload: Workload,
    random: Random,
    /// The one member whose files may be damaged, so that a good copy of everything is left.
    scapegoat: usize,
}

/// Returns with faults still in force.
pub async fn rage(world: &World, workload: &Workload, duration: Duration) {
    let (mut random, setup) = (world.random(), world.setup());
    let mut possible = OF_MACHINES.to_vec();
    if world.members().len() > 1 {
        possible.extend(OF_LINKS);
    }
    if setup.floor() > 1 && (setup.spares == 0 || setup.keeps_three_copies) {
        possible.extend([Kind::Damage; 2]);
    }
    let count = random.pick(&[1, 2, 3, 5, 8, 20]);
    let kinds: Vec<_> = (0..count).map(|_| random.pick(&possible)).collect();
    let (gap_max_millis, scapegoat) =
        (random.pick(&[500, 1200, 2500]), random.below(setup.members));

    // One copy's disk is often well behind another's.
    if random.one_in(3) {
        world.slow_disk(random.below(setup.members), millis(random.within(5..40)));
    }

    let ends = now() + duration;
    let mut strikes = vec![tokio::spawn(crowd_at_events(
        world.clone(),
        workload.clone(),
    ))];
    while now() < ends {
        let strike = Strike {
            world: world.clone(),
            workload: workload.clone(),
            random: world.random(),
            scapegoat,
        };
        strikes.push(tokio::spawn(strike.land(random.pick(&kinds))));
        sleep(millis(random.within(1..gap_max_millis)).min(ends - now())).await;
    }
    strikes.iter().for_each(|strike| strike.abort());
}

/// Races lie where the table changes.
async fn crowd_at_events(world: World, workload: Workload) {
    let mut random = world.random();
    loop {
        let aim = random.pick(&["saved entries", "opened or froze a partition"]);
        world.event(move |event| event.message == aim).await;
        workload.crowd(CROWD_TIME);
        sleep(millis(random.within(0..1000))).await;
    }
}

impl Strike {
    async fn land(mut self, kind: Kind) {
        let victim = self.take_aim().await;
        match kind {
            _ if OF_LINKS.contains(&kind) => self.break_links(kind, victim).await,
            Kind::FullDisk | Kind::DiskError | Kind::DiskStall | Kind::CrashAtDiskCall => {
                self.break_disk(kind, victim).await;
            }
            Kind::Damage => self.damage().await,
            _ => self.break_machine(kind, victim).await,
        }
    }

    /// Waits for the moment to strike, and says whom.
    async fn take_aim(&mut self) -> usize {
        let victim = self.victim();
        if self.random.one_in(3) {
            let aim = self.random.pick(&AIMS);
            let event = self
                .world
                .event(move |event| event.message.starts_with(aim));
            if let Ok(event) = timeout(millis(1500), event).await {
                self.world.inflict("aim a fault at", aim);
                return self.random.pick(&[event.member, event.member, victim]);
            }
        }
        self.workload.crowd(CROWD_TIME);
        sleep(CROWD_TIME.mul_f64(self.random.within(20..100) as f64 / 100.0)).await;
        victim
    }

    async fn break_links(&mut self, kind: Kind, victim: usize) {
        let (world, other) = (self.world.clone(), self.other_than(victim));
        let side = match kind {
            Kind::Halves => self.some_members(world.members().len() / 2),
            _ => vec![victim],
        };
        let outsiders = world.members().filter(|it| !side.contains(it));
        let outward = outsiders.flat_map(|to| side.iter().map(move |&from| (from, to)));
        let mut links: Vec<_> = outward.collect();
        match kind {
            Kind::OneWay => {
                if self.random.one_in(2) {
                    links = vec![(victim, other)];
                }
                let is_deaf = self.random.one_in(2);
                for &(from, to) in &links {
                    match is_deaf {
                        true => world.cut_one_way(to, from),
                        false => world.cut_one_way(from, to),
                    }
                }
            }
            Kind::OneLink => {
                links = vec![(victim, other)];
                world.cut(victim, other);
            }
            Kind::Flap => return self.flap(victim, other).await,
            Kind::Freeze => return self.freeze(victim).await,
            Kind::Swizzle => return self.swizzle().await,
            _ => world.isolate(&side),
        }
        self.linger().await;
        links
            .iter()
            .for_each(|&(one, other)| world.mend(one, other));
    }

    async fn flap(&mut self, one: usize, other: usize) {
        self.world.inflict("flap the link", [one, other]);
        for _ in 0..self.random.within(2..6) {
            self.world.cut(one, other);
            sleep(millis(self.random.within(50..1000))).await;
            self.world.mend(one, other);
            sleep(millis(self.random.within(50..500))).await;
        }
    }

    async fn freeze(&mut self, victim: usize) {
        let world = self.world.clone();
        world.inflict("freeze", victim);
        world.isolate(&[victim]);
        sleep(millis(self.random.within(0..10))).await;
        world.pause(victim);
        sleep(millis(self.random.within(1000..2500))).await;
        let mut steps: [&(dyn Fn() + Sync); 2] = [&|| world.mend_all(), &|| world.resume(victim)];
        steps.rotate_left(self.random.below(2));
        for step in steps {
            self.workload.crowd(CROWD_TIME);
            sleep(CROWD_TIME / 2).await;
            step();
            sleep(millis(self.random.within(0..400))).await;
        }
    }

    async fn swizzle(&mut self) {
        let mut links = Vec::new();
        for _ in 0..self.random.within(2..7) {
            let from = self.victim();
            links.push((from, self.other_than(from)));
        }
        self.world.inflict("stall in turn", &links);
        for &(from, to) in &links {
            self.world.cut_one_way(from, to);
            sleep(millis(self.random.within(0..300))).await;
        }
        while !links.is_empty() {
            sleep(millis(self.random.within(0..600))).await;
            let (from, to) = links.swap_remove(self.random.below(links.len()));
            self.world.mend_one_way(from, to);
        }
    }

    async fn break_machine(&mut self, kind: Kind, victim: usize) {
        let world = self.world.clone();
        match kind {
            Kind::Reset if world.members().len() > 1 && self.random.one_in(2) => {
                world.reset_link(victim, self.other_than(victim));
            }
            Kind::Reset => world.network().reset_during_next_write(victim),
            Kind::BadWeather => {
                world.set_weather(Weather {
                    latency_micros: 100..self.random.pick(&[2000, 50_000, 400_000]),
                    loss_odds: Some(self.random.pick(&[10, 50, 300])),
                    ..world.setup().weather.clone()
                });
                self.linger().await;
                world.set_weather(world.setup().weather.clone());
            }
            Kind::Pause => {
                world.pause(victim);
                self.linger().await;
                world.resume(victim);
            }
            Kind::Slow => {
                world.inflict("slow down", victim);
                for _ in 0..self.random.within(3..15) {
                    world.pause(victim);
                    sleep(millis(self.random.within(20..400))).await;
                    world.resume(victim);
                    sleep(millis(self.random.within(1..10))).await;
                }
            }
            Kind::ClockJump => {
                let size = self.random.pick(&[50, 2000, 3_600_000]);
                let direction = self.random.pick(&[-1, 1]);
                world.jump_clock(victim, direction * self.random.within(1..size) as i64);
            }
            Kind::ClockRate => world.set_clock_rate(victim, self.random.pick(&[0.95, 0.99, 1.05])),
            _ => self.end_processes(kind, victim).await,
        }
    }

    async fn end_processes(&mut self, kind: Kind, victim: usize) {
        let (world, members) = (self.world.clone(), self.world.members().len());
        let mut victims = match self.random.below(5) {
            0 => self.some_members(members),
            1 => self.some_members(members / 2 + 1),
            _ => vec![victim],
        };
        let is_staggered = self.random.one_in(3);
        for &member in &victims {
            match kind {
                Kind::Stop => {
                    world.resume(member);
                    world.stop(member).await;
                }
                Kind::Kill => world.kill(member),
                Kind::PowerCut if !self.random.one_in(4) => world.cut_power(member),
                _ if self.random.one_in(2) => world.kill(member),
                _ => world.cut_power(member),
            }
            if kind == Kind::RestartIntoPast {
                world.jump_clock(member, -self.random.pick(&[500, 86_400_000]));
            }
            if is_staggered {
                sleep(millis(self.random.within(0..30))).await;
            }
        }
        self.linger().await;
        while !victims.is_empty() {
            world.start(victims.swap_remove(self.random.below(victims.len())));
            let gap_max_millis = self.random.pick(&[10, 500, 2500]);
            sleep(millis(self.random.within(0..gap_max_millis))).await;
        }
    }

    async fn break_disk(&mut self, kind: Kind, victim: usize) {
        let world = self.world.clone();
        let counted = self.random.pick(&[Calls::All, Calls::FileSyncs]);
        let skipped = self.random.within(0..30);
        match kind {
            Kind::FullDisk => world.fill_disk(victim),
            Kind::DiskStall if self.random.one_in(2) => {
                return world.stall_disk(victim, self.duration());
            }
            Kind::DiskStall => world.slow_disk(victim, millis(self.random.within(20..300))),
            Kind::DiskError => {
                let fault = self.random.pick(&[Fault::Error, Fault::LastingError]);
                world.plan_disk_fault(victim, fault, counted, skipped);
            }
            _ => {
                let fault = self.random.pick(&[Fault::Kill, Fault::PowerCut]);
                return world.plan_disk_fault(victim, fault, counted, skipped);
            }
        }
        self.linger().await;
        world.heal_disk(victim);
    }

    async fn damage(&mut self) {
        let (world, member) = (self.world.clone(), self.scapegoat);
        match self.random.below(4) {
            0 => world.kill(member),
            1 => world.cut_power(member),
            2 => world.stop(member).await,
            _ => {}
        }
        let is_of_store = |name: &str| !name.starts_with("cluster");
        harm_at_random(&world, member, &mut self.random, is_of_store);
        self.linger().await;
        world.start(member);
    }

    /// The Raft leader and the primary of the busiest partition are worth more than their share.
    fn victim(&mut self) -> usize {
        let anyone = self.random.pick(self.world.members().as_slice());
        let choices = [self.world.leader(), self.world.primary(0), None, None];
        self.random.pick(&choices).unwrap_or(anyone)
    }

    fn other_than(&mut self, member: usize) -> usize {
        let others = self.world.members().filter(|&it| it != member);
        self.random.pick(&others.collect::<Vec<_>>())
    }

    fn some_members(&mut self, count: usize) -> Vec<usize> {
        some_members(&self.world, count, &mut self.random)
    }

    /// Either too short to be noticed, or about as long as the cluster's timeouts, or longer.
    fn duration(&mut self) -> Duration {
        let range = self
            .random
            .pick(&[1..300, 500..1300, 500..1300, 1300..4000]);
        millis(self.random.within(range))
    }

    async fn linger(&mut self) {
        sleep(self.duration()).await;
    }
}

pub fn some_members(world: &World, count: usize, random: &mut Random) -> Vec<usize> {
    let mut members: Vec<_> = world.members().collect();
    (0..count)
        .map(|_| members.swap_remove(random.below(members.len())))
        .collect()
}

/// Most of a log is zeros or dead records, so most flips are aimed at a key that clients use.
pub fn harm_at_random(
    world: &World,
    member: usize,
    random: &mut Random,
    may: impl Fn(&str) -> bool,
) {
    // The values that clients set start with a `v`.
    let suffix = random.pick(&["", "v"]);
    let names: Vec<_> = (world.history().keys())
        .map(|key| format!("{}{suffix}", key.name))
        .collect();
    if !names.is_empty()
        && random.one_in(2)
        && world.flip_bit_in(member, random.pick(&names).as_bytes())
    {
        return;
    }
    let mut files = world.disk(member).files();
    files.retain(|(name, bytes)| *bytes > 0 && may(name));
    if files.is_empty() {
        return;
    }
    let (file, bytes) = random.pick(&files);
    let (offset, bit) = (random.within(0..bytes), random.below(8) as u8);
    let harm = match random.below(4) {
        0 if !world.is_running(member) => Harm::Remove,
        1 if !world.is_running(member) => Harm::Truncate { bytes: offset },
        _ => Harm::FlipBit { offset, bit },
    };
    world.harm(member, &file, &harm);
}
