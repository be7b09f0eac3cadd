//! A Hazelcast client that listens to the whole cluster through one member, and keeps a near cache.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use larder_engine::Durability;
use parking_lot::Mutex;
use tokio::io::AsyncBufReadExt;
use tokio::time::timeout;

use super::hazelcast::{Call, Message};
use super::{Client, Line, Protocol, Trouble};
use crate::cluster::request::{Key, Request, Space, Text};
use crate::cluster::time::now;

const ADDED_OR_UPDATED: i32 = 1 | 4;

/// What it has read, absence too, and has not been told to forget.
pub type NearCache = Arc<Mutex<BTreeMap<Key, Option<Text>>>>;

/// Its cache is emptied when its connection ends.
pub struct Watcher {
    client: Client,
    line: Line,
    cache: NearCache,
    /// The correlation id of the invalidations.
    invalidations: i64,
    /// Every value that it has been told was written.
    pub heard: BTreeSet<Text>,
}

impl Client {
    pub async fn watch_grid(self, cache: NearCache) -> Option<Watcher> {
        let line = Line::open(&self.world, self.member, Protocol::Hazelcast, self.id);
        let mut watcher = Watcher {
            line: line.await.ok()?,
            client: self,
            cache,
            invalidations: 0,
            heard: BTreeSet::new(),
        };
        let registered = watcher.register().await;
        watcher.survives(registered).then_some(watcher)
    }
}

impl Watcher {
    /// Says whether the connection still stands.
    pub async fn read(&mut self, key: &Key) -> bool {
        let read = self.read_through(key).await;
        self.survives(read)
    }

    /// Takes events until none has come for a while. Says whether the connection still stands.
    pub async fn listen(&mut self, quiet: Duration) -> bool {
        while timeout(quiet, self.line.stream.fill_buf()).await.is_ok() {
            let taken = self.line.take_message().await;
            let taken = taken.and_then(|event| self.take_event(&event));
            if !self.survives(taken) {
                return false;
            }
        }
        true
    }

    async fn register(&mut self) -> Result<(), Trouble> {
        let (with_values, local_only) = (1, 0);
        let types = ADDED_OR_UPDATED.to_le_bytes();
        let entries = Call::of_bytes(0x0119, [&[with_values][..], &types, &[local_only]].concat());
        self.call(&entries).await?.succeeded()?;
        self.invalidations = self.line.calls + 1;
        let invalidations = Call::of_bytes(0x013F, [&types[..], &[local_only]].concat());
        self.call(&invalidations).await?.succeeded().map(drop)
    }

    async fn read_through(&mut self, key: &Key) -> Result<(), Trouble> {
        if self.cache.lock().contains_key(key) {
            return Ok(());
        }
        let reply = self.call(&Call::of(key, &Request::Get)).await?;
        if reply.failure().is_none() {
            let value = reply.text(0)?;
            self.client.tell(format_args!("caches {key} as {value:?}"));
            self.cache.lock().insert(key.clone(), value);
        }
        Ok(())
    }

    async fn call(&mut self, call: &Call) -> Result<Message, Trouble> {
        self.line.send_call(call).await?;
        loop {
            match self.line.take_message().await? {
                event if event.is_event => self.take_event(&event)?,
                reply => return Ok(reply),
            }
        }
    }

    fn take_event(&mut self, event: &Message) -> Result<(), Trouble> {
        let key = event.text(0)?.map(|name| Space::Grid.key(&name));
        if event.correlation == self.invalidations {
            self.client.tell(format_args!("forgets {key:?}"));
            (self.cache.lock()).retain(|cached, _| key.as_ref().is_some_and(|it| it != cached));
            return Ok(());
        }
        let Some((key, value)) = key.zip(event.text(1)?) else {
            return Err(Trouble::mismatch(format!("{event:?} tells of no write")));
        };
        self.client
            .tell(format_args!("hears that {key} is {value}"));
        let world = &self.client.world;
        // A relaxed write may be lost with its receipt, and be made again.
        let may_repeat = world.setup().durability == Durability::Relaxed;
        if key.name.starts_with(super::LOCKED_KEY) {
            return Ok(());
        } else if !self.heard.insert(value.clone()) && !may_repeat {
            return Err(Trouble::mismatch(format!("{value} was heard twice")));
        }
        world.history().witness(&key, &value, now());
        Ok(())
    }

    fn survives(&self, outcome: Result<(), Trouble>) -> bool {
        if let Err(Trouble::Violated(violation)) = &outcome {
            self.client.world.journal().violate(violation.clone());
        }
        outcome.is_ok()
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.cache.lock().clear();
    }
}
