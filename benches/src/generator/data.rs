//! Keys and values. A value follows from its key, so replies can be checked without a model.

pub const KEY_BYTES: usize = 32;
pub const VALUE_BYTES_MIN: i64 = TAG_BYTES as i64;

const TAG_BYTES: usize = 8;
/// Few enough that the noise stays in the first-level cache.
const BODY_OFFSETS: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(u64);

impl Key {
    /// Different numbers give different keys, with no order for a server to profit from.
    pub fn numbered(number: u64) -> Self {
        Self(scramble(number))
    }

    pub fn text(self) -> [u8; KEY_BYTES] {
        let mut text = *b"larder-benches:k................";
        text[16..24].copy_from_slice(&letters((self.0 >> 32) as u32));
        text[24..].copy_from_slice(&letters(self.0 as u32));
        text
    }
}

/// A tag that no other key has, then incompressible noise.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub tag: [u8; TAG_BYTES],
    pub body: &'a [u8],
}

impl Value<'_> {
    pub fn append_to(self, output: &mut Vec<u8>) {
        output.extend_from_slice(&self.tag);
        output.extend_from_slice(self.body);
    }
}

/// The value of every key, at one size.
pub struct Values {
    noise: Vec<u8>,
    body_bytes: usize,
}

impl Values {
    pub fn new(value_bytes: u32) -> Self {
        let body_bytes = value_bytes as usize - TAG_BYTES;
        let noise = (1..).flat_map(|number| scramble(number).to_le_bytes());
        Self {
            noise: noise.take(body_bytes + BODY_OFFSETS).collect(),
            body_bytes,
        }
    }

    pub fn of(&self, key: Key) -> Value<'_> {
        Value {
            tag: key.0.to_le_bytes(),
            body: &self.noise[key.0 as usize % BODY_OFFSETS..][..self.body_bytes],
        }
    }
}

/// SplitMix64's finaliser, which is one-to-one.
pub fn scramble(mut bits: u64) -> u64 {
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// One letter from `a` to `p` for each four bits: printable, and cheaper than hexadecimal.
fn letters(bits: u32) -> [u8; 8] {
    let (high, low) = (bits >> 4 & 0x0f0f_0f0f, bits & 0x0f0f_0f0f);
    let nibbles = u64::from(high) << 32 | u64::from(low);
    (nibbles + u64::from_ne_bytes([b'a'; 8])).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_bit_of_a_key_shows_in_its_text() {
        let keys = (0..64).map(|bit| Key(1 << bit)).chain([Key(0)]);
        assert_eq!(keys.map(Key::text).collect::<HashSet<_>>().len(), 65);
    }
}
