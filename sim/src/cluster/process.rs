//! One life of a member: what `larder serve` does, on a simulated machine.

use std::error::Error;
use std::net::SocketAddr;
use std::sync::Arc;

use larder_engine::Store;
use larder_engine::disk::Disk;
use larder_net::clock::Clock;
use larder_net::cluster::{Cluster, ClusterOptions};
use larder_net::connection::{Hangup, Stream};
use larder_net::listener::{Service, listen};
use larder_net::nifi::{Cache, Nifi};
use larder_net::redis::Redis;
use larder_net::{Member, MemberOptions, Placement};
use tokio::net::TcpListener;
use tokio::sync::Notify;

use super::network::{Network, ip_of};
use super::world::World;

pub const NIFI_PORT: u16 = 4557;
pub const REDIS_PORT: u16 = 6379;
const PEER_PORT: u16 = 7557;

type Failure = Box<dyn Error + Send + Sync>;

pub struct Process {
    pub world: World,
    pub number: usize,
    pub disk: Arc<dyn Disk>,
    pub clock: Arc<dyn Clock>,
    /// Stands for SIGTERM.
    pub stop: Arc<Notify>,
}

pub fn address_of(member: usize, port: u16) -> SocketAddr {
    (ip_of(member), port).into()
}

impl Process {
    pub async fn run(&self) -> Result<(), Failure> {
        let member = tokio::select! {
            biased;
            () = self.stop.notified() => return Ok(()),
            member = self.open() => member?,
        };
        // First, or Redis would make it whole.
        member.map(Cache::Set.name(), Placement::Spread)?;
        let nifi = Nifi::new(&member, Cache::Map)?;
        let redis = Redis::new(&member, &self.world.setup().redis_options())?;
        let doors = [
            self.open_door(NIFI_PORT, nifi).await?,
            self.open_door(REDIS_PORT, redis).await?,
        ];
        self.world.see_ready(self.number, &member);
        let stop = async {
            self.stop.notified().await;
            doors.iter().for_each(|door| door.abort());
        };
        Ok(member.run(stop).await?)
    }

    async fn open(&self) -> Result<Member, Failure> {
        let (setup, disk) = (self.world.setup(), self.disk.clone());
        let options = MemberOptions {
            clock: self.clock.clone(),
            ..MemberOptions::default()
        };
        if setup.members == 1 {
            let store = Store::open(disk, setup.store_options(), self.clock.wall())?;
            return Ok(Member::new(store, options));
        }
        let listener = TcpListener::bind(address_of(self.number, PEER_PORT)).await?;
        let cluster = Cluster::start(disk.clone(), listener, self.cluster_options())?;
        self.world.machine(self.number).cluster = Some(cluster.clone());
        tokio::spawn(watch_tables(
            self.world.clone(),
            self.number,
            cluster.clone(),
        ));
        Ok(Member::join(cluster, disk, setup.store_options(), options).await?)
    }

    fn cluster_options(&self) -> ClusterOptions {
        let (setup, network) = (self.world.setup(), self.world.network().clone());
        let founders = (0..setup.members).map(|number| address_of(number, PEER_PORT).to_string());
        ClusterOptions {
            backups: setup.backups,
            partitions: setup.partitions,
            clock: self.clock.clone(),
            wrap: Arc::new(move |stream| Box::new(network.adopt(stream))),
            ..ClusterOptions::new(founders.collect())
        }
    }

    async fn open_door(
        &self,
        port: u16,
        service: impl Service,
    ) -> Result<tokio::task::JoinHandle<()>, Failure> {
        let door = Door {
            service,
            network: self.world.network().clone(),
            address: address_of(self.number, port),
        };
        Ok(tokio::spawn(listen(
            TcpListener::bind(door.address).await?,
            door,
        )))
    }
}

async fn watch_tables(world: World, member: usize, cluster: Cluster) {
    if cluster.charter().await.is_err() {
        return;
    }
    let mut table = cluster.table();
    loop {
        world.see_table(member, &table);
        table = cluster.table_after(table.version).await;
    }
}

/// Serves a protocol over the simulated network.
struct Door<S> {
    service: S,
    network: Network,
    address: SocketAddr,
}

impl<S: Service> Service for Door<S> {
    fn name(&self) -> &'static str {
        self.service.name()
    }

    async fn serve(&self, _held: impl Stream, client: SocketAddr) -> Hangup {
        let socket = self.network.accept(client, self.address);
        self.service.serve(socket, client).await
    }
}
