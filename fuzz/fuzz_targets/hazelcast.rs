//! Any bytes on the Hazelcast port decode alike, however they are cut into pieces, and are served
//! without a panic. Few would be whole messages, so the input is also read as a recipe for some.

#![no_main]

use larder_fuzz::{VALUE_BYTES_MAX, converse};
use larder_net::hazelcast::{Decoder, Hazelcast, HazelcastOptions, Message};
use libfuzzer_sys::arbitrary::{self, Arbitrary};

const WHOLE: u16 = 0xC000;
const FINAL: u16 = 0x2000;
const SERVICES: [u8; 16] = [0, 0, 1, 1, 1, 1, 1, 1, 4, 7, 9, 10, 11, 12, 0x1B, 0x1E];

#[derive(Debug, Arbitrary)]
struct Input<'a> {
    piece_bytes: u8,
    calls: Vec<Call<'a>>,
    tail: &'a [u8],
}

#[derive(Debug, Arbitrary)]
struct Call<'a> {
    service: u8,
    method: u8,
    partition: i16,
    fixed: &'a [u8],
    frames: Vec<Frame<'a>>,
}

#[derive(Debug, Arbitrary)]
enum Frame<'a> {
    Name(bool),
    Key(u8),
    Bytes(&'a [u8]),
    Begin,
    End,
    Null,
}

impl Call<'_> {
    fn encode(&self, out: &mut Vec<u8>) {
        let service = SERVICES[usize::from(self.service) % SERVICES.len()];
        let kind = [0, self.method % 0x50, service, 0];
        let partition = i32::from(self.partition).to_le_bytes();
        let mut frames = vec![(WHOLE, [&kind[..], &[0; 8], &partition, self.fixed].concat())];
        frames.extend(self.frames.iter().map(|frame| match *frame {
            Frame::Name(which) => (0, vec![b'a' + u8::from(which)]),
            Frame::Key(key) => (0, vec![0, 0, 0, 0, 0xFF, 0xFF, 0xFF, 0xFD, key % 4]),
            Frame::Bytes(bytes) => (0, bytes.into()),
            Frame::Begin => (0x1000, Vec::new()),
            Frame::End => (0x0800, Vec::new()),
            Frame::Null => (0x0400, Vec::new()),
        }));
        frames.last_mut().unwrap().0 |= FINAL;
        for (flags, content) in frames {
            out.extend((6 + content.len() as u32).to_le_bytes());
            out.extend(flags.to_le_bytes());
            out.extend(content);
        }
    }
}

/// The messages, and whether the rest can never be one.
fn decode(sent: &[u8], piece_bytes: usize) -> (Vec<Vec<u8>>, bool) {
    let mut decoder = Decoder::new(2 * VALUE_BYTES_MAX);
    let (mut messages, mut served, mut arrived) = (Vec::new(), 0, 0);
    loop {
        let mut unserved = &sent[served..arrived];
        let next = decoder.next(&mut unserved);
        served = arrived - unserved.len();
        match next {
            Ok(Some(Message::Whole(message))) => messages.push(message.into()),
            Ok(Some(Message::Joined(message))) => messages.push(message),
            Ok(None) if arrived < sent.len() => arrived = sent.len().min(arrived + piece_bytes),
            end => return (messages, end.is_err()),
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let authentication = Call {
        service: 0,
        method: 1,
        partition: -1,
        fixed: &[1; 18],
        frames: Vec::new(),
    };
    let mut sent = b"CP2".to_vec();
    for call in [&authentication].into_iter().chain(&input.calls) {
        call.encode(&mut sent);
    }
    sent.extend(input.tail);

    let piece_bytes = 1 + usize::from(input.piece_bytes % 16);
    assert_eq!(decode(&sent, sent.len()), decode(&sent, piece_bytes));
    let options = HazelcastOptions {
        host: "here".into(),
        port: 1,
        backups: 2,
    };
    converse(
        |member| Hazelcast::new(member, options.clone()).unwrap(),
        &sent,
        1 << 16,
    );
});
