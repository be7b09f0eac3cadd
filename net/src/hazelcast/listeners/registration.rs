//! The calls that add and remove listeners.

use larder_engine::Map;

use super::{Filter, Listener, Purpose, Source, topic_named};
use crate::connection::{Hangup, Stream};
use crate::hazelcast::conversation::Conversation;
use crate::hazelcast::fault::Fault;
use crate::hazelcast::query::Predicate;
use crate::hazelcast::wire::{Data, Method, Packed, Request, Uuid};

const ADD_PARTITION_LOST: Method = 0x0006;
const REMOVE_PARTITION_LOST: Method = 0x0007;
const ADD_OBJECTS: Method = 0x0009;
const REMOVE_OBJECTS: Method = 0x000A;
const ADD_BACKUPS: Method = 0x000F;
const ADD_MIGRATIONS: Method = 0x0011;
const REMOVE_MIGRATIONS: Method = 0x0012;
const ADD_TO_KEY_WHERE: Method = 0x0116;
const ADD_TO_MAP_WHERE: Method = 0x0117;
const ADD_TO_KEY: Method = 0x0118;
const ADD_TO_MAP: Method = 0x0119;
const REMOVE_FROM_MAP: Method = 0x011A;
const ADD_MAP_PARTITION_LOST: Method = 0x011B;
const REMOVE_MAP_PARTITION_LOST: Method = 0x011C;
const FETCH_NEAR_CACHE_METADATA: Method = 0x013D;
const ADD_NEAR_CACHE: Method = 0x013F;
const ADD_TO_TOPIC: Method = 0x0402;
const REMOVE_FROM_TOPIC: Method = 0x0403;

pub fn is_about_listening(method: Method) -> bool {
    is_removal(method)
        || is_for_nothing(method)
        || matches!(
            method,
            ADD_OBJECTS | ADD_TO_KEY_WHERE
                ..=ADD_TO_MAP | FETCH_NEAR_CACHE_METADATA | ADD_NEAR_CACHE | ADD_TO_TOPIC
        )
}

fn is_removal(method: Method) -> bool {
    matches!(
        method,
        REMOVE_PARTITION_LOST
            | REMOVE_OBJECTS
            | REMOVE_MIGRATIONS
            | REMOVE_FROM_MAP
            | REMOVE_MAP_PARTITION_LOST
            | REMOVE_FROM_TOPIC
    )
}

/// Whether it adds a listener that never hears anything.
fn is_for_nothing(method: Method) -> bool {
    matches!(
        method,
        ADD_PARTITION_LOST | ADD_BACKUPS | ADD_MIGRATIONS | ADD_MAP_PARTITION_LOST
    )
}

impl<S: Stream> Conversation<'_, S> {
    pub(in crate::hazelcast) async fn change_listeners(
        &mut self,
        request: &Request<'_>,
    ) -> Result<Result<(), Fault>, Hangup> {
        let call = request.call;
        if call.method == FETCH_NEAR_CACHE_METADATA {
            return Ok(self.send_near_cache_metadata(request));
        }
        if is_removal(call.method) {
            self.deliver_events().await?;
            let id = request.fields.clone().read();
            let was_there = self
                .listeners
                .remove(id.expect("it is a fixed field"))
                .await;
            call.reply(&mut self.connection.output, was_there);
            return Ok(Ok(()));
        }

        let (source, listener) = match self.expect_listener(request).await {
            Ok(expected) => expected,
            Err(fault) => return Ok(Err(fault)),
        };
        self.deliver_events().await?;
        let id = self.draw_id();
        call.reply(&mut self.connection.output, id);
        if let Purpose::NearCache = listener.purpose {
            // It may have missed anything while it had no listener here.
            self.clear_near_cache(call);
        }
        self.listeners.add(id, source, listener);
        Ok(Ok(()))
    }

    async fn expect_listener(
        &mut self,
        request: &Request<'_>,
    ) -> Result<(Source, Listener), Fault> {
        let (call, mut fields) = (request.call, request.fields.clone());
        let (mut source, mut map) = (Source::Nowhere, None::<Map>);
        let purpose = match call.method {
            ADD_OBJECTS => {
                map = Some(self.service.catalog.objects);
                Purpose::Objects
            }
            ADD_TO_TOPIC => {
                source = Source::Topic(topic_named(fields.read()?)?);
                Purpose::Messages
            }
            ADD_NEAR_CACHE => {
                let (name, _types): (_, i32) = fields.read()?;
                map = Some(self.open(name).await?.map);
                Purpose::NearCache
            }
            method @ ADD_TO_KEY_WHERE..=ADD_TO_MAP => {
                map = Some(self.open(fields.read()?).await?.map);
                let has_key = matches!(method, ADD_TO_KEY | ADD_TO_KEY_WHERE);
                let key = has_key.then(|| fields.read::<Data>()).transpose()?;
                let predicate = match method {
                    ADD_TO_KEY_WHERE | ADD_TO_MAP_WHERE => {
                        Some(Predicate::parse_filter(fields.read()?)?)
                    }
                    _ => None,
                };
                let (wants_values, types) = fields.read()?;
                Purpose::Entries(Filter {
                    key: key.map(|Data(key)| key.into()),
                    predicate,
                    wants_values,
                    types,
                })
            }
            _ => Purpose::Messages,
        };
        let listener = Listener {
            call,
            is_local_only: fields.read()?,
            purpose,
        };
        let source = map.map_or(source, |map| Source::Map(map.number()));
        self.listeners.expect(&source, map, &listener).await?;
        Ok((source, listener))
    }

    /// Clients look for gaps in a sequence of invalidations. Ours never moves, since a near cache
    /// is cleared whenever it may have missed one.
    fn send_near_cache_metadata(&mut self, request: &Request<'_>) -> Result<(), Fault> {
        let (names, asked): (Vec<&str>, Uuid) = request.fields.clone().read()?;
        let sequences = names
            .into_iter()
            .map(|name| (name, Packed::<(i32, i64)>(Vec::new())));
        let partitions = 0..i32::from(self.service.identity.partitions);
        let ids = Packed(partitions.map(|it| (it, self.view.cluster)).collect());
        (request.call).reply(
            &mut self.connection.output,
            (Vec::from_iter(sequences), ids),
        );

        // It asks through us because it has no connection there, and so hears nothing from there.
        if asked != self.session.me {
            let audiences = self.listeners.by_source.values();
            let listeners = audiences.flat_map(|audience| audience.listeners.values());
            let deaf = listeners.filter(|it| {
                matches!(it.purpose, Purpose::NearCache) && !self.listeners.hears(it, false)
            });
            for call in Vec::from_iter(deaf.map(|listener| listener.call)) {
                self.clear_near_cache(call);
            }
        }
        Ok(())
    }
}
