//! No parcel, reply or call from another member makes a member panic.

#![no_main]

libfuzzer_sys::fuzz_target!(|frames: Vec<&[u8]>| larder_net::member::fuzz::take_frames(&frames));
