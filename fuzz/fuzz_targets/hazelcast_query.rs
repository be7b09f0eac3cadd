//! Any bytes as a query, a key and a value are refused or answered, without a panic.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| larder_net::hazelcast::fuzz_query(input));
