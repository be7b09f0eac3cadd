//! Hazelcast's client protocol: maps, topics and CP objects, for its stock 4.x and 5.x clients.
//!
//! A client has one connection to a member for all its threads, so replies may overtake each other.
//! Requests on keys are served in a `batch`, and one that meets a lock is left `waiting`. Those on
//! a whole map run beside the connection, as `errands`. What the cluster must remember besides the
//! entries is in the `catalog`.

mod batch;
mod catalog;
mod client;
mod conversation;
mod cp;
mod errands;
mod fault;
mod keyed;
mod listeners;
mod query;
mod session;
mod unsupported;
mod view;
mod waiting;
mod wire;

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use larder_engine::Error;
use parking_lot::Mutex;
use tokio::sync::Notify;

#[cfg(fuzzing)]
pub use query::fuzz as fuzz_query;
pub use wire::{Decoder, Message};

use self::catalog::{Caller, Catalog, HOLDER_RENEWAL_INTERVAL, Silences};
use self::conversation::Conversation;
use self::view::{Identity, View};
use self::wire::Uuid;
use crate::cluster::MemberId;
use crate::connection::{Hangup, Stream};
use crate::listener::Service;
use crate::member::Member;

/// In the table's addresses, and in the logs.
pub const NAME: &str = "hazelcast";
/// Goes before the name of a map or a topic, to keep it from those of other protocols.
pub const PREFIX: &str = "hazelcast:";

#[derive(Debug, Clone)]
pub struct HazelcastOptions {
    /// How clients reach this member, where the cluster's table does not say.
    pub host: String,
    pub port: u16,
    /// What a lone member will keep of each partition once others join.
    pub backups: u8,
}

pub struct Hazelcast {
    member: Member,
    catalog: Catalog,
    identity: Identity,
    backups: u8,
    view: Mutex<Arc<View>>,
    /// By connection.
    guests: Mutex<BTreeMap<u64, Guest>>,
}

struct Guest {
    /// Known once it has authenticated.
    client: Option<Uuid>,
    bell: Arc<Notify>,
}

impl Service for Hazelcast {
    fn name(&self) -> &'static str {
        NAME
    }

    async fn keep_house(&self) -> Infallible {
        tokio::select! {
            biased;
            never = self.follow_tables() => never,
            never = self.caller().follow_settings() => never,
            never = self.tend_clients() => never,
        }
    }

    async fn serve(&self, stream: impl Stream, _: SocketAddr) -> Hangup {
        let Err(reason) = Conversation::new(self, stream).run().await;
        reason
    }
}

impl Hazelcast {
    pub fn new(member: &Member, options: HazelcastOptions) -> Result<Self, Error> {
        let identity = Identity {
            seed: member.seed(),
            host: options.host,
            port: options.port,
            partitions: member.partitions(),
        };
        Ok(Self {
            member: member.clone(),
            catalog: Catalog::open(member)?,
            backups: options.backups,
            view: Mutex::new(current_view(member, &identity).into()),
            identity,
            guests: Mutex::default(),
        })
    }

    fn view(&self) -> Arc<View> {
        self.view.lock().clone()
    }

    /// A cluster keeps the number that it was founded with.
    fn backups(&self) -> u8 {
        let table = self.member.cluster().map(|cluster| cluster.table());
        let table = table.filter(|table| !table.partitions.is_empty());
        table.map_or(self.backups, |table| table.backups)
    }

    fn caller(&self) -> Caller {
        Caller::new(self.member.clone(), self.catalog)
    }

    async fn follow_tables(&self) -> Infallible {
        let Some(cluster) = self.member.cluster() else {
            return std::future::pending().await;
        };
        loop {
            let version = cluster.table().version;
            let view = current_view(&self.member, &self.identity);
            if !view.looks_like(&self.view()) {
                *self.view.lock() = view.into();
                self.ring_all();
            }
            cluster.table_after(version).await;
        }
    }

    /// Keeps the locks of the clients that are here, and frees those of clients that are nowhere.
    async fn tend_clients(&self) -> Infallible {
        let (mut caller, mut silences) = (self.caller(), Silences::default());
        loop {
            tokio::time::sleep(HOLDER_RENEWAL_INTERVAL).await;
            // Lets each connection see how long its client has been silent.
            self.ring_all();
            let here = BTreeSet::from_iter(self.guests.lock().values().filter_map(|it| it.client));
            let tended = async {
                caller.renew_holders(&here).await?;
                caller.free_abandoned_locks(silences).await
            };
            // If we could not get through, nor perhaps could the members that the holders use.
            silences = tended.await.unwrap_or_default();
        }
    }

    fn ring_all(&self) {
        let guests = self.guests.lock();
        guests.values().for_each(|guest| guest.bell.notify_one());
    }
}

fn current_view(member: &Member, identity: &Identity) -> View {
    match member.cluster().map(|cluster| (cluster, cluster.table())) {
        Some((cluster, table)) if !table.partitions.is_empty() => {
            View::of(&table, identity, cluster.me())
        }
        _ => View::alone(identity, MemberId(0)),
    }
}
