//! NiFi's map cache protocol: a length-prefixed name, then length-prefixed arguments.

use std::io::{Read, Write};
use std::net::TcpStream;

use anyhow::{Result, ensure};

use super::{Codec, Verdict, expect};
use crate::generator::data::{KEY_BYTES, Value};
use crate::generator::script::Op;

const PROPOSE_VERSION_3: &[u8] = b"NiFi\0\0\0\x03";
const ACCEPTED: u8 = 0x14;
const TRUE: &[u8] = &[1];
const FALSE: &[u8] = &[0];
const NO_VALUE: &[u8] = &[0; 4];

pub struct Nifi {
    value_length: [u8; 4],
}

impl Nifi {
    pub fn new(value_bytes: u32) -> Self {
        let value_length = value_bytes.to_be_bytes();
        Self { value_length }
    }
}

impl Codec for Nifi {
    fn greet(stream: &mut TcpStream) -> Result<()> {
        stream.write_all(PROPOSE_VERSION_3)?;
        let mut answer = [0];
        stream.read_exact(&mut answer)?;
        ensure!(answer == [ACCEPTED], "version 3 was not accepted");
        Ok(())
    }

    fn encode(&self, _: u64, op: Op, key: &[u8; KEY_BYTES], value: Value, output: &mut Vec<u8>) {
        let name = match op {
            Op::Get => "get",
            Op::Put => "put",
            Op::PutIfAbsent { .. } => "putIfAbsent",
            Op::GetAndPutIfAbsent { .. } => "getAndPutIfAbsent",
        };
        output.extend_from_slice(&(name.len() as u16).to_be_bytes());
        output.extend_from_slice(name.as_bytes());
        output.extend_from_slice(&(KEY_BYTES as u32).to_be_bytes());
        output.extend_from_slice(key);
        if op != Op::Get {
            output.extend_from_slice(&self.value_length);
            value.append_to(output);
        }
    }

    fn check(&self, _: u64, op: Op, value: Value, input: &[u8]) -> Verdict {
        match op {
            Op::Get | Op::GetAndPutIfAbsent { present: true } => {
                expect(input, [&self.value_length, &value.tag, value.body])
            }
            Op::GetAndPutIfAbsent { present: false } => expect(input, [NO_VALUE]),
            Op::Put | Op::PutIfAbsent { present: false } => expect(input, [TRUE]),
            Op::PutIfAbsent { present: true } => expect(input, [FALSE]),
        }
    }
}
