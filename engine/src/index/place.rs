//! A record's position and size, in eight bytes.

const SIZE_BITS: u32 = 20;
const POSITION_MASK: u64 = u64::MAX >> SIZE_BITS;
/// Sizes from here on are rounded up to whole units, and carry this bit.
const COARSE: u64 = 1 << (SIZE_BITS - 1);
const COARSE_UNIT_BYTES: u64 = 4096;

/// Keeps the low 44 bits of the position, which tell records apart in a log of up to 16 TiB.
/// No record is empty, so no place is zero.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Place(pub u64);

impl Place {
    #[inline]
    pub fn new(position: u64, bytes: u64) -> Self {
        let size = if bytes < COARSE {
            bytes
        } else {
            COARSE | bytes.div_ceil(COARSE_UNIT_BYTES)
        };
        Self(position << SIZE_BITS | size)
    }

    /// The whole position, given any that is not later, such as the start of the log.
    #[inline]
    pub fn position(self, base: u64) -> u64 {
        base + ((self.0 >> SIZE_BITS).wrapping_sub(base) & POSITION_MASK)
    }

    #[inline]
    pub fn is_at(self, position: u64) -> bool {
        self.0 >> SIZE_BITS == position & POSITION_MASK
    }

    #[inline]
    pub fn bytes(self) -> u64 {
        let size = self.0 & (COARSE - 1);
        if self.0 & COARSE == 0 {
            size
        } else {
            size * COARSE_UNIT_BYTES
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_position_survives_the_wrap_of_its_low_bits() {
        let base = (5 << 44) - 100;
        for position in [base, base + 99, base + 100, base + (1 << 40)] {
            assert_eq!(Place::new(position, 24).position(base), position);
        }
    }

    #[test]
    fn only_large_sizes_are_rounded_and_never_down() {
        assert_eq!(Place::new(7, COARSE - 1).bytes(), COARSE - 1);
        assert_eq!(Place::new(7, COARSE + 1).bytes(), COARSE + 4096);
        assert_eq!(Place::new(7, 513 << 20).bytes(), 513 << 20);
    }
}
