//! What the clients of a random run do. Each seed leaves some habits out, and stresses others.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::client::{Client, LOCKED_KEY, Listing, PATIENCE_MAX, Protocol};
use super::request::{Key, Request, Space, Text};
use super::time::{millis, now};
use super::watchers::Watchers;
use super::world::World;
use crate::Random;

/// Over the engine's limit for a small value.
pub const PADDING_BYTES_MAX: u64 = 40_000;
/// A key is retired at either of these, to keep its history quick to check.
const KEY_REQUESTS_MAX: usize = 60;
const KEY_OPEN_WRITES_MAX: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Habit {
    Register,
    Update,
    Deduplicate,
    Count,
    Append,
    Transact,
    Expire,
    Cache,
    Pipeline,
    LargeValue,
    WholeMap,
    Publish,
    /// Some other habit, through Hazelcast's protocol.
    Grid,
    Lock,
}

const HABITS: [Habit; 12] = [
    Habit::Register,
    Habit::Update,
    Habit::Deduplicate,
    Habit::Count,
    Habit::Append,
    Habit::Transact,
    Habit::Expire,
    Habit::Cache,
    Habit::Pipeline,
    Habit::LargeValue,
    Habit::WholeMap,
    Habit::Publish,
];

/// The running clients. Clones share them.
#[derive(Clone)]
pub struct Workload(Arc<Shared>);

struct Shared {
    world: World,
    /// Each as many times as its weight.
    habits: Vec<Habit>,
    may_be_impatient: bool,
    keys_per_family: usize,
    nap_max: Duration,
    state: Mutex<State>,
    alarm: Notify,
}

#[derive(Default)]
struct State {
    /// How often each place for a key has had its key retired.
    generations: BTreeMap<(&'static str, Space, usize), u32>,
    /// By space.
    claims: BTreeMap<Space, u64>,
    rush_until: Duration,
    is_over: bool,
    workers: Vec<JoinHandle<Client>>,
    listeners: Vec<JoinHandle<()>>,
    watchers: Watchers,
}

struct Worker {
    workload: Workload,
    client: Client,
    random: Random,
}

impl Workload {
    /// Gives each machine a client, and some a second. Only impatient ones ever hang up.
    pub fn start(world: &World, may_be_impatient: bool) -> Self {
        let mut random = world.random();
        let mut habits = vec![Habit::Register];
        for habit in HABITS {
            let weight = match habit {
                Habit::LargeValue | Habit::WholeMap => random.pick(&[0, 0, 1]),
                _ => random.pick(&[0, 0, 1, 3, 8]),
            };
            habits.extend(std::iter::repeat_n(habit, weight));
        }
        if world.setup().has_grid {
            habits.extend(vec![Habit::Grid; habits.len() / 2 + 1]);
            habits.extend(vec![Habit::Lock; random.pick(&[0, 2, 8])]);
        }
        let has_topic = habits.contains(&Habit::Publish);
        let workload = Self(Arc::new(Shared {
            world: world.clone(),
            habits,
            may_be_impatient,
            keys_per_family: random.pick(&[1, 2, 4]),
            nap_max: millis(random.pick(&[200, 400, 800])),
            state: Mutex::default(),
            alarm: Notify::new(),
        }));
        let mut state = workload.0.state.lock();
        let clients = world.machines().len().max(2) + random.below(4);
        for member in world.machines().cycle().take(clients) {
            let patience = random.pick(&[millis(100), millis(500), PATIENCE_MAX]);
            let worker = workload.hire(member, patience);
            state
                .workers
                .push(tokio::spawn(worker.work_until(Duration::MAX)));
        }
        for member in world.members().filter(|_| has_topic) {
            state
                .listeners
                .push(tokio::spawn(listen(world.clone(), member)));
        }
        if world.setup().has_grid {
            let workload = workload.clone();
            state.watchers = Watchers::start(world, move || workload.identifier(Space::Grid, 0, 3));
        }
        drop(state);
        workload
    }

    /// Has every client ask without a break for a moment, since races lie close to faults.
    pub fn rush(&self, duration: Duration) {
        self.0.state.lock().rush_until = now() + duration;
        self.0.alarm.notify_waiters();
        self.0.world.warn_of_strike();
    }

