//! What a connection remembers between commands.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::atomic::Ordering;

use larder_engine::Map;
use tokio::time::Instant;

use super::Redis;
use super::commands::LastCommand;
use super::frame::Version;
use super::subscriptions::Subscriptions;
use super::transaction::Transaction;
use crate::op::Watch;

pub struct Session<'r> {
    pub redis: &'r Redis,
    pub id: u64,
    pub version: Version,
    pub database: usize,
    pub transaction: Option<Transaction>,
    /// By database and key.
    pub watches: BTreeMap<(usize, Vec<u8>), Watch>,
    pub subscriptions: Subscriptions,
    pub last_command: LastCommand,
}

/// What other connections can learn of this one.
#[derive(Clone)]
pub struct Client {
    pub address: SocketAddr,
    pub connected: Instant,
    pub name: String,
    pub library: String,
    pub library_version: String,
}

impl<'r> Session<'r> {
    pub fn new(redis: &'r Redis, address: SocketAddr) -> Self {
        let id = redis.last_client_id.fetch_add(1, Ordering::Relaxed) + 1;
        let (name, library, library_version) = Default::default();
        let client = Client {
            address,
            connected: Instant::now(),
            name,
            library,
            library_version,
        };
        redis.clients.lock().insert(id, client);
        Self {
            redis,
            id,
            version: Version::Resp2,
            database: 0,
            transaction: None,
            watches: BTreeMap::new(),
            subscriptions: Subscriptions::default(),
            last_command: LastCommand::default(),
        }
    }

    #[inline]
    pub fn map(&self) -> Map {
        self.redis.databases[self.database]
    }

    /// RESP2 cannot tell a message from a reply, so a subscriber may do little else.
    #[inline]
    pub fn is_only_listening(&self) -> bool {
        self.version == Version::Resp2 && self.subscriptions.count() > 0
    }

    pub fn with_client<T>(&self, visit: impl FnOnce(&mut Client) -> T) -> T {
        visit(
            self.redis
                .clients
                .lock()
                .get_mut(&self.id)
                .expect("a session is listed"),
        )
    }

    pub fn unwatch(&mut self) {
        for ((database, key), watch) in std::mem::take(&mut self.watches) {
            let key = self.redis.databases[database].key(&key);
            self.redis.member.release(&key, watch);
        }
    }

    pub fn end_transaction(&mut self) {
        self.transaction = None;
        self.unwatch();
    }

    pub fn reset(&mut self) {
        self.end_transaction();
        std::mem::take(&mut self.subscriptions).end(&self.redis.member);
        self.with_client(|client| client.name.clear());
        (self.version, self.database) = (Version::Resp2, 0);
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        self.reset();
        self.redis.clients.lock().remove(&self.id);
    }
}
