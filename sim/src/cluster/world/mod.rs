//! The machines, their disks and the network between them: all that a script can see and do.

mod audit;
mod disks;
mod links;
mod machine;
mod processes;
mod roll;
mod shape;
mod verdict;

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use larder_engine::Map;
use larder_net::cluster::{Cluster, Command, MemberId, Table};
use larder_net::{Member, Placement};
use madsim::net::NetSim;
use madsim::runtime::{Handle, NodeHandle};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;
use tokio::time::sleep;

use self::machine::Machine;
use self::roll::Roll;
pub(super) use self::roll::{SEEDS_MAX, machine_at};
use super::client::Client;
use super::history::History;
use super::journal::{Event, Journal};
use super::network::{CLIENTS, Network, ip_of};
use super::objects::Checker;
use super::request::{Key, Space};
use super::setup::Setup;
use super::time::{millis, now};
use super::violation::{Invariant, Violation};
use crate::Random;

const POLL_INTERVAL: Duration = millis(20);
/// For anything that a script waits for.
const DEADLINE: Duration = Duration::from_secs(30);

/// A simulated cluster. Members go by the numbers of their machines, which are not their ids.
/// Clones share it.
#[derive(Clone)]
pub struct World(Arc<Shared>);

struct Shared {
    setup: Setup,
    random: Mutex<Random>,
    network: Network,
    journal: Journal,
    history: Mutex<History>,
    objects: Mutex<Checker>,
    struck: Notify,
    machines: Vec<Mutex<Machine>>,
    roll: Mutex<Roll>,
    /// The clients' machine, which no fault ends.
    outside: NodeHandle,
    /// Says which partition a key is in.
    spread: OnceLock<Map>,
    newest_table: Mutex<Option<Arc<Table>>>,
}

impl World {
    /// No member runs yet. The calling task's node becomes the clients' machine.
    pub(super) fn new(seed: u64, setup: Setup, journal: Journal) -> Self {
        let mut random = Random::new(!seed);
        NetSim::current().set_ip(madsim::plugin::node(), ip_of(CLIENTS, 0));
        let machines = (0..setup.members + setup.spares).map(|number| {
            let node = Handle::current().create_node().ip(ip_of(number, 0)).build();
            journal.introduce(node.id(), number);
            Mutex::new(Machine::new(node.id(), random.number(), &setup))
        });
        let machines = machines.collect();
        let mut history = History::default();
        history.cache = setup.cache;
        if setup.members == 1 {
            history.losses.see_in_sync(vec![0]);
        }
        let world = Self(Arc::new(Shared {
            network: Network::new(random.number(), setup.weather.clone()),
            random: Mutex::new(random),
            history: Mutex::new(history),
            objects: Mutex::default(),
            struck: Notify::new(),
            outside: Handle::current()
                .get_node(madsim::plugin::node())
                .expect("this task runs on it"),
            spread: OnceLock::new(),
            newest_table: Mutex::default(),
            roll: Mutex::new(Roll::of(setup.members)),
            machines,
            journal,
            setup,
        }));
        let delayed = world.clone();
        larder_net::disk_delay::set(move || delayed.disk_delay());
        tokio::spawn(world.clone().keep_watch());
        world
    }

    pub fn setup(&self) -> &Setup {
        &self.0.setup
    }

    /// A client of one member. The checkers see all that it asks and is told.
    pub fn client(&self, member: usize) -> Client {
        Client::new(self.clone(), member)
    }

    /// A running member that has begun to serve.
    pub fn member(&self, member: usize) -> Option<Member> {
        self.machine(member).member.clone()
    }

    /// A running member's view of the cluster. A lone member has none.
    pub fn cluster(&self, member: usize) -> Option<Cluster> {
        self.machine(member).cluster.clone()
    }

    /// Has a running member propose a command, and says whether it is known to be committed.
    pub async fn propose(&self, member: usize, command: Command) -> bool {
        let cluster = self.cluster(member).expect("it runs in a cluster");
        let node = Handle::current().get_node(self.machine(member).node);
        let proposing = async move { cluster.propose(command).await };
        let proposal = node.expect("it was made").spawn(proposing);
        proposal.await.unwrap_or(false)
    }

    /// The newest that any member has applied.
    pub fn table(&self) -> Option<Arc<Table>> {
        self.0.newest_table.lock().clone()
    }

    pub fn primary(&self, partition: u16) -> Option<usize> {
        let table = self.table()?;
        self.occupant(&table, table.partitions[usize::from(partition)].primary?)
    }

    pub fn in_sync(&self, partition: u16) -> Vec<usize> {
        let Some(table) = self.table() else {
            return (0..self.setup().members).collect();
        };
        let ids = table.partitions[usize::from(partition)].in_sync.iter();
        ids.filter_map(|&id| self.occupant(&table, id)).collect()
    }

    /// The Raft leader of the highest term so far. It may have died since.
    pub fn leader(&self) -> Option<usize> {
        self.journal().latest_leader()
    }

    /// A key of [`Space::Spread`] in a given partition. Some member must have served.
    pub fn key_in(&self, partition: u16, prefix: &str) -> Key {
        let mut names = (0..).map(|number| format!("{prefix}{number}"));
        let name = names.find(|name| self.partition_of(name) == partition);
        Space::Spread.key(&name.expect("there is no end of names"))
    }

