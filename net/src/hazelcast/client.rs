//! The calls that concern the client itself: authentication, the cluster's view, proxies, schemas,
//! and the little that Spring asks for at its start.

use super::catalog::{MAP_SERVICE, MapConfig};
use super::conversation::Conversation;
use super::fault::{Code, Fault};
use super::query::Schema;
use super::unsupported;
use super::view::RELEASE;
use super::wire::{Method, Null, Packed, Present, Request, Struct, Uuid, Write};
use crate::connection::{Hangup, Stream};

const AUTHENTICATE: Method = 0x0001;
const AUTHENTICATE_WITH_TOKEN: Method = 0x0002;
const ADD_CLUSTER_VIEW_LISTENER: Method = 0x0003;
const CREATE_PROXY: Method = 0x0004;
const DESTROY_PROXY: Method = 0x0005;
const GET_DISTRIBUTED_OBJECTS: Method = 0x0008;
const PING: Method = 0x000B;
const STATISTICS: Method = 0x000C;
const CREATE_PROXIES: Method = 0x000E;
const TRIGGER_PARTITION_ASSIGNMENT: Method = 0x0010;
const SEND_SCHEMA: Method = 0x0013;
const FETCH_SCHEMA: Method = 0x0014;
const SEND_ALL_SCHEMAS: Method = 0x0015;
const COMMIT_TRANSACTION: Method = 0x1501;
const CREATE_TRANSACTION: Method = 0x1502;
const ROLL_BACK_TRANSACTION: Method = 0x1503;
const ADD_MAP_CONFIG: Method = 0x1B0C;

const MEMBERS_EVENT: u8 = 0;
const PARTITIONS_EVENT: u8 = 1;
const GROUPS_EVENT: u8 = 2;

const SERIALIZATION_VERSION: u8 = 1;
const AUTHENTICATED: u8 = 0;
const SERIALIZATION_VERSION_MISMATCH: u8 = 2;
/// The routing mode of a client that connects to one group of members.
const MULTI_MEMBER: u8 = 2;

