//! Events: what happened to the entries of a map, for whoever listens to it.
//!
//! A partition's primary makes them, and passes each on once its change is safe. They are not
//! stored, so a listener is [told](Kind::Missed) whenever it may have missed some.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use larder_engine::{Cause, Map, Store, Value};
use serde::{Deserialize, Serialize};

use crate::mailbox::Mail;
use crate::op::Manner;
use crate::replication::{Needs, Replication, Safety};

/// What an event takes besides its key and values.
const EVENT_OVERHEAD_BYTES: usize = 256;

#[derive(Debug)]
pub struct Event {
    /// This member's number for the map.
    pub map: u16,
    pub partition: u16,
    pub kind: Kind,
    /// Absent if it concerns the whole map.
    pub key: Option<Vec<u8>>,
    pub old: Option<Value<'static>>,
    pub new: Option<Value<'static>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Added,
    Updated,
    Removed,
    Evicted,
    Expired,
    /// This many entries were removed at once.
    Cleared(u64),
    AllEvicted(u64),
    /// It may have changed, in a way that matters only to those who keep a copy.
    Changed,
    /// A primary or a link was lost, and events may have been lost with it.
    Missed,
}

/// An event on its way to one listener.
#[derive(Debug)]
pub struct Heard {
    pub event: Arc<Event>,
    /// This member made it, and not another.
    pub is_local: bool,
}

pub type Mailbox = crate::mailbox::Mailbox<Heard>;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Interest {
    pub in_values: bool,
    /// In the events that other members make, too.
    pub everywhere: bool,
}

/// Who listens to which map, and the events that they cannot have yet.
#[derive(Default)]
pub(crate) struct Events {
    /// By map number.
    audiences: BTreeMap<u16, Audience>,
    /// From the present hold of the lock.
    fresh: Vec<Event>,
    unsafe_ones: VecDeque<(Event, Needs)>,
}

struct Audience {
    map: Map,
    /// By mailbox.
    listeners: BTreeMap<u64, (Arc<Mailbox>, Interest)>,
}

impl Event {
    fn of_whole_map(map: u16, kind: Kind) -> Self {
        Self {
            map,
            partition: 0,
            kind,
            key: None,
            old: None,
            new: None,
        }
    }

    pub(crate) fn without_values(&self) -> Self {
        Self {
            key: self.key.clone(),
            old: None,
            new: None,
            ..*self
        }
    }

    /// All that can be said of a change that may or may not last.
    pub(crate) fn in_doubt(&self) -> Self {
        Self {
            kind: Kind::Changed,
            ..self.without_values()
        }
    }

    fn told(event: larder_engine::Event, manner: Manner) -> Self {
        let kind = match (event.cause, manner, &event.old, &event.new) {
            (Cause::Expiry, ..) => Kind::Expired,
            (Cause::Eviction, ..) | (_, Manner::Eviction, ..) => Kind::Evicted,
            (_, Manner::Quiet, ..) => Kind::Changed,
            (.., None) => Kind::Removed,
            (_, Manner::Blind, ..) | (.., None, _) => Kind::Added,
            _ => Kind::Updated,
        };
        let is_blind = (event.cause, manner) == (Cause::Call, Manner::Blind);
        Self {
            map: event.map,
            partition: event.partition,
            kind,
            key: Some(event.key),
            old: event.old.filter(|_| !is_blind),
            new: event.new,
        }
    }
}

impl Mail for Heard {
    const WAITING_BYTES_MAX: usize = 256 << 20;

    fn bytes(&self) -> usize {
        let Event { key, old, new, .. } = &*self.event;
        let values = old.iter().chain(new).map(Value::len).sum::<usize>();
        EVENT_OVERHEAD_BYTES + key.as_ref().map_or(0, Vec::len) + values
    }
}

