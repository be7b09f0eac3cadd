//! Starting, ending and pausing members, and setting their clocks.

use std::sync::Arc;
use std::time::Duration;

use larder_engine::Durability;
use madsim::net::NetSim;
use madsim::runtime::Handle;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::World;
use crate::cluster::network::ip_of;
use crate::cluster::process::{PEER_PORT, Process};
use crate::cluster::time::{millis, now};
use crate::cluster::violation::Invariant;

impl World {
    /// Starts a member, unless it is running. If it ends by itself, or was stopping, it is started
    /// again, as a service manager would.
    pub fn start(&self, member: usize) {
        if !self.is_enrolled(member) {
            return;
        }
        let mut machine = self.machine(member);
        machine.is_wanted = true;
        if machine.stop.is_some() {
            return;
        }
        let stop = Arc::new(Notify::new());
        machine.stop = Some(stop.clone());
        machine.life += 1;
        machine.starts += 1;
        machine.disk_was_faulty |= machine.disk_is_full;
        if std::mem::take(&mut machine.is_moving) {
            machine.subnet += 1;
            NetSim::current().set_ip(machine.node, ip_of(member, machine.subnet));
        }
        let (life, node, disk) = (machine.life, machine.node, machine.disk.clone());
        let process = Process {
            world: self.clone(),
            number: member,
            disk: disk.mount(),
            clock: machine.clock.clone(),
            stop,
        };
        drop(machine);

        self.say(format_args!("start {member}"));
        let world = self.clone();
        disk.set_alarm(move |fault| world.suffer_disk_fault(member, fault));
        self.network().light_up(member);
        let handle = Handle::current();
        handle.restart(node);
        handle
            .get_node(node)
            .expect("it was made")
            .spawn(async move {
                let ending = process.run().await.map_err(|failure| failure.to_string());
                if process.world.machine(member).life == life {
                    process.world.see_exit(member, ending);
                }
            });
    }

    pub fn start_all(&self) {
        self.members().for_each(|member| self.start(member));
    }

    /// It takes effect at the member's next start. Nobody's flags are changed.
    pub fn change_address(&self, member: usize) {
        self.inflict("change the address of", member);
        self.machine(member).is_moving = true;
    }

    /// Whether the newest table has a member where its next start would.
    pub fn has_current_address(&self, member: usize) -> bool {
        let address = self.address_of(member, PEER_PORT).to_string();
        let is_moving = self.machine(member).is_moving;
        !is_moving && self.seat(member).is_some_and(|it| it.1.address == address)
    }

    pub fn is_running(&self, member: usize) -> bool {
        self.machine(member).stop.is_some()
    }

    /// Why the member last ended by itself, or refused to start.
    pub fn failure(&self, member: usize) -> Option<String> {
        self.machine(member).failure.clone()
    }

    /// Asks a member to stop, and waits until it has.
    pub async fn stop(&self, member: usize) {
        self.inflict("stop", member);
        self.machine(member).is_wanted = false;
        let life = self.machine(member).life;
        let stop = self.machine(member).stop.clone();
        match stop {
            Some(stop) => stop.notify_one(),
            None => self.end_process(member),
        }
        self.until("it stops", || self.machine(member).life > life)
            .await;
    }

    /// The page cache survives, and peers see its connections close.
    pub fn kill(&self, member: usize) {
        self.inflict("kill", member);
        self.disk(member).kill();
        self.crash(member);
    }

    /// Unsynced writes are left to chance, and peers hear nothing.
    pub fn cut_power(&self, member: usize) {
        self.inflict("cut the power of", member);
        self.disk(member).cut_power();
        self.lose_power(member);
    }

    pub fn pause(&self, member: usize) {
        self.inflict("pause", member);
        let mut machine = self.machine(member);
        machine.is_paused = true;
        Handle::current().pause(machine.node);
    }

    pub fn resume(&self, member: usize) {
        let mut machine = self.machine(member);
        if std::mem::take(&mut machine.is_paused) {
            self.say(format_args!("resume {member}"));
            machine.disturb();
            Handle::current().resume(machine.node);
        }
    }

    /// Moves the date, and leaves the steady clock alone.
    pub fn jump_clock(&self, member: usize, millis: i64) {
        let fault = match millis {
            0.. => "put forward the clock of",
            _ => "put back the clock of",
        };
        self.inflict(fault, format_args!("{member} by {} ms", millis.abs()));
        self.machine(member).clock.jump(millis);
    }

    /// Leases allow for rates from 0.95 to 1.05.
    pub fn set_clock_rate(&self, member: usize, rate: f64) {
        self.inflict("skew the clock of", format_args!("{member} to {rate:.3}"));
        self.machine(member).clock.set_rate(rate);
    }

    pub(super) fn lose_power(&self, member: usize) {
        self.expose(member, self.unsynced_since(member));
        self.network().go_dark(member);
        self.crash(member);
    }

    pub(super) fn unsynced_since(&self, member: usize) -> Duration {
        self.machine(member).synced_until
    }

    /// Excuses the loss of this copy of what was written since then, if durability is relaxed.
    pub(super) fn expose(&self, member: usize, since: Duration) {
        if self.setup().durability == Durability::Relaxed {
            self.history().losses.expose(member, since, now());
        }
    }

    pub(super) fn crash(&self, member: usize) {
        self.machine(member).unclean_stops += 1;
        self.end_process(member);
    }

    /// On the clients' machine, since the member's own tasks are dead.
    pub(super) fn start_soon(&self, member: usize) {
        let (world, life) = (self.clone(), self.machine(member).life);
        let delay = millis(self.random().within(20..400));
        self.0.outside.spawn(async move {
            sleep(delay).await;
            let (is_wanted, latest_life) = {
                let machine = world.machine(member);
                (machine.is_wanted, machine.life)
            };
            if is_wanted && latest_life == life {
                world.start(member);
            }
        });
    }

    fn end_process(&self, member: usize) {
        self.resume(member);
        self.journal().see_crash(member);
        self.network().close_all(member);
        let mut machine = self.machine(member);
        machine.life += 1;
        machine.disturb();
        let (node, handles) = (
            machine.node,
            (machine.member.take(), machine.cluster.take()),
        );
        machine.stop = None;
        drop(machine);
        // A planned fault strikes while the disk is locked, and these may hold its files.
        self.0.outside.spawn(async { drop(handles) });
        Handle::current().kill(node);
    }

    fn see_exit(&self, member: usize, ending: Result<(), String>) {
        let was_serving = self.member(member).is_some();
        let Err(failure) = ending else {
            self.say(format_args!("member {member} has stopped"));
            match was_serving {
                true => self.end_process(member),
                false => self.crash(member),
            }
            return self.start_soon(member);
        };
        if failure.contains("has been removed from its cluster") && self.excuse_removal(member) {
            return;
        }
        self.inflict("failure of", format_args!("{member}: {failure}"));
        let mut machine = self.machine(member);
        if !std::mem::take(&mut machine.disk_was_faulty) && !machine.is_harmed {
            let detail = format!("member {member} failed on a sound disk: {failure}");
            self.journal().violate(Invariant::Live.broken(detail));
        }
        machine.failure = Some(failure);
        drop(machine);
        self.crash(member);
        self.start_soon(member);
    }
}