/// A type's name, and each field's name and kind.
type WireSchema<'a> = Struct<(&'a str, Vec<Struct<(&'a str, i32)>>)>;

pub fn is_authentication(method: Method) -> bool {
    matches!(method, AUTHENTICATE | AUTHENTICATE_WITH_TOKEN)
}

impl<S: Stream> Conversation<'_, S> {
    /// Any cluster name and any credentials will do, so a client needs only its address changed.
    pub(super) async fn authenticate(&mut self, request: &Request<'_>) -> Result<(), Hangup> {
        if self.should_send_elsewhere() {
            return Err(Hangup::SentElsewhere);
        }
        let fields = request.fields.clone().read::<(Uuid, u8, u8)>();
        let (client, serialization, routing) = fields.expect("fixed fields can always be read");
        let mut status = SERIALIZATION_VERSION_MISMATCH;
        if serialization == SERIALIZATION_VERSION {
            self.note_client(client);
            (status, self.wants_groups) = (AUTHENTICATED, routing == MULTI_MEMBER);
        }

        let (view, (major, minor, patch)) = (&self.view, RELEASE);
        let (release, line) = (
            format!("{major}.{minor}.{patch}"),
            format!("{major}.{minor}"),
        );
        let member = (
            view.me.address(),
            view.me.uuid,
            SERIALIZATION_VERSION,
            &*release,
        );
        let (partitions, can_fail_over) = (i32::from(self.service.identity.partitions), true);
        let cluster = (partitions, view.cluster, can_fail_over);
        let (core_ports, core_token, groups) = (Null, Null, view.groups_as_json());
        let extras = vec![("clusterVersion", &*line), ("memberGroups", &*groups)];
        let tables = (view.members(), view.partitions());
        let reply = (
            status, member, cluster, core_ports, core_token, tables, extras,
        );
        request.call.reply(&mut self.connection.output, reply);
        Ok(())
    }

    pub(super) fn send_view(&mut self) {
        let (view, out) = (&self.view, &mut self.connection.output);
        if let Some(call) = self.view_listener {
            call.event(out, MEMBERS_EVENT, -1, view.members());
            call.event(out, PARTITIONS_EVENT, -1, view.partitions());
            if self.wants_groups {
                call.event(out, GROUPS_EVENT, -1, view.groups());
            }
        }
    }

    pub(super) async fn serve_client_call(&mut self, request: &Request<'_>) -> Result<(), Fault> {
        let (call, mut fields) = (request.call, request.fields.clone());
        match call.method {
            PING | STATISTICS | TRIGGER_PARTITION_ASSIGNMENT => {}
            ADD_CLUSTER_VIEW_LISTENER => {
                self.view_listener = Some(call);
                self.send_view();
            }
            CREATE_PROXY => {
                let (name, service) = fields.read()?;
                unsupported::check_service(service)?;
                self.caller.register(service, name).await?;
            }
            CREATE_PROXIES => {
                for (name, service) in fields.read::<Vec<(&str, &str)>>()? {
                    if unsupported::check_service(service).is_ok() {
                        self.caller.register(service, name).await?;
                    }
                }
            }
            DESTROY_PROXY => {
                let (name, service): (&str, &str) = fields.read()?;
                if service == MAP_SERVICE {
                    let opened = self.open(name).await?;
                    self.session.maps.remove(name.as_bytes());
                    self.caller
                        .destroy_map(opened.map)
                        .await
                        .map_err(Fault::in_part)?;
                }
                self.caller
                    .deregister(service, name)
                    .await
                    .map_err(Fault::in_part)?;
            }
            GET_DISTRIBUTED_OBJECTS => {
                let objects = self.caller.objects().await?;
                let infos = objects
                    .iter()
                    .map(|(service, name)| Struct((&**service, &**name)));
                call.reply(&mut self.connection.output, Vec::from_iter(infos));
                return Ok(());
            }
            SEND_SCHEMA => {
                self.caller
                    .keep_schemas(&[schema_from(fields.read()?)?])
                    .await?;
                let everyone = Packed(self.service.view().ever_admitted.clone());
                call.reply(&mut self.connection.output, everyone);
                return Ok(());
            }
            SEND_ALL_SCHEMAS => {
                let schemas = fields
                    .read::<Vec<WireSchema>>()?
                    .into_iter()
                    .map(schema_from);
                let schemas = schemas.collect::<Result<Vec<_>, _>>()?;
                self.caller.keep_schemas(&schemas).await?;
            }
            FETCH_SCHEMA => {
                let schema = self.caller.schema(fields.read()?).await?;
                call.reply(&mut self.connection.output, schema.map(schema_to_wire));
                return Ok(());
            }
            // Whatever would use a transaction is refused, so each is empty.
            CREATE_TRANSACTION => {
                let id = self.draw_id();
                call.reply(&mut self.connection.output, id);
                return Ok(());
            }
            COMMIT_TRANSACTION | ROLL_BACK_TRANSACTION => {}
            ADD_MAP_CONFIG => self.add_map_config(request).await?,
            _ => return Err(unsupported::unknown(call)),
        }
        call.reply(&mut self.connection.output, ());
        Ok(())
    }

    async fn add_map_config(&mut self, request: &Request<'_>) -> Result<(), Fault> {
        type Eviction<'a> = Option<Struct<(i32, &'a str, &'a str, Present, Present)>>;
        let mut fields = request.fields.clone();
        let (name, backups, async_backups, ttl_seconds, max_idle_seconds): (_, i32, i32, _, _) =
            fields.read()?;
        let (eviction, _deserialized, _merge_policy, _format): (Eviction, &str, &str, &str) =
            fields.read()?;
        let (Present(has_listeners), _partition_lost, _protection): (_, Present, Present) =
            fields.read()?;
        let map_store: Option<Struct<bool>> = fields.read()?;
        let (_near_cache, Present(has_wan), _indexes, Present(has_extractors)): (
            Present,
            _,
            Present,
            _,
        ) = fields.read()?;

        let (size, size_policy, policy, has_comparator) = match eviction {
            Some(Struct((size, size_policy, policy, Present(class), Present(object)))) => {
                (size, size_policy, policy, class || object)
            }
            None => (0, "PER_NODE", "NONE", false),
        };
        unsupported::check_map_config([
            (
                map_store.is_some_and(|Struct(is_enabled)| is_enabled),
                "a MapStore",
            ),
            (has_listeners, "an entry listener on the members"),
            (has_extractors, "a custom attribute"),
            (has_comparator, "a custom eviction comparator"),
            (has_wan, "WAN replication"),
        ])?;
        let (asked, kept) = (
            backups.saturating_add(async_backups),
            self.service.backups(),
        );
        if asked > kept.into() {
            let message = format!(
                "the map asks for {asked} backups, and this cluster keeps {kept} of every map; ask \
                 for fewer, or found the cluster with --backups {asked}"
            );
            return Err(Fault::new(Code::Unsupported, message));
        }
        let config = MapConfig {
            ttl_seconds,
            max_idle_seconds,
            policy: policy.into(),
            size,
            size_policy: size_policy.into(),
        };
        self.caller.add_map_config(name, config).await
    }
}

fn schema_from(Struct((type_name, fields)): WireSchema) -> Result<Schema, Fault> {
    let fields = fields
        .into_iter()
        .map(|Struct((name, kind))| (name.into(), kind));
    Ok(Schema::new(type_name, fields.collect())?)
}

fn schema_to_wire(schema: &Schema) -> impl Write {
    Struct((
        schema.type_name(),
        Vec::from_iter(schema.fields().map(Struct)),
    ))
}