    /// The same, with a new client for each member, since a fault soon has all the others waiting.
    pub fn crowd(&self, duration: Duration) {
        self.rush(duration);
        let (world, mut state) = (&self.0.world, self.0.state.lock());
        for member in world.members().filter(|&it| world.member(it).is_some()) {
            let patience = world
                .random()
                .pick(&[millis(50), millis(1000), PATIENCE_MAX]);
            let worker = self.hire(member, patience);
            state
                .workers
                .push(tokio::spawn(worker.work_until(now() + duration)));
        }
    }

    /// Waits for the answers that are still owed, and hands back the clients.
    pub async fn finish(&self) -> Vec<Client> {
        self.0.state.lock().is_over = true;
        self.0.alarm.notify_waiters();
        let workers = std::mem::take(&mut self.0.state.lock().workers);
        let mut clients = Vec::new();
        for worker in workers {
            clients.push(worker.await.expect("a panic ends the run"));
        }
        let watchers = std::mem::take(&mut self.0.state.lock().watchers);
        watchers.finish(&self.0.world).await;
        self.0
            .state
            .lock()
            .listeners
            .iter()
            .for_each(JoinHandle::abort);
        clients
    }

    /// The clients' streams of identifiers overlap, so each is claimed about three times.
    fn identifier(&self, space: Space, new_claims: u64, ahead: u64) -> Key {
        let mut state = self.0.state.lock();
        let claims = state.claims.entry(space).or_default();
        *claims += new_claims;
        space.key(&format!("id{}", *claims / 3 + ahead))
    }

    fn hire(&self, member: usize, patience: Duration) -> Worker {
        let mut client = self.0.world.client(member);
        if self.0.may_be_impatient {
            client.patience = patience;
        }
        Worker {
            workload: self.clone(),
            random: self.0.world.random(),
            client,
        }
    }
}

async fn listen(world: World, member: usize) {
    loop {
        if let Ok(mut subscriber) = world.client(member).subscribe().await {
            while subscriber.next().await.is_some() {}
        }
        sleep(millis(300)).await;
    }
}

impl Worker {
    async fn work_until(mut self, end: Duration) -> Client {
        let shared = self.workload.0.clone();
        while now() < end && !shared.state.lock().is_over {
            if shared.world.member(self.client.member()).is_none() {
                sleep(millis(self.random.within(10..100))).await;
                continue;
            }
            let habit = self.random.pick(&shared.habits);
            self.indulge(habit).await;
            let is_rushed = now() < shared.state.lock().rush_until;
            let nap = match is_rushed || self.random.one_in(3) {
                true => millis(2),
                false => shared.nap_max,
            };
            let nap = nap.mul_f64(self.random.within(0..100) as f64 / 100.0);
            let _ = timeout(nap, shared.alarm.notified()).await;
        }
        self.client
    }

    async fn indulge(&mut self, habit: Habit) {
        match habit {
            Habit::Update => {
                let space = self
                    .random
                    .pick(&[Space::Spread, Space::Spread, Space::Whole]);
                let (key, value) = (self.key("register", space), self.value());
                let protocol = self.protocol_for(&key, &Request::Get);
                self.client.update(protocol, &key, value).await;
            }
            Habit::Pipeline => self.pipeline().await,
            Habit::LargeValue => self.use_large_value().await,
            Habit::WholeMap => self.use_whole_map().await,
            Habit::Grid => self.use_grid().await,
            Habit::Lock => self.use_lock().await,
            Habit::Publish => {
                let message = format!("m{}", self.token());
                self.client.publish(&message).await;
            }
            _ => {
                let (key, request) = self.draw_request(habit);
                let protocol = self.protocol_for(&key, &request);
                self.client.ask(protocol, &key, request).await;
            }
        }
    }

