//! What the simulator knows of one member's machine.

use std::sync::Arc;
use std::time::Duration;

use larder_engine::Geometry;
use larder_net::Member;
use larder_net::cluster::Cluster;
use madsim::task::NodeId;
use tokio::sync::Notify;

use crate::SimDisk;
use crate::cluster::setup::Setup;
use crate::cluster::time::{SimClock, millis, now};

/// Relaxed durability syncs "within about a second", on a machine that is left to it.
const RELAXED_SYNC_WITHIN: Duration = millis(1500);
/// Each stream has a window of 32 KiB in a simulation, which one write or one mending may overshoot.
const QUEUED_BYTES_MAX: u64 = 1 << 20;
/// A segment's header page, which outweighs the tiny segments of a simulation.
pub const HEADER_BYTES: u64 = 4096;

pub struct Machine {
    pub node: NodeId,
    pub disk: SimDisk,
    /// The members that its flags name. None, if it began alone.
    pub seeds: Vec<usize>,
    pub subnet: u8,
    /// It has another address from its next start.
    pub is_moving: bool,
    pub clock: Arc<SimClock>,
    /// Counts starts and ends, so that what was meant for one process spares the next.
    pub life: u64,
    pub starts: u64,
    /// It was last told to start, not to stop.
    pub is_wanted: bool,
    /// The running process's way to be stopped.
    pub stop: Option<Arc<Notify>>,
    pub cluster: Option<Cluster>,
    pub member: Option<Member>,
    /// Why a process last ended by itself.
    pub failure: Option<String>,
    pub unclean_stops: u64,
    pub is_paused: bool,
    /// Its files have been tampered with, which excuses any refusal to run.
    pub is_harmed: bool,
    pub disk_is_full: bool,
    /// The disk has been full or has failed during this process, which excuses its end.
    pub disk_was_faulty: bool,
    pub disk_slowness: Duration,
    pub disk_stalled_until: Duration,
    /// All that was written before this is on the disk, even when relaxed.
    pub synced_until: Duration,
    undisturbed_since: Duration,
    peak_live_bytes: u64,
}

impl Machine {
    pub fn new(node: NodeId, seed: u64, setup: &Setup) -> Self {
        Self {
            node,
            disk: SimDisk::new(seed, setup.geometry.block_bytes()),
            seeds: (0..setup.members).filter(|_| setup.members > 1).collect(),
            subnet: 0,
            is_moving: false,
            clock: Arc::new(SimClock::new()),
            life: 0,
            starts: 0,
            is_wanted: false,
            stop: None,
            cluster: None,
            member: None,
            failure: None,
            unclean_stops: 0,
            is_paused: false,
            is_harmed: false,
            disk_is_full: false,
            disk_was_faulty: false,
            disk_slowness: Duration::ZERO,
            disk_stalled_until: Duration::ZERO,
            synced_until: Duration::ZERO,
            undisturbed_since: Duration::ZERO,
            peak_live_bytes: 0,
        }
    }

    /// Something has kept its syncs from running on time, until now.
    pub fn disturb(&mut self) {
        self.undisturbed_since = now();
    }

    /// Called a few times a second.
    pub fn watch(&mut self) -> Result<(), String> {
        let is_hindered = self.is_paused
            || self.disk_is_full
            || !self.disk_slowness.is_zero()
            || self.disk_stalled_until > now();
        if is_hindered || self.member.is_none() {
            self.disturb();
        } else if now() - self.undisturbed_since > RELAXED_SYNC_WITHIN {
            self.synced_until = now() - RELAXED_SYNC_WITHIN;
        }
        let Some(member) = &self.member else {
            return Ok(());
        };
        self.peak_live_bytes = self.peak_live_bytes.max(member.usage().live_bytes);
        match member.queued_bytes() {
            ..=QUEUED_BYTES_MAX => Ok(()),
            bytes => Err(format!("has {bytes} bytes queued for its peers")),
        }
    }

    /// The store's own bound, which holds once it has had a rest.
    pub fn check_disk_use(&self, geometry: Geometry, write_bytes_max: u64) -> Result<(), String> {
        let files = self.disk.files().into_iter();
        let log = files.filter(|(name, _)| !name.starts_with("cluster"));
        let used: u64 = log
            .map(|(_, bytes)| bytes.saturating_sub(HEADER_BYTES))
            .sum();
        let slack = (16 + 3 * self.starts) * geometry.segment_bytes() + 4 * write_bytes_max;
        let bound = 2 * self.peak_live_bytes + slack;
        match used <= bound {
            true => Ok(()),
            false => Err(format!("uses {used} bytes of disk, which is over {bound}")),
        }
    }
}
