//! Any bytes on NiFi's ports get the same replies, however they are cut into pieces.

#![no_main]

use larder_fuzz::converse;
use larder_net::nifi::{Cache, Nifi};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, requests)) = input.split_first() else {
        return;
    };
    let (cache, handshake): (_, &[u8]) = match choice % 8 {
        0 => (Cache::Map, b""),
        1 => (Cache::Set, b"NiFi\0\0\0\x01"),
        _ => (Cache::Map, b"NiFi\0\0\0\x03"),
    };
    let sent = [handshake, requests].concat();
    let [whole, in_pieces] = [1 << 20, 1 + usize::from(choice / 8)].map(|pipe_bytes| {
        converse(
            |member| Nifi::new(member, cache).unwrap(),
            &sent,
            pipe_bytes,
        )
    });
    assert_eq!(whole, in_pieces);
});
