//! What each comparison measures.

use std::time::Duration;

use crate::generator::{Length, Load, Work};
use crate::protocol::Protocol;
use crate::side::Durability::{self, InMemory, Relaxed, Synced};
use crate::side::Side;

const MILLION: u32 = 1_000_000;

pub struct Plan {
    pub peers: &'static [Side],
    pub rows: Vec<Row>,
}

#[derive(Clone, Copy)]
pub struct Row {
    work: &'static str,
    pub durability: Durability,
    /// Neighbouring rows with the same warm-up and setting share one start of the server.
    pub warm_up: Load,
    pub load: Load,
}

impl Row {
    pub fn label(&self) -> String {
        format!("{}, {}", self.work, self.durability.name())
    }
}

impl Plan {
    pub fn of(protocol: Protocol) -> Self {
        match protocol {
            Protocol::Nifi => nifi(),
            Protocol::Redis => redis(),
        }
    }
}

fn nifi() -> Plan {
    let deduplicate = |connections, length| small(Work::GetAndPutIfAbsent, connections, 1, length);
    // Java compiles the server as it runs.
    let warm_up = |connections| deduplicate(connections, Length::Requests(200_000));
    let million = deduplicate(50, Length::Requests(MILLION.into()));
    let mut rows = Vec::new();
    for durability in [Relaxed, Synced] {
        rows.extend(after(
            warm_up(50),
            durability,
            [("getAndPutIfAbsent, 50 connections", million)],
        ));
    }
    // Another warm-up means another start, so NiFi is not held up by checkpoints of a million keys.
    for durability in [Relaxed, Synced] {
        rows.extend(after(
            warm_up(32),
            durability,
            [
                (
                    "getAndPutIfAbsent, 4 connections",
                    deduplicate(4, seconds(3)),
                ),
                (
                    "getAndPutIfAbsent, 1 connection",
                    deduplicate(1, seconds(3)),
                ),
            ],
        ));
    }
    rows.push(large("put of 64 KiB, 4 connections", Relaxed, 10));
    let peers = &[Side::Nifi];
    Plan { peers, rows }
}

fn redis() -> Plan {
    // The second pass leaves half the log dead, so the writes that follow need compaction.
    let warm_up = Load::fill(MILLION, 64, 2);
    let set = small(Work::Put, 50, 32, seconds(3));
    let get = |depth| small(Work::Get, 50, depth, seconds(1));
    let set_nx = |connections| small(Work::PutIfAbsent, connections, 1, seconds(1));
    let mut rows = Vec::new();
    for durability in [Synced, Relaxed, InMemory] {
        // The rows that add keys come last.
        rows.extend(after(
            warm_up,
            durability,
            [
                ("SET, 50 connections, 32 deep", set),
                ("GET, 50 connections, 32 deep", get(32)),
                ("GET, 50 connections, no pipeline", get(1)),
                ("SET NX, 1 connection", set_nx(1)),
                ("SET NX, 50 connections, no pipeline", set_nx(50)),
            ],
        ));
    }
    rows.push(large("SET of 64 KiB, 4 connections", Synced, 2));
    let peers = &[Side::Redis, Side::Valkey];
    Plan { peers, rows }
}

fn after<const N: usize>(
    warm_up: Load,
    durability: Durability,
    loads: [(&'static str, Load); N],
) -> [Row; N] {
    loads.map(|(work, load)| Row {
        work,
        durability,
        warm_up,
        load,
    })
}

fn small(work: Work, connections: u32, depth: u32, length: Length) -> Load {
    Load {
        work,
        connections,
        depth,
        first_key: 0,
        keys: MILLION,
        value_bytes: 64,
        length,
    }
}

fn large(work: &'static str, durability: Durability, warm_up_passes: u64) -> Row {
    let (keys, value_bytes) = (1_000, 64 << 10);
    let load = Load {
        keys,
        value_bytes,
        ..small(Work::Put, 4, 1, seconds(2))
    };
    Row {
        work,
        durability,
        warm_up: Load::fill(keys, value_bytes, warm_up_passes),
        load,
    }
}

fn seconds(seconds: u64) -> Length {
    Length::Time(Duration::from_secs(seconds))
}
