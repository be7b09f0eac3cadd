//! Machines that run a cluster's agreement and nothing else.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use larder_engine::Timestamp;
use larder_net::clock::Clock;
use larder_net::cluster::{
    Cluster, ClusterError, ClusterOptions, Command, Edit, Loss, MemberId, Partition, Role, Seat,
};
use larder_sim::{Random, SimDisk};
use madsim::net::NetSim;
use madsim::runtime::{Handle, NodeHandle};
use madsim::time::{Instant, TimeHandle, sleep};
use tokio::net::TcpListener;

pub const PORT: u16 = 7557;
const MACHINES: usize = 7;
/// Of a lone member's store.
pub const SEED: u64 = 42;

pub struct World {
    pub random: Random,
    pub machines: Vec<Machine>,
    copies_data: Arc<AtomicBool>,
}

pub struct Machine {
    pub node: NodeHandle,
    pub disk: SimDisk,
    pub options: ClusterOptions,
    pub loss: Loss,
    pub is_alone: bool,
    process: Arc<Mutex<Process>>,
}

#[derive(Default)]
struct Process {
    cluster: Option<Cluster>,
    has_entered: bool,
    error: Option<ClusterError>,
}

#[derive(Debug)]
struct SimClock;

impl Clock for SimClock {
    fn wall(&self) -> Timestamp {
        Timestamp::now()
    }

    fn steady(&self) -> Duration {
        TimeHandle::current().elapsed()
    }
}

pub fn address(machine: usize) -> String {
    format!("10.0.0.{}:{PORT}", machine + 1)
}

