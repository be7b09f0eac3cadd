//! Keys and values that follow from numbers, so that any read can be checked.

use std::ops::Range;

use anyhow::{Context, Result};

pub const KEYS_DEFAULT: u64 = 1_000_000;
/// With fewer, fixed costs drown what is measured.
const KEYS_MIN: u64 = 10_000;

pub type Key = [u8; 32];
pub type Value = [u8; 64];

pub fn parse_key_count(text: &str) -> Result<u64> {
    let count = text.parse().ok().filter(|&count| count >= KEYS_MIN);
    count
        .with_context(|| format!("the key count must be a number from {KEYS_MIN} up, not {text:?}"))
}

/// Keys sort as their numbers do, so a load in order is an ordered store's best case.
#[inline]
pub fn key(number: u64) -> Key {
    noise_after(number)
}

/// The value that a write stores. It names the write.
#[inline]
pub fn value(write: u64) -> Value {
    noise_after(write)
}

/// The write that stored a value, unless no write could have.
pub fn write_of(stored: &[u8]) -> Option<u64> {
    let write = u64::from_be_bytes(*stored.first_chunk()?);
    (stored == value(write)).then_some(write)
}

/// The key of each write in an endless series: every key in turn, and then keys at random.
#[inline]
pub fn key_number_of(write: u64, keys: u64) -> u64 {
    if write < keys {
        write
    } else {
        pick(write, keys)
    }
}

/// A number below `bound` that looks random.
#[inline]
pub fn pick(draw: u64, bound: u64) -> u64 {
    ((u128::from(scramble(draw)) * u128::from(bound)) >> 64) as u64
}

/// Cuts a series of writes into batches.
pub fn batches(writes: Range<u64>, size: u64) -> impl Iterator<Item = Range<u64>> {
    let end = writes.end;
    let starts = writes.step_by(size as usize);
    starts.map(move |start| start..end.min(start + size))
}

#[inline]
fn noise_after<const BYTES: usize>(number: u64) -> [u8; BYTES] {
    let mut bytes = [0; BYTES];
    for (place, word) in (0..).zip(bytes.as_chunks_mut().0) {
        *word = match place {
            0 => number.to_be_bytes(),
            _ => scramble(number << 3 | place).to_le_bytes(),
        };
    }
    bytes
}

#[inline]
fn scramble(number: u64) -> u64 {
    let fold = |number: u64| {
        let product = u128::from(number) * 0x9e37_79b9_7f4a_7c15;
        (product >> 64) as u64 ^ product as u64
    };
    fold(fold(number))
}
