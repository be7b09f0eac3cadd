//! A member's settings: a flag beats its `LARDER_*` variable, which beats the file.

mod cluster;
mod file;
mod flags;
pub mod members;
pub mod values;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::net::SocketAddr;
use std::num::NonZero;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::{ArgMatches, Command, FromArgMatches};
use larder_engine::Options;
use larder_net::cp::ObjectOptions;
use larder_net::hazelcast::{self, HazelcastOptions};
use larder_net::nifi::Cache;
use larder_net::redis::{DATABASES, RedisOptions};
use tracing::level_filters::LevelFilter;

use self::cluster::ClusterFlags;
use self::file::File;
pub use self::flags::Flags;
use self::flags::PortFlags;
use self::values::Port;

pub struct Settings {
    /// `None` keeps everything in memory.
    pub data: Option<PathBuf>,
    pub store: Options,
    pub value_bytes_max: usize,
    pub stale_read_maps: BTreeSet<String>,
    pub objects: ObjectOptions,
    pub redis: RedisOptions,
    /// The ports that are on, apart from the peer port.
    pub addresses: Vec<(Door, SocketAddr)>,
    port_offset: u16,
    pub cluster: ClusterFlags,
    pub threads: usize,
    pub log_level: LevelFilter,
}

/// What a port is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Door {
    Nifi(Cache),
    Redis,
    Hazelcast,
    Admin,
    Peer,
}

impl Door {
    /// As in the ready line, and before `-port` in its flag.
    pub fn name(self) -> &'static str {
        match self {
            Self::Nifi(cache) => cache.name(),
            Self::Redis => "redis",
            Self::Hazelcast => hazelcast::NAME,
            Self::Admin => "admin",
            Self::Peer => "peer",
        }
    }

    pub fn default_port(self, offset: u16) -> Result<u16> {
        let base: u16 = match self {
            Self::Nifi(Cache::Map) => 4557,
            Self::Nifi(Cache::Set) => 4657,
            Self::Redis => 6379,
            Self::Hazelcast => 5701,
            Self::Admin => 8557,
            Self::Peer => members::PEER_PORT,
        };
        let port = base.checked_add(offset);
        port.with_context(|| {
            format!("--port-offset takes port {base} past 65535; give a smaller one")
        })
    }
}

/// Lets a variable stand for each of a command's flags.
pub fn with_variables(command: Command) -> Command {
    command.mut_args(|flag| {
        let variable = format!("LARDER_{}", flag.get_id().as_str().to_uppercase());
        flag.env(variable).hide_env(true)
    })
}

impl Settings {
    /// Reads the file that `given` names, and then the command line again on top of it.
    pub fn gather(parser: Command, given: &Flags) -> Result<Self> {
        let file = File::named_by(given)?;
        let matches = parser
            .mut_subcommand("serve", |serve| file.as_defaults(serve))
            .get_matches();
        let matches = matches
            .subcommand_matches("serve")
            .expect("the command is the same");
        Self::of(matches, file, false)
    }

    /// The same for an embedded member, whose `parser` is of the flags alone.
    pub fn parse(parser: Command, arguments: &[OsString]) -> Result<Self> {
        let given = Flags::from_arg_matches(&parser.clone().try_get_matches_from(arguments)?)?;
        let file = File::named_by(&given)?;
        Self::of(
            &file.as_defaults(parser).try_get_matches_from(arguments)?,
            file,
            true,
        )
    }

    fn of(matches: &ArgMatches, file: File, is_embedded: bool) -> Result<Self> {
        let flags = Flags::from_arg_matches(matches)?;

        let data = data_directory(&flags, matches)?;
        let redis = RedisOptions {
            databases: flags.redis_db.into_iter().collect(),
            in_memory: data.is_none(),
        };
        check_map_names(&file, &redis, is_embedded)?;
        check_backups(&file, flags.cluster.backups)?;
        flags.cluster.check()?;
        Ok(Self {
            cluster: flags.cluster,
            port_offset: flags.ports.port_offset,
            data,
            store: Options {
                durability: flags.durability,
                map_defaults: (&flags.limits).into(),
                maps: file.maps,
                scrub_bytes_per_second: flags.scrub_rate,
                ..Options::default()
            },
            value_bytes_max: flags.max_value_bytes,
            stale_read_maps: file.stale_read_maps,
            objects: ObjectOptions {
                session_lifetime: flags.session_ttl,
                sessionless_semaphores: flags.jdk_semaphores.into_iter().collect(),
            },
            redis,
            addresses: addresses(&flags.ports)?,
            threads: flags
                .threads
                .unwrap_or(std::thread::available_parallelism().map_or(1, NonZero::get)),
            log_level: flags.log_level,
        })
    }