    fn draw_request(&mut self, habit: Habit) -> (Key, Request) {
        let space = self
            .random
            .pick(&[Space::Spread, Space::Spread, Space::Whole]);
        let (key, write) = match habit {
            Habit::Deduplicate => {
                return (
                    self.identifier(Space::Spread),
                    Request::PutIfAbsent(self.value()),
                );
            }
            Habit::Count => (self.key("count", space), self.addition()),
            Habit::Append => (self.key("log", space), self.appendix()),
            Habit::Transact if self.random.one_in(2) => {
                (self.key("count", Space::Pair), self.addition())
            }
            Habit::Transact => (self.key("register", Space::Pair), self.overwrite()),
            Habit::Expire => {
                let ttl = millis(self.random.pick(&[20, 200, 1500]));
                let write = match self.random.one_in(2) {
                    true => Request::SetFor(self.value(), ttl),
                    false => Request::Get,
                };
                (self.key("mortal", space), write)
            }
            Habit::Cache => {
                let family = self.random.pick(&["jar", "tin", "box"]);
                (self.key(family, Space::Cache), self.overwrite())
            }
            _ => (self.key("register", space), self.overwrite()),
        };
        match self.random.below(10) {
            0..4 => (key, Request::Get),
            4 => (key, Request::Exists),
            _ => (key, write),
        }
    }

    async fn pipeline(&mut self) {
        let mut asks = Vec::new();
        if self.random.one_in(3) {
            let space = self.random.pick(&[Space::Spread, Space::Whole]);
            let log = self.key("log", space);
            asks.extend([(log.clone(), self.appendix()), (log, self.appendix())]);
        }
        for _ in 0..self.random.within(2..6) {
            let habit = self.random.pick(&self.workload.0.habits);
            let (key, request) = self.draw_request(habit);
            if asks.iter().filter(|ask| ask.0 == key).count() < 2 {
                asks.push((key, request));
            }
        }
        let suits_nifi = |(key, request): &(Key, Request)| nifi_has(key, request);
        let protocol = match asks.iter().any(suits_nifi) && self.random.one_in(3) {
            true => Protocol::Nifi,
            false => Protocol::Redis,
        };
        asks.retain(|ask| protocol == Protocol::Redis || suits_nifi(ask));
        self.client.pipeline(protocol, &asks).await;
    }

    async fn use_large_value(&mut self) {
        let key = self.key("large", Space::Spread);
        let protocol = self.protocol_for(&key, &Request::Get);
        if self.random.one_in(3) {
            let padding = self.random.pick(&[3000, 10_000, PADDING_BYTES_MAX]);
            let value = format!("v{}*{padding}", self.token());
            self.client
                .ask(protocol, &key, Request::Set(value.into()))
                .await;
        } else if self.random.one_in(4) {
            self.workload
                .0
                .world
                .journal()
                .count("a client stopped reading");
            self.client.dawdle = millis(self.random.within(50..1000));
            self.client
                .pipeline(protocol, &vec![(key, Request::Get); 3])
                .await;
            self.client.dawdle = Duration::ZERO;
        } else {
            self.client.ask(protocol, &key, Request::Get).await;
        }
    }

    async fn use_whole_map(&mut self) {
        let space = self.random.pick(&Space::OF_REDIS);
        let (_, open_clears) = self.workload.0.world.history().burden(None);
        match self.random.below(4) {
            0 if open_clears < 2 => _ = self.client.clear_cache().await,
            0 | 1 => _ = self.client.size(space).await,
            _ => {
                let listing = match space {
                    Space::Spread => Listing::KeySet,
                    _ => Listing::Keys,
                };
                let listing = self.random.pick(&[listing, listing, Listing::Scan]);
                let families = ["register", "log", "mortal", "jar"];
                let witnesses = families.map(|family| self.key(family, space));
                let _ = self.client.list(listing, space, &witnesses).await;
            }
        }
    }

    async fn use_grid(&mut self) {
        let register = self.key("register", Space::Grid);
        match self.random.below(20) {
            0 => {
                _ = self
                    .client
                    .list(Listing::KeySet, Space::Grid, &[register])
                    .await
            }
            1..4 => {
                let value = self.value();
                self.client
                    .update(Protocol::Hazelcast, &register, value)
                    .await;
            }
            _ => {
                let mut asks = BTreeMap::new();
                for _ in 0..self.random.pick(&[1, 1, 3]) {
                    let (key, request) = self.draw_grid_request();
                    asks.insert(key, request);
                }
                self.client
                    .pipeline(Protocol::Hazelcast, &Vec::from_iter(asks))
                    .await;
            }
        }
    }

