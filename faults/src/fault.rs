//! What is done to the cluster, and how each fault shows that it took effect.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use larder_sim::Random;
use larder_sim::checker::request::pad;
use nix::sys::signal::Signal;

use crate::cluster::{Cluster, FOUNDERS};
use crate::network::Traffic;
use crate::{damage, say, workload};

/// The longest that Larder may take to replace a primary.
const FAILOVER_TIME: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    KillOne,
    KillMajority,
    KillAll,
    Stop,
    Freeze,
    /// A member thaws behind a split, so only its leases tell it that it may have been replaced.
    FreezeApart,
    Split,
    SplitOneWay,
    CutLink,
    FlipRunning,
    FlipStopped,
    Wipe,
    Join,
    Remove,
}

impl Fault {
    /// These take no data away, so they may pile up in any way.
    pub const OVERLAPPING: [Self; 9] = [
        Self::KillOne,
        Self::KillMajority,
        Self::KillAll,
        Self::Stop,
        Self::Freeze,
        Self::FreezeApart,
        Self::Split,
        Self::SplitOneWay,
        Self::CutLink,
    ];

    /// These strike only a whole cluster, since Larder promises nothing once every copy is lost.
    const OPENING: [Self; 5] = [
        Self::FlipRunning,
        Self::FlipStopped,
        Self::Wipe,
        Self::Join,
        Self::Remove,
    ];

    pub fn all() -> Vec<Self> {
        [&Self::OVERLAPPING[..], &Self::OPENING].concat()
    }

    /// The cluster has three members or five, so joining and removing take turns.
    pub fn suited_to(self, cluster: &Cluster) -> Self {
        match self {
            Self::Join | Self::Remove if cluster.members.len() == FOUNDERS => Self::Join,
            Self::Join => Self::Remove,
            other => other,
        }
    }

    /// Strikes, and lets the clients feel it for a while. Says whether it took effect.
    pub fn strike(self, cluster: &mut Cluster, random: &mut Random) -> Result<bool> {
        shuffle(&mut cluster.members, random);
        // From well within a failover to well past the moment that a member knows it is cut off.
        let span = Duration::from_millis(random.within(300..3500));
        let count = cluster.members.len();
        match self {
            Self::KillOne => self.kill(cluster, 1, span),
            Self::KillMajority => self.kill(cluster, count / 2 + 1, span),
            Self::KillAll => self.kill(cluster, count, span / 4),
            Self::Stop | Self::Freeze => self.halt(cluster, span),
            Self::FreezeApart => self.freeze_apart(cluster, span),
            Self::Split | Self::SplitOneWay | Self::CutLink => self.cut(cluster, span, random),
            Self::FlipRunning | Self::FlipStopped => self.flip(cluster, random),
            Self::Wipe => {
                let host = cluster.members[0].host;
                self.announce(host);
                cluster.members.remove(0).kill()?;
                sleep(span / 2);
                cluster.join(host)?;
                cluster.settle().map(|()| true)
            }
            Self::Join => {
                let hosts = cluster.vacant_hosts();
                self.announce(&hosts);
                hosts.into_iter().try_for_each(|it| cluster.join(it))?;
                sleep(span / 8);
                Ok(true)
            }
            Self::Remove => {
                while cluster.members.len() > FOUNDERS {
                    self.announce(cluster.members[0].host);
                    if random.one_in(2) {
                        say("  which is killed first");
                        cluster.members[0].kill()?;
                    }
                    cluster.remove(0)?;
                    cluster.settle()?;
                }
                Ok(true)
            }
        }
    }

    fn kill(self, cluster: &mut Cluster, count: usize, span: Duration) -> Result<bool> {
        let running = cluster.members.iter_mut().filter(|it| it.is_running());
        let mut victims = Vec::from_iter(running.take(count));
        self.announce(Vec::from_iter(victims.iter().map(|it| it.host)));
        (victims.iter_mut()).try_for_each(|it| it.signal(Signal::SIGKILL))?;
        victims.iter_mut().try_for_each(|it| it.await_death())?;
        sleep(span);
        Ok(victims.len() == count)
    }

    fn halt(self, cluster: &mut Cluster, span: Duration) -> Result<bool> {
        let Some(member) = cluster.members.iter_mut().find(|it| it.is_running()) else {
            return Ok(false);
        };
        self.announce(member.host);
        let has_halted = match self {
            Self::Stop => member.stop()?,
            _ => member.freeze()?,
        };
        sleep(span);
        Ok(has_halted)
    }

    fn freeze_apart(self, cluster: &mut Cluster, span: Duration) -> Result<bool> {
        let hosts = cluster.hosts();
        let Some(member) = cluster.members.iter_mut().find(|it| it.is_running()) else {
            return Ok(false);
        };
        self.announce(member.host);
        let has_frozen = member.freeze()?;
        let ways = [links(&[member.host], &hosts), links(&hosts, &[member.host])];
        let cut = cluster.network.cut(&ways.concat(), Traffic::All)?;
        sleep(FAILOVER_TIME + span / 4);
        member.revive()?;
        sleep(Duration::from_millis(500));
        Ok(has_frozen && cut.has_dropped_packets()?)
    }

    fn cut(self, cluster: &mut Cluster, span: Duration, random: &mut Random) -> Result<bool> {
        let hosts = cluster.hosts();
        let (few, rest) = match self {
            Self::CutLink => (&hosts[..1], &hosts[1..2]),
            _ => hosts.split_at(1 + random.below(hosts.len() / 2)),
        };
        let ways = [links(few, rest), links(rest, few)];
        let (links, traffic) = match self {
            Self::SplitOneWay => (
                random.pick(&ways),
                random.pick(&[Traffic::All, Traffic::Dialled]),
            ),
            _ => (ways.concat(), Traffic::All),
        };
        self.announce((traffic, &links));
        let cut = cluster.network.cut(&links, traffic)?;
        sleep(span);
        cut.has_dropped_packets()
    }

    /// It took effect if the member says that it has met damage.
    fn flip(self, cluster: &mut Cluster, random: &mut Random) -> Result<bool> {
        let member = &mut cluster.members[0];
        self.announce(member.host);
        if self == Self::FlipStopped {
            match random.one_in(2) {
                true => member.kill()?,
                false => _ = member.stop()?,
            }
        }
        let log_bytes = member.log_bytes()?;
        if random.one_in(3) {
            damage::spoil_any_byte(&member.data, random)?;
        } else {
            let values = workload::keepsakes().filter(|_| random.one_in(2));
            let values = Vec::from_iter(values.map(|(_, value)| pad(&value)));
            damage::spoil_values(&member.data, &values, random)?;
        }
        if self == Self::FlipRunning {
            sleep(Duration::from_millis(1500));
            // A start reads every file, so no damage lies in wait to add to the next member's.
            member.kill()?;
        }
        cluster.settle()?;
        let log = cluster.members[0].log_from(log_bytes)?;
        Ok(["damage", "mending"].iter().any(|word| log.contains(word)))
    }

    fn announce(self, victims: impl std::fmt::Debug) {
        say(format!("{self:?} {victims:?}"));
    }
}

fn links(senders: &[usize], receivers: &[usize]) -> Vec<(usize, usize)> {
    let from = |&from: &usize| receivers.iter().map(move |&to| (from, to));
    let links = senders.iter().flat_map(from);
    links.filter(|(from, to)| from != to).collect()
}

pub fn shuffle<T>(items: &mut [T], random: &mut Random) {
    for last in 1..items.len() {
        items.swap(last, random.below(last + 1));
    }
}
