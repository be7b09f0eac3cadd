//! Redis's protocol, RESP2: GET, and SET with its NX and GET options.

use super::{Codec, Verdict, expect};
use crate::generator::data::{KEY_BYTES, Value};
use crate::generator::script::Op;

const OK: &[u8] = b"+OK\r\n";
const NIL: &[u8] = b"$-1\r\n";
const END: &[u8] = b"\r\n";

// The requests below spell out the key's length.
const _: () = assert!(KEY_BYTES == 32);

pub struct Resp {
    value_header: Vec<u8>,
}

impl Resp {
    pub fn new(value_bytes: u32) -> Self {
        let value_header = format!("${value_bytes}\r\n").into_bytes();
        Self { value_header }
    }
}

impl Codec for Resp {
    fn encode(&self, _: u64, op: Op, key: &[u8; KEY_BYTES], value: Value, output: &mut Vec<u8>) {
        let (command, options): (_, &[u8]) = match op {
            Op::Get => (b"*2\r\n$3\r\nGET\r\n$32\r\n", b""),
            Op::Put => (b"*3\r\n$3\r\nSET\r\n$32\r\n", b""),
            Op::PutIfAbsent { .. } => (b"*4\r\n$3\r\nSET\r\n$32\r\n", b"$2\r\nNX\r\n"),
            Op::GetAndPutIfAbsent { .. } => {
                (b"*5\r\n$3\r\nSET\r\n$32\r\n", b"$2\r\nNX\r\n$3\r\nGET\r\n")
            }
        };
        output.extend_from_slice(command);
        output.extend_from_slice(key);
        output.extend_from_slice(END);
        if op != Op::Get {
            output.extend_from_slice(&self.value_header);
            value.append_to(output);
            output.extend_from_slice(END);
            output.extend_from_slice(options);
        }
    }

    fn check(&self, _: u64, op: Op, value: Value, input: &[u8]) -> Verdict {
        match op {
            Op::Get | Op::GetAndPutIfAbsent { present: true } => {
                expect(input, [&self.value_header, &value.tag, value.body, END])
            }
            Op::Put | Op::PutIfAbsent { present: false } => expect(input, [OK]),
            Op::PutIfAbsent { present: true } | Op::GetAndPutIfAbsent { present: false } => {
                expect(input, [NIL])
            }
        }
    }
}