    fn draw_grid_request(&mut self) -> (Key, Request) {
        let habit = self
            .random
            .pick(&[Habit::Register, Habit::Deduplicate, Habit::Expire]);
        let family = match habit {
            Habit::Deduplicate => {
                return (
                    self.identifier(Space::Grid),
                    Request::PutIfAbsent(self.value()),
                );
            }
            Habit::Expire => "mortal",
            _ => "register",
        };
        (self.key(family, Space::Grid), self.draw_request(habit).1)
    }

    async fn use_lock(&mut self) {
        let key = format!(
            "{LOCKED_KEY}{}",
            self.random.below(self.workload.0.keys_per_family)
        );
        let (lease, patience) = (
            millis(self.random.pick(&[100, 3000])),
            millis(self.random.pick(&[0, 200])),
        );
        if self.random.one_in(3) {
            _ = self.client.try_put(&key, None, patience).await;
        } else if let Ok(tenure) = self.client.try_lock(&key, Some(lease), patience).await {
            self.workload.0.world.journal().count("a key was locked");
            _ = self
                .client
                .try_put(&key, Some(&tenure), Duration::ZERO)
                .await;
            sleep(millis(self.random.within(0..150))).await;
            // It is refused if the lease has ended, which is nothing to complain of.
            let disappointment = self.client.disappointment.clone();
            _ = self.client.unlock(tenure).await;
            self.client.disappointment = disappointment;
        }
    }

    /// Mostly one that others are using too, and now and then one that was retired.
    fn key(&mut self, family: &'static str, space: Space) -> Key {
        let shared = &self.workload.0;
        let place = self.random.below(shared.keys_per_family);
        let named = |generation| space.key(&format!("{family}{place}.{generation}"));
        let mut state = shared.state.lock();
        let generation = state.generations.entry((family, space, place)).or_default();
        let history = shared.world.history();
        if *generation > 0 && self.random.one_in(8) {
            let retired = named(self.random.below(*generation as usize) as u32);
            if history.burden(Some(&retired)).1 <= KEY_OPEN_WRITES_MAX {
                return retired;
            }
        }
        let (requests, open_writes) = history.burden(Some(&named(*generation)));
        if requests >= KEY_REQUESTS_MAX || open_writes >= KEY_OPEN_WRITES_MAX {
            *generation += 1;
        }
        named(*generation)
    }

    fn identifier(&mut self, space: Space) -> Key {
        self.workload.identifier(space, 1, self.random.within(0..3))
    }

    fn overwrite(&mut self) -> Request {
        match self.random.below(6) {
            0 => Request::Delete,
            1 => Request::PutIfAbsent(self.value()),
            _ => Request::Set(self.value()),
        }
    }

    /// Unlike any other, so that no lost addition can hide one made twice.
    fn addition(&mut self) -> Request {
        Request::Add(self.token().pow(2) as i64)
    }

    fn appendix(&mut self) -> Request {
        Request::Append(format!("<{}>", self.token()).into())
    }

    fn value(&mut self) -> Text {
        match self.random.one_in(5) {
            true => format!("v{}*{}", self.token(), self.random.within(1..600)).into(),
            false => format!("v{}", self.token()).into(),
        }
    }

    fn token(&self) -> u64 {
        self.workload.0.world.history().draw_token()
    }

    fn protocol_for(&mut self, key: &Key, request: &Request) -> Protocol {
        match nifi_has(key, request) && self.random.one_in(2) {
            true => Protocol::Nifi,
            false => Protocol::Redis,
        }
    }
}

fn nifi_has(key: &Key, request: &Request) -> bool {
    let is_for_redis = matches!(
        request,
        Request::SetFor(..) | Request::Add(_) | Request::Append(_)
    );
    key.space == Space::Spread && !is_for_redis
}
