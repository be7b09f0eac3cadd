//! Turning events and messages into what each listener expects.

use std::borrow::Cow;

use super::{Filter, Listener, Purpose, Source, disclose};
use crate::connection::{Hangup, Stream};
use crate::event::{Event, Heard, Kind};
use crate::hazelcast::PREFIX;
use crate::hazelcast::catalog::{Caller, object_named};
use crate::hazelcast::conversation::Conversation;
use crate::hazelcast::query::{Entry, string_blob};
use crate::hazelcast::session::partition_of;
use crate::hazelcast::wire::{Call, Data, Null, Uuid};
use crate::topic::Delivery;

/// Every listener here has one kind of event, or needs only its first.
const EVENT: u8 = 0;
const INVALIDATION_SEQUENCE: i64 = 1;
const NULL_BLOB: [u8; 8] = [0; 8];

/// An event's values, new and old.
type Values<'e> = [Option<Cow<'e, [u8]>>; 2];

impl<S: Stream> Conversation<'_, S> {
    pub(in crate::hazelcast) async fn deliver_events(&mut self) -> Result<(), Hangup> {
        let mut last_of_all = None;
        for heard in self
            .listeners
            .events
            .take()
            .map_err(|_| Hangup::NotReading)?
        {
            // Each partition tells of a clearing, and once is enough.
            let Event { map, kind, key, .. } = &*heard.event;
            let of_all = key.is_none().then_some((*map, *kind, heard.is_local));
            let is_repeat = std::mem::replace(&mut last_of_all, of_all) == of_all;
            if !(is_repeat && matches!(of_all, Some((_, Kind::Changed | Kind::Missed, _)))) {
                self.deliver_event(&heard).await?;
            }
        }
        for delivery in self
            .listeners
            .messages
            .take()
            .map_err(|_| Hangup::NotReading)?
        {
            self.deliver_message(&delivery).await?;
        }
        Ok(())
    }

    async fn deliver_event(&mut self, Heard { event, is_local }: &Heard) -> Result<(), Hangup> {
        let Some(audience) = self.listeners.by_source.get(&Source::Map(event.map)) else {
            return Ok(());
        };
        if audience.awaited_at.is_some() && !matches!(event.kind, Kind::Added | Kind::Updated) {
            self.session.waiting.wake(event.key.as_deref());
        }
        let mut values = Values::default();
        for (bytes, value) in std::iter::zip(&mut values, [&event.new, &event.old]) {
            if let Some(value) = value {
                *bytes = self.session.member.bytes_of(value).await.ok();
            }
        }

        let (ids, partition) = (
            (self.session.me, self.view.cluster),
            i32::from(event.partition),
        );
        let listeners = audience.listeners.values();
        for Listener { call, purpose, .. } in
            listeners.filter(|it| self.listeners.hears(it, *is_local))
        {
            let (key, out) = (event.key.as_deref(), &mut self.connection.output);
            match purpose {
                Purpose::NearCache => invalidate(out, *call, key, partition, ids),
                Purpose::Objects => tell_of_object(out, *call, event, ids.0),
                Purpose::Entries(filter) => {
                    let Some((kind, count)) = filter.choose(event, &values, &mut self.caller).await
                    else {
                        continue;
                    };
                    let shown = values
                        .each_ref()
                        .map(|it| it.as_deref().filter(|_| filter.wants_values));
                    let ([new, old], merging) = (shown.map(|it| it.map(Data)), Null);
                    let fields = (key.map(Data), new, old, merging, kind, ids.0, count);
                    call.event(out, EVENT, partition, fields);
                }
                Purpose::Messages => {}
            }
            if self.connection.is_output_full() {
                self.connection.send_output().await?;
            }
        }
        Ok(())
    }

    async fn deliver_message(&mut self, delivery: &Delivery) -> Result<(), Hangup> {
        let (topic, payload) = (&delivery.message.topic, &delivery.message.payload);
        let audience = self.listeners.by_source.get(&Source::Topic(topic.clone()));
        let Some((audience, fields)) = audience.zip(disclose(payload)) else {
            return Ok(());
        };
        // Clients keep the order of events that name one partition.
        let name = string_blob(&String::from_utf8_lossy(&topic[PREFIX.len()..]));
        let partition = partition_of(&name, self.service.identity.partitions).into();
        self.connection.hold_until(delivery.observed);
        for listener in audience.listeners.values() {
            if self.listeners.hears(listener, delivery.is_local) {
                (listener.call).event(&mut self.connection.output, EVENT, partition, fields);
            }
            if self.connection.is_output_full() {
                self.connection.send_output().await?;
            }
        }
        Ok(())
    }

    pub(super) fn clear_near_cache(&mut self, call: Call) {
        let ids = (self.session.me, self.view.cluster);
        invalidate(&mut self.connection.output, call, None, 0, ids);
    }
}

impl Filter {
    /// The event's type and how many entries it concerns, if the listener wants it.
    async fn choose(
        &self,
        event: &Event,
        values: &Values<'_>,
        caller: &mut Caller,
    ) -> Option<(i32, i32)> {
        let (kind, count) = match event.kind {
            Kind::Added => (1, 1),
            Kind::Removed => (2, 1),
            Kind::Updated => (4, 1),
            Kind::Evicted => (8, 1),
            Kind::Expired => (16, 1),
            Kind::AllEvicted(count) => (32, count),
            Kind::Cleared(count) => (64, count),
            Kind::Changed | Kind::Missed => return None,
        };
        let key = event.key.as_deref();
        if self.types & kind == 0
            || (self.key.as_deref().zip(key)).is_some_and(|(it, key)| it != key)
        {
            return None;
        }
        if let Some((predicate, key)) = self.predicate.as_ref().zip(key) {
            let value = values
                .iter()
                .flatten()
                .next()
                .map_or(&NULL_BLOB[..], |it| it);
            let matches = caller.with_schemas(|schemas| {
                predicate.matches(&Entry {
                    key,
                    value,
                    schemas,
                })
            });
            // As in Hazelcast, an entry that the predicate cannot judge does not match.
            matches.await.ok().filter(|&matches| matches)?;
        }
        Some((kind, count.try_into().unwrap_or(i32::MAX)))
    }
}

/// Without a key, all. The source is this member, so that the writer's own cache obeys too.
fn invalidate(
    out: &mut Vec<u8>,
    call: Call,
    key: Option<&[u8]>,
    partition: i32,
    (member, cluster): (Uuid, Uuid),
) {
    let fields = (key.map(Data), member, cluster, INVALIDATION_SEQUENCE);
    call.event(out, EVENT, partition, fields);
}

fn tell_of_object(out: &mut Vec<u8>, call: Call, event: &Event, member: Uuid) {
    let change = match event.kind {
        Kind::Added => "CREATED",
        Kind::Removed => "DESTROYED",
        _ => return,
    };
    if let Some((service, name)) = event.key.as_deref().and_then(object_named) {
        call.event(out, EVENT, 0, (&*name, &*service, change, member));
    }
}
