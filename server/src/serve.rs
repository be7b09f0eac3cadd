//! `larder serve`: from settings to a running member, and to a clean stop.

use std::io::{IsTerminal, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result};
use larder_net::cluster::{Cluster, ClusterError};
use larder_net::hazelcast::Hazelcast;
use larder_net::listener::{Service, listen};
use larder_net::nifi::Nifi;
use larder_net::redis::Redis;
use larder_net::{Member, MemberError};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::admin::{self, Progress};
use crate::port::ClosedPort;
use crate::settings::{Door, Settings};
use crate::start::Start;

/// Long enough for a `larder member remove` that is watching this very member to see the end.
const LINGER_AFTER_REMOVAL: Duration = Duration::from_secs(2);
const START_POLL_INTERVAL: Duration = Duration::from_millis(50);

pub fn serve(settings: Settings) -> Result<()> {
    start_log(settings.log_level);
    // Each client takes a file descriptor, and so does each spare segment.
    let (_, files_max) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, files_max, files_max)
        .context("cannot raise the limit on open files")?;

    let runtime = runtime(settings.threads)?;
    runtime.block_on(async { run(settings, count_stop_signals()?, announce).await })
}

pub fn runtime(threads: usize) -> Result<Runtime> {
    let mut builder = match threads {
        1 => Builder::new_current_thread(),
        _ => Builder::new_multi_thread(),
    };
    Ok(builder.worker_threads(threads).enable_all().build()?)
}

fn start_log(level: LevelFilter) {
    let lines = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_ansi(std::io::stderr().is_terminal())
        .with_writer(std::io::stderr)
        // A log on the full disk, or in a closed pipe, must not take the member down.
        .log_internal_errors(false);
    let levels = Targets::new()
        .with_default(level)
        .with_target("openraft", LevelFilter::ERROR);
    tracing_subscriber::registry()
        .with(levels)
        .with(lines)
        .init();
}

/// The first of the `signals` stops the member, and a second hurries it.
pub async fn run(
    settings: Settings,
    mut signals: watch::Receiver<usize>,
    on_ready: impl FnOnce(&Member, &[(Door, SocketAddr)]),
) -> Result<()> {
    // Ports first, so that a mistake in them leaves no data directory behind.
    let ports = settings.addresses.iter();
    let ports = ports.map(|&(door, address)| ClosedPort::bind(door, address));
    let mut ports = ports.collect::<Result<Vec<_>>>()?;
    let mut addresses = Vec::from_iter(ports.iter().map(|port| (port.door, port.address)));
    let progress = Arc::new(Progress::default());
    if let Some(port) = ports.pop_if(|port| port.door == Door::Admin) {
        tokio::spawn(admin::listen(port.open()?, progress.clone()));
    }

    let start = Start::new(&settings, &addresses)?;
    addresses.extend(start.peer_address().map(|address| (Door::Peer, address)));
    let member = tokio::select! {
        biased;
        member = start.finish(&progress) => member?,
        // A lone store that is opening is left to finish, so that it can be closed cleanly.
        cluster = stopped_in_cluster(&progress, &mut signals) => {
            cluster.stop().await;
            tracing::info!("stopped");
            return Ok(());
        }
    };

    let accepting = accept_clients(&member, ports, &settings)?;
    let member = progress.member.get_or_init(|| member);
    on_ready(member, &addresses);

    tokio::spawn(hurry(member.clone(), signals.clone()));
    let stop = async {
        signals.wait_for(|&count| count > 0).await.ok();
        progress.is_stopping.store(true, Ordering::Relaxed);
        drop(accepting);
    };
    match member.run(stop).await {
        Err(MemberError::Cluster(ClusterError::Forgotten { .. })) => {
            tracing::warn!("this member has been removed from its cluster");
            progress.is_removed.store(true, Ordering::Relaxed);
            sleep(LINGER_AFTER_REMOVAL).await;
        }
        other => other?,
    }
    tracing::info!("stopped");
    Ok(())
}

fn announce(_: &Member, addresses: &[(Door, SocketAddr)]) {
    let addresses = addresses.iter();
    let addresses = addresses.map(|(door, address)| format!(" {}={address}", door.name()));
    let line = format!("larder is ready:{}", String::from_iter(addresses));
    // Nobody may be reading, and that is no reason not to serve.
    let _ = writeln!(std::io::stdout(), "{line}");
}

/// The signals are caught from now on, not from the first poll.
fn count_stop_signals() -> Result<watch::Receiver<usize>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let (count, counted) = watch::channel(0);
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            tracing::info!("stopping");
            count.send_modify(|count| *count += 1);
        }
    });
    Ok(counted)
}

async fn stopped_in_cluster(progress: &Progress, signals: &mut watch::Receiver<usize>) -> Cluster {
    signals.wait_for(|&count| count > 0).await.ok();
    loop {
        match progress.cluster.get() {
            Some(cluster) => return cluster.clone(),
            None => sleep(START_POLL_INTERVAL).await,
        }
    }
}

async fn hurry(member: Member, mut signals: watch::Receiver<usize>) {
    if signals.wait_for(|&count| count > 1).await.is_ok() {
        member.hurry();
    }
}

fn accept_clients(
    member: &Member,
    ports: Vec<ClosedPort>,
    settings: &Settings,
) -> Result<JoinSet<()>> {
    let mut accepting = JoinSet::new();
    for port in ports {
        let address = port.address;
        match (port.door, port.open()?) {
            (Door::Nifi(cache), listener) => {
                accepting.spawn(listen(listener, Nifi::new(member, cache)?))
            }
            (Door::Hazelcast, listener) => {
                let options = settings.hazelcast_options(address)?;
                accepting.spawn(listen(listener, Hazelcast::new(member, options)?))
            }
            (_, listener) => {
                accepting.spawn(listen(listener, Redis::new(member, &settings.redis)?))
            }
        };
    }
    if !(settings.addresses.iter()).any(|(door, _)| *door == Door::Hazelcast) {
        // Others' clients still need limits kept, and abandoned locks freed, where this one leads.
        let unreachable = settings.hazelcast_options((Ipv4Addr::LOCALHOST, 0).into())?;
        let service = Hazelcast::new(member, unreachable)?;
        accepting.spawn(async move { match service.keep_house().await {} });
    }
    if (settings.addresses.iter()).any(|(_, address)| !address.ip().is_loopback()) {
        tracing::warn!("anyone who can reach these ports can read and change every key");
    }
    Ok(accepting)
}
