//! A run, in rounds: faults under load, healing, a read of every key on every member, and a check.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use larder_sim::Random;

use crate::cluster::Cluster;
use crate::fault::{Fault, shuffle};
use crate::history::Calls;
use crate::workload::{Workload, store_keepsakes};
use crate::{now, say};

/// The further chances of a fault that has had no effect when the time is up.
const LAST_CHANCES: usize = 6;
/// On average, of reads and of writes. It is about a tenth of the usual number of writes.
const SERVED_PER_SECOND_MIN: u64 = 10;

pub struct Trial {
    cluster: Cluster,
    random: Random,
    rounds: u64,
    calls: Calls,
    /// How often each fault has taken effect.
    effects: BTreeMap<Fault, u64>,
}

impl Trial {
    pub fn new(cluster: Cluster, seed: u64) -> Self {
        Self {
            cluster,
            random: Random::new(seed),
            rounds: 0,
            calls: Calls::default(),
            effects: BTreeMap::new(),
        }
    }

    pub fn run(mut self, duration: Duration) -> Result<()> {
        store_keepsakes(self.cluster.members[0].host)?;
        while now() < duration {
            let mut faults = Fault::all();
            shuffle(&mut faults, &mut self.random);
            let mut faults = faults.into_iter().take_while(|_| now() < duration);
            faults.try_for_each(|fault| self.round(fault))?;
        }
        for fault in Fault::all().repeat(LAST_CHANCES) {
            if !self.effects.contains_key(&fault) {
                self.round(fault)?;
            }
        }

        say(format!("{} rounds; {:?}", self.rounds, self.calls));
        say(format!("took effect: {:?}", self.effects));
        for fault in Fault::all() {
            ensure!(
                self.effects.contains_key(&fault),
                "{fault:?} never took effect"
            );
        }
        let served_min = SERVED_PER_SECOND_MIN * now().as_secs();
        ensure!(
            self.calls.reads.min(self.calls.writes) >= served_min,
            "fewer than {served_min} reads or writes were served, which shows too little"
        );
        Ok(())
    }

    fn round(&mut self, first: Fault) -> Result<()> {
        self.rounds += 1;
        let (workload, first) = (Workload::new(self.rounds), first.suited_to(&self.cluster));
        let outcome = workload.during(self.random.number(), || self.storm(first));
        let outcome = outcome.and_then(|()| workload.finish(&self.cluster.hosts()));
        // A wrong answer says more than whatever else went wrong.
        workload.history.check()?;
        workload.history.count(&mut self.calls);
        outcome
    }

    /// Up to two more faults may overlap the first, or strike while the cluster recovers from it.
    fn storm(&mut self, first: Fault) -> Result<()> {
        sleep(Duration::from_millis(400));
        self.strike(first)?;
        for _ in 0..self.random.pick(&[0, 0, 1, 2]) {
            if self.random.one_in(2) {
                say("heal");
                self.cluster.heal()?;
                sleep(Duration::from_millis(self.random.within(0..1500)));
            }
            let fault = self.random.pick(&Fault::OVERLAPPING);
            self.strike(fault)?;
        }
        say("heal");
        self.cluster.settle()?;
        say(format!("whole, with {}", self.cluster.members.len()));
        Ok(())
    }

    fn strike(&mut self, fault: Fault) -> Result<()> {
        // Its own stream, so that what it finds on a disk does not change the faults after it.
        let mut random = Random::new(self.random.number());
        match fault.strike(&mut self.cluster, &mut random)? {
            true => *self.effects.entry(fault).or_default() += 1,
            false => say(format!("  {fault:?} had no effect")),
        }
        Ok(())
    }
}
