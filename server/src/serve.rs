//! `larder serve`: from settings to a running member, and to a clean stop.

use std::io::{ErrorKind, IsTerminal, Write};
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use larder_engine::disk::{Directory, Disk, Memory};
use larder_engine::{Error, Options, Store, Timestamp};
use larder_net::listener::listen;
use larder_net::nifi::Nifi;
use larder_net::redis::Redis;
use larder_net::{Member, MemberOptions};
use nix::sys::resource::{Resource, UsageWho, getrlimit, getrusage, setrlimit};
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use crate::admin::{self, MemberSlot};
use crate::settings::{Door, Settings};

/// Room for every client to connect again at once after a restart.
const BACKLOG_CONNECTIONS: u32 = 4096;

pub fn serve(settings: Settings) -> Result<()> {
    tracing_subscriber::fmt()
        .with_max_level(settings.log_level)
        .with_target(false)
        .with_ansi(std::io::stderr().is_terminal())
        .with_writer(std::io::stderr)
        // A log on the full disk, or in a closed pipe, must not take the member down.
        .log_internal_errors(false)
        .init();
    // Each client takes a file descriptor, and so does each spare segment.
    let (_, files_max) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, files_max, files_max)
        .context("cannot raise the limit on open files")?;

    let mut builder = match settings.threads {
        1 => Builder::new_current_thread(),
        _ => Builder::new_multi_thread(),
    };
    builder
        .worker_threads(settings.threads)
        .enable_all()
        .build()?
        .block_on(run(settings))
}

async fn run(settings: Settings) -> Result<()> {
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    // Ports first, so that a mistake in them leaves no data directory behind.
    let (slot, mut listeners, mut addresses) = (MemberSlot::default(), Vec::new(), String::new());
    for &(door, address) in &settings.addresses {
        let listener = bind(door, address)?;
        addresses += &format!(" {}={}", door.name(), listener.local_addr()?);
        match door {
            Door::Admin => _ = tokio::spawn(admin::listen(listener, slot.clone())),
            _ => listeners.push((door, listener)),
        }
    }

    let (data, options) = (settings.data.clone(), settings.store.clone());
    let store = tokio::task::spawn_blocking(move || open(data.as_deref(), options)).await??;
    let options = MemberOptions {
        value_bytes_max: settings.value_bytes_max,
        blocks_read: || {
            getrusage(UsageWho::RUSAGE_SELF).map_or(0, |usage| usage.block_reads() as u64)
        },
        ..MemberOptions::default()
    };
    let member = slot.get_or_init(|| Member::new(store, options));

    let mut accepting = JoinSet::new();
    for (door, listener) in listeners {
        match door {
            Door::Nifi(cache) => accepting.spawn(listen(listener, Nifi::new(member, cache)?)),
            _ => accepting.spawn(listen(listener, Redis::new(member, &settings.redis)?)),
        };
    }
    if settings
        .addresses
        .iter()
        .any(|(_, address)| !address.ip().is_loopback())
    {
        tracing::warn!("anyone who can reach these ports can read and change every key");
    }
    // Nobody may be reading, and that is no reason not to serve.
    let _ = writeln!(std::io::stdout(), "larder is ready:{addresses}");

    let stop = async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
        drop(accepting);
    };
    member.run(stop).await?;
    tracing::info!("stopped");
    Ok(())
}

fn bind(door: Door, address: SocketAddr) -> Result<TcpListener> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    };
    let listener = socket.and_then(|socket| {
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG_CONNECTIONS)
    });
    listener.map_err(|error| {
        let flag = format!("--{}-port", door.name());
        let remedy = match error.kind() {
            ErrorKind::AddrInUse => {
                format!("stop what is using it, or give {flag} another port or off")
            }
            ErrorKind::PermissionDenied => format!("give {flag} a port above 1023"),
            _ => "give --bind an address of this host".into(),
        };
        anyhow!("cannot listen on {address}: {error}; {remedy}")
    })
}

fn open(data: Option<&Path>, options: Options) -> Result<Store> {
    let (started, durability) = (Instant::now(), options.durability);
    let disk: Result<Arc<dyn Disk>, Error> = match data {
        Some(path) => Directory::open(path).map(|directory| Arc::new(directory) as _),
        None => Ok(Arc::new(Memory::default())),
    };
    let store = disk
        .and_then(|disk| Store::open(disk, options, Timestamp::now()))
        .map_err(|error| match error {
            Error::Io { .. } => anyhow!(
                "{error}; give --data a directory that this user can write, on a disk with room"
            ),
            other => anyhow!("{other}"),
        })?;
    match data {
        Some(path) => {
            let (entries, took) = (store.usage().entries, started.elapsed());
            tracing::info!(data = %path.display(), ?durability, entries, ?took, "opened the store");
        }
        None => tracing::warn!("the store is in memory, and will be lost when this member stops"),
    }
    Ok(store)
}
