//! The store simulation, with the fuzzer choosing each call, flush, chore and fault.

#![no_main]

use larder_sim::Random;
use larder_sim::store::{self, Setup};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((seed, steps)) = bytes.split_first_chunk() else {
        return;
    };
    let setup = Setup::draw(&mut Random::new(u64::from_le_bytes(*seed)));
    let (steps, _) = steps.as_chunks();
    let steps: Vec<u64> = steps
        .iter()
        .map(|&step| u16::from_le_bytes(step).into())
        .collect();
    if let Err(violation) = store::run_steps(setup, &steps) {
        panic!("{violation}");
    }
});