    pub fn hazelcast_options(&self, bound: SocketAddr) -> Result<HazelcastOptions> {
        Ok(HazelcastOptions {
            host: match bound.ip() {
                ip if ip.is_unspecified() => cluster::host_name()?,
                ip => ip.to_string(),
            },
            port: bound.port(),
            backups: self.cluster.backups,
        })
    }
}

fn data_directory(flags: &Flags, matches: &ArgMatches) -> Result<Option<PathBuf>> {
    let Some(data) = flags.data.clone() else {
        return Ok((!flags.in_memory).then(|| "./larder-data".into()));
    };
    let precedence = matches
        .value_source("in_memory")
        .cmp(&matches.value_source("data"));
    if flags.in_memory && precedence.is_eq() {
        bail!("--data and --in-memory contradict each other; keep one");
    }
    Ok((!flags.in_memory || precedence.is_lt()).then_some(data))
}

/// A limit under a mistyped name would quietly limit nothing. An embedding program may use any.
fn check_map_names(file: &File, redis: &RedisOptions, is_embedded: bool) -> Result<()> {
    let mut served: BTreeSet<_> = (0..DATABASES)
        .map(|database| redis.map_name(database))
        .collect();
    served.extend([Cache::Map, Cache::Set].map(|cache| cache.name().into()));
    for name in file.maps.keys() {
        if !is_embedded && !served.contains(name) && !name.starts_with(hazelcast::PREFIX) {
            let served = Vec::from_iter(served).join(", ");
            bail!(
                "the settings file has limits for {name:?}, a map that no port serves; use one of \
                 {served}, or \"{}NAME\" for a Hazelcast map",
                hazelcast::PREFIX
            );
        }
        let stars_max = usize::from(!file.stale_read_maps.contains(name));
        ensure!(
            name.matches('*').count() <= stars_max,
            "the settings file has too many * in {name:?}; use one at most, and none with stale-reads"
        );
    }
    Ok(())
}

/// Copies are kept by partition, so a map can ask for no more than all get.
fn check_backups(file: &File, kept: u8) -> Result<()> {
    match file.backups.iter().find(|(_, asked)| **asked > kept) {
        Some((name, asked)) => bail!(
            "the settings file asks for {asked} backups of {name:?}, and --backups keeps {kept} of \
             every map; raise that, or ask for fewer"
        ),
        None => Ok(()),
    }
}

fn addresses(flags: &PortFlags) -> Result<Vec<(Door, SocketAddr)>> {
    let mut addresses: Vec<(Door, SocketAddr)> = Vec::new();
    for (door, port) in [
        (Door::Nifi(Cache::Map), flags.nifi_port),
        (Door::Nifi(Cache::Set), flags.nifi_set_port),
        (Door::Redis, flags.redis_port),
        (Door::Hazelcast, flags.hazelcast_port),
        (Door::Admin, flags.admin_port),
    ] {
        let port = match port {
            Some(Port::Off) => continue,
            Some(Port::Number(number)) => number,
            None => door.default_port(flags.port_offset)?,
        };
        check_unused(&addresses, door, port)?;
        addresses.push((door, SocketAddr::new(flags.bind, port)));
    }
    Ok(addresses)
}

fn check_unused(addresses: &[(Door, SocketAddr)], door: Door, port: u16) -> Result<()> {
    if let Some((other, _)) = addresses
        .iter()
        .find(|(_, taken)| port != 0 && taken.port() == port)
    {
        let (one, other) = (door.name(), other.name());
        bail!("--{other}-port and --{one}-port are both {port}; change one, or set it to off");
    }
    Ok(())
}