impl Events {
    /// Replaces a mailbox's interest in a map, and returns the last.
    pub fn listen(
        &mut self,
        store: &mut Store,
        map: Map,
        mailbox: &Arc<Mailbox>,
        interest: Option<Interest>,
    ) -> Option<Interest> {
        let listeners = BTreeMap::new();
        let audience = self.audiences.entry(map.number());
        let listeners = &mut audience.or_insert(Audience { map, listeners }).listeners;
        let last = match interest {
            Some(interest) => listeners.insert(mailbox.id, (mailbox.clone(), interest)),
            None => listeners.remove(&mailbox.id),
        };
        store.set_reporting(map, !listeners.is_empty());
        if listeners.is_empty() {
            self.audiences.remove(&map.number());
        }
        last.map(|(_, interest)| interest)
    }

    /// The maps that anyone listens to.
    pub fn maps(&self) -> Vec<Map> {
        self.audiences.values().map(|it| it.map).collect()
    }

    /// Whether the other members should send a map's events with values, or at all.
    pub fn wanted_of_others(&self, map: Map) -> Option<bool> {
        let listeners = self.audiences.get(&map.number())?.listeners.values();
        let wide = listeners.filter(|(_, interest)| interest.everywhere);
        wide.map(|(_, interest)| interest.in_values).max()
    }

    /// Takes over the store's events, which calls of this manner caused.
    #[inline]
    pub fn collect(&mut self, store: &mut Store, manner: Manner) {
        if store.has_events() {
            let told = store.take_events().map(|event| Event::told(event, manner));
            self.fresh.extend(told);
        }
    }

    /// Adds an event that concerns all of a map, or all of one partition of it.
    pub fn add(&mut self, store: &mut Store, map: Map, kind: Kind) {
        if self.audiences.contains_key(&map.number()) {
            self.collect(store, Manner::Plain);
            self.fresh.push(Event {
                partition: map.partition().unwrap_or(0),
                ..Event::of_whole_map(map.number(), kind)
            });
        }
    }

    /// Delivers what has become safe. This ends every hold of the lock that may change the store.
    #[inline]
    pub fn pass_on(&mut self, store: &mut Store, replication: Option<&mut Replication>) {
        self.collect(store, Manner::Plain);
        if !self.fresh.is_empty() || !self.unsafe_ones.is_empty() {
            self.queue_fresh(store, replication.as_deref());
            self.deliver_safe(store, replication);
        }
    }

    pub fn note_missed(&self) {
        for &map in self.audiences.keys() {
            self.deliver(Event::of_whole_map(map, Kind::Missed), true);
        }
    }

    pub fn deliver(&self, event: Event, is_local: bool) {
        let Some(audience) = self.audiences.get(&event.map) else {
            return;
        };
        let (whole, mut bare) = (Arc::new(event), None);
        for (mailbox, interest) in audience.listeners.values() {
            if is_local || interest.everywhere {
                let event = match interest.in_values {
                    true => whole.clone(),
                    false => Arc::clone(bare.get_or_insert_with(|| whole.without_values().into())),
                };
                mailbox.deliver(Heard { event, is_local });
            }
        }
    }

    fn queue_fresh(&mut self, store: &Store, replication: Option<&Replication>) {
        for mut event in self.fresh.drain(..) {
            let mut needs = Needs {
                log: store.end(),
                ..Needs::default()
            };
            match replication.map(|replication| replication.need_of(event.partition)) {
                Some(Some(need)) => needs.add(need),
                Some(None) => event = event.in_doubt(),
                None => {}
            }
            self.unsafe_ones.push_back((event, needs));
        }
    }

    fn deliver_safe(&mut self, store: &Store, mut replication: Option<&mut Replication>) {
        while let Some((_, needs)) = self.unsafe_ones.front_mut() {
            let safety = match &mut replication {
                _ if planted!(EventBeforeSafe) => Safety::Safe,
                _ if store.safe() < needs.log => Safety::Pending,
                Some(replication) => replication.safety(needs),
                None => Safety::Safe,
            };
            if safety == Safety::Pending {
                break;
            }
            let (event, _) = self.unsafe_ones.pop_front().expect("it was just seen");
            match safety {
                Safety::Safe => self.deliver(event, true),
                _ => self.deliver(event.in_doubt(), true),
            }
        }
    }
}
