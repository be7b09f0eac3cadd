//! True time, and each machine's opinion of it.

use std::time::Duration;

use larder_engine::Timestamp;
use larder_net::clock::Clock;
use madsim::time::TimeHandle;
use parking_lot::Mutex;

/// The date at which every run begins.
const FIRST_DATE_MILLIS: i64 = 1_800_000_000_000;

/// The true time since the run began.
pub fn now() -> Duration {
    TimeHandle::current().elapsed()
}

pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// One machine's clocks. They run while its process is paused or dead.
#[derive(Debug)]
pub struct SimClock(Mutex<Setting>);

#[derive(Debug)]
struct Setting {
    since: Duration,
    steady_then: Duration,
    rate: f64,
    jumped_millis: i64,
    /// The least and the most that the date has been ahead of the truth.
    errors_millis: (i64, i64),
}

impl SimClock {
    pub(super) fn new() -> Self {
        Self(Mutex::new(Setting {
            since: Duration::ZERO,
            steady_then: Duration::ZERO,
            rate: 1.0,
            jumped_millis: 0,
            errors_millis: (0, 0),
        }))
    }

    pub(super) fn set_rate(&self, rate: f64) {
        let mut setting = self.0.lock();
        setting.catch_up();
        setting.rate = rate;
    }

    pub(super) fn jump(&self, millis: i64) {
        let mut setting = self.0.lock();
        setting.catch_up();
        setting.jumped_millis += millis;
        setting.catch_up();
    }

    /// The least and the most that the date has ever been ahead of the truth.
    pub(super) fn errors_millis(&self) -> (i64, i64) {
        let mut setting = self.0.lock();
        setting.catch_up();
        setting.errors_millis
    }
}

impl Setting {
    fn steady(&self) -> Duration {
        self.steady_then + (now() - self.since).mul_f64(self.rate)
    }

    fn date_millis(&self) -> i64 {
        self.steady().as_millis() as i64 + self.jumped_millis
    }

    fn catch_up(&mut self) {
        (self.steady_then, self.since) = (self.steady(), now());
        let error = self.date_millis() - now().as_millis() as i64;
        let (least, most) = self.errors_millis;
        self.errors_millis = (least.min(error), most.max(error));
    }
}

impl Clock for SimClock {
    fn wall(&self) -> Timestamp {
        Timestamp((FIRST_DATE_MILLIS + self.0.lock().date_millis()) as u64)
    }

    fn steady(&self) -> Duration {
        self.0.lock().steady()
    }
}
