//! What a connection listens to. A client that is connected to every member registers on each, and
//! asks it for its own events only. Any other asks one member for all.

mod delivery;
mod registration;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use larder_engine::{Map, Timestamp};
use tokio::sync::Notify;
use tokio::time::Instant;

pub use registration::is_about_listening;

use super::PREFIX;
use super::fault::{Code, Fault};
use super::query::Predicate;
use super::wire::{Call, Data, Uuid};
use crate::event::{self, Interest};
use crate::member::Member;
use crate::op::Refusal;
use crate::topic::{self, By, TOPIC_BYTES_MAX};

const LISTENERS_MAX: usize = 10_000;
/// To listen again costs a round trip to every member.
const LOCK_WATCH_LINGER: Duration = Duration::from_secs(5);

pub struct Listeners {
    member: Member,
    events: Arc<event::Mailbox>,
    messages: Arc<topic::Mailbox>,
    by_source: BTreeMap<Source, Audience>,
    /// Of each listener.
    sources: BTreeMap<Uuid, Source>,
    /// This member stands for all, so every event counts as its own.
    is_alone: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    /// By its number.
    Map(u16),
    Topic(Vec<u8>),
    /// For events that never occur.
    Nowhere,
}

#[derive(Default)]
struct Audience {
    map: Option<Map>,
    listeners: BTreeMap<Uuid, Listener>,
    /// If the map is one of locks, when a request last had to wait for one.
    awaited_at: Option<Instant>,
}

struct Listener {
    call: Call,
    is_local_only: bool,
    purpose: Purpose,
}

enum Purpose {
    Entries(Filter),
    NearCache,
    Objects,
    Messages,
}

struct Filter {
    key: Option<Vec<u8>>,
    predicate: Option<Predicate>,
    wants_values: bool,
    /// A bit for each type of event.
    types: i32,
}

impl Listeners {
    pub fn new(member: &Member, bell: &Arc<Notify>, is_alone: bool) -> Self {
        Self {
            member: member.clone(),
            events: member.mailbox(bell.clone()),
            messages: member.mailbox(bell.clone()),
            by_source: BTreeMap::new(),
            sources: BTreeMap::new(),
            is_alone,
        }
    }

    /// Has each release of a lock wake the requests that wait for it. Says whether that is new.
    pub fn watch_locks(&mut self, locks: Map) -> bool {
        let source = Source::Map(locks.number());
        let audience = self.by_source.entry(source.clone()).or_default();
        audience.map = Some(locks);
        let is_new = audience.awaited_at.replace(Instant::now()).is_none();
        if is_new {
            // The next try follows on the same link, so it need not wait for a member that is dead.
            _ = self.subscribe(&source, None).now_or_never();
        }
        is_new
    }

    /// For when no request waits.
    pub fn forget_idle_locks(&mut self) {
        let is_idle = |_: &Source, it: &mut Audience| {
            it.awaited_at
                .is_some_and(|at| at.elapsed() > LOCK_WATCH_LINGER)
        };
        for (source, audience) in Vec::from_iter(self.by_source.extract_if(.., is_idle)) {
            self.unsubscribe(&source, &audience);
        }
    }

    pub async fn set_alone(&mut self, is_alone: bool) {
        if std::mem::replace(&mut self.is_alone, is_alone) != is_alone {
            for source in self.by_source.keys() {
                self.subscribe(source, None).await;
            }
        }
    }

    /// Gets ready for a listener. What has arrived by the time this returns is not for it.
    async fn expect(
        &mut self,
        source: &Source,
        map: Option<Map>,
        listener: &Listener,
    ) -> Result<(), Fault> {
        if self.sources.len() == LISTENERS_MAX {
            let message = format!("a connection may have {LISTENERS_MAX} listeners; remove some");
            return Err(Fault::new(Code::Overload, message));
        }
        self.by_source.entry(source.clone()).or_default().map = map;
        self.subscribe(source, Some(listener)).await;
        Ok(())
    }

    fn add(&mut self, id: Uuid, source: Source, listener: Listener) {
        let audience = self.by_source.get_mut(&source).expect("it was expected");
        audience.listeners.insert(id, listener);
        self.sources.insert(id, source);
    }

    /// Says whether there was such a listener.
    async fn remove(&mut self, id: Uuid) -> bool {
        let Some(source) = self.sources.remove(&id) else {
            return false;
        };
        let audience = self.by_source.get_mut(&source).expect("it has a listener");
        audience.listeners.remove(&id);
        if audience.listeners.is_empty() {
            self.unsubscribe(&source, &self.by_source[&source]);
            self.by_source.remove(&source);
        } else {
            self.subscribe(&source, None).await;
        }
        true
    }

    /// Asks for all that the source's listeners need, and a newcomer.
    async fn subscribe(&self, source: &Source, newcomer: Option<&Listener>) {
        let audience = &self.by_source[source];
        if let Source::Topic(topic) = source {
            (self.member).with_topics(|topics| topics.subscribe(By::Name, topic, &self.messages));
        }
        if let Some(map) = audience.map {
            let listeners = || audience.listeners.values().chain(newcomer);
            let interest = Interest {
                in_values: listeners().any(Listener::needs_values),
                everywhere: audience.awaited_at.is_some()
                    || listeners().any(|it| self.hears(it, false)),
            };
            self.member.listen(map, &self.events, interest).await;
        }
    }

    fn unsubscribe(&self, source: &Source, audience: &Audience) {
        if let Source::Topic(topic) = source {
            (self.member).with_topics(|topics| topics.unsubscribe(By::Name, topic, &self.messages));
        }
        if let Some(map) = audience.map {
            self.member.stop_listening(map, &self.events);
        }
    }

    fn hears(&self, listener: &Listener, is_local: bool) -> bool {
        is_local || self.is_alone || !listener.is_local_only
    }
}

impl Drop for Listeners {
    fn drop(&mut self) {
        for (source, audience) in &self.by_source {
            self.unsubscribe(source, audience);
        }
    }
}

impl Listener {
    fn needs_values(&self) -> bool {
        matches!(&self.purpose, Purpose::Entries(it) if it.wants_values || it.predicate.is_some())
    }
}

pub fn topic_named(name: &[u8]) -> Result<Vec<u8>, Refusal> {
    Refusal::check_size("a topic's name", name.len(), TOPIC_BYTES_MAX - PREFIX.len())?;
    Ok([PREFIX.as_bytes(), name].concat())
}

/// A message, with when it was published and through which member.
pub fn enclose(Data(message): Data, at: Timestamp, Uuid(member): Uuid) -> Vec<u8> {
    [&at.0.to_le_bytes()[..], &member, message].concat()
}

/// Returns `None` for what another protocol has published under the same name.
fn disclose(payload: &[u8]) -> Option<(Data<'_>, i64, Uuid)> {
    let (at, rest) = payload.split_first_chunk()?;
    let (member, message) = rest.split_first_chunk()?;
    Some((Data::of(message)?, i64::from_le_bytes(*at), Uuid(*member)))
}
