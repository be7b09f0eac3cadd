//! Numbers whose least is always at hand.

use super::UNSET;
use crate::prefetch::prefetch;

/// A binary tree in an array. Node 1 is the root, the numbers are the second half, and every
/// other node is the lesser of its two children.
#[derive(Debug, Default)]
pub struct MinTree {
    nodes: Vec<u64>,
}

impl MinTree {
    /// The count of `numbers` must be a power of two.
    pub fn new(numbers: &[u64]) -> Self {
        let mut nodes = numbers.repeat(2);
        for node in (1..numbers.len()).rev() {
            nodes[node] = nodes[2 * node].min(nodes[2 * node + 1]);
        }
        Self { nodes }
    }

    pub fn width(&self) -> usize {
        self.nodes.len() / 2
    }

    pub fn min(&self) -> u64 {
        self.nodes.get(1).copied().unwrap_or(UNSET)
    }

    pub fn get(&self, which: usize) -> u64 {
        self.nodes[self.width() + which]
    }

    #[inline]
    pub fn address_of(&self, which: usize) -> *const u64 {
        self.nodes.as_ptr().wrapping_add(self.width() + which)
    }

    /// Which number is the least, unless all are unset.
    pub fn least(&self) -> Option<usize> {
        let min = Some(self.min()).filter(|&min| min != UNSET)?;
        let mut node = 1;
        while node < self.width() {
            // A node's descendants three levels down lie together.
            if let Some(descendants) = self.nodes.get(8 * node..8 * node + 8) {
                prefetch(descendants.as_ptr());
                prefetch(descendants[7..].as_ptr());
            }
            node = 2 * node + usize::from(self.nodes[2 * node] != min);
        }
        Some(node - self.width())
    }

    pub fn set(&mut self, which: usize, mut number: u64) {
        if which >= self.width() {
            if number == UNSET {
                return;
            }
            let mut numbers = self.nodes.split_off(self.width());
            numbers.resize((which + 1).next_power_of_two(), UNSET);
            *self = Self::new(&numbers);
        }
        let mut node = self.width() + which;
        while node > 0 && self.nodes[node] != number {
            self.nodes[node] = number;
            number = number.min(self.nodes[node ^ 1]);
            node /= 2;
        }
    }
}
