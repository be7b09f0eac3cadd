//! The machines, and what befalls them.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use larder_engine::{Durability, Geometry, Options, Store, Timestamp};
use larder_net::listener::listen;
use larder_net::nifi::{Cache, Nifi};
use larder_net::redis::{Redis, RedisOptions};
use larder_net::{Member, MemberOptions};
use larder_sim::disk::{Calls, Fault};
use larder_sim::{Random, SimDisk};
use madsim::net::NetSim;
use madsim::runtime::{Handle, Runtime};
use madsim::task::NodeId;
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};

use crate::clients::Client;
use crate::history::{History, Verdict};

pub const NIFI: &str = "10.0.0.1:4557";
pub const REDIS: &str = "10.0.0.1:6379";

/// Each must happen in some seed of a batch.
pub const EVENTS: [&str; 9] = [
    "killed",
    "cut the power",
    "planned a disk fault",
    "filled the disk",
    "clogged the network",
    "restarted a client",
    "stopped cleanly",
    "stopped by the disk",
    "lost a race to replace",
];

const BLOCK_BYTES: u64 = 128;
const FAULTS: usize = 20;

#[derive(Clone)]
struct World {
    disk: SimDisk,
    durability: Durability,
    history: Arc<Mutex<History>>,
}

pub fn simulate(seed: u64) -> Verdict {
    let mut runtime = Runtime::with_seed_and_config(seed, madsim::Config::default());
    runtime.set_time_limit(Duration::from_secs(600));
    runtime.block_on(async move {
        let (handle, mut random) = (Handle::current(), Random::new(seed));
        let world = World {
            disk: SimDisk::new(seed, BLOCK_BYTES),
            durability: random.pick(&[Durability::Sync, Durability::Sync, Durability::Relaxed]),
            history: Arc::new(Mutex::new(History::new())),
        };
        let node = |last_octet: u8| handle.create_node().ip([10, 0, 0, last_octet].into());
        let (for_member, for_clients) = (world.clone(), world.clone());
        let member = node(1).init(move || for_member.clone().live()).build().id();
        let clients: Vec<_> = (0..random.pick(&[2, 4, 8, 24]))
            .map(|number| {
                let world = for_clients.clone();
                node(10 + number)
                    .init(move || world.clone().keep_asking())
                    .build()
                    .id()
            })
            .collect();

        tokio::spawn(supervise(member));
        for _ in 0..FAULTS {
            sleep(Duration::from_millis(random.within(1..1500))).await;
            let event = world.bring_fault(member, &clients, &mut random).await;
            world.note(event);
        }
        world.disk.heal();
        clients.iter().for_each(|&client| handle.kill(client));
        node(2).build().spawn(world.clone().verify()).await.unwrap();
        world.history.lock().unwrap().verdict()
    })
}

/// Starts the member again whenever it stops, as a service manager would.
async fn supervise(member: NodeId) {
    loop {
        sleep(Duration::from_millis(50)).await;
        if Handle::current().is_exit(member) {
            restart(member);
        }
    }
}

/// Only a kill frees a node's ports.
fn restart(node: NodeId) {
    Handle::current().kill(node);
    Handle::current().restart(node);
}

impl World {
    async fn bring_fault(
        &self,
        member: NodeId,
        clients: &[NodeId],
        random: &mut Random,
    ) -> &'static str {
        // Relaxed durability makes no promise about a power cut, or about what a failed sync held.
        let kinds = if self.durability == Durability::Sync {
            7
        } else {
            4
        };
        match random.below(kinds) {
            0 => {
                self.disk.kill();
                restart(member);
                "killed"
            }
            1 => {
                restart(random.pick(clients));
                "restarted a client"
            }
            2 => {
                NetSim::current().clog_node(member);
                sleep(Duration::from_millis(random.within(1..500))).await;
                NetSim::current().unclog_node(member);
                "clogged the network"
            }
            3 => {
                self.disk.set_capacity(self.disk.used_bytes());
                sleep(Duration::from_millis(random.within(1..3000))).await;
                self.disk.set_capacity(u64::MAX);
                "filled the disk"
            }
            4 => {
                self.disk.cut_power();
                restart(member);
                "cut the power"
            }
            _ => {
                let fault = random.pick(&[Fault::Error, Fault::Kill, Fault::PowerCut]);
                self.disk.plan(
                    fault,
                    random.pick(&[Calls::All, Calls::FileSyncs]),
                    random.within(0..40),
                );
                "planned a disk fault"
            }
        }
    }

    /// One life of the member's process.
    async fn live(self) {
        let geometry = Geometry::new(16 << 10, BLOCK_BYTES).unwrap();
        let options = Options {
            durability: self.durability,
            geometry,
            ..Options::default()
        };
        match Store::open(self.disk.mount(), options, Timestamp::now()) {
            Ok(store) => {
                self.serve(&Member::new(store, MemberOptions::default()))
                    .await
            }
            Err(error) => {
                let is_damage = matches!(error, larder_engine::Error::Damaged(_));
                let mut history = self.history.lock().unwrap();
                history.require(!is_damage, || format!("a write was undone: {error}"));
            }
        }
    }

    async fn serve(&self, member: &Member) {
        let nifi = Nifi::new(member, Cache::Map).unwrap();
        let redis = Redis::new(member, &RedisOptions::default()).unwrap();
        tokio::spawn(listen(TcpListener::bind(NIFI).await.unwrap(), nifi));
        tokio::spawn(listen(TcpListener::bind(REDIS).await.unwrap(), redis));
        let lifetime = Duration::from_millis(1000 + madsim::rand::random::<u64>() % 20_000);
        let stopped = member.run(sleep(lifetime)).await;
        self.note(if stopped.is_ok() {
            "stopped cleanly"
        } else {
            "stopped by the disk"
        });
    }

    async fn keep_asking(self) {
        loop {
            if let Ok(mut client) =
                Client::connect(self.history.clone(), madsim::rand::random()).await
            {
                while let Ok(Ok(())) = timeout(Duration::from_secs(30), client.do_something()).await
                {
                }
            }
            sleep(Duration::from_millis(20)).await;
        }
    }

    /// Once the faults are over, the member must serve again by itself.
    async fn verify(self) {
        let mut identifiers = self.history.lock().unwrap().identifiers();
        let attempts = async {
            loop {
                if let Ok(mut client) = Client::connect(self.history.clone(), 0).await
                    && client.verify(&mut identifiers).await.is_ok()
                {
                    return;
                }
                sleep(Duration::from_millis(100)).await;
            }
        };
        let is_live = timeout(Duration::from_secs(300), attempts).await.is_ok();
        self.history
            .lock()
            .unwrap()
            .require(is_live, || "the member never came back".into());
    }

    fn note(&self, event: &'static str) {
        self.history.lock().unwrap().tally.note(event);
    }
}