pub async fn pass(millis: u64) {
    sleep(Duration::from_millis(millis)).await;
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut world = Self {
            random: Random::new(seed),
            machines: Vec::new(),
            copies_data: Arc::default(),
        };
        world.extend_to(MACHINES);
        world
    }

    pub fn extend_to(&mut self, machines: usize) {
        for number in self.machines.len()..machines {
            let ip = [10, 0, 0, number as u8 + 1].into();
            self.machines.push(Machine {
                node: Handle::current().create_node().ip(ip).build(),
                disk: SimDisk::new(self.random.number(), 512),
                options: ClusterOptions {
                    clock: Arc::new(SimClock),
                    ..ClusterOptions::new(Vec::new())
                },
                loss: Loss::Nothing,
                is_alone: false,
                process: Arc::default(),
            });
        }
    }

    pub fn configure(&mut self, change: impl Fn(usize, &mut ClusterOptions)) {
        for (number, machine) in self.machines.iter_mut().enumerate() {
            change(number, &mut machine.options);
        }
    }

    /// From now on, primaries act as though they had caught up each copy that they hear.
    pub fn copy_data(&self) {
        self.copies_data.store(true, Relaxed);
    }

    /// Starts a member that knows only of this host.
    pub fn join(&mut self, number: usize, host: usize) {
        self.machines[number].options.members = vec![address(host)];
        self.start(number);
    }

    /// Carries a member's disk to another machine, and leaves it stopped.
    pub fn carry(&mut self, from: usize, to: usize) {
        self.kill(from);
        self.machines[to].disk = self.machines[from].disk.fork(0);
        self.wipe(from);
    }

    /// Gives each of these machines the list of them all.
    pub fn list(&mut self, founders: impl IntoIterator<Item = usize> + Clone) {
        for number in founders.clone() {
            let members = founders.clone().into_iter().map(address).collect();
            self.machines[number].options.members = members;
        }
    }

    /// Founds a cluster on the first machines, and waits until every partition is led.
    pub async fn found(&mut self, members: usize) {
        self.list(0..members);
        (0..members).for_each(|number| self.start(number));
        self.settle(0..members).await;
    }

    pub fn start(&mut self, number: usize) {
        self.kill(number);
        let machine = &mut self.machines[number];
        Handle::current().restart(machine.node.id());
        machine.node = Handle::current().get_node(machine.node.id()).unwrap();
        let (disk, options, loss) = (machine.disk.mount(), machine.options.clone(), machine.loss);
        let (process, copies_data) = (machine.process.clone(), self.copies_data.clone());
        let is_alone = machine.is_alone;
        machine.node.spawn(async move {
            let living = async {
                let listener = TcpListener::bind(format!("0.0.0.0:{PORT}")).await.unwrap();
                let cluster = match is_alone && !Cluster::is_remembered(&disk)? {
                    true => Cluster::start_alone(disk, listener, options, SEED)?,
                    false => Cluster::start(disk, listener, options)?,
                };
                process.lock().unwrap().cluster = Some(cluster.clone());
                cluster.enter(loss).await?;
                process.lock().unwrap().has_entered = true;
                tokio::spawn(act_as_primary(cluster.clone(), copies_data));
                Err::<(), _>(cluster.failed().await)
            };
            let error = living.await.err();
            process.lock().unwrap().error = error;
        });
    }

    pub fn kill(&mut self, number: usize) {
        let machine = &mut self.machines[number];
        Handle::current().kill(machine.node.id());
        machine.disk.kill();
        machine.process = Arc::default();
    }

    pub fn cut_power(&mut self, number: usize) {
        self.kill(number);
        self.machines[number].disk.cut_power();
    }

    pub fn wipe(&mut self, number: usize) {
        self.kill(number);
        self.machines[number].disk = SimDisk::new(self.random.number(), 512);
        crate::timeline::forget_votes(self.machines[number].node.id());
    }

    /// As at a SIGTERM.
    pub async fn stop(&mut self, number: usize) {
        self.on(number, async |cluster| {
            cluster.begin_stop();
            cluster.step_down().await;
            cluster.stop().await;
        })
        .await;
        self.kill(number);
    }

    pub async fn commit_nothing(&self, number: usize) {
        self.on(number, async |cluster| {
            while !cluster.propose(Command::Edit(Vec::new())).await {}
        })
        .await;
    }

    pub fn pause(&self, number: usize) {
        Handle::current().pause(self.machines[number].node.id());
    }

    pub fn resume(&self, number: usize) {
        Handle::current().resume(self.machines[number].node.id());
    }

    pub fn cut(&self, one: usize, other: usize) {
        let [one, other] = [one, other].map(|number| self.machines[number].node.id());
        NetSim::current().clog_link(one, other);
        NetSim::current().clog_link(other, one);
    }

    pub fn heal(&self) {
        for from in &self.machines {
            for to in &self.machines {
                NetSim::current().unclog_link(from.node.id(), to.node.id());
            }
        }
    }

    pub fn cluster(&self, number: usize) -> Cluster {
        let process = self.machines[number].process.lock().unwrap();
        process.cluster.clone().unwrap()
    }

    pub fn id(&self, number: usize) -> MemberId {
        self.cluster(number).me()
    }

    pub fn seat(&self, number: usize) -> Seat {
        self.cluster(number).table().members[&self.id(number)].clone()
    }

    /// As this machine knows them.
    pub fn voters(&self, number: usize) -> Vec<MemberId> {
        Vec::from_iter(self.cluster(number).table().roster.voters.clone())
    }

    pub async fn set_role(
        &self,
        by: usize,
        member: MemberId,
        role: Role,
    ) -> Result<(), ClusterError> {
        self.on(by, async move |it| it.set_role(member, role).await)
            .await
    }

    pub fn has_entered(&self, number: usize) -> bool {
        self.machines[number].process.lock().unwrap().has_entered
    }

    pub fn error(&self, number: usize) -> Option<ClusterError> {
        self.machines[number].process.lock().unwrap().error.clone()
    }

    pub fn waiting(&self, number: usize) -> String {
        self.cluster(number).status().waiting.unwrap_or_default()
    }

    pub fn leader(&self) -> usize {
        self.cluster(0).status().leader.unwrap().index()
    }

    /// Runs `work` on a machine.
    pub async fn on<F>(&self, number: usize, work: impl FnOnce(Cluster) -> F) -> F::Output
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let work = work(self.cluster(number));
        self.machines[number].node.spawn(work).await.unwrap()
    }

    /// How long it took for something to come true.
    pub async fn until(&self, what: &str, is_true: impl Fn() -> bool) -> Duration {
        let began = Instant::now();
        while !is_true() {
            assert!(began.elapsed().as_secs() < 10, "never came true: {what}");
            pass(5).await;
        }
        began.elapsed()
    }

    pub async fn until_failed(&self, number: usize) -> ClusterError {
        self.until("it fails", || self.error(number).is_some())
            .await;
        self.error(number).unwrap()
    }

    /// Waits until these members share a table in which they lead every partition.
    pub async fn settle(&self, members: impl IntoIterator<Item = usize>) -> Duration {
        let members: Vec<_> = members.into_iter().collect();
        let is_theirs = |primary| members.iter().any(|&number| self.id(number) == primary);
        self.until("the members settle", || {
            members.iter().all(|&number| {
                assert!(self.error(number).is_none(), "{:?}", self.error(number));
                self.has_entered(number)
            }) && members.iter().all(|&number| {
                let (cluster, first) = (self.cluster(number), self.cluster(members[0]));
                let table = cluster.table();
                table.version == first.table().version
                    && (table.partitions.iter()).all(|it| it.primary.is_some_and(is_theirs))
                    && cluster.status().leader.is_some()
            })
        })
        .await
    }

    /// Waits until those of these members that hold data hold and lead even shares of all of it.
    pub async fn balance(&self, members: impl IntoIterator<Item = usize> + Clone) {
        self.copy_data();
        self.settle(members.clone()).await;
        let members: Vec<_> = members.into_iter().collect();
        let is_balanced = || {
            let table = self.cluster(members[0]).table();
            let holders = members
                .iter()
                .filter(|&&it| self.seat(it).role == Role::Data);
            let leads = |id| {
                table
                    .partitions
                    .iter()
                    .filter(move |it| it.primary == Some(id))
            };
            let holders: Vec<_> = holders.map(|&number| self.id(number)).collect();
            let share = table.partitions.len() / holders.len();
            holders
                .iter()
                .all(|&id| (share..=share + 1).contains(&leads(id).count()))
                && table.partitions.iter().all(|it| {
                    it.in_sync == it.copies && it.copies.iter().all(|it| holders.contains(it))
                })
        };
        self.until("the members balance", is_balanced).await;
        // A newcomer gets a vote only after a second.
        pass(1500).await;
        self.settle(members).await;
    }
}