    /// The first event from this call on that is wanted. Call it before causing the event.
    pub fn event<F: FnMut(&Event) -> bool + Send + 'static>(
        &self,
        wants: F,
    ) -> impl Future<Output = Event> + use<F> {
        self.journal().event(wants)
    }

    /// How often members have logged a message, up to its first colon or semicolon.
    pub fn count(&self, headline: &str) -> u64 {
        self.journal().tally().get(headline).copied().unwrap_or(0)
    }

    /// Ends the run if the condition does not hold within 30 s.
    pub async fn until(&self, what: &str, mut holds: impl FnMut() -> bool) {
        let late = || Invariant::Live.broken(format!("waited in vain until {what}"));
        self.until_ok(|| holds().then_some(()).ok_or_else(late))
            .await;
    }

    /// Adds a line to the timeline.
    pub fn say(&self, what: impl fmt::Display) {
        self.journal().tell("simulator", what);
    }

    /// Ends the run if `check` still fails after 30 s.
    pub(super) async fn until_ok(&self, mut check: impl FnMut() -> Result<(), Violation>) {
        let deadline = now() + DEADLINE;
        while let Err(violation) = check() {
            if now() > deadline {
                return self.fail(violation).await;
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Never returns, since a violation ends the run.
    pub(super) async fn fail(&self, violation: Violation) {
        self.journal().violate(violation);
        std::future::pending().await
    }

    /// Tells of a fault, and counts it.
    pub(super) fn inflict(&self, fault: &str, on: impl fmt::Debug) {
        self.say(format_args!("{fault} {on:?}"));
        self.journal().count(fault);
    }

    pub(super) fn see_ready(&self, number: usize, member: &Member) {
        self.journal()
            .tell(format_args!("member {number}"), "ready");
        self.machine(number).member = Some(member.clone());
        let map = || member.map("nifi", Placement::Spread).expect("it is open");
        self.0.spread.get_or_init(map);
        if let Some(cluster) = self.cluster(number).filter(|it| it.table().version > 0) {
            self.journal()
                .show(|safety| safety.see_ready(number, cluster.me(), &cluster.table()));
        }
    }

    pub(super) fn see_table(&self, member: usize, table: &Arc<Table>) {
        self.journal()
            .show(|safety| safety.see_table(member, table));
        let mut newest = self.0.newest_table.lock();
        if newest
            .as_ref()
            .is_some_and(|it| it.version >= table.version)
        {
            return;
        }
        self.see_seats(newest.as_deref(), table);
        let numbers =
            |ids: &[MemberId]| Vec::from_iter(ids.iter().map(|&it| machine_at(table, it)));
        for (number, partition) in table.partitions.iter().enumerate() {
            if newest
                .as_ref()
                .is_none_or(|old| old.partitions[number] != *partition)
            {
                let what = format_args!(
                    "v{} partition {number}: epoch {}, primary {:?}, in sync {:?} of {:?}, doubtful {:?}",
                    table.version,
                    partition.epoch.0,
                    numbers(partition.primary.as_slice()),
                    numbers(&partition.in_sync),
                    numbers(&partition.copies),
                    numbers(&partition.doubtful),
                );
                self.journal().tell("table", what);
                self.history()
                    .losses
                    .see_in_sync(numbers(&partition.in_sync));
            }
        }
        *newest = Some(table.clone());
    }

    /// The history, with all that the checker must know of the run.
    pub(super) fn take_history(&self) -> History {
        let errors = self
            .machines()
            .map(|it| self.machine(it).clock.errors_millis());
        let (least, most) = errors.fold((0, 0), |all, it| (all.0.min(it.0), all.1.max(it.1)));
        let mut history = std::mem::take(&mut *self.history());
        history.skew = millis(most.abs_diff(least));
        history
    }

    /// Of the journal, the network and the disks.
    pub(super) fn tally(&self) -> BTreeMap<String, u64> {
        let mut below = self.network().tally();
        self.machines()
            .for_each(|member| below.add(&self.disk(member).tally()));
        let mut tally = self.journal().tally();
        for (event, count) in below.counts() {
            tally.entry(event.into()).or_insert(count);
        }
        tally
    }

    /// A generator of its own, for one task.
    pub(super) fn random(&self) -> Random {
        Random::new(self.0.random.lock().number())
    }

    pub(super) fn address_of(&self, member: usize, port: u16) -> SocketAddr {
        (ip_of(member, self.machine(member).subnet), port).into()
    }

    pub(super) fn network(&self) -> &Network {
        &self.0.network
    }

    pub(super) fn journal(&self) -> &Journal {
        &self.0.journal
    }

    pub(super) fn history(&self) -> MutexGuard<'_, History> {
        self.0.history.lock()
    }

    pub(super) fn objects(&self) -> MutexGuard<'_, Checker> {
        self.0.objects.lock()
    }

    /// A fault is about to strike.
    pub(super) fn warn_of_strike(&self) {
        self.0.struck.notify_waiters();
    }

    pub(super) async fn until_struck(&self) {
        self.0.struck.notified().await;
    }

    pub(super) fn machine(&self, member: usize) -> MutexGuard<'_, Machine> {
        self.0.machines[member].lock()
    }

    /// Of a key in [`Space::Spread`].
    fn partition_of(&self, name: &str) -> u16 {
        let map = self.0.spread.get().expect("some member has served");
        map.key(name.as_bytes()).partition()
    }

    async fn keep_watch(self) {
        loop {
            sleep(millis(100)).await;
            for member in self.members() {
                let watched = self.machine(member).watch();
                if let Err(problem) = watched {
                    let violation = Invariant::Bounded.broken(format!("member {member} {problem}"));
                    self.journal().violate(violation);
                }
            }
        }
    }
}
