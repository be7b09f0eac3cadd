//! The bytes that a client has sent and that have yet to be served.

const READ_BYTES_MIN: usize = 4 << 10;
const READ_BYTES_MAX: usize = 512 << 10;

/// Grows only as bytes really arrive, whatever length a request claims.
#[derive(Debug, Default)]
pub struct Input {
    pub(super) buffer: Vec<u8>,
    served: usize,
}

impl Input {
    #[inline]
    pub fn unserved(&self) -> &[u8] {
        &self.buffer[self.served..]
    }

    #[inline]
    pub fn consume(&mut self, bytes: usize) {
        self.served += bytes;
    }

    /// Makes room to read into: more for a client that filled the last, none to spare for one
    /// whose large request is over.
    pub(super) fn make_room(&mut self) {
        let (was_full, capacity) = (
            self.buffer.len() == self.buffer.capacity(),
            self.buffer.capacity(),
        );
        self.buffer.drain(..std::mem::take(&mut self.served));
        if capacity > READ_BYTES_MAX && self.buffer.len() < READ_BYTES_MAX / 2 {
            self.buffer.shrink_to(READ_BYTES_MAX);
        } else if was_full && capacity < READ_BYTES_MAX {
            self.buffer
                .reserve_exact((2 * capacity).max(READ_BYTES_MIN) - self.buffer.len());
        } else {
            self.buffer.reserve(READ_BYTES_MIN / 4);
        }
    }
}
