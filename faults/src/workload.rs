//! What the clients do. Each round has keys of its own, so that its history can be checked and
//! forgotten. Only the keepsakes last: they are written once, and read for the rest of the run.

use std::collections::BTreeMap;
use std::iter::repeat_n;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{park_timeout, scope};
use std::time::Duration;

use anyhow::Result;
use larder_sim::Random;
use larder_sim::checker::request::{Answer, Key, Request, Space, Text};

use crate::client::Client;
use crate::history::History;
use crate::network::HOSTS;
use crate::now;
use crate::shell::{DEADLINE, eventually};

const KEEPSAKES: usize = 32;
const REGISTERS: usize = 16;
const COUNTERS: usize = 8;

/// Each host's clients, and how many of each.
const CLIENTS: [(Habit, usize); 4] = [(STEADY, 2), (IMPATIENT, 1), (HASTY, 1), (OCCASIONAL, 6)];
/// It outlasts every deadline of the member's.
const STEADY: Habit = Habit {
    writes: true,
    patience: Duration::from_secs(30),
    pause_millis_max: 80,
};
const IMPATIENT: Habit = Habit {
    patience: Duration::from_secs(2),
    ..STEADY
};
/// It goes on reading while a cut holds the others up.
const HASTY: Habit = Habit {
    writes: false,
    patience: Duration::from_millis(50),
    ..STEADY
};
/// It may ask a frozen primary that has been replaced, and still be there when that thaws.
const OCCASIONAL: Habit = Habit {
    writes: false,
    pause_millis_max: 3000,
    ..STEADY
};

pub struct Workload {
    round: u64,
    pub history: History,
}

#[derive(Clone, Copy)]
struct Habit {
    writes: bool,
    patience: Duration,
    pause_millis_max: u64,
}

pub fn keepsakes() -> impl Iterator<Item = (Key, Text)> {
    (0..KEEPSAKES).map(keepsake)
}

fn keepsake(number: usize) -> (Key, Text) {
    let value = format!("kept-{number}*50");
    (key("keepsake", number), value.into())
}

/// One key in eight is in a Redis database, and the rest are spread over the partitions.
fn key(kind: &str, number: usize) -> Key {
    let space = match number % 8 {
        0 => Space::Whole,
        _ => Space::Spread,
    };
    space.key(&format!("{kind}-{number}"))
}

pub fn store_keepsakes(host: usize) -> Result<()> {
    let history = History::default();
    let mut client = Client::new(host, DEADLINE, &history);
    keepsakes().try_for_each(|(key, value)| insist(&mut client, &key, Request::Set(value)))
}

impl Workload {
    pub fn new(round: u64) -> Self {
        let history = History::default();
        for (key, value) in keepsakes() {
            let long_ago = Duration::ZERO..Duration::ZERO;
            history.note(&key, Request::Set(value), Answer::Done, long_ago);
        }
        Self { round, history }
    }

    /// Keeps clients busy on every host, whether it has a member or not, until `work` is done.
    pub fn during(&self, seed: u64, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let (mut random, is_over) = (Random::new(seed), &AtomicBool::new(false));
        scope(|scope| {
            let mut clients = Vec::new();
            for host in 0..HOSTS {
                for habit in CLIENTS.iter().flat_map(|&(it, count)| repeat_n(it, count)) {
                    let random = Random::new(random.number());
                    clients.push(scope.spawn(move || self.act(host, habit, random, is_over)));
                }
            }
            let outcome = {
                let _ending = Ending(is_over);
                work()
            };
            clients.iter().for_each(|it| it.thread().unpark());
            let mut clients = clients.into_iter();
            clients.try_for_each(|it| it.join().expect("no client panics"))?;
            outcome
        })
    }

    /// Each member must take a write and read every key. Then the round's keys are deleted.
    pub fn finish(&self, hosts: &[usize]) -> Result<()> {
        let client = |&host: &usize| Client::new(host, DEADLINE, &self.history);
        let mut clients = Vec::from_iter(hosts.iter().map(client));
        let keys = self.history.keys();
        for client in &mut clients {
            insist(client, &self.key("counter", 1), Request::Add(1))?;
            (keys.iter()).try_for_each(|key| insist(client, key, Request::Get))?;
        }
        let mut own = (keys.iter()).filter(|key| keepsakes().all(|(kept, _)| kept != **key));
        own.try_for_each(|key| insist(&mut clients[0], key, Request::Delete))
    }

    fn act(
        &self,
        host: usize,
        habit: Habit,
        mut random: Random,
        is_over: &AtomicBool,
    ) -> Result<()> {
        let mut client = Client::new(host, habit.patience, &self.history);
        let mut seen = BTreeMap::new();
        while !is_over.load(Ordering::Relaxed) {
            let (key, request) = self.draw(&mut random, &seen);
            let request = if habit.writes { request } else { Request::Get };
            let written = request.value().cloned();
            match client.call(&key, request)? {
                Answer::Value(Some(value)) => _ = seen.insert(key, value),
                Answer::Done | Answer::Flag(true) => seen.extend(written.map(|it| (key, it))),
                _ => {}
            }
            park_timeout(Duration::from_millis(
                random.within(0..habit.pause_millis_max),
            ));
        }
        Ok(())
    }

    fn draw(&self, random: &mut Random, seen: &BTreeMap<Key, Text>) -> (Key, Request) {
        // A value over 32 KiB takes other paths, on the disk and between members.
        let padding = if random.one_in(100) { 40_000 } else { 20 };
        let new = Text::from(format!("{:x}*{padding}", random.number()));
        let register = self.key("register", random.below(REGISTERS));
        let counter = self.key("counter", random.below(COUNTERS));
        // Raced for, and never overwritten, so the last reads miss no write that was lost.
        let identifier = now().as_millis() as usize / 100 + random.below(3);
        match random.below(16) {
            0..3 => (register, Request::Get),
            3 => (register, Request::Exists),
            4 | 5 => (register, Request::Set(new)),
            6 => (register, Request::Delete),
            7 => (register, Request::PutIfAbsent(new)),
            8 | 9 => {
                let read = seen.get(&register).cloned();
                (register, Request::Replace { read, new })
            }
            10 | 11 => (counter, Request::Add(random.within(1..1_000_000) as i64)),
            12 => (counter, Request::Get),
            13 => (self.key("id", identifier), Request::PutIfAbsent(new)),
            _ => (keepsake(random.below(KEEPSAKES)).0, Request::Get),
        }
    }

    fn key(&self, kind: &str, number: usize) -> Key {
        key(&format!("{}-{kind}", self.round), number)
    }
}

/// Calls the clients off, even in a panic, which would otherwise wait for them for ever.
struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn insist(client: &mut Client, key: &Key, request: Request) -> Result<()> {
    eventually(&format!("{request:?} of {key} is served"), || {
        Ok(client.call(key, request.clone())?.is_served().then_some(()))
    })
}
