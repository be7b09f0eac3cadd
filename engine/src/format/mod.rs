//! The bytes on disk, as `docs/format.md` lays them out. All numbers are little-endian.

pub mod checkpoint;
pub mod manifest;
pub mod page;
pub mod record;
pub mod segment;

/// The version that every file carries.
pub const VERSION: u32 = 1;

/// Positions and revisions read from a file must be below this, so that sums cannot overflow.
pub const NUMBER_LIMIT: u64 = 1 << 62;
