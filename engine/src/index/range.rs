//! The hashes that one leaf is responsible for.

/// All hashes whose first `depth` bits are those of `first`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct HashRange {
    first: u32,
    depth: u8,
}

impl HashRange {
    pub const ALL: Self = Self { first: 0, depth: 0 };
    /// Bounds a directory, whatever the hashes are. A leaf this deep grows instead of splitting.
    pub const DEPTH_MAX: u8 = 20;

    pub fn new(first: u32, depth: u8) -> Option<Self> {
        (depth <= Self::DEPTH_MAX && first << depth == 0).then_some(Self { first, depth })
    }

    /// One of `parts` equal ranges. `parts` is a power of two, above one.
    pub fn nth_of(parts: u32, which: u32) -> Option<Self> {
        let depth = parts.ilog2() as u8;
        Self::new(which << (32 - depth), depth).filter(|_| which < parts)
    }

    pub fn first(self) -> u32 {
        self.first
    }

    pub fn last(self) -> u32 {
        self.first | u32::MAX >> self.depth
    }

    pub fn depth(self) -> u8 {
        self.depth
    }

    pub fn contains(self, hash: u32) -> bool {
        (self.first..=self.last()).contains(&hash)
    }

    pub fn halves(self) -> [Self; 2] {
        let depth = self.depth + 1;
        [self.first, self.first | 1 << (32 - depth)].map(|first| Self { first, depth })
    }

    /// Which of `parts` equal parts of the range a hash falls in.
    #[inline]
    pub fn scale(self, hash: u32, parts: usize) -> usize {
        ((u64::from(hash << self.depth) * parts as u64) >> 32) as usize
    }
}
