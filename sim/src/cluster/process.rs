//! One life of a member: what `larder serve` does, on a simulated machine.

use std::convert::Infallible;
use std::error::Error;
use std::net::SocketAddr;
use std::sync::Arc;

use larder_engine::Store;
use larder_engine::disk::Disk;
use larder_net::clock::Clock;
use larder_net::cluster::{Cluster, ClusterOptions, Discover, Site};
use larder_net::connection::{Hangup, Stream};
use larder_net::hazelcast::{self, Hazelcast, HazelcastOptions};
use larder_net::listener::{Service, listen};
use larder_net::nifi::{Cache, Nifi};
use larder_net::redis::Redis;
use larder_net::{Member, MemberOptions, Placement};
use tokio::net::TcpListener;
use tokio::sync::Notify;

use super::network::{Network, ip_of};
use super::world::{SEEDS_MAX, World};

pub const NIFI_PORT: u16 = 4557;
pub const REDIS_PORT: u16 = 6379;
pub const HAZELCAST_PORT: u16 = 5701;
pub const PEER_PORT: u16 = 7557;

type Failure = Box<dyn Error + Send + Sync>;

pub struct Process {
    pub world: World,
    pub number: usize,
    pub disk: Arc<dyn Disk>,
    pub clock: Arc<dyn Clock>,
    /// Stands for SIGTERM.
    pub stop: Arc<Notify>,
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
        let mut doors = vec![
            self.open_door(NIFI_PORT, nifi).await?,
            self.open_door(REDIS_PORT, redis).await?,
        ];
        if self.world.setup().has_grid {
            let options = HazelcastOptions {
                host: self
                    .world
                    .address_of(self.number, HAZELCAST_PORT)
                    .ip()
                    .to_string(),
                port: HAZELCAST_PORT,
                backups: self.world.setup().backups,
            };
            doors.push(
                self.open_door(HAZELCAST_PORT, Hazelcast::new(&member, options)?)
                    .await?,
            );
        }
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
            stale_read_maps: (setup
                .cache_allows_stale_reads
                .then(|| setup.cache_name().into()))
            .into_iter()
            .collect(),
            ..MemberOptions::default()
        };
        let open_store = || Store::open(disk.clone(), setup.store_options(), self.clock.wall());
        if self.world.machines().len() == 1 {
            return Ok(Member::new(open_store()?, options));
        }
        let listener = TcpListener::bind(self.world.address_of(self.number, PEER_PORT)).await?;
        let cluster_options = self.cluster_options();
        if cluster_options.members.is_empty() && !Cluster::is_remembered(&disk)? {
            let store = open_store()?;
            let cluster = Cluster::start_alone(disk, listener, cluster_options, store.seed())?;
            self.show(&cluster);
            return Ok(Member::open_to_others(store, cluster, options));
        }
        let cluster = Cluster::start(disk.clone(), listener, cluster_options)?;
        self.show(&cluster);
        Ok(Member::join(cluster, disk, setup.store_options(), options).await?)
    }

    fn show(&self, cluster: &Cluster) {
        self.world.machine(self.number).cluster = Some(cluster.clone());
        tokio::spawn(watch_tables(
            self.world.clone(),
            self.number,
            cluster.clone(),
        ));
    }

    fn cluster_options(&self) -> ClusterOptions {
        let (setup, network) = (self.world.setup(), self.world.network().clone());
        let first_address = |number| format!("{}:{PEER_PORT}", ip_of(number, 0));
        let seeds = self.world.machine(self.number).seeds.clone();
        // As a name in DNS would, since all in its list may have left.
        let world = self.world.clone();
        let discover: Discover = Arc::new(move || {
            let address = |number| world.address_of(number, PEER_PORT).to_string();
            Box::pin(std::future::ready(
                world.members().take(SEEDS_MAX).map(address).collect(),
            ))
        });
        ClusterOptions {
            discover: (setup.spares > 0).then_some(discover),
            site: Site {
                host: format!("host{}", self.number),
                zone: (self.number.checked_rem(setup.zones)).map(|zone| format!("zone{zone}")),
            },
            is_witness: setup.witnesses.contains(&self.number),
            client_addresses: [("redis", REDIS_PORT), (hazelcast::NAME, HAZELCAST_PORT)]
                .map(|(name, port)| (name.into(), ([0; 4], port).into()))
                .into(),
            replace_after: setup.replace_after,
            backups: setup.backups,
            partitions: setup.partitions,
            clock: self.clock.clone(),
            wrap: Arc::new(move |stream| Box::new(network.adopt(stream))),
            ..ClusterOptions::new(seeds.into_iter().map(first_address).collect())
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
            address: self.world.address_of(self.number, port),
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

    async fn keep_house(&self) -> Infallible {
        self.service.keep_house().await
    }

    async fn serve(&self, _held: impl Stream, client: SocketAddr) -> Hangup {
        let socket = self.network.accept(client, self.address);
        self.service.serve(socket, client).await
    }
}
