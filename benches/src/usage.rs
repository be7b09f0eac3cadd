//! What a process costs, read from `/proc`. Work done for it by kernel threads is left out.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::time::{ClockId, clock_gettime};

#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// User and system time, children included: Redis rewrites its log in a fork.
    pub cpu: Duration,
    pub resident_bytes: u64,
    /// The resident memory that is not mapped files, which the kernel could take back.
    pub anonymous_bytes: u64,
}

impl Usage {
    pub fn of(pid: u32) -> Result<Self> {
        let status = fs::read_to_string(format!("/proc/{pid}/status"))
            .with_context(|| format!("there is no process {pid}"))?;
        let bytes = |field| {
            status_bytes(&status, field).with_context(|| format!("process {pid} has ended"))
        };
        let ticks = family_ticks(pid).with_context(|| format!("process {pid} has ended"))?;
        Ok(Self {
            cpu: Duration::from_secs(ticks) / rustix::param::clock_ticks_per_second() as u32,
            resident_bytes: bytes("VmRSS:")?,
            anonymous_bytes: bytes("RssAnon:")?,
        })
    }

    pub fn of_all(pids: &[u32]) -> Result<Self> {
        pids.iter().try_fold(Self::default(), |sum, &pid| {
            let one = Self::of(pid)?;
            Ok(Self {
                cpu: sum.cpu + one.cpu,
                resident_bytes: sum.resident_bytes + one.resident_bytes,
                anonymous_bytes: sum.anonymous_bytes + one.anonymous_bytes,
            })
        })
    }

    /// The memory now, and the CPU time spent after `earlier`.
    pub fn since(self, earlier: Self) -> Self {
        Self {
            cpu: self.cpu.saturating_sub(earlier.cpu),
            ..self
        }
    }
}

pub fn own_cpu() -> Duration {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// A process's own figures cover only the children it has reaped, so the living are added.
fn family_ticks(pid: u32) -> Option<u64> {
    let own = Stat::read(&pid.to_string())?;
    let children = fs::read_dir("/proc")
        .ok()?
        .filter_map(|entry| Stat::read(entry.ok()?.file_name().to_str()?))
        .filter(|stat| stat.parent == pid);
    Some(own.ticks + children.map(|child| child.ticks).sum::<u64>())
}

#[derive(Debug, PartialEq)]
struct Stat {
    parent: u32,
    ticks: u64,
}

impl Stat {
    fn read(pid: &str) -> Option<Self> {
        Self::parse(&fs::read_to_string(format!("/proc/{pid}/stat")).ok()?)
    }

    /// See proc_pid_stat(5). Fields are counted from the name's end, since it may hold spaces.
    fn parse(line: &str) -> Option<Self> {
        let fields: Vec<_> = line.rsplit_once(')')?.1.split_whitespace().collect();
        let times = fields.get(11..15)?.iter().map(|time| time.parse::<u64>());
        Some(Self {
            parent: fields[1].parse().ok()?,
            ticks: times.sum::<Result<_, _>>().ok()?,
        })
    }
}

fn status_bytes(status: &str, field: &str) -> Option<u64> {
    let rest = status.lines().find_map(|line| line.strip_prefix(field))?;
    let kibibytes: u64 = rest.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_time_counts_user_system_and_reaped_children() {
        let line = "42 (a (b) c) S 7 42 42 0 -1 4194304 5 6 7 8 1000 200 30 4 20 0 1 0";
        let (parent, ticks) = (7, 1234);
        assert_eq!(Stat::parse(line), Some(Stat { parent, ticks }));
    }
}
