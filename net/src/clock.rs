//! The one seam between a member and the time, so that a simulation can give each member its own.

use std::fmt::Debug;
use std::time::Duration;

use larder_engine::Timestamp;
use nix::time::{ClockId, clock_gettime};

pub trait Clock: Debug + Send + Sync {
    /// The date, for expiry. It may jump either way.
    fn wall(&self) -> Timestamp;

    /// The time since some moment, for leases and silences. It never goes back, and only its rate
    /// is trusted.
    fn steady(&self) -> Duration;
}

#[derive(Debug)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn wall(&self) -> Timestamp {
        Timestamp::now()
    }

    fn steady(&self) -> Duration {
        // A lease must run out while the machine is suspended, when `Instant` stands still.
        #[cfg(target_os = "linux")]
        let clock = ClockId::CLOCK_BOOTTIME;
        #[cfg(not(target_os = "linux"))]
        let clock = ClockId::CLOCK_MONOTONIC;
        clock_gettime(clock).expect("the clock exists").into()
    }
}
