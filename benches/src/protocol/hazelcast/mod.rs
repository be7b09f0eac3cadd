//! Hazelcast's client protocol: get, set and putIfAbsent on one map, with string keys and byte
//! arrays for values. Replies come in any order, and name their request.

mod cp;
mod session;

use std::net::TcpStream;

use anyhow::Result;

pub use self::cp::{CpCall, CpCodec, CpReply};
pub use self::session::Partitions;
use super::{Addressee, Codec, Verdict, expect};
use crate::generator::data::{KEY_BYTES, Value};
use crate::generator::script::Op;

const MAP: &[u8] = b"larder-benches";

const GET: u32 = 0x01_0200;
const PUT_IF_ABSENT: u32 = 0x01_0e00;
const SET: u32 = 0x01_0f00;

const UNFRAGMENTED: u16 = 0xc000;
const FINAL: u16 = 0x2000;
const BEGIN: u16 = 0x1000;
const END: u16 = 0x0800;
const NULL: u16 = 0x0400;
const FRAME_HEADER_BYTES: usize = 6;
/// Where a message has its correlation id.
const ID_AT: usize = FRAME_HEADER_BYTES + 4;
/// A reply's type, its correlation id, and how many backups the client must still wait for.
const REPLY_HEAD_BYTES: usize = 4 + 8 + 1;

const STRING: i32 = -11;
const BYTE_ARRAY: i32 = -12;
/// A blob's partition hash, type id and length.
const BLOB_HEAD_BYTES: usize = 12;
const MURMUR_SEED: u32 = 0x0100_0193;

pub struct Hazelcast {
    partitions: Partitions,
    /// The frames of a key and of a value, up to their own bytes.
    key_head: [Vec<u8>; 2],
    value_head: Vec<u8>,
}

impl Hazelcast {
    pub fn new(partitions: Partitions, value_bytes: u32) -> Self {
        let head = |flags, type_id: i32, bytes: usize| {
            let blob = [0, type_id, bytes as i32].map(i32::to_be_bytes);
            [
                &frame_header(BLOB_HEAD_BYTES + bytes, flags)[..],
                blob.as_flattened(),
            ]
            .concat()
        };
        Self {
            partitions,
            key_head: [0, FINAL].map(|flags| head(flags, STRING, KEY_BYTES)),
            value_head: head(FINAL, BYTE_ARRAY, value_bytes as usize),
        }
    }

    fn partition(&self, key: &[u8; KEY_BYTES]) -> usize {
        let mut payload = [0; 4 + KEY_BYTES];
        payload[..4].copy_from_slice(&(KEY_BYTES as u32).to_be_bytes());
        payload[4..].copy_from_slice(key);
        partition_of(&payload, self.partitions.owners.len())
    }
}

fn partition_of(payload: &[u8], partitions: usize) -> usize {
    let hash = mur3::murmurhash3_x86_32(payload, MURMUR_SEED) as i32;
    hash.checked_abs().unwrap_or(0) as usize % partitions
}

fn frame_header(content_bytes: usize, flags: u16) -> [u8; FRAME_HEADER_BYTES] {
    let [a, b, c, d] = ((FRAME_HEADER_BYTES + content_bytes) as u32).to_le_bytes();
    let [e, f] = flags.to_le_bytes();
    [a, b, c, d, e, f]
}

#[inline(always)]
fn push_frame<const N: usize>(output: &mut Vec<u8>, flags: u16, parts: [&[u8]; N]) {
    output.extend_from_slice(&frame_header(
        parts.iter().map(|part| part.len()).sum(),
        flags,
    ));
    parts.iter().for_each(|part| output.extend_from_slice(part));
}

fn message_type(op: Op) -> u32 {
    match op {
        Op::Get => GET,
        Op::Put => SET,
        Op::PutIfAbsent { .. } | Op::GetAndPutIfAbsent { .. } => PUT_IF_ABSENT,
    }
}

impl Codec for Hazelcast {
    fn greet(stream: &mut TcpStream) -> Result<()> {
        session::authenticate(stream).map(drop)
    }

    fn member_ports(&self) -> Option<&[u16]> {
        Some(&self.partitions.ports)
    }

    fn owner(&self, key: &[u8; KEY_BYTES]) -> usize {
        self.partitions.owners[self.partition(key)]
    }

    fn encode(&self, id: u64, op: Op, key: &[u8; KEY_BYTES], value: Value, output: &mut Vec<u8>) {
        const THREAD: [u8; 8] = 1_u64.to_le_bytes();
        const MAPS_TTL: [u8; 8] = (-1_i64).to_le_bytes();
        let reads = op == Op::Get;
        let (kind, id) = (message_type(op).to_le_bytes(), id.to_le_bytes());
        let partition = (self.partition(key) as u32).to_le_bytes();
        let ttl: &[u8] = if reads { &[] } else { &MAPS_TTL };
        push_frame(output, UNFRAGMENTED, [&kind, &id, &partition, &THREAD, ttl]);
        push_frame(output, 0, [MAP]);
        output.extend_from_slice(&self.key_head[usize::from(reads)]);
        output.extend_from_slice(key);
        if !reads {
            output.extend_from_slice(&self.value_head);
            value.append_to(output);
        }
    }

    fn addressee(input: &[u8]) -> Addressee {
        match input.get(ID_AT..).and_then(<[u8]>::first_chunk) {
            Some(id) => Addressee::Id(u64::from_le_bytes(*id)),
            None => Addressee::NotYetKnown,
        }
    }

    fn check(&self, id: u64, op: Op, value: Value, input: &[u8]) -> Verdict {
        let (kind, id) = ((message_type(op) + 1).to_le_bytes(), id.to_le_bytes());
        let first = frame_header(REPLY_HEAD_BYTES, UNFRAGMENTED);
        match op {
            Op::Put => {
                let only = frame_header(REPLY_HEAD_BYTES, UNFRAGMENTED | FINAL);
                expect(input, [&only, &kind, &id, &[0]])
            }
            Op::PutIfAbsent { present: false } | Op::GetAndPutIfAbsent { present: false } => {
                expect(
                    input,
                    [&first, &kind, &id, &[0], &frame_header(0, NULL | FINAL)],
                )
            }
            _ => expect(
                input,
                [
                    &first,
                    &kind,
                    &id,
                    &[0],
                    &self.value_head,
                    &value.tag,
                    value.body,
                ],
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn keys_go_to_the_partitions_that_stock_clients_choose() {
        assert_eq!(super::partition_of(b"\0\0\0\x05hello", 271), 270);
        assert_eq!(super::partition_of(b"\0\0\0\x06larder", 271), 37);
    }
}
