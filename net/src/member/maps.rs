//! A member's maps as a whole: their names, their settings, their locks and their listeners.

use std::sync::Arc;

use larder_engine::{Error, Map, MapSettings, Usage};

use super::Member;
use crate::event::{Interest, Mailbox};
use crate::names::Placement;

impl Member {
    pub fn map(&self, name: &str, placement: Placement) -> Result<Map, Error> {
        let state = &mut *self.0.state.lock();
        state.names.open(&mut state.store, name, placement)
    }

    /// How many a map has that is spread.
    pub fn partitions(&self) -> u16 {
        self.0.state.lock().names.partitions
    }

    /// The map whose entries are the [locks](crate::op::Lock) on another's keys.
    pub fn locks_of(&self, map: Map) -> Result<Map, Error> {
        let state = &mut *self.0.state.lock();
        state.names.open_locks(&mut state.store, map)
    }

    /// Each partition of a map of locks that has some, and that this member leads.
    pub fn held_locks(&self) -> Vec<Map> {
        let state = self.0.state.lock();
        let leads = |partition| {
            let shared = state.shared.as_ref();
            shared.is_none_or(|shared| shared.replication.need_of(partition).is_some())
        };
        let in_use = state
            .names
            .all_locks()
            .filter(|&it| state.store.stored(it) > 0);
        let parts = in_use.flat_map(|locks| {
            let led = (0..locks.partitions()).filter(|&partition| leads(partition));
            led.map(move |partition| locks.only(partition))
        });
        parts.filter(|&part| state.store.stored(part) > 0).collect()
    }

    pub fn settings(&self, map: Map) -> MapSettings {
        self.0.state.lock().store.settings(map)
    }

    /// Those under exactly this name or pattern.
    pub fn settings_named(&self, pattern: &str) -> Option<MapSettings> {
        self.0.state.lock().store.settings_named(pattern)
    }

    /// Puts maps under settings on this member, until it stops.
    pub fn configure(&self, pattern: &str, settings: MapSettings) {
        self.0.state.lock().store.configure(pattern, settings);
    }

    /// Its entries are the clients' alone.
    pub fn usage(&self) -> Usage {
        let state = self.0.state.lock();
        let mut usage = state.store.usage();
        usage.entries -= (state.names.own().map(|map| state.store.stored(map))).sum::<u64>();
        usage
    }

    /// Sends a map's events to a mailbox, from the moment that this returns.
    pub async fn listen(&self, map: Map, mailbox: &Arc<Mailbox>, interest: Interest) {
        let last = self.set_interest(map, mailbox, Some(interest));
        if interest.everywhere || last.is_some_and(|last| last.everywhere) {
            self.tell_interest(map).await;
        }
    }

    pub fn stop_listening(&self, map: Map, mailbox: &Arc<Mailbox>) {
        if (self.set_interest(map, mailbox, None)).is_some_and(|last| last.everywhere) {
            drop(self.tell_interest(map));
        }
    }

    pub(super) fn set_interest(
        &self,
        map: Map,
        mailbox: &Arc<Mailbox>,
        interest: Option<Interest>,
    ) -> Option<Interest> {
        let state = &mut *self.0.state.lock();
        (state.events).listen(&mut state.store, map, mailbox, interest)
    }
}