async fn act_as_primary(cluster: Cluster, copies_data: Arc<AtomicBool>) {
    loop {
        pass(100).await;
        if !copies_data.load(Relaxed) {
            continue;
        }
        let (me, table, contacts) = (cluster.me(), cluster.table(), cluster.contacts());
        let next_step = |row: &Partition| {
            let is_whole = row.copies.iter().all(|&it| contacts.hears(it));
            let is_kept = |it: &MemberId| {
                contacts.hears(*it) && (*it == me || row.copies.contains(it) || !is_whole)
            };
            let in_sync: Vec<_> = row.holders().filter(is_kept).collect();
            if in_sync.len() >= row.floor && (in_sync != row.in_sync || !row.doubtful.is_empty()) {
                let doubtful = Vec::new();
                return Some(Edit::SetInSync { in_sync, doubtful });
            }
            let first = *row.in_sync.first()?;
            (first != me && contacts.is_fit(first)).then_some(Edit::HandOver(first))
        };
        let edits: Vec<_> = ((0..).zip(&table.partitions))
            .filter(|(_, row)| row.primary == Some(me))
            .filter_map(|(number, row)| Some((number, row.version, next_step(row)?)))
            .collect();
        if !edits.is_empty() {
            cluster.propose(Command::Edit(edits)).await;
        }
    }
}
