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
    pub rounds: u32,
}

#[derive(Clone, Copy)]
pub struct Row {
    work: &'static str,
    pub members: usize,
    pub durability: Durability,
    /// Neighbouring rows with the same warm-up and setting share one start of the server.
    pub warm_up: Load,
    /// Whether the warm-up, which must be a fill, also shows what an entry takes of the heap.
    pub weighs_entries: bool,
    /// How long the load runs before it is measured, for a compiler to adapt to it.
    pub lead_in: Option<Length>,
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
            Protocol::Hazelcast => hazelcast(),
            Protocol::Nifi => nifi(),
            Protocol::Redis => redis(),
        }
    }
}

fn hazelcast() -> Plan {
    let load = |work, connections, depth| small(work, connections, depth, seconds(3));
    // Java takes a million requests or two to compile a member.
    let alone = after(
        Load::fill(MILLION, 64, 2),
        Synced,
        [
            (
                "1 member, get, 4 connections, 64 deep",
                load(Work::Get, 4, 64),
            ),
            (
                "1 member, set, 4 connections, 64 deep",
                load(Work::Put, 4, 64),
            ),
            (
                "1 member, get, 50 connections, no pipeline",
                load(Work::Get, 50, 1),
            ),
            (
                "1 member, set, 50 connections, no pipeline",
                load(Work::Put, 50, 1),
            ),
        ],
    );
    let keys = MILLION / 2;
    let set = |connections, depth| Load {
        keys,
        ..load(Work::Put, connections, depth)
    };
    let trio = after(
        Load::fill(keys, 64, 3),
        Synced,
        [
            ("3 members, set, 3 connections, 64 deep", set(3, 64)),
            ("3 members, set, 48 connections, no pipeline", set(48, 1)),
        ],
    );
    let rows = alone
        .into_iter()
        .chain(trio.map(|row| Row { members: 3, ..row }));
    let rows = rows.map(|row| Row {
        weighs_entries: true,
        lead_in: Some(seconds(3)),
        ..row
    });
    Plan {
        peers: &[Side::Hazelcast],
        rows: rows.collect(),
        rounds: 2,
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
    Plan {
        peers,
        rows,
        rounds: 3,
    }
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
    Plan {
        peers,
        rows,
        rounds: 3,
    }
}

fn after<const N: usize>(
    warm_up: Load,
    durability: Durability,
    loads: [(&'static str, Load); N],
) -> [Row; N] {
    loads.map(|(work, load)| Row {
        work,
        members: 1,
        durability,
        warm_up,
        weighs_entries: false,
        lead_in: None,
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
    let warm_up = Load::fill(keys, value_bytes, warm_up_passes);
    let [row] = after(warm_up, durability, [(work, load)]);
    row
}

fn seconds(seconds: u64) -> Length {
    Length::Time(Duration::from_secs(seconds))
}
