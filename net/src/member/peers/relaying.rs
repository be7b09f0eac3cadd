//! Events between members. A member says on each of its links for calls which maps it listens to,
//! and the events come back the same way. So it knows when it may have missed some.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::join_all;
use larder_engine::{Error, Map, Value};
use serde_bytes::ByteBuf;

use super::encode;
use crate::cluster::{LinkWriter, MemberId, Table};
use crate::event::{Event, Heard, Interest, Kind, Mailbox};
use crate::forwarding::{Relayed, Response};
use crate::member::Member;
use crate::replication::Breach;

/// The listening that one caller has asked for. It ends when this is dropped.
pub(super) struct Relay<'m> {
    member: &'m Member,
    pub mailbox: Arc<Mailbox>,
    /// By our number for each map: the map, and the caller's number.
    maps: BTreeMap<u16, (Map, u16)>,
}

impl Member {
    /// Tells the others at once which of a map's events to send. The result waits until they do.
    pub(in crate::member) fn tell_interest(
        &self,
        map: Map,
    ) -> impl Future<Output: Send> + Send + use<> {
        self.tell_interest_to(map, |_| true)
    }

    /// For a link that has just come up.
    pub(super) async fn tell_all_interest(&self, peer: MemberId) {
        let maps = self.0.state.lock().events.maps();
        let told = maps
            .iter()
            .map(|&map| self.tell_interest_to(map, move |it| it == peer));
        join_all(told).await;
        self.note_missed_events();
    }

    /// A primary that did not hand over may have made changes that it never told of.
    pub(super) fn note_failovers(&self, old: &Table, new: &Table) {
        let mut rows = std::iter::zip(&old.partitions, &new.partitions);
        if rows.any(|(old, new)| old.epoch.0 + u64::from(new.handed_over) < new.epoch.0) {
            self.note_missed_events();
        }
    }

    pub(super) fn note_missed_events(&self) {
        if !planted!(MissEventsSilently) {
            self.0.state.lock().events.note_missed();
        }
    }

    pub(super) fn take_relayed(&self, relayed: Relayed) {
        let value_of = |bytes: ByteBuf| Value::from(Bytes::from(bytes.into_vec()));
        let event = Event {
            map: relayed.map,
            partition: relayed.partition,
            kind: relayed.kind,
            key: relayed.key.map(ByteBuf::into_vec),
            old: relayed.old.map(value_of),
            new: relayed.new.map(value_of),
        };
        self.0.state.lock().events.deliver(event, false);
    }

    fn tell_interest_to<Chosen: Fn(MemberId) -> bool>(
        &self,
        map: Map,
        chosen: Chosen,
    ) -> impl Future<Output: Send> + Send + use<Chosen> {
        let mut answers = Vec::new();
        if let Some(peers) = self.0.peers.get() {
            // Held first, so that what is sent last is what holds last.
            let mut calls = peers.calls.lock();
            let state = self.0.state.lock();
            let (name, wanted) = (
                state.names.of(map.number()),
                state.events.wanted_of_others(map),
            );
            let outlets = calls.outlets.iter_mut().filter(|(peer, _)| chosen(**peer));
            answers.extend(outlets.map(|(_, it)| it.listen(map.number(), name.clone(), wanted)));
        }
        join_all(answers)
    }
}

impl<'m> Relay<'m> {
    pub fn new(member: &'m Member) -> Self {
        Self {
            member,
            mailbox: member.mailbox(Arc::default()),
            maps: BTreeMap::new(),
        }
    }

    /// `in_values` is absent if the caller wants no more of the map's events.
    pub fn listen(&mut self, map: Map, their_number: u16, in_values: Option<bool>) {
        let interest = in_values.map(|in_values| Interest {
            in_values,
            everywhere: false,
        });
        self.member.set_interest(map, &self.mailbox, interest);
        self.maps.insert(map.number(), (map, their_number));
    }

    /// Writes the events that wait, and leaves the flush to the caller.
    pub async fn feed(&self, writer: &mut LinkWriter) -> Result<(), Breach> {
        for Heard { event, .. } in self.mailbox.take().map_err(|_| Breach::Stuck)? {
            // The caller watches its own links and tables.
            if event.kind != Kind::Missed {
                let relayed = match self.to_wire(&event).await {
                    Ok(relayed) => relayed,
                    Err(_) => self.to_wire(&event.in_doubt()).await?,
                };
                writer.feed(encode(&Response::Event(relayed))).await?;
            }
        }
        Ok(())
    }

    async fn to_wire(&self, event: &Event) -> Result<Relayed, Error> {
        let mut values = [None, None];
        for (bytes, value) in std::iter::zip(&mut values, [&event.old, &event.new]) {
            if let Some(value) = value {
                *bytes = Some(self.member.bytes_of(value).await?.into_owned().into());
            }
        }
        let [old, new] = values;
        Ok(Relayed {
            map: self.maps[&event.map].1,
            partition: event.partition,
            kind: event.kind,
            key: event.key.clone().map(ByteBuf::from),
            old,
            new,
        })
    }
}

impl Drop for Relay<'_> {
    fn drop(&mut self) {
        for &(map, _) in self.maps.values() {
            self.member.set_interest(map, &self.mailbox, None);
        }
    }
}
