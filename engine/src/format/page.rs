//! The checksummed page that opens every file. Its frame is the same in every version, so that a
//! newer file can be told from a damaged one.

use bytes::{Buf, BufMut};

use super::VERSION;

pub const PAGE_BYTES: usize = 4096;

pub type Magic = [u8; 8];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    Damaged,
    Newer(u32),
}

pub fn encode(magic: &Magic, fields: &[u64]) -> Vec<u8> {
    let mut page = Vec::with_capacity(PAGE_BYTES);
    page.put_slice(magic);
    page.put_u32_le(VERSION);
    fields.iter().for_each(|&field| page.put_u64_le(field));
    page.resize(PAGE_BYTES - 4, 0);
    page.put_u32_le(crc32fast::hash(&page));
    page
}

pub fn decode<const FIELDS: usize>(magic: &Magic, page: &[u8]) -> Result<[u64; FIELDS], Flaw> {
    let page = page.get(..PAGE_BYTES).ok_or(Flaw::Damaged)?;
    let (covered, mut checksum) = page.split_at(PAGE_BYTES - 4);
    if checksum.get_u32_le() != crc32fast::hash(covered) {
        return Err(Flaw::Damaged);
    }
    let mut rest = covered.strip_prefix(magic).ok_or(Flaw::Damaged)?;
    match rest.get_u32_le() {
        VERSION => Ok(std::array::from_fn(|_| rest.get_u64_le())),
        version if version > VERSION => Err(Flaw::Newer(version)),
        _ => Err(Flaw::Damaged),
    }
}
