//! Every setting, described once. The variables and the file take their names from these flags.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use larder_engine::{Durability, Eviction, MapSettings};
use tracing::level_filters::LevelFilter;

use super::cluster::ClusterFlags;
use super::values::{self, Port};

#[derive(Debug, Args)]
pub struct Flags {
    /// A TOML file of these settings, and of limits for single maps
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// Where to keep the data [default: ./larder-data]
    #[arg(long, value_name = "DIR")]
    pub data: Option<PathBuf>,

    /// Keep nothing on disk: everything is lost when the member stops
    #[arg(long, value_parser = values::switch)]
    pub in_memory: bool,

    /// sync answers once the disk has a write; relaxed answers once the operating system has it,
    /// so a power cut can take the last second
    #[arg(long, value_name = "sync|relaxed", default_value = "sync", value_parser = values::durability)]
    pub durability: Durability,

    /// The longest value that a client may store
    #[arg(long, value_name = "SIZE", default_value = "64MiB", value_parser = values::value_size)]
    pub max_value_bytes: usize,

    /// How much of the data is read each second in the hourly search for damage; 0 for none
    #[arg(long, value_name = "SIZE", default_value = "4MiB", value_parser = values::scrub_rate)]
    pub scrub_rate: u64,

    /// Make a Redis database another name for a map, such as 0=nifi; may be repeated
    #[arg(long, value_name = "N=MAP", value_delimiter = ',', value_parser = values::database)]
    pub redis_db: Vec<(usize, String)>,

    /// How long a silent client keeps its FencedLocks and permits
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = values::session_ttl)]
    pub session_ttl: Duration,

    /// Semaphores whose permits anyone may release, and that no client's death returns; * matches
    /// any text
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    pub jdk_semaphores: Vec<String>,

    /// Threads that serve clients [default: the number of cores]
    #[arg(long, value_name = "N", value_parser = values::threads)]
    pub threads: Option<usize>,

    /// The least that is logged: error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info", value_parser = values::log_level)]
    pub log_level: LevelFilter,

    #[command(
        flatten,
        next_help_heading = "Ports (a number, 0 for any that is free, or off)"
    )]
    pub ports: PortFlags,

    #[command(flatten, next_help_heading = "Cluster")]
    pub cluster: ClusterFlags,

    #[command(
        flatten,
        next_help_heading = "Limits, for each map that the file does not set"
    )]
    pub limits: Limits,
}

#[derive(Debug, Args)]
pub struct PortFlags {
    /// The address that these ports listen on
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1", value_parser = values::address)]
    pub bind: IpAddr,

    /// For NiFi's map cache clients [default: 4557]
    #[arg(long, value_name = "PORT", value_parser = values::port)]
    pub nifi_port: Option<Port>,

    /// For NiFi's set cache clients [default: 4657]
    #[arg(long, value_name = "PORT", value_parser = values::port)]
    pub nifi_set_port: Option<Port>,

    /// For Redis clients [default: 6379]
    #[arg(long, value_name = "PORT", value_parser = values::port)]
    pub redis_port: Option<Port>,

    /// For Hazelcast clients [default: 5701]
    #[arg(long, value_name = "PORT", value_parser = values::port)]
    pub hazelcast_port: Option<Port>,

    /// For /readyz, `larder status` and `larder member` [default: 8557]
    #[arg(long, value_name = "PORT", value_parser = values::port)]
    pub admin_port: Option<Port>,

    /// Added to every default port, for several members on one host
    #[arg(long, value_name = "N", default_value = "0", value_parser = values::offset)]
    pub port_offset: u16,
}

/// What the file may say of one map.
#[derive(Debug, Args)]
pub struct MapSection {
    #[command(flatten)]
    pub limits: Limits,

    #[arg(long, value_parser = values::switch)]
    pub stale_reads: bool,

    #[arg(long, value_parser = values::backups)]
    pub backups: Option<u8>,
}

#[derive(Debug, Args)]
pub struct Limits {
    /// Evict to stay within this many entries [default: no limit]
    #[arg(long, value_name = "N", value_parser = values::count)]
    max_entries: Option<u64>,

    /// Evict to stay within this size of keys, values and their headers [default: no limit]
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    max_bytes: Option<u64>,

    /// Which entry is evicted
    #[arg(long, value_name = "lfu|lru|fifo", default_value = "lru", value_parser = values::eviction)]
    eviction: Eviction,

    /// How long an entry lives after it is written, such as 12h [default: for ever]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    ttl: Option<Duration>,

    /// How long an entry lives after it is last read or written [default: for ever]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    max_idle: Option<Duration>,
}

impl From<&Limits> for MapSettings {
    fn from(limits: &Limits) -> Self {
        let &Limits {
            max_entries,
            max_bytes,
            eviction,
            ttl,
            max_idle,
        } = limits;
        Self {
            max_entries,
            max_bytes,
            eviction,
            ttl,
            max_idle,
        }
    }
}
