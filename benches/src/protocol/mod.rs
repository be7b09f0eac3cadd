//! The wire protocols, from the client's side.
//!
//! They share no code with Larder's, so that a mistake there cannot hide itself here.

mod hazelcast;
mod nifi;
mod resp;
#[cfg(test)]
mod tests;

use std::net::TcpStream;

use anyhow::Result;
use clap::ValueEnum;

pub use self::hazelcast::{CpCall, CpCodec, CpReply, Hazelcast, Partitions};
pub use self::nifi::Nifi;
pub use self::resp::Resp;
use crate::generator::data::{KEY_BYTES, Value};
use crate::generator::script::Op;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Protocol {
    /// Hazelcast's client protocol, with each key sent to its owner
    Hazelcast,
    /// NiFi's map cache protocol, version 3
    Nifi,
    /// RESP2
    Redis,
}

impl Protocol {
    pub fn usual_port(self) -> u16 {
        match self {
            Self::Hazelcast => 5701,
            Self::Nifi => 4557,
            Self::Redis => 6379,
        }
    }
}

/// Requests and replies of one protocol. `value` is always the one that belongs to the key.
pub trait Codec {
    /// Does what must come before the first request, on a blocking socket.
    fn greet(_stream: &mut TcpStream) -> Result<()> {
        Ok(())
    }

    /// Set if requests go to the members that own their keys, rather than to the one asked for.
    fn member_ports(&self) -> Option<&[u16]> {
        None
    }

    /// An index into the members' ports.
    fn owner(&self, _key: &[u8; KEY_BYTES]) -> usize {
        0
    }

    /// `id` counts the requests of a connection.
    fn encode(&self, id: u64, op: Op, key: &[u8; KEY_BYTES], value: Value, output: &mut Vec<u8>);

    /// Which request the reply that starts `input` is for.
    fn addressee(_input: &[u8]) -> Addressee {
        Addressee::Oldest
    }

    /// Judges the reply that starts `input`.
    fn check(&self, id: u64, op: Op, value: Value, input: &[u8]) -> Verdict;
}

pub enum Addressee {
    Oldest,
    Id(u64),
    NotYetKnown,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Right {
        bytes: usize,
    },
    /// Right so far.
    Incomplete,
    Wrong,
}

/// Judges a reply that must be exactly `parts`, one after another.
///
/// It objects at the first wrong byte: a short wrong reply must not be waited on.
#[inline(always)]
fn expect<const N: usize>(input: &[u8], parts: [&[u8]; N]) -> Verdict {
    let mut rest = input;
    for part in parts {
        match rest.strip_prefix(part) {
            Some(after) => rest = after,
            None if part.starts_with(rest) => return Verdict::Incomplete,
            None => return Verdict::Wrong,
        }
    }
    let bytes = input.len() - rest.len();
    Verdict::Right { bytes }
}
