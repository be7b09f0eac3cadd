//! Any bytes from a peer or in the `cluster` files are refused, or are safe to use.

#![no_main]

use larder_net::cluster::fuzz;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    fuzz::frame(input);
    fuzz::file(input);
    larder_net::cp::fuzz::take(input);
});
