//! The load generator: one thread, many connections, every reply checked.
//!
//! The loop is closed: a connection sends a request only when an earlier one is answered. A stall
//! therefore delays few requests, and shows in the maximum more than in the percentiles.

mod connection;
pub mod data;
mod measurement;
pub mod script;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::io::ErrorKind;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hdrhistogram::Histogram;
use mio::{Events, Poll};

use self::connection::Connection;
pub use self::data::VALUE_BYTES_MIN;
use self::data::Values;
pub use self::measurement::Measurement;
pub use self::script::Work;
use self::script::{Request, Script};
use crate::protocol::{Codec, Hazelcast, Nifi, Partitions, Protocol, Resp};
use crate::usage::{self, Usage};

/// A server that is silent for this long has failed.
pub const SILENCE_MAX: Duration = Duration::from_secs(30);

/// A server on loopback.
pub struct Target {
    pub protocol: Protocol,
    pub port: u16,
    /// Those of its members, if they are known.
    pub pids: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Load {
    pub work: Work,
    pub connections: u32,
    /// Requests in flight on each connection.
    pub depth: u32,
    /// The number of the first key.
    pub first_key: u64,
    /// Conditional writes ignore this: they make new keys for as long as they run.
    pub keys: u32,
    pub value_bytes: u32,
    pub length: Length,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Length {
    Time(Duration),
    Requests(u64),
}

impl Load {
    /// Writes every key `passes` times, in batches large enough to hide the syncs.
    pub fn fill(keys: u32, value_bytes: u32, passes: u64) -> Self {
        const BATCH_BYTES: u32 = 32 << 10;
        Self {
            work: Work::Fill,
            connections: 50,
            depth: (BATCH_BYTES / value_bytes).clamp(1, 128),
            first_key: 0,
            keys,
            value_bytes,
            length: Length::Requests(u64::from(keys) * passes),
        }
    }
}

/// Runs the load to its end, or fails at the first reply that is wrong or missing.
pub fn run(target: &Target, load: &Load) -> Result<Measurement> {
    match target.protocol {
        Protocol::Hazelcast => {
            let codec = Hazelcast::new(Partitions::ask(target.port)?, load.value_bytes);
            Generator::new(codec, load)?.run(target)
        }
        Protocol::Nifi => Generator::new(Nifi::new(load.value_bytes), load)?.run(target),
        Protocol::Redis => Generator::new(Resp::new(load.value_bytes), load)?.run(target),
    }
}

struct Generator<C> {
    codec: C,
    load: Load,
    script: Script,
    /// For each member, the requests for its keys that were drawn while looking for another's.
    set_aside: Vec<VecDeque<Request>>,
    sent: u64,
    values: Values,
    latency_nanos: Histogram<u64>,
}

impl<C: Codec> Generator<C> {
    fn new(codec: C, load: &Load) -> Result<Self> {
        let members = codec.member_ports().map_or(1, <[u16]>::len);
        ensure!(
            load.connections as usize >= members,
            "each of the {members} members needs a connection"
        );
        ensure!(
            members == 1 || matches!(load.work, Work::Get | Work::Put | Work::Fill),
            "conditional writes can be checked only on one member"
        );
        Ok(Self {
            codec,
            set_aside: vec![VecDeque::new(); members],
            sent: 0,
            load: *load,
            script: Script::new(load, RandomState::new().hash_one(())),
            values: Values::new(load.value_bytes),
            latency_nanos: Histogram::new(3)?,
        })
    }

    fn run(mut self, target: &Target) -> Result<Measurement> {
        let mut poll = Poll::new()?;
        let ports = self
            .codec
            .member_ports()
            .unwrap_or(std::slice::from_ref(&target.port));
        let mut connections = (0..self.load.connections as usize)
            .map(|index| Connection::open::<C>(ports[index % ports.len()], index, poll.registry()))
            .collect::<Result<Vec<_>>>()?;

        let server_usage = || {
            (!target.pids.is_empty())
                .then(|| Usage::of_all(&target.pids))
                .transpose()
        };
        let server_before = server_usage()?;
        let cpu_before = usage::own_cpu();
        let start = Instant::now();
        self.drive(&mut poll, &mut connections, start)?;
        Ok(Measurement {
            elapsed: start.elapsed(),
            generator_cpu: usage::own_cpu() - cpu_before,
            server: (server_usage()?.zip(server_before)).map(|(now, before)| now.since(before)),
            replies: self.latency_nanos.len(),
            latency_nanos: self.latency_nanos,
        })
    }

    fn drive(
        &mut self,
        poll: &mut Poll,
        connections: &mut [Connection],
        start: Instant,
    ) -> Result<()> {
        for (index, connection) in connections.iter_mut().enumerate() {
            self.top_up(index, connection, start)?;
        }
        let mut events = Events::with_capacity(connections.len());
        while self.latency_nanos.len() < self.sent {
            match poll.poll(&mut events, Some(SILENCE_MAX)) {
                // Attaching a profiler or a debugger interrupts the wait.
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                result => result?,
            }
            ensure!(!events.is_empty(), "no reply for {SILENCE_MAX:?}");
            for event in &events {
                let index = event.token().0;
                let connection = &mut connections[index];
                connection.receive(event.is_read_closed())?;
                connection.check(&self.codec, &self.values, &mut self.latency_nanos)?;
                self.top_up(index, connection, start)?;
            }
        }
        Ok(())
    }

    /// Restores the connection's depth with one write, unless the load is over.
    fn top_up(&mut self, index: usize, connection: &mut Connection, start: Instant) -> Result<()> {
        let now = Instant::now();
        let over = matches!(self.load.length, Length::Time(time) if now - start >= time);
        while !over
            && connection.in_flight() < self.load.depth as usize
            && let Some(request) = self.next_request(index)
        {
            connection.queue(&self.codec, &self.values, request, now);
            self.sent += 1;
        }
        connection.send()
    }

    /// The next request for a key of the member that this connection leads to.
    fn next_request(&mut self, connection: usize) -> Option<Request> {
        let members = self.set_aside.len();
        loop {
            if members > 1
                && let Some(request) = self.set_aside[connection % members].pop_front()
            {
                return Some(request);
            }
            if self.load.length == Length::Requests(self.script.issued()) {
                return None;
            }
            let request = self.script.next(connection);
            if members == 1 {
                return Some(request);
            }
            self.set_aside[self.codec.owner(&request.key.text())].push_back(request);
        }
    }
}
