//! Any bytes on the Redis port decode alike, however they are cut into pieces, and are served
//! without a panic. Replies are not compared, since some tell the time.

#![no_main]

use larder_fuzz::{VALUE_BYTES_MAX, converse};
use larder_net::redis::decode::{Decoder, Request, Stop};
use larder_net::redis::{Redis, RedisOptions};

fn decode(sent: &[u8], piece_bytes: usize) -> (Vec<Vec<Vec<u8>>>, Stop) {
    let mut decoder = Decoder::new(VALUE_BYTES_MAX, 2 * VALUE_BYTES_MAX);
    let (mut requests, mut served, mut arrived) = (Vec::new(), 0, 0);
    loop {
        let (mut unserved, mut arguments) = (&sent[served..arrived], Vec::new());
        match decoder.next(&mut unserved, &mut arguments) {
            Ok(Request::Array) => requests.push(arguments.into_iter().map(Vec::from).collect()),
            Ok(Request::Inline(words)) => requests.push(words),
            Err(Stop::Incomplete) if arrived < sent.len() => {
                arrived = sent.len().min(arrived + piece_bytes);
                continue;
            }
            Err(stop) => return (requests, stop),
        }
        served = arrived - unserved.len();
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, sent)) = input.split_first() else {
        return;
    };
    assert_eq!(
        decode(sent, sent.len()),
        decode(sent, 1 + usize::from(choice % 16))
    );
    converse(
        |member| Redis::new(member, &RedisOptions::default()).unwrap(),
        sent,
        1 << 16,
    );
});
