//! What can be done to a member's disk.

use std::time::Duration;

use super::World;
use crate::SimDisk;
use crate::cluster::time::now;
use crate::disk::{Calls, Fault, Harm};

impl World {
    /// For looking at, and for [forking](SimDisk::fork). Harm it through the world, which must know
    /// what to excuse.
    pub fn disk(&self, member: usize) -> SimDisk {
        self.machine(member).disk.clone()
    }

    /// Gives a member that is not running another disk: an empty one, or an old copy of its own.
    pub fn replace_disk(&self, member: usize, disk: SimDisk) {
        assert!(!self.is_running(member));
        self.inflict("replace the disk of", member);
        self.note_harm(member);
        self.machine(member).disk = disk;
    }

    pub fn harm(&self, member: usize, file: &str, harm: &Harm) {
        let fault = match harm {
            Harm::FlipBit { .. } => "flip a bit on",
            Harm::Remove => "remove a file of",
            _ => "spoil a file of",
        };
        self.inflict(fault, format_args!("{member}: {harm:?} in {file}"));
        self.note_harm(member);
        self.disk(member).harm(file, harm);
    }

    /// Flips a bit in the last of these bytes where the log last has them, and says whether it does.
    pub fn flip_bit_in(&self, member: usize, bytes: &[u8]) -> bool {
        let disk = self.disk(member);
        let files = disk.files().into_iter().rev();
        let mut segments =
            files.filter(|(name, _)| name.ends_with(".segment") && !name.starts_with("cluster"));
        let found = segments.find_map(|(name, _)| {
            let offset = disk
                .read(&name)
                .windows(bytes.len())
                .rposition(|it| it == bytes)?;
            Some((name, (offset + bytes.len() - 1) as u64))
        });
        let flip = |(name, offset): &(String, u64)| {
            let offset = *offset;
            self.harm(member, name, &Harm::FlipBit { offset, bit: 0 });
        };
        found.inspect(flip).is_some()
    }

    /// Lets `skipped` calls pass, and brings a fault on the next. After a crash, the member is
    /// started again.
    pub fn plan_disk_fault(&self, member: usize, fault: Fault, counted: Calls, skipped: u64) {
        self.say(format_args!(
            "plan {fault:?} for {member} after {skipped} of {counted:?}"
        ));
        self.disk(member).plan(fault, counted, skipped);
    }

    pub fn fill_disk(&self, member: usize) {
        self.inflict("fill the disk of", member);
        let mut machine = self.machine(member);
        (machine.disk_is_full, machine.disk_was_faulty) = (true, true);
        machine.disk.set_capacity(machine.disk.used_bytes());
    }

    /// Work that the disk is given from now on waits until the stall is over.
    pub fn stall_disk(&self, member: usize, duration: Duration) {
        self.inflict(
            "stall the disk of",
            format_args!("{member} for {duration:?}"),
        );
        self.machine(member).disk_stalled_until = now() + duration;
    }

    pub fn slow_disk(&self, member: usize, by: Duration) {
        self.inflict("slow the disk of", format_args!("{member} by {by:?}"));
        self.machine(member).disk_slowness = by;
    }

    /// Ends fullness, slowness, and lasting or planned errors. Harm stays.
    pub fn heal_disk(&self, member: usize) {
        self.say(format_args!("heal the disk of {member}"));
        let mut machine = self.machine(member);
        (machine.disk_is_full, machine.disk_slowness) = (false, Duration::ZERO);
        machine.disk_stalled_until = Duration::ZERO;
        machine.disk.heal();
        machine.disk.set_capacity(u64::MAX);
    }

    /// For the member whose task is running.
    pub(super) fn disk_delay(&self) -> Duration {
        let usual = self.setup().disk_delay;
        let usual = usual.mul_f64(self.random().within(50..150) as f64 / 100.0);
        let mut machines = self.machines().map(|member| self.machine(member));
        let machine = machines.find(|machine| machine.node == madsim::plugin::node());
        machine.map_or(usual, |machine| {
            usual + machine.disk_slowness + machine.disk_stalled_until.saturating_sub(now())
        })
    }

    pub(super) fn suffer_disk_fault(&self, member: usize, fault: Fault) {
        match fault {
            Fault::Error | Fault::LastingError => {
                self.inflict("fail a disk call of", member);
                self.machine(member).disk_was_faulty = true;
                // If it was a sync, what it held will never be written.
                return self.expose(member, self.unsynced_since(member));
            }
            Fault::Kill => {
                self.inflict("kill in a disk call", member);
                self.crash(member);
            }
            Fault::PowerCut => {
                self.inflict("cut the power in a disk call of", member);
                self.lose_power(member);
            }
        }
        self.start_soon(member);
    }

    fn note_harm(&self, member: usize) {
        self.machine(member).is_harmed = true;
        if self.setup().copies() > 1 {
            self.expose(member, Duration::ZERO);
        }
    }
}
