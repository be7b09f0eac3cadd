//! What one load measured.

use std::time::Duration;

use hdrhistogram::Histogram;

use crate::usage::Usage;

pub struct Measurement {
    pub replies: u64,
    pub elapsed: Duration,
    pub latency_nanos: Histogram<u64>,
    pub generator_cpu: Duration,
    /// Known only if the server's process ids are.
    pub server: Option<Usage>,
}

impl Measurement {
    pub fn per_second(&self) -> f64 {
        self.replies as f64 / self.elapsed.as_secs_f64()
    }

    pub fn latency_seconds(&self, quantile: f64) -> f64 {
        self.latency_nanos.value_at_quantile(quantile) as f64 / 1e9
    }

    pub fn seconds_per_reply(&self, total: Duration) -> f64 {
        total.as_secs_f64() / self.replies as f64
    }

    /// Near 1, the generator set the pace, and the server may be faster than it seems.
    pub fn generator_busy(&self) -> f64 {
        self.generator_cpu.div_duration_f64(self.elapsed)
    }
}
