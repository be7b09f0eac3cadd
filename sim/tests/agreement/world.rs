//! Machines that run a cluster's agreement and nothing else.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use larder_engine::Timestamp;
use larder_net::clock::Clock;
use larder_net::cluster::{Cluster, ClusterError, ClusterOptions, Loss, MemberId};
use larder_sim::{Random, SimDisk};
use madsim::net::NetSim;
use madsim::runtime::{Handle, NodeHandle};
use madsim::time::{Instant, TimeHandle, sleep};
use tokio::net::TcpListener;

pub const PORT: u16 = 7557;
const MACHINES: usize = 7;

pub struct World {
    pub random: Random,
    pub machines: Vec<Machine>,
}

pub struct Machine {
    pub node: NodeHandle,
    pub disk: SimDisk,
    pub options: ClusterOptions,
    pub loss: Loss,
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
        let mut random = Random::new(seed);
        let machine = |number: usize| {
            let ip = [10, 0, 0, number as u8 + 1].into();
            Machine {
                node: Handle::current().create_node().ip(ip).build(),
                disk: SimDisk::new(random.number(), 512),
                options: ClusterOptions {
                    clock: Arc::new(SimClock),
                    ..ClusterOptions::new(Vec::new())
                },
                loss: Loss::Nothing,
                process: Arc::default(),
            }
        };
        let machines = (0..MACHINES).map(machine).collect();
        Self { random, machines }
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
        let process = machine.process.clone();
        machine.node.spawn(async move {
            let living = async {
                let listener = TcpListener::bind(format!("0.0.0.0:{PORT}")).await.unwrap();
                let cluster = Cluster::start(disk, listener, options)?;
                process.lock().unwrap().cluster = Some(cluster.clone());
                cluster.enter(loss).await?;
                process.lock().unwrap().has_entered = true;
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
        let is_theirs = |primary: MemberId| members.contains(&primary.index());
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
}
